"""Archives, git, mirrors and patches."""

import shutil
import socket
import zipfile

import pytest
from support.stack import commit, diff, git, sha256, snapshot, tarball, write


@pytest.fixture
def served(stack, server):
    stack.add("one")
    server.files["/one.tar.gz"] = archive = tarball(stack.source("one"))
    stack.pin("one", source={"url": f"{server.url}/one.tar.gz", "sha256": sha256(archive).upper()})
    return archive


def test_a_broken_transfer_is_retried_and_resumed(stack, server, served):
    server.faults = [503, "drop"]
    stack.build()
    assert [wanted for _, wanted in server.requests] == [None, None, f"bytes={len(served) // 2}-"]


def test_a_wrong_checksum_is_refused_and_the_next_place_is_tried(stack, server, served):
    server.files["/one.tar.gz"] = b"tampered"
    failed = stack.build(code=1)
    assert failed.reason == "checksum" and sha256(b"tampered") in failed.err and failed.statuses == {"one": "failed"}
    server.files["/good"] = served
    stack.pin(
        "one", source={"url": [f"{server.url}/{p}" for p in ("absent", "one.tar.gz", "good")], "sha256": sha256(served)}
    )
    stack.build()


def test_offline_needs_a_fetch_first(stack, server, served):
    assert stack.build("--offline", code=1).reason == "offline" and not server.requests
    stack.run("fetch")
    assert stack.build("--offline").built == {"one"} and len(server.requests) == 1


def test_a_cache_hit_needs_no_download(stack, server, served):
    stack.build()
    shutil.rmtree(next(stack.cache.glob("*/downloads")))
    assert not stack.build("--build-dir", "other").built and len(server.requests) == 1


@pytest.mark.parametrize(
    ("option", "path"),
    [("--mirror", "/debian/pool/main/o/one/one_1+x.orig.tar.gz"), ("--snapshot-url", f"/debian/file/{'a' * 40}")],
)
def test_a_debian_pin_without_apt(stack, server, served, option, path):
    pool = "pool/main/o/one/one_1+x.orig.tar.gz"
    debian = {"suite": "sid", "package": "one", "version": "1-1", "path": pool, "sha1": "a" * 40}
    stack.pin("one", source={"debian": debian, "sha256": sha256(served)})
    server.files = {path: served}
    stack.build(option, f"{server.url}/debian", env={"PATH": "/nonexistent"})
    assert server.requests == [(path, None)]


def test_one_download_serves_several_components_and_only_selected_ones_are_fetched(stack, server):
    for name in ("one", "two", "three"):
        stack.add(name)
    server.files["/all.tar.gz"] = archive = tarball(stack.root / "src")
    for name in ("one", "two"):
        stack.pin(name, source={"url": f"{server.url}/all.tar.gz", "sha256": sha256(archive), "subdir": name})
    stack.pin("three", source={"url": f"{server.url}/three.tar.gz", "sha256": "0" * 64})
    stack.patch("three", "not a patch")
    stack.build("one", "two")
    assert server.requests == [("/all.tar.gz", None)]

    write(stack.source("two") / "data.txt", "edited\n")
    server.files["/all.tar.gz"] = archive = tarball(stack.root / "src")
    for name in ("one", "two"):
        stack.pin(name, source={"url": f"{server.url}/all.tar.gz", "sha256": sha256(archive), "subdir": name})
    assert stack.build("one", "two").built == {"two"}


def test_a_zip_with_a_layout_is_merged_into_another_source(stack):
    stack.add("one", "install(FILES extra/moved/data.txt DESTINATION share/one)")
    with zipfile.ZipFile(stack.root / "more.zip", "w") as archive:
        archive.writestr("top/old/data.txt", "zipped")
    more = {"url": "../more.zip", "sha256": sha256((stack.root / "more.zip").read_bytes())}
    stack.pin("one", source=[{"path": "../src/one"}, more | {"layout": {"old": "moved"}, "into": "extra"}])
    stack.build()
    assert stack.text("one") == "zipped"


