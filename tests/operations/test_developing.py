"""develop, --against, shell, test, env and run."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest
from support.projects import add_project
from support.stack import INSTALL_TEXT, snapshot, write

from rockbuild.builder.checkout_places import CheckoutPlaces


def stack_json(stack):
    return json.loads((stack.dist / "share/rockbuild/stack.json").read_text())["components"]


def test_develop_builds_incrementally_and_never_touches_the_checkout(stack):
    stack.add_library("one", "1")
    checkout = shutil.copytree(stack.source("one"), stack.root / "mine")
    stack.run("develop", "one", "--source", checkout)
    stack.build("one", "--debug-info", "--cache-limit", "1G")  # collecting must not cost the build folder
    library = checkout / "library.c"
    times = library.stat()
    library.write_text(library.read_text().replace("return 1", "return 2"))
    os.utime(library, ns=(times.st_atime_ns, times.st_mtime_ns))
    before = snapshot(checkout)
    stack.build("one")
    log = stack.run("log", "one").out
    assert stack.tool("one") == "2" and "library.c.o" in log and "main.c.o" not in log
    assert "cmake -G" not in log and "Re-running CMake" not in log
    assert snapshot(checkout) == before and stack_json(stack)["one"]["develop"] == str(checkout)

    symbols = subprocess.run(
        ["readelf", "-wi", stack.dist / "lib/.debug/libone.so.debug"], capture_output=True, text=True
    )
    assert str(library) in symbols.stdout
    commands = json.loads((stack.root / "build/work/one/compile_commands.json").read_text())
    assert str(library) in [entry["file"] for entry in commands]
    library.write_text("broken")
    assert f"{library}:1:1: error" in stack.build("one", code=1).err

    stack.run("develop", "--stop", "one")
    stack.build()
    assert stack.tool("one") == "1" and library.read_text() == "broken" and not stack_json(stack)["one"]["develop"]


def test_added_and_removed_files_are_seen(stack):
    stack.add("one", 'file(GLOB texts "*.md")\ninstall(FILES data.txt ${texts} DESTINATION share/one)')
    stack.run("develop", "one", "--source", stack.source("one"))
    stack.build("one")
    added = write(stack.source("one") / "new.md", "")
    stack.build("one")
    assert (stack.dist / "share/one/new.md").exists()
    added.unlink()
    stack.build("one")
    assert not (stack.dist / "share/one/new.md").exists()


def test_make_builds_again_for_a_file_that_it_only_lists_links_to_or_installs(stack):
    makefile = "all:\n\techo $(wildcard in/*) > names; mv old new; ln linked other; cat new/a other >> names\n"
    makefile += "install:\n\tinstall -D -t $(DESTDIR)$(PREFIX)/share names data.txt"
    files = {"Makefile": makefile} | dict.fromkeys(["in/a", "old/a", "linked"], "1")
    stack.add("one", files=files, build={"system": "make"})
    stack.run("develop", "one", "--source", stack.source("one"))
    stack.build("one")
    for path, installed in [("in/b", "names"), ("old/a", "names"), ("linked", "names"), ("data.txt", "data.txt")]:
        before = (stack.dist / "share" / installed).read_text()
        write(stack.source("one") / path, "2")
        stack.build("one")
        assert (stack.dist / "share" / installed).read_text() != before, path


def test_dependents_stay_out_of_date_until_asked_for(chain):
    chain.build()
    checkout = chain.run("develop", "base", "--json").json["source"]
    assert checkout == str(chain.root / "develop/base")
    write(chain.root / "develop/base/data.txt", "edited\n")
    ran = chain.build("base")
    assert ran.built == {"base"} and ran.json["out_of_date"] == ["middle", "top"]
    assert chain.text("top").startswith("base") and stack_json(chain)["top"]["out-of-date"]
    assert chain.build("base", "--dependents").built == {"middle", "top"}
    assert chain.text("top").startswith("edited") and not stack_json(chain)["top"]["out-of-date"]


@pytest.mark.parametrize("form", ["tree", "tarball", "foreign"])
def test_against_builds_only_what_is_named(chain, form):
    chain.build()
    other = shutil.copytree(chain.dist, chain.root / "other/rocm")
    if form == "foreign":
        shutil.rmtree(other / "share/rockbuild")
    if form == "tarball":
        with tarfile.open(chain.root / "other/rocm.tar.gz", "w:gz") as archive:
            archive.add(other, "rocm-1.0")
    before = snapshot(chain.root / "other")
    write(chain.source("top") / "data.txt", "edited\n")
    for name in ("base", "middle"):
        shutil.rmtree(chain.source(name))
    against = f"{other}.tar.gz" if form == "tarball" else other
    ran = chain.build("top", "--against", against, "--build-dir", "b2", "--cache-dir", "c2")
    assert ran.statuses == {"top": "built"} and snapshot(chain.root / "other") == before
    assert (chain.root / "b2/dist/rocm/share/top/data.txt").read_text() == "base\nmiddle\nedited\n"
    chain.run("verify", "--build-dir", "b2")


def test_against_reports_missing_pieces_and_targets_first(stack):
    stack.add_gpu("kernels")
    stack.add("base")
    stack.add("one", depends=["kernels", "base"])
    stack.build("kernels", "--targets", "gfx942")
    said = stack.build("one", "--against", stack.dist, "--build-dir", "b2", "--targets", "gfx942,gfx1100", code=2).err
    assert "base is missing" in said and "kernels has no code for gfx1100" in said


def test_against_takes_a_component_that_was_part_of_another(chain):
    chain.build("base")
    chain.add("split", check={"files": "share/base/data.txt"})
    chain.add("one", depends=["split"])
    assert chain.build("one", "--against", chain.dist, "--build-dir", "b2").statuses == {"one": "built"}


def test_shell_after_a_failure_and_after_a_success(chain):
    chain.add_script("one", "open('trace', 'w').write('was here'); raise SystemExit(1)", depends=["base"])
    chain.build("one", code=1)
    script = 'cat trace "$ROCKBUILD_DEPENDENCIES/share/base/data.txt"; echo "[$LEAK]"; exit 7'
    assert chain.run("shell", "one", "--", "sh", "-c", script, env={"LEAK": "x"}, code=7).out == "was herebase\n[]\n"
    assert chain.run("shell", "middle", "--", "cat", "data.txt").out == "base\nmiddle\n"


def test_what_is_done_in_a_shell_never_enters_a_result(chain):
    chain.run("shell", "middle", "--", "cmake", "-DEXTRA=tainted", ".")
    assert "tainted" in chain.run("shell", "middle", "--", "cat", "data.txt").out
    chain.build("middle")
    assert chain.text("middle") == "base\nmiddle\n"


def test_test_runs_the_suite_and_with_tests_installs_it(stack):
    cmake = """
        if(TESTING)
            enable_testing()
            add_test(good true)
            add_test(bad false)
            add_test(absent no-such-program)
            add_test(off true)
            set_tests_properties(off PROPERTIES DISABLED ON)
            install(FILES data.txt DESTINATION tests)
        endif()
    """
    stack.add("one", cmake + INSTALL_TEXT.format(name="one"), tests={"options": {"TESTING": True}, "needs-gpu": False})
    suite = stack.run("test", "one", "--json", code=1).json
    assert (suite["passed"], sorted(suite["failed"]), suite["skipped"]) == (["good"], ["absent", "bad"], ["off"])
    assert stack.run("test", "one", "--", "-R", "good").out == "one: 1 passed, 0 failed, 0 skipped\n"
    stack.build()
    assert not (stack.dist / "tests").exists()
    stack.build("--with-tests")
    assert (stack.dist / "tests/data.txt").exists()
    stack.pin("one", tests={"needs-gpu": True})
    assert stack.run("test", "one", "--json", code=2).reason == "needs-gpu"


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_env_and_run(stack, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    stack.add("one", "install(PROGRAMS hello TYPE BIN)", files={"hello": '#!/bin/sh\necho "$ROCM_PATH"'})
    folder = ["--build-dir", stack.root / "it's (a) folder"]
    stack.build(*folder)
    script = stack.run("env", "--shell", shell, *folder).out + "hello"
    shown = subprocess.run([shell, "-c", script], env=stack.environment, capture_output=True, text=True).stdout
    assert shown == stack.run("run", *folder, "--", "hello").out == f"{folder[1]}/dist/rocm\n"


def test_a_command_typed_in_a_checkout_does_not_start_a_second_build_folder(stack):
    stack.add("one")
    stack.add("two")
    stack.run("develop", "one")
    stack.run("develop", "two", "--source", "src/two", "--build-dir", "out/b")
    inner = write(stack.source("two") / "deep/file", "").parent
    no_notes = {"XDG_STATE_HOME": "/nonexistent"}
    assert stack.build("one", cwd=stack.root / "develop/one", env=no_notes, code=2).reason == "bad-path"
    assert f"--build-dir {stack.root}/out/b" in stack.build("--build-dir", "out/b", cwd=inner, code=2).err
    assert [path.name for path in inner.iterdir()] == ["file"]
    stack.plan("--build-dir", "../../../out/b", cwd=inner)
    stack.run("develop", "two", "--stop", "--build-dir", "out/b")
    stack.plan(cwd=inner)


@pytest.mark.parametrize("system", ["meson", "make", "python", "autotools"])
def test_an_error_and_its_hint_point_at_the_checkout(stack, system):
    add_project(stack, "one", system, stack.root)
    main = write(stack.source("one") / "main.c", "int main(void) { return oops; }")
    stack.run("develop", "one", "--source", stack.source("one"))
    (error,) = stack.build("one", code=1).json["errors"]
    assert error["details"][0].startswith(f"{main}:1:")
    assert str(stack.source("one")) in error["hint"] and "develop" not in error["hint"]


def test_a_place_is_read_from_the_folder_that_its_tool_ran_in():
    files = {"top/a.c", "top/sub/a.c", "top/sub/only.c", "top/setup.py"}
    places = CheckoutPlaces(files, "/source", "/build", "top", in_copy=True)
    for line, rewritten in [
        ("a.c:1:2: error", "/source/top/a.c:1:2: error"),
        ("make[1]: Entering directory '/build/top/sub'", None),
        ("from a.c:1, from ../a.c:2", "from /source/top/sub/a.c:1, from /source/top/a.c:2"),
        ("make[1]: Leaving directory '/build/top/sub'", None),
        ("only.c:3: error", "/source/top/sub/only.c:3: error"),
        ('File "/build/top/setup.py", line 3', 'File "/source/top/setup.py", line 3'),
        ("/build/top/generated.c:1: /usr/a.c:1: generated.c:1: cc a.c", None),
    ]:
        assert places.rewrite(line) == (rewritten or line)


def test_a_plan_has_the_releases_time_and_then_its_own_but_never_a_developers(stack):
    stack.add_gpu("one")
    record = f'[built.one]\npin = "{"0" * 64}"\nday = 2026-01-01\ntargets = ["gfx942"]\n'
    write(stack.root / "manifests/proven/toy.toml", f"{record}cpu-seconds = 4000\nserial-seconds = 1000\n")

    def estimate():
        return stack.plan("--targets", "gfx942,gfx1100", "-j2", "--set", "one.OTHER=1").json["seconds"]

    assert estimate() == 1000 + (6000 - 1000) / 2
    stack.run("develop", "one", "--source", stack.source("one"))
    stack.build("one", "--targets", "gfx942")
    stack.run("develop", "--stop", "one")
    assert estimate() == 3500
    stack.build("one")
    assert estimate() < 1000
