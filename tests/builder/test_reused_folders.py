"""A work folder that goes on, under `develop` or after a stop, gives what an empty one would."""

import os
import shutil
import signal
import subprocess

import pytest
from support.cli import wait_for
from support.stack import write

GENERATED = """
    add_custom_command(OUTPUT out COMMAND sh ${CMAKE_SOURCE_DIR}/generate.sh ${CMAKE_SOURCE_DIR} DEPENDS generate.sh %s)
    add_custom_target(generate ALL DEPENDS out)
    install(DIRECTORY ${CMAKE_BINARY_DIR}/ DESTINATION share FILES_MATCHING PATTERN "*.made" PATTERN CMakeFiles EXCLUDE)
"""
# A build's own tmp folder is the one place that a test shares with it in either mode.
PAUSE = 'touch "$TMPDIR/reached"; while [ ! -e "$TMPDIR/go" ]; do sleep 0.05; done'


def develop(stack):
    stack.run("develop", "one", "--source", stack.source("one"))
    stack.build("one")


def edit(stack, name, text):
    write(stack.source("one") / name, text)
    return stack.build("one")


def made(stack):
    return {path.name: path.read_text() for path in (stack.dist / "share").glob("*.made")}


def test_a_header_that_cmake_reads_too(either):
    cmake = 'file(STRINGS value.h line)\nfile(WRITE ${CMAKE_BINARY_DIR}/a.made "${line}")\n'
    cmake += "install(FILES ${CMAKE_BINARY_DIR}/a.made TYPE DATA)"
    either.add_program("one", cmake=cmake, files={"value.h": '#define VALUE "old"'}, head='#include "value.h"')
    develop(either)
    assert "may depend on value.h" in edit(either, "value.h", '#define VALUE "new"').err
    assert either.tool("one") == "new" and made(either) == {"a.made": '#define VALUE "new"'}


def test_what_cmake_has_cached_does_not_outlive_an_edit(either):
    text = 'set(WORD "{}" CACHE STRING "")\ntarget_compile_definitions(one-tool PRIVATE VALUE="${{WORD}}")'
    either.add_program("one", cmake="include(word.cmake)", files={"word.cmake": text.format("old")})
    develop(either)
    edit(either, "word.cmake", text.format("new"))
    assert either.tool("one") == "new"


@pytest.mark.parametrize("reading", ["cat", "env -i /bin/cat"])
def test_a_generator_that_declares_neither_what_it_reads_nor_what_it_writes(either, reading):
    files = {"generate.sh": f'touch out "$({reading} "$1/name").made"', "name": "old"}
    either.add("one", GENERATED % "", files=files)
    develop(either)
    edit(either, "name", "new")
    assert made(either) == {"new.made": ""}


@pytest.mark.parametrize(
    "cmake",
    [
        GENERATED % "one-tool",
        (GENERATED % "").replace("COMMAND sh", "COMMAND one-tool COMMAND sh"),
        GENERATED.partition("ALL DEPENDS out)")[2]
        + "add_custom_command(TARGET one-tool POST_BUILD COMMAND sh ${CMAKE_SOURCE_DIR}/generate.sh)",
    ],
    ids=["declared", "undeclared", "after linking"],
)
def test_a_compiled_generator_runs_again_and_from_nothing(either, cmake):
    files = {"generate.sh": 'touch out "$(./one-tool).made"; ./one-tool >> all.made', "value.h": '#define VALUE "old"'}
    either.add_program("one", cmake=cmake, files=files, head='#include "value.h"')
    develop(either)
    assert "one: configure" not in edit(either, "value.h", '#define VALUE "new"').err
    assert made(either) == {"new.made": "", "all.made": "new"}


def test_a_file_that_cmake_only_measures(stack):
    stack.add(
        "one", "file(SIZE ${CMAKE_SOURCE_DIR}/data.txt size)\ninstall(FILES data.txt TYPE DATA RENAME ${size}.made)"
    )
    develop(stack)
    edit(stack, "data.txt", "longer")
    assert made(stack) == {"6.made": "longer"}


