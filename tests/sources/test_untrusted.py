"""Archives, patches, locks and trees from elsewhere cannot reach outside their folder, nor become options."""

import io
import json
import re
import stat
import tarfile
import zipfile

import pytest
from support.stack import commit, git, sha256, write

from rockbuild.basics.errors import RockbuildError
from rockbuild.model.data import TOOLCHAIN
from rockbuild.sources import archives
from rockbuild.store.store import Store


def as_tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, kind, target in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            archive.addfile(info)
    return buffer.getvalue()


def as_deb(members):
    parts = {"debian-binary": b"2.0\n", "data.tar": as_tar(members)}
    return b"!<arch>\n" + b"".join(f"{name:48}{len(data):<10}`\n".encode() + data for name, data in parts.items())


def as_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, _, target in members:
            info = zipfile.ZipInfo(name)
            info.external_attr = (stat.S_IFLNK if target else stat.S_IFREG) << 16
            archive.writestr(info, target)
    return buffer.getvalue()


def refusal_of(stack, archive):
    write(stack.root / "archive", archive)
    stack.add("one", pin={"source": {"url": "../archive", "sha256": sha256(archive)}})
    return stack.build(code=1).reason


@pytest.mark.parametrize("pack", [as_tar, as_deb, as_zip])
def test_an_archive_cannot_write_outside(stack, pack):
    for members in (
        [("../../escaped", tarfile.REGTYPE, "")],
        [(f"{stack.root}/escaped", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, str(stack.root)), ("link/escaped", tarfile.REGTYPE, "")],
    ):
        assert refusal_of(stack, pack(members)) == "unsafe-path"
    assert not list(stack.root.rglob("escaped"))


def test_a_hard_link_cannot_take_in_a_file_from_outside(stack):
    assert refusal_of(stack, as_tar([("link", tarfile.LNKTYPE, str(stack.manifest))])) == "unsafe-path"


def test_an_archive_past_the_limit_is_refused_by_its_header(stack):
    info = tarfile.TarInfo("huge")
    info.size = 1 << 40
    assert refusal_of(stack, info.tobuf(tarfile.GNU_FORMAT) + bytes(10240)) == "too-large"


@pytest.mark.parametrize("path", ["b/../../../../../escaped", "b/{outside}/escaped", "b/link/escaped"])
def test_a_patch_cannot_write_outside(stack, path):
    stack.add("one")
    (stack.root / "outside").mkdir()
    (stack.source("one") / "link").symlink_to(stack.root / "outside")
    stack.patch("one", f"--- /dev/null\n+++ {path.format(outside=stack.root / 'outside')}\n@@ -0,0 +1 @@\n+x\n")
    assert stack.build(code=1).reason == "patch"
    assert not list(stack.root.rglob("escaped"))


def test_no_ref_branch_or_submodule_url_becomes_an_option(stack):
    option = f"--upload-pack=touch {stack.root}/ran"
    stack.add("one", files={".gitmodules": f'[submodule "sub"]\npath = sub\nurl = {option}\n'})
    source = stack.source("one")
    git(source, "update-index", "--add", "--cacheinfo", f"160000,{commit(source)},sub")
    git(source, "commit", "-qm", "a submodule")
    stack.pin("one", source={"git": "../src/one", "commit": git(source, "rev-parse", "HEAD")})
    assert stack.build(code=1).reason == "git"
    assert stack.start("pin", "--", "one", option).wait().code in (1, 2)
    stack.pin("one", source={"git": "../src/one", "branch": option})
    stack.run("nightly", code=2)
    assert not (stack.root / "ran").exists()


@pytest.mark.parametrize("field", ["sha256", "sha1", "path", "version", "suite"])
def test_no_field_of_a_build_root_lock_becomes_a_path(stack, field):
    stack.add("one")
    lock = re.sub(f'{field} = ".*"', f'{field} = "../../victim"', (TOOLCHAIN / "buildroot.lock").read_text(), count=1)
    write(stack.root / "toolchain/buildroot.lock", lock)
    assert stack.plan(code=2).reason == "bad-lock"


def test_a_foreign_trees_description_cannot_name_a_file_to_remove(stack):
    stack.add("one")
    stack.build()
    victim, description = write(stack.root / "victim", "mine"), stack.dist / "share/rockbuild/stack.json"
    sound = json.loads(description.read_text())
    for change in (
        {"sha256": {"share/one/data.txt": "../../../victim"}},
        {"files": sound["files"] | {"../victim": "one"}},
        {"components": {"one": {}}},
        {"components": []},
    ):
        description.write_text(json.dumps(sound | change))
        assert stack.run("verify", "--json", "--tree", stack.dist, code=1).reason == "bad-stack"
    assert victim.read_text() == "mine"


def test_a_cut_damaged_or_very_deep_archive_is_refused(stack):
    whole = as_tar([(name, tarfile.REGTYPE, "") for name in "abc"])
    for archive in (whole[:600], whole[:512] + b"?" + whole[513:], b"BZh9" + whole):
        assert refusal_of(stack, archive) == "bad-archive"
    assert refusal_of(stack, as_tar([("a/" * 1500 + "x", tarfile.REGTYPE, "")])) == "too-large"


def test_an_archive_of_too_many_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 3)  # five million would take minutes
    store = Store(tmp_path / "cache")
    store.open_for_writing()

    def unpack(names):
        path = write(tmp_path / "archive", as_tar([(name, tarfile.REGTYPE, "") for name in names]))
        return archives.unpack(store, path, "archive", lambda: None)

    assert unpack("abc").keys() == set("abc")
    for names in ("abcd", "aaaa"):
        with pytest.raises(RockbuildError, match=r"over .* 3 files"):
            unpack(names)


def test_a_download_past_the_limit_is_refused_by_its_header(stack, server):
    server.files["/one.tar"], server.faults = b"start", ["huge"]
    stack.add("one", pin={"source": {"url": f"{server.url}/one.tar", "sha256": "0" * 64}})
    assert "over 256 GiB" in stack.build(code=1).err and len(server.requests) == 1


def test_submodules_past_the_limit_are_refused(stack):
    stack.add("one", files={".gitmodules": '[submodule "sub"]\npath = sub\nurl = ../one\n'})
    source = stack.source("one")
    commits = [commit(source)]
    for _ in range(17):  # each commit holds the one before it
        git(source, "update-index", "--add", "--cacheinfo", f"160000,{commits[-1]},sub")
        git(source, "commit", "-qm", "deeper")
        commits.append(git(source, "rev-parse", "HEAD"))
    stack.pin("one", source={"git": "../src/one", "commit": commits[17]})
    assert stack.build(code=1).reason == "too-deep"
    stack.pin("one", source={"git": "../src/one", "commit": commits[16]})
    stack.run("fetch")
