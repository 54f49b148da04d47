"""Recipe keys for the large libraries: optional dependencies, generators with threads, files for each GPU."""

import shutil
import tarfile

from support.stack import sha256, tarball, write

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 123456\n"
WRITE_VALUE = """
    file(WRITE "${CMAKE_BINARY_DIR}/data.txt" "${VALUE}")
    install(FILES "${CMAKE_BINARY_DIR}/data.txt" DESTINATION share/one)
"""


def test_an_optional_dependency_is_used_only_where_it_can_be(stack):
    stack.add_gpu("kernels", gpu={"exclude": ["gfx906"]})
    stack.add("extra", depends=["kernels"])
    stack.add("one", WRITE_VALUE, optional_depends={"extra": "VALUE", "unpinned": "OTHER"})
    assert "--unset one.VALUE" in stack.build("one", "--targets", "gfx906", "--set", "one.VALUE=ON", code=2).err
    ran = stack.build("one", "--targets", "gfx906")
    assert (ran.built, stack.text("one")) == ({"one"}, "OFF")
    assert "one is built without extra" in ran.err and "one is built without unpinned" in ran.err
    stack.build("one", "--targets", "gfx906,gfx942")
    assert (stack.text("one"), stack.text("extra")) == ("ON", "extra\n")
    assert stack.plan("one", "--set", "one.VALUE=off").statuses.keys() == {"one"}
    assert stack.plan("one", "--set", "one.VALUE=x-NOTFOUND").statuses.keys() == {"one"}
    stack.pin("one", tests={"options": {"VALUE": False}})
    assert stack.plan("one", "--with-tests").statuses.keys() == {"one"}
    assert stack.plan("one", "--system", "one").statuses.keys() == {"one"}


def test_a_profile_changes_a_recipe_and_its_lock_keeps_the_change(stack):
    stack.add("generator")
    tuned = {"options": {"VALUE": "tuned"}, "build-depends": ["generator"]}
    stack.add("one", WRITE_VALUE, build={"options": {"VALUE": "plain"}})
    for name in ("generator", "one"):
        archive = write(stack.root / f"{name}.tar.gz", tarball(stack.source(name)))
        stack.pin(name, source={"url": str(archive), "sha256": sha256(archive.read_bytes())})
    stack.document["profiles"] = {"default": ["one"], "fast": ["one"]}
    stack.pin("one", **{"in-profile": {"fast": tuned}})
    assert (stack.build().built, stack.text("one")) == ({"one"}, "plain")
    assert stack.plan("--profile", "fast").json["components"]["one"]["seconds"] is None  # It was never timed.
    assert (stack.build("--profile", "fast").built, stack.text("one")) == ({"generator", "one"}, "tuned")
    stack.run("package", "--compression", "gzip")
    lock = next(stack.root.glob("build/packages/*.lock"))
    assert stack.plan("--manifest", lock, "--build-dir", "other").statuses == {"generator": "cached", "one": "cached"}

    stack.pin("one", **{"in-profile": {"fast": {"depends": ["absent"]}}})
    assert "toy.toml:" in stack.plan(code=2).json["errors"][0]["where"]
    stack.pin("one", **{"in-profile": {"fats": tuned}})
    assert 'did you mean "fast"' in stack.plan(code=2).err


def test_a_generator_is_told_its_share_of_jobs_and_the_key_is_not(stack):
    stack.add("one", WRITE_VALUE, build={"jobs-variable": "VALUE", "memory-per-job": "32M"})
    stack.build("-j", "3")
    assert stack.text("one") == "3"
    assert stack.plan("-j", "1").statuses == {"one": "cached"}


def test_a_recipe_adds_to_the_search_path(stack):
    stack.add("one", 'set(VALUE "$ENV{PATH}")' + WRITE_VALUE, build={"environment": {"PATH": "/first:{search-path}"}})
    stack.build()
    assert stack.text("one").startswith("/first:") and "/usr/bin" in stack.text("one")