def test_a_file_that_comes_or_goes_costs_only_what_looked_for_it(either):
    cmake = """
        target_include_directories(one-tool PRIVATE first second)
        target_sources(one-tool PRIVATE other.c)
        file(GLOB texts texts/*)
        file(CREATE_LINK ${CMAKE_SOURCE_DIR}/switch ${CMAKE_BINARY_DIR}/linked SYMBOLIC)
        if(EXISTS ${CMAKE_BINARY_DIR}/linked)
            install(FILES ${texts} TYPE DATA)
        endif()
    """
    files = {"second/value.h": '#define VALUE "second"', "other.c": "int other;"}
    files |= dict.fromkeys(["first/unused.h", "texts/a.made", "NEWS"], "")
    either.add_program("one", cmake=cmake, files=files, head="#include <value.h>")
    develop(either)
    source = either.source("one")
    (source / "data.txt").unlink()
    for unread in ("NEWS", "tags", "notes/today.txt", "texts/.vscode/settings.json", "texts/a.made~"):
        write(source / unread, "new")
    assert "one: configure" not in edit(either, "first/value.h", '#define VALUE "first"').err
    assert either.tool("one") == "first" and "other.c" not in either.run("log", "one").out
    assert "configuring may depend on switch" in edit(either, "switch", "").err
    assert made(either) == {"a.made": ""}


@pytest.mark.parametrize("lister", ["cmake", "generator"])
def test_a_new_name_in_a_listed_folder_restarts_only_if_it_is_picked(either, lister):
    picks = {
        "cmake": 'file(GLOB names RELATIVE ${CMAKE_SOURCE_DIR} *.in)\nfile(WRITE ${CMAKE_BINARY_DIR}/names "${names}")',
        "generator": GENERATED % "" + "add_dependencies(one-tool generate)",
    }
    # No depfile names a file that the assembler includes.
    head = 'extern char data[];\n__asm__(".data\\ndata: .incbin \\"names\\"\\n.byte 0\\n.text");'
    files = {"generate.sh": 'printf %s "$(cd "$1"; echo *.in | tr " " ";")" > names; touch out', "a.in": ""}
    either.add_program("one", "data", picks[lister], files, head)
    develop(either)
    assert "empty build folder" not in edit(either, "notes.log", "").err
    assert "main.c.o" not in either.run("log", "one").out and either.tool("one") == "a.in"
    assert "depend" in edit(either, "b.in", "").err and either.tool("one") == "a.in;b.in"


def test_a_file_that_only_the_assembler_reads_costs_one_compile(either):
    head = 'extern char data[];\n__asm__(".data\\ndata: .incbin \\"input\\"\\n.byte 0\\n.text");'
    cmake = "target_include_directories(one-tool PRIVATE .)\ntarget_sources(one-tool PRIVATE other.c)"
    either.add_program("one", "data", cmake, {"input": "old", "other.c": "int other;"}, head)
    develop(either)
    assert "one: configure" not in edit(either, "input", "new").err
    assert either.tool("one") == "new" and "other.c" not in either.run("log", "one").out
    assert "one: configure" not in edit(either, "data.txt", "two\n").err


def test_a_developed_result_belongs_to_its_folder(either):
    either.add("one")
    develop(either)
    assert either.build("one", "--jobs", "1").statuses == {"one": "cached"}
    either.run("clean")
    assert either.build("one").built == {"one"}
    shutil.rmtree(either.root / "build")
    either.run("develop", "one", "--source", either.source("one"))
    assert either.build("one").built == {"one"}


def stop_at_the_pause(stack, number):
    tmp = stack.root / "build/work/one/tmp"
    running = stack.start("build", "-j1")
    wait_for((tmp / "reached").exists)
    os.kill(running.pid, number)
    running.wait()
    (tmp / "reached").unlink()


def finish(stack):
    tmp = stack.root / "build/work/one/tmp"
    running = stack.start("build", "-j1")
    wait_for(lambda: (tmp / "reached").exists() or "dist/rocm" in running.read("err"))
    if tmp.exists():
        write(tmp / "go", "")
    return running.wait().expect(0)


@pytest.mark.parametrize(
    ("job", "number"),
    [
        ("[ -e out ] || {{ printf first > out; {}; printf ,last >> out; }}; cp out a.made", signal.SIGINT),
        ("printf first >> a.made; {}; printf ,last >> a.made; touch out", signal.SIGKILL),
        ("mkdir lock || exit; printf first > a.made; {}; printf ,last >> a.made; touch out", signal.SIGINT),
    ],
    ids=["its output", "an undeclared file", "a folder"],
)
def test_a_stopped_job_leaves_nothing_and_finished_compiles_stay(either, job, number):
    either.add_program("one", '""', GENERATED % "one-tool", {"generate.sh": job.format(PAUSE)})
    stop_at_the_pause(either, number)
    assert "one: configure" not in finish(either).err and "main.c.o" not in either.run("log", "one").out
    assert made(either) == {"a.made": "first,last"}


