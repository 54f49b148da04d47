"""rockbuild removes and replaces only what it wrote."""

import shutil

import pytest
from support.stack import snapshot, write

FAILS = "add_custom_target(fail ALL false)"


@pytest.mark.parametrize("then", ["build", "build --set one.X=1", "clean", "clean one"])
def test_edits_in_a_failed_steps_folder_are_set_aside(either, then):
    either.add("one", FAILS)
    either.build(code=1)
    work = either.root / "build/work/one"
    mine = {"source/data.txt": "edited", "source/new/notes": "new", "build/try.sh": "mine", "home/x": ""}
    for path, text in (mine | {"beside": "stays"}).items():
        write(work / path, text)
    mine["source/moved/in/old"] = write(either.root / "moved/in/old", "old").read_text()
    (either.root / "moved").rename(work / "source/moved")
    said = either.run(*then.split(), code=int(then.startswith("build"))).err
    assert either.set_aside() == {f"one/{path}": text for path, text in mine.items()} and "build/set-aside/" in said
    assert (work / "beside").read_text() == "stays"


def test_nothing_is_set_aside_if_nobody_edited(either):
    either.add("one", FAILS)
    either.build(code=1)
    either.run("shell", "one", "--", "ls")
    assert "one: configure" not in either.build(code=1).err
    either.run("clean")
    assert sorted(path.name for path in (either.root / "build").iterdir()) == [".rockbuild"]


def test_edits_to_the_copy_of_a_checkout_are_set_aside(stack):
    stack.add("one")
    stack.run("develop", "one", "--source", stack.source("one"))
    stack.build()
    write(stack.root / "build/work/one/source/data.txt", "in the copy")
    write(stack.source("one") / "data.txt", "in the checkout")
    stack.build()
    assert stack.text("one") == "in the checkout" and stack.set_aside() == {"one/source/data.txt": "in the copy"}


@pytest.mark.parametrize("place", ["work/one/source", "logs/mine", "dist/rocm/mine"])
def test_a_source_in_a_folder_of_ours_is_refused_and_outlives_clean(stack, place):
    stack.add("one")
    stack.build()
    folder = shutil.copytree(stack.source("one"), stack.root / "build" / place)
    (stack.root / "linked").symlink_to(folder)
    stack.pin("one", source={"path": "../linked"})
    assert stack.build(code=2).reason == "bad-path"
    stack.run("clean")
    assert len(list(stack.root.glob("build/**/CMakeLists.txt"))) == 1


@pytest.mark.parametrize("then", ["build", "clean"])
def test_what_was_added_to_the_tree_or_edited_in_it_is_set_aside(either, then):
    either.add("one")
    either.add("two")
    either.build()
    mine = {"share/one/data.txt": "edited", "etc/tuning.db": "added"}
    for path, text in mine.items():
        write(either.dist / path, text)
    write(either.dist / "share/__pycache__/x.pyc", "")
    (either.dist / "share/two/data.txt").touch()
    assert "etc/tuning.db" in either.run(then).err
    assert either.set_aside() == {f"rocm/{path}": text for path, text in mine.items()}


def test_clean_keeps_links_to_other_disks(stack):
    stack.add("one", FAILS)
    for name in ("work", "logs"):
        (stack.root / name).mkdir()
        write(stack.root / "build/notes", "")
        (stack.root / "build" / name).symlink_to(stack.root / name)
    stack.build(code=1)
    for name in ("work", "logs"):
        write(stack.root / name / "mine.log", "")
    stack.run("clean")
    for name in ("work", "logs"):
        assert sorted(path.name for path in (stack.root / "build" / name).iterdir()) == ["CACHEDIR.TAG", "mine.log"]


def test_package_and_report_replace_only_their_own_files(stack):
    stack.add("one")
    stack.build()
    stack.run("package", "--output", "site")
    stack.run("package", "--output", "site", "--prefix", "/elsewhere")
    write(stack.root / "site/modulefiles/rocm/1.0.lua", "by the site")
    before = snapshot(stack.root / "site")
    assert stack.run("package", "--json", "--output", "site", code=2).reason == "exists"
    assert stack.run("report", "--json", "--output", "site/SHA256SUMS", code=2).reason == "exists"
    assert snapshot(stack.root / "site") == before


def test_install_removes_the_last_installs_files_and_no_others(stack):
    def install(*paths, code=0):
        shutil.rmtree(stack.source("one"), ignore_errors=True)
        stack.add(
            "one", "install(DIRECTORY files/ DESTINATION .)", files={f"files/{path}": str(paths) for path in paths}
        )
        stack.build()
        return stack.run("install", "--destdir", "root", code=code).err

    top = stack.root / "root/opt/rocm"
    install("kept", "old/gone", "shared/gone", "edited", "turns", "turned/inner")
    write(top / "shared/mine", "mine")
    write(top / "edited", "mine")
    assert "edited" in install("kept", "turns/inner", "turned")
    found = {
        str(path.relative_to(top)) for path in top.rglob("*") if "share/" not in f"{path}/" and ".info" not in str(path)
    }
    assert found == {"kept", "shared", "shared/mine", "edited", "turns", "turns/inner", "turned"}
    write(top / "kept", "mine")
    assert "kept" in install("kept", code=1) and (top / "kept").read_text() == "mine" and (top / "turned").exists()


def test_a_signature_outlives_its_night(stack):
    stack.add("one")
    stack.run("nightly", "--date", "20260101")
    write(stack.root / "build/nights/1.0a20260101/SHA256SUMS.asc", "signed")
    write(stack.source("one") / "data.txt", "changed")
    stack.run("nightly", "--date", "20260301")
    assert [path.name for path in stack.root.glob("build/nights/set-aside/*/*/*")] == ["SHA256SUMS.asc"]
