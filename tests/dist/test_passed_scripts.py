"""A build runs a smoke script again exactly when one of its inputs has changed."""

import subprocess

import pytest
from support.stack import write

from rockbuild.builder.finish.interface import interface_digest

in_the_sandbox = pytest.mark.parametrize("either", [pytest.param("sandbox", marks=pytest.mark.real)], indirect=True)
MAIN = "int value(void);\nint main(void) { return value(); }\n"
UNLOADS = """
#include <dlfcn.h>
int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_NOW);
    int value = ((int (*)(void))dlsym(library, "value"))();
    dlclose(library);
    return value;
}
"""


def library(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source.encode(), check=True)
    return path


def add_checked(stack, files, **programs):
    """Add a component that is installed as it comes, with a smoke program for each keyword."""
    for name, scripts in programs.items():
        for path, text in scripts.items():
            write(stack.root / "toolchain/smoke" / name / path, text)
    stack.add("one", files=files, build={"system": "copy"}, check={"smoke": list(programs)})


def skipped(stack, name):
    lines = next(stack.root.glob(f"*/logs/smoke-{name}.log")).read_text().splitlines()
    return [line.split()[0] for line in lines if "did not run" in line]


@in_the_sandbox
def test_only_a_script_whose_inputs_changed_runs_again(either):
    reads = {"run.sh": 'grep -q good "$TREE/read"'}
    looks = {"run.sh": 'test -s "$TREE/seen" && test ! -e "$TREE/absent"'}
    add_checked(either, {"read": "good", "seen": "x", "other": "1"}, reads=reads, looks=looks)
    source = either.source("one")
    either.build()
    assert skipped(either, "reads") == skipped(either, "looks") == []

    write(source / "other", "2")
    either.build()
    assert skipped(either, "reads") == skipped(either, "looks") == ["run.sh"]
    either.run("verify")
    assert skipped(either, "reads") == skipped(either, "looks") == []

    for path, bad, good, fails in (("read", "evil", "good", "reads"), ("seen", "", "x", "looks")):
        write(source / path, bad)
        assert f"the smoke program {fails} failed" in either.build(code=1).err
        write(source / path, good)
    write(source / "absent", "")
    assert "the smoke program looks failed" in either.build(code=1).err
    (source / "absent").unlink()

    either.build("--targets", "gfx1030")
    write(either.root / "toolchain/smoke/reads/run.sh", 'test "$TARGETS" = gfx1030')
    either.build()
    assert skipped(either, "looks") == ["run.sh"] and skipped(either, "reads") == []
    assert "the smoke program reads failed" in either.build("--targets", "gfx1100", code=1).err


@in_the_sandbox
def test_new_code_in_a_library_is_run_but_not_linked_again(either):
    links = {"build.sh": 'gcc "$SMOKE/main.c" "$TREE/libone.so"', "run.sh": "./a.out", "main.c": MAIN}
    unloading = 'gcc "$SMOKE/main.c" && ./a.out "$TREE/libone.so"'
    unloads = {"build.sh": unloading, "run.sh": "true", "main.c": UNLOADS}
    add_checked(either, {}, links=links, unloads=unloads)
    path = library(either.source("one") / "libone.so", "int value(void) { return 0; }")
    either.build()

    library(path, "int value(void) { volatile int zero = 0; return zero; }")
    either.build()
    assert skipped(either, "links") == ["build.sh"] and "build.sh" not in skipped(either, "unloads")

    library(path, "int value(void) { return 1; }")
    errors = either.build(code=1).err
    assert "the smoke program links failed" in errors and "the smoke program unloads failed" in errors

    library(path, "int other(void) { return 0; }")
    assert "undefined reference" in either.build(code=1).err


@in_the_sandbox
def test_a_script_that_runs_a_static_program_always_runs(either):
    static = {"run.sh": 'gcc -static "$SMOKE/main.c" && ./a.out', "main.c": "int main(void) {}"}
    add_checked(either, {"other": "1"}, static=static)
    either.build()
    write(either.source("one") / "other", "2")
    either.build()
    assert skipped(either, "static") == []


def test_without_a_sandbox_both_scripts_always_run(stack):
    scripts = {"build.sh": "echo made >product", "run.sh": f"cat product >>{stack.root}/runs"}
    add_checked(stack, {"other": "1"}, counts=scripts)
    stack.build()
    write(stack.source("one") / "other", "2")
    stack.build()
    assert (stack.root / "runs").read_text() == "made\nmade\n"


def test_an_interface_is_all_but_the_code(tmp_path):
    def digest(source):
        return interface_digest(library(tmp_path / "library.so", source))

    first = digest("int data[1] = {1}; int value(void) { return 0; }")
    assert first and first == digest("int data[1] = {1}; int value(void) { volatile int one = 1; return one; }")
    assert first != digest("int data[2] = {1}; int value(void) { return 0; }")
    assert first != digest("int data[1] = {1}; int other(void) { return 0; }")
    assert first != digest("int data[1] = {1}; int need(void); int value(void) { return need(); }")
    assert interface_digest(write(tmp_path / "text", "INPUT(libother.so)")) is None
