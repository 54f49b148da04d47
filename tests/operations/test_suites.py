"""`test` with a launcher, with named programs, with device code only in the tests, and with `tests.cmake`."""

import pytest
from support.stack import script, write

SUITE = """
    enable_testing()
    foreach(name first unlisted)
        add_executable(${name} main.c)
    endforeach()
    add_executable(broken broken.c)
    add_test(NAME quoted COMMAND first [[a "b" $c\\;]] "${CMAKE_SOURCE_DIR}/data.txt" "${TARGETS}")
    set_tests_properties(quoted PROPERTIES ENVIRONMENT "WORD=a=b")
    add_test(NAME reversed COMMAND first)
    set_tests_properties(reversed PROPERTIES WILL_FAIL ON)
    add_test(NAME other COMMAND broken)
"""
MAIN = r"""
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int count, char** words) {
    if (strstr(words[0], "unlisted")) return !getenv("GTEST_FILTER");
    return count != 4 || strcmp(words[1], "a \"b\" $c\\;") || access(words[2], R_OK) || strcmp(words[3], "gfx942") ||
           strcmp(getenv("WORD"), "a=b");
}
"""


@pytest.fixture
def suite(either):
    tests = {"programs": ["unlisted"], "gpu": {"variable": "TARGETS"}}
    files = {"main.c": MAIN, "broken.c": "not C"}
    either.add("one", SUITE, languages="C", files=files, tests=tests, build={"options": {"TARGETS": "any"}})
    either.environment |= {"ROCKBUILD_TARGETS": "gfx942", "GTEST_FILTER": "*"}
    return either


def test_only_named_programs_are_built_and_run_with_or_without_a_launcher(suite):
    def run(*arguments, code=0):
        return suite.run("test", "one", "--json", "--only", "first,unlisted", *arguments, code=code).json

    assert sorted(run("--gpu")["passed"]) == ["quoted", "reversed", "unlisted"]
    script(suite.root / "launch", 'echo "$1" >>launched; shift; exec "$@"')
    launched = run("--launcher", "./launch {target}")
    assert sorted(launched["passed"]) == ["quoted@gfx942", "reversed@gfx942", "unlisted@gfx942"]
    assert (suite.root / "launched").read_text().split() == ["gfx942"] * 3
    lacking = run("--launcher", "sh -c 'exit 98'", code=1)
    assert (lacking["passed"], sorted(lacking["not_run"])) == ([], ["quoted", "reversed", "unlisted"])
    assert "unknown target 'frist'" in suite.run("test", "one", "--gpu", "--only", "frist", code=1).err


DECLARING = """
    function(declare)
        foreach(processor IN LISTS ROCKBUILD_PROCESSORS)
            add_test(NAME ${processor} COMMAND %s)
        endforeach()
    endfunction()
    enable_testing()
    cmake_language(DEFER CALL declare)
"""


def test_a_recipes_own_file_declares_tests_and_no_build_reads_it(stack):
    stack.add("one", tests={"cmake": "suites/one.cmake", "needs-gpu": False})
    stack.environment["ROCKBUILD_TARGETS"] = "gfx90a:xnack+,gfx12-generic"
    assert '"suites/one.cmake", which is not in toolchain/' in stack.run("test", "one", code=2).err

    file = write(stack.root / "toolchain/suites/one.cmake", DECLARING % "true")
    processors = ["gfx1200", "gfx1201", "gfx90a"]
    assert sorted(stack.run("test", "one", "--json").json["passed"]) == processors
    write(file, DECLARING % "false")
    assert sorted(stack.run("test", "one", "--json", code=1).json["failed"]) == processors

    write(file, "message(FATAL_ERROR read)")
    stack.run("build", "one", "--with-tests")