@pytest.mark.parametrize("hard_link", [False, True])
def test_of_an_archive_only_what_layouts_take_is_stored(stack, hard_link):
    for name in ("one", "two", "other"):
        stack.add(name)
    write(stack.source("other") / "data.txt", "not needed")
    if hard_link:  # the archive then has the content under the first name alone
        (stack.source("two") / "linked").hardlink_to(stack.source("other") / "data.txt")
    (stack.root / "all.tar.gz").write_bytes(archive := tarball(stack.source("one").parent))
    del stack.document["components"]["other"]
    for name in ("one", "two"):
        source = {"url": "../all.tar.gz", "sha256": sha256(archive), "layout": {name: "inner"}}
        stack.pin(name, source=source, build={"project-dir": "inner"})
    stack.build("one")
    (stack.root / "all.tar.gz").unlink()
    shutil.rmtree(next(stack.cache.glob("*/downloads")))
    stack.build("two", "--offline")
    unneeded = sha256(b"not needed")
    assert (
        stack.text("two") == "two\n" and any(stack.cache.glob(f"*/objects/{unneeded[:2]}/{unneeded[2:]}")) == hard_link
    )


def test_git_is_fetched_shallow_with_submodules_whatever_the_users_settings(stack):
    write(stack.root / "inner/data.txt", "inner\n")
    commit(stack.root / "inner")
    stack.add("one", "install(FILES sub/data.txt DESTINATION share/one)", files={"old.txt": "only in history"})
    source = stack.source("one")
    commit(source)
    blob = git(source, "rev-parse", "HEAD:old.txt")
    git(source, "rm", "old.txt")
    git(source, "submodule", "add", "../../inner", "sub")
    stack.pin("one", source={"git": "../src/one", "commit": commit(source)})
    (source / ".git/objects" / blob[:2] / blob[2:]).unlink()  # a fetch with history would now fail
    write(source / "sub/data.txt", "not committed")
    write(stack.root / "home/.gitconfig", "[core]\nautocrlf = true\n")
    stack.build(env={"GIT_DIR": str(stack.root / "inner/.git")})
    assert (stack.dist / "share/one/data.txt").read_bytes() == b"inner\n"

    git(source, "submodule", "add", "../../inner", "unwanted")
    git(source, "config", "-f", ".gitmodules", "submodule.unwanted.url", "../../gone")
    stack.pin("one", source={"git": "../src/one", "commit": commit(source), "submodules": ["sub"]})
    assert stack.build().built == {"one"}

    stack.pin("one", source={"git": "../src/one", "commit": "1" * 40})
    assert stack.build(code=1).reason == "git"


def test_patches_apply_without_a_git_identity_and_inside_a_repository(stack):
    stack.add("one")
    commit(stack.root)
    first, second = diff("data.txt", "one\n", "two\n"), diff("data.txt", "two\n", "three\n")
    stack.patch("one", first, "\ufeff" + second.replace("\n", "\r\n"))
    before = snapshot(stack.source("one"))
    stack.build()
    stack.build("--set", "one.AGAIN=1")
    assert stack.text("one") == "three\n" and snapshot(stack.source("one")) == before


def test_a_conflicting_patch_is_named_with_its_hunk(stack):
    stack.add("one")
    good = diff("data.txt", "one\n", "two\n")
    stack.patch("one", good, diff("data.txt", "other\n", "three\n"))
    for command in (["build"], ["patch", "check"]):
        assert "0002-change.patch does not apply: hunk #1 of data.txt" in stack.run(*command, code=1).err
    assert not (stack.root / "build/work/one").exists()
    stack.patch("one", good)
    assert stack.run("patch", "check").out == "one: all patches apply (1)\n"
    stack.build()
    assert stack.text("one") == "two\n"


def test_a_malformed_url_is_an_error_in_a_pin_and_passed_over_as_a_mirror(stack, served):
    stack.build("--mirror", "http://[bad")
    stack.pin("one", source={"url": "http://[bad/x.tar", "sha256": sha256(served)})
    assert "toy.toml:" in stack.plan(code=2).err


