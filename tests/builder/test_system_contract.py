"""What every build system must do. A new entry in their table fails here until tests/support/projects.py has it."""

import os
import shutil
import signal
import subprocess

import pytest
from support.cli import wait_for
from support.projects import PROJECTS, add_project
from support.stack import diff, sha256, snapshot, tarball, write

from rockbuild.builder.systems import SYSTEMS
from rockbuild.model.schema import Build

_SLOW = ("meson", "python")  # each run of them compiles its own modules


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.real] * (name in _SLOW)) for name in SYSTEMS])
def system(request, stack):
    add_project(stack, "one", request.param, stack.root / "gate")
    stack.environment["ROCKBUILD_VERIFY"] = "0"
    return PROJECTS[request.param]


def built(stack, *flags):
    """Build, and return what the program prints, by name."""
    stack.build(*flags)
    printed = subprocess.check_output([stack.dist / "bin/one-tool"], env={"PATH": "/usr/bin:/bin"}, text=True)
    return dict(part.split("=") for part in printed.split(" ", 3))


def build_by_hand(system, folder):
    subprocess.run(system.by_hand, shell=True, cwd=folder, check=True, capture_output=True)


def edit_long_ago(folder, letter):
    """Edit a source file and a generator's input, and make both older than anything made from them."""
    source = (folder / "main.c").read_text()
    before, _, after = source.partition("source=")
    for path, text in {"main.c": f"{before}source={letter}{after[1:]}", "word.in": f"{letter}\n"}.items():
        os.utime(write(folder / path, text), (1, 1))


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_schema_names_every_build_system(name):
    assert Build.model_validate({"system": name}).system == name


def test_options_keep_their_types_and_flags_reach_the_compiler(stack, system):
    yes, no, items = system.spelt
    assert built(stack)["options"] == f"{yes}|{items}|ON"
    settings = ["SWITCH=false", 'LIST=["y", "x"]', "TEXT:STRING=true", "build.flags='-DFLAG=\"$;\"'"]
    printed = built(stack, *(f"--set=one.{setting}" for setting in settings))
    assert (printed["options"], printed["flag"]) == (f"{no}|{items[::-1]}|true", "$;")


def test_edits_and_options_win_over_leftovers_and_times_change_nothing(stack, system):
    build_by_hand(system, stack.source("one"))
    edit_long_ago(stack.source("one"), "b")
    printed = built(stack)
    assert (printed["word"], printed["source"], printed["options"][-2:]) == ("b", "b", "ON")
    (stack.source("one") / "main.c").touch()
    assert stack.build().built == set()


def test_patches_and_options_win_over_what_an_archive_ships(stack, system):
    build_by_hand(system, stack.source("one"))
    archive = write(stack.root / "one.tar.gz", tarball(stack.source("one")))
    stack.pin("one", source={"url": str(archive), "sha256": sha256(archive.read_bytes())})
    assert built(stack)["options"].endswith("|ON")
    stack.patch("one", diff("word.in", "a\n", "p\n").replace("+++ b/", "+++ one-1.0/"))
    assert built(stack)["word"] == "p"


def test_develop_compiles_nothing_for_a_file_that_nothing_used(stack, system):
    source = stack.source("one")
    write(source / "notes/today.log", "old")
    stack.run("develop", "one", "--source", source)
    stack.build("one")
    for unused in ("notes/today.log", "notes/new.log", "compile_commands.json", ".cache/clangd/index/a"):
        write(source / unused, "longer")
    assert "one: configure" not in stack.build("one").err
    write(source / "word.in", "b\n")
    assert built(stack, "one")["word"] == "b"


def test_develop_follows_each_edit_and_leaves_the_checkout_alone(stack, system):
    checkout = shutil.copytree(stack.source("one"), stack.root / "mine")
    build_by_hand(system, checkout)
    stack.run("develop", "one", "--source", checkout)
    for letter in "bc":
        edit_long_ago(checkout, letter)
        before = snapshot(checkout)
        printed = built(stack)
        assert (printed["word"], printed["source"]) == (letter, letter) and snapshot(checkout) == before


def test_half_a_file_from_a_killed_build_is_made_again(stack, system):
    gate = write(stack.root / "gate/shut", "").parent
    running = stack.start("build")
    try:
        wait_for((gate / "reached").exists)
    finally:
        os.kill(running.pid, signal.SIGKILL)
        running.wait()
        shutil.rmtree(gate)
    assert built(stack)["word"] == "a"