@pytest.mark.parametrize(
    "maker",
    ["file(WRITE ${CMAKE_BINARY_DIR}/a.made made)", "add_custom_command(OUTPUT a.made COMMAND printf made > a.made)"],
)
def test_a_stopped_job_that_changed_the_file_of_an_earlier_one(either, maker):
    job = f"sleep 0.05; printf ,more >> a.made; {PAUSE}; touch out"
    either.add("one", maker + GENERATED % "${CMAKE_BINARY_DIR}/a.made", files={"generate.sh": job})
    stop_at_the_pause(either, signal.SIGINT)
    finish(either)
    assert made(either) == {"a.made": "made,more"}


def test_a_finished_generator_is_not_run_again_for_its_undeclared_files(either):
    cmake = """
        add_custom_command(OUTPUT first COMMAND touch first b.made COMMENT "the long one")
        add_custom_command(OUTPUT second COMMAND sleep 1 COMMAND touch second DEPENDS first)
    """
    either.add("one", cmake + GENERATED % "second", files={"generate.sh": f"{PAUSE}; touch out"})
    stop_at_the_pause(either, signal.SIGINT)
    finish(either)
    assert made(either) == {"b.made": ""} and "the long one" not in either.run("log", "one").out


@pytest.mark.parametrize("place", [".", '"$1"'], ids=["build", "source"])
def test_a_job_that_is_killed_and_retried_starts_clean(either, place):
    once = '"$ROCKBUILD_COMPILE_CACHE/once"'
    job = f"printf x >> {place}/x; [ -e {once} ] || {{ touch {once}; kill -9 $$; }}; cp {place}/x a.made; touch out"
    either.add("one", GENERATED % "", files={"generate.sh": job})
    assert "retrying" in either.build().err and made(either) == {"a.made": "x"}


def test_a_shell_does_not_finish_what_a_kill_left(stack):
    job = f"[ -e a.made ] || {{ printf first > a.made; {PAUSE}; printf ,last >> a.made; }}; touch out"
    cmake = "execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/generate.sh WORKING_DIRECTORY ${CMAKE_BINARY_DIR})"
    stack.add("one", cmake + GENERATED % "", files={"generate.sh": job})
    stop_at_the_pause(stack, signal.SIGKILL)
    stack.run("shell", "one", "--", "true")
    finish(stack)
    assert made(stack) == {"a.made": "first,last"}


def test_a_shell_after_an_edit_keeps_the_other_objects(stack):
    stack.add_program("one", '"old"', "target_sources(one-tool PRIVATE other.c)", {"other.c": "int other;"})
    develop(stack)
    write(stack.source("one") / "other.c", "int other = 1;")
    stack.run("shell", "one", "--", "test", "-e", "CMakeFiles/one-tool.dir/main.c.o")


def test_a_generator_that_reads_an_object_named_after_its_absolute_source(either):
    cmake = """
        cmake_minimum_required(VERSION 3.25)
        project(one C)
        add_library(o OBJECT ../common/a.c)
        add_custom_command(OUTPUT a.made COMMAND grep -ao "VALUE." $<TARGET_OBJECTS:o> > a.made DEPENDS o)
        add_custom_target(generate ALL DEPENDS a.made)
        install(FILES ${CMAKE_BINARY_DIR}/a.made TYPE DATA)
    """
    files = {"inner/CMakeLists.txt": cmake, "common/a.c": 'char a[] = "VALUE1";'}
    either.add("one", files=files, build={"project-dir": "inner"})
    develop(either)
    edit(either, "common/a.c", 'char a[] = "VALUE2";')
    assert made(either) == {"a.made": "VALUE2\n"}


ALWAYS = """
    add_custom_target(always ALL COMMAND sh ${CMAKE_SOURCE_DIR}/always.sh ${CMAKE_SOURCE_DIR})
    install(FILES ${CMAKE_BINARY_DIR}/a.made TYPE DATA)
"""