def test_files_of_other_processors_are_left_out(stack):
    names = ["gfx90a6e.db", "gfx90878.db", "gfx942130.db", "gfx1030_36.db", "gfx803_64.db", "common.db", "gfx906/k.db"]
    stack.add(
        "one",
        'install(DIRECTORY db DESTINATION share)\nset(read "${T}")',
        files={f"db/{name}": "" for name in names},
        gpu={"variable": "T"},
        install={"per-target": "share/db/{target}*"},
        check={"kernel-files": "share/db/{target}*.db"},
    )
    stack.build("--targets", "gfx90a:xnack-,gfx1030")
    assert {path.name for path in (stack.dist / "share/db").iterdir()} == {"gfx90a6e.db", "gfx1030_36.db", "common.db"}
    stack.run("package", "--compression", "gzip")
    with tarfile.open(next(stack.root.glob("build/packages/*.tar.gz"))) as archive:
        packaged = {name.rpartition("/")[2] for name in archive.getnames() if name.endswith(".db")}
    assert packaged == {"gfx90a6e.db", "gfx1030_36.db", "common.db"}


def test_a_git_lfs_pointer_is_named_whether_it_is_installed_or_breaks_the_build(stack):
    stack.add("installs", files={"data.txt": POINTER}, check={"files": "share/installs/*"})
    stack.add("unpacks", 'message(FATAL_ERROR "big.bz2 is not a bzip2 file")', files={"db/big.bz2": POINTER})
    said = stack.build("--keep-going", code=1).err
    assert "share/installs/data.txt is a Git LFS pointer" in said and "db/big.bz2 is only a Git LFS pointer" in said


def test_a_pin_unsets_what_lies_below_it(stack):
    stack.add("one", WRITE_VALUE, build={"options": {"VALUE": "old"}}, pin={"unset": "options.VALUE"})
    stack.build()
    assert stack.text("one") == ""
    stack.add("two", build={"memory-per-job": "1G"}, pin={"unset": "build.memory_per_job"})
    stack.plan()
    stack.pin("one", unset=["options.VALEU"])
    assert "toy.toml:" in (said := stack.plan(code=2).err) and 'did you mean "build.options.VALUE"' in said


def test_a_prebuilt_library_finds_those_of_its_dependencies(stack):
    stack.add_library("base")
    stack.add_library("top", "base() + 1", needed="base")
    stack.build()
    layout = {path: path for path in ("lib/libtop.so", "bin/top-tool")}
    shutil.copytree(stack.dist, stack.root / "finished")
    stack.pin("top", prebuilt={"source": {"path": "../finished", "layout": layout}})
    assert stack.build().built == {"top"}
    assert stack.tool("top") == "2"


def test_a_pin_that_clashes_with_its_recipe(stack):
    stack.add("one", optional_depends={"two": "USE"}, pin={"optional-depends": {"three": "USE"}})
    error = stack.plan(code=2).json["errors"][0]
    assert "a switch of its own" in error["message"] and "toy.toml:" in error["where"]


def test_what_does_not_reach_a_prebuilt_component_is_refused(stack):
    stack.add("one", pin={"prebuilt": {"source": {"path": "../src/one"}}, "options": {"FOR_SOURCE": 1}})
    assert "no effect" not in stack.plan().err + stack.plan("--set", "one.A=1", "--from-source", "one").err
    assert "no effect" in stack.plan("--set", "ONE.A=1", code=2).err
    write(stack.root / "mine.toml", 'format = 1\nextends = "manifests/toy.toml"\ncomponents.one.options.A = 1')
    assert "--from-source one" in stack.plan("--manifest", "mine.toml", code=2).err
    archive = write(stack.root / "one-2.0.tar.gz", tarball(stack.source("one")))
    assert "still installed from prebuilt binaries" in stack.run("pin", "one", archive).err


def test_a_kernel_pattern_that_checks_nothing_is_warned_of(stack):
    stack.add("one", check={"kernel-files": "{target}.db"})
    assert 'one.toml:4: "{target}.db" cannot check any target' in stack.plan().err