def test_a_zip_with_the_separators_of_windows(stack):
    stack.add("one", "install(FILES inner/data.txt DESTINATION share/one)")
    members = {"top\\CMakeLists.txt": (stack.source("one") / "CMakeLists.txt").read_text(), "top\\inner\\": ""}
    with zipfile.ZipFile(stack.root / "one.zip", "w") as archive:
        for name, content in (members | {"top\\inner\\data.txt": "zipped"}).items():
            info = zipfile.ZipInfo(name)
            info.create_system = 0
            archive.writestr(info, content)
    stack.pin("one", source={"url": "../one.zip", "sha256": sha256((stack.root / "one.zip").read_bytes())})
    stack.build()
    assert stack.text("one") == "zipped"


def test_a_git_server_that_fails_once_is_asked_again(stack, server):
    stack.add("one")
    stack.pin("one", source={"git": f"{server.url}/one", "commit": commit(stack.source("one"))})
    git(stack.source("one"), "update-server-info")
    repository = stack.source("one") / ".git"
    server.files = {f"/one/{path.relative_to(repository)}": path for path in repository.rglob("*") if path.is_file()}
    server.files["/one/info/refs?service=git-upload-pack"] = repository / "info/refs"
    server.faults = [404]
    assert stack.build(code=1).reason == "git" and len(server.requests) == 1
    server.faults = [503]
    assert stack.build().built == {"one"}


def test_a_silent_git_server_is_given_up(stack):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stack.add("one", pin={"source": {"git": f"http://127.0.0.1:{silent.getsockname()[1]}/one", "commit": "1" * 40}})
        assert "too slow" in stack.build(env={"GIT_HTTP_LOW_SPEED_TIME": "1"}, code=1).err


GROWS = diff("data.txt", "one\n", "one\ntwo\n")
ADDS = "--- /dev/null\n+++ b/new.txt\n@@ -0,0 +1 @@\n+new\n"


@pytest.mark.parametrize(
    ("patch", "line"),
    [
        (GROWS + "+three\n", 6),
        (GROWS + "\n context\n-gone", 8),
        (GROWS + "+three\n" + ADDS, 6),
        (GROWS + "-- \n" + ADDS, 6),
        (GROWS + "--- three\n", 6),
        (GROWS + "-- \n2.39.5\n\n+three\n", 9),
        ((GROWS + "+three\n").replace("\n", "\r\n"), 6),
        ("diff --git a/empty b/empty\nnew file mode 100644\n+text\n", 3),
    ],
)
def test_a_change_outside_every_hunk_is_refused(stack, patch, line):
    stack.add("one")
    stack.patch("one", patch)
    assert f"0001-change.patch:{line}: " in stack.build(code=1).err


def test_a_series_with_messages_signatures_and_binary_files_applies(stack):
    stack.add("one")
    clone = shutil.copytree(stack.source("one"), stack.root / "clone")
    commit(clone)
    for text in ("- \n-- a\nno end", "++ b\n"):
        write(clone / "data.txt", text)
        write(clone / "blob", b"\0" + text.encode())
        commit(clone, "Change it\n\n- one reason\n+ another")
    stack.patch("one", git(clone, "format-patch", "--stdout", "-2"))
    stack.build()
    assert stack.text("one") == "++ b\n"


def test_a_sha256_repository_with_handwritten_submodules_is_fetched_from_inside_a_hook(stack):
    stack.add("one", "install(FILES sub/data.txt DESTINATION share/one)")
    source, inner = stack.source("one"), write(stack.root / "inner/data.txt", "inner\n").parent
    for folder in (source, inner):
        git(folder, "init", "-q", "--object-format=sha256")
    commit(inner)
    git(source, "submodule", "add", "../../inner", "sub")
    (source / ".gitmodules").write_bytes(b'# caf\xe9\n[submodule "a b"]\nPath = "sub"\n  URL = ../../inner ; ours\n')
    stack.pin("one", source={"git": "../src/one", "commit": commit(source)})
    before = snapshot(inner)
    stack.build(env={"GIT_COMMON_DIR": str(inner / ".git"), "GIT_OBJECT_DIRECTORY": str(inner / ".git/objects")})
    assert stack.text("one") == "inner\n" and snapshot(inner) == before
