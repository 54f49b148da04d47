"""init, pin and patch export: changing a release in a manifest of one's own."""

import shutil

import pytest
from support.stack import commit, diff, git, sha256, snapshot, tarball, write


@pytest.fixture
def site(stack):
    """Runs rockbuild in an overlay on the toy release."""
    stack.add("one")
    stack.patch("one", "Subject: Say two\n\n" + diff("data.txt", "one\n", "two\n"))
    stack.run("init", "site")
    stack.overlay = stack.root / "site/manifests/site.toml"
    stack.dist = stack.root / "site/build/dist/rocm"
    return lambda *words, **options: stack.run(
        *words, cwd=stack.root / "site", env={"ROCKBUILD_MANIFEST": None}, **options
    )


def test_an_edit_is_committed_exported_and_built_from_the_pin(stack, site):
    release = snapshot(stack.root / "manifests"), snapshot(stack.root / "patches")
    site("develop", "one")
    checkout = stack.root / "site/develop/one"
    assert git(checkout, "log", "--format=%s").splitlines() == ["Say two", "one as pinned"]
    assert site("patch", "export", "one").out == "no new commits to export\n"

    write(checkout / "data.txt", "three\n")
    write(checkout / "image.bin", bytes(range(256)))
    commit(checkout, "Say three!")
    before = snapshot(checkout)
    site("patch", "export", "one")
    assert snapshot(checkout) == before
    assert site("patch", "export", "one").out == "no new commits to export\n"
    write(checkout / "data.txt", "four\n")
    git(checkout, "commit", "-qa", "--amend", "--no-edit")
    earlier = (stack.root / "site/patches/one/0002-say-three.patch").read_text()
    saved = site("patch", "export", "one").err.partition("its earlier text is in ")[2].splitlines()[0]
    assert (stack.root / saved).read_text() == earlier
    assert [path.name for path in (stack.root / "site/patches/one").iterdir()] == ["0002-say-three.patch"]
    assert "# What stands here overrides" in stack.overlay.read_text()
    git(checkout, "switch", "-q", "--detach", "HEAD~")
    assert "switch to the branch" in site("patch", "export", "one", code=2).err

    site("develop", "--stop", "one")
    site("build")
    assert stack.text("one") == "four\n"
    assert (snapshot(stack.root / "manifests"), snapshot(stack.root / "patches")) == release


def test_export_from_a_sub_folder_of_the_users_own_clone(stack):
    stack.add("one")
    stack.pin("one", source={"git": "../src", "commit": commit(stack.root / "src"), "subdir": "one"})
    git(stack.root, "clone", "-q", "src", "clone")
    stack.run("develop", "one", "--source", "clone")
    write(stack.root / "clone/one/data.txt", "edited\n")
    commit(stack.root / "clone", "Edit")
    write(stack.root / "clone/elsewhere.txt", "x")
    commit(stack.root / "clone", "Touch another project")
    assert len(stack.run("patch", "export", "one", "--json").json["patches"]) == 1
    stack.run("develop", "--stop", "one")
    stack.build()
    assert stack.text("one") == "edited\n"


def test_pin_moves_a_git_source_and_keeps_comments(stack):
    stack.add("one")
    source = stack.source("one")
    first = commit(source)
    write(source / "data.txt", "tagged\n")
    second = commit(source)
    git(source, "tag", "-a", "v2.1", "-m", "release")
    text = '\ufeffformat = 1\r\nversion = "1"\r\n[components.one]  # ours\r\n'
    text += 'source = {{ git = "../src/one", commit = "{}" }}  # why\r\n'
    write(stack.manifest, text.format(first))
    stack.run("pin", "one", "v2.1")
    assert stack.manifest.read_bytes().decode() == text.format(second) + 'version = "2.1"\r\n'
    stack.build()
    assert stack.text("one") == "tagged\n"
    assert 'did you mean "v2.1"' in stack.run("pin", "one", "v2.2", code=2).err


def test_pin_moves_an_archive_by_version_and_warns_of_patches(stack, site, server):
    newer = shutil.copytree(stack.source("one"), stack.root / "newer")
    write(newer / "data.txt", "newer\n")
    server.files["/one-1.10.tar.gz"] = archive = tarball(newer)
    stack.pin("one", version="1.1", source={"url": f"{server.url}/one-1.1.tar.gz", "sha256": "0" * 64})
    before = stack.overlay.read_text()
    site("pin", "one", "9.9", code=1)
    assert stack.overlay.read_text() == before
    assert "0001-change.patch does not apply" in site("pin", "one", "1.10").err
    assert sha256(archive) in stack.overlay.read_text() and "one-1.10.tar.gz" in stack.overlay.read_text()


def test_init_overwrites_nothing(stack, site):
    write(stack.overlay, "mine")
    stack.run("init", "site", code=2)
    assert stack.overlay.read_text() == "mine"


def test_init_keeps_what_the_folder_develops_and_another_manifest_says_what_it_drops(stack):
    stack.add("one")
    stack.run("develop", "one")
    write(stack.root / "develop/one/data.txt", "edited\n")
    commit(stack.root / "develop/one", "Edit")
    remembered = {"env": {"ROCKBUILD_MANIFEST": None}}
    stack.run("init", **remembered)
    stack.run("patch", "export", "one", **remembered)
    assert (stack.root / "patches/one/0001-edit.patch").exists()
    assert "--set for one no longer applies" in stack.plan().err