@pytest.mark.parametrize(
    ("job", "is_redone"),
    [
        ("printf x >> a.made", True),
        ('printf x >> "$1/list"; cp "$1/list" a.made', True),
        ("printf x > a.made", False),
    ],
    ids=["appends", "appends in the source", "writes the same"],
)
def test_an_always_run_target_leaves_what_one_run_would(stack, job, is_redone):
    stack.add_program("one", '"old"', ALWAYS, {"always.sh": job})
    develop(stack)
    rebuilt = edit(stack, "main.c", (stack.source("one") / "main.c").read_text().replace("old", "new"))
    assert (stack.tool("one"), made(stack), stack.set_aside()) == ("new", {"a.made": "x"}, {})
    assert ("ran again" in rebuilt.err + (stack.root / "build/logs/one.log").read_text()) == is_redone


def test_an_always_run_target_does_not_count_twice_after_a_failure(stack):
    gate = f"add_custom_target(gate ALL test -e {stack.root}/open)\nadd_dependencies(gate always)"
    stack.add("one", ALWAYS + gate, files={"always.sh": "printf x >> a.made"})
    stack.build(code=1)
    write(stack.root / "open", "")
    stack.build()
    assert made(stack) == {"a.made": "x"}


# The build's own changes to its source, which must not pass for edits.
CARELESS = """cd "$1"; echo own >> own; sed -i s/a/b/ edited; rm gone; ln -s own link; touch touched
mkdir new; echo > new/file; mv new moved; mktemp -p . > /dev/null; cp -p own copy; tar c own | tar x -C moved
"""


def add_pausing(stack, system):
    files = dict.fromkeys(["own", "edited", "gone", "touched", "doomed", "undone"], "a")
    files["generate.sh"] = f"({CARELESS}); {PAUSE}; touch out"
    files["Makefile"] = (
        "all:\n\tsh generate.sh .\ninstall:\n\tinstall -D data.txt $(DESTDIR)$(PREFIX)/share/one/data.txt"
    )
    stack.add("base", build={"system": "copy"})
    cmake = GENERATED % "" + "install(FILES data.txt DESTINATION share/one)"
    stack.add("one", cmake, files=files, depends=["base"], build={"system": system})


@pytest.mark.parametrize(("system", "folder"), [("cmake", "source"), ("make", "build")])
def test_edits_during_a_build_are_set_aside_and_not_cached(either, system, folder):
    add_pausing(either, system)
    work = either.root / "build/work/one"
    running = either.start("build", "--json")
    wait_for((work / "tmp/reached").exists)
    edits = {f"{folder}/data.txt": "mine", "source/added": "mine", "rocm/added": "mine", "source/undone": "a"}
    for path, text in edits.items():
        write(work / path, text)
    (work / "source/doomed").unlink()
    write(work / "tmp/go", "")
    (error,) = running.wait().expect(1).json["errors"]
    assert (error["reason"], set(error["details"])) == ("work-folder-edited", {*edits, "source/doomed"})
    assert either.set_aside() == {f"one/{path}": text for path, text in edits.items()}
    for name in ("reached", "go"):
        (work / "tmp" / name).unlink()
    finish(either)
    assert either.text("one") == "one\n"


@pytest.mark.parametrize(("system", "folder"), [("cmake", "source"), ("make", "build")])
def test_an_edit_during_a_build_that_is_then_stopped_is_kept(stack, system, folder):
    add_pausing(stack, system)
    work = stack.root / "build/work/one"
    running = stack.start("build")
    wait_for((work / "tmp/reached").exists)
    write(work / folder / "data.txt", "mine")
    os.kill(running.pid, signal.SIGINT)
    running.wait()
    (work / "tmp/reached").unlink()
    finish(stack)
    assert (stack.text("one"), stack.set_aside()[f"one/{folder}/data.txt"]) == ("one\n", "mine")


def test_what_a_static_program_writes_into_the_source_is_accepted_when_it_recurs(stack):
    write(stack.root / "tool.c", '#include <fcntl.h>\nint main(void) { return creat("written", 0644) < 0; }')
    subprocess.run(["gcc", "-static", "tool.c", "-o", "tool"], cwd=stack.root, check=True)
    stack.add("one", GENERATED % "", files={"generate.sh": f'touch out a.made; cd "$1"; {stack.root}/tool'})
    assert stack.build(code=1).reason == "work-folder-edited"
    assert stack.build().built == {"one"}
