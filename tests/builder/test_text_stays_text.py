"""What is written arrives as written: flags, installed CMake code, and a tool's complaint."""

import json
import shlex
import shutil
import subprocess

import cmake
import pytest
from support.stack import write

TEXTS = ["$ORIGIN/a", "$$", "${X}", "a;b", "a#b", "it's", '"q"', "a\\b\\", "a  b", "$(id)`id`", "$<CONFIG>", "$"]
# Notes the arguments of each call, which include those of try_compile.
COMPILER = """#!/usr/bin/env python3
import json, os, sys
print(json.dumps(sys.argv[1:]), file=open(sys.argv[0] + ".calls", "a"), flush=True)
os.execvp("cc", ["cc", *sys.argv[1:]])
"""


def compiler_calls(stack, *arguments, build=None, env=None):
    """The arguments of each compile and of each link."""
    compiler = write(stack.root / "compiler", COMPILER)
    compiler.chmod(0o755)
    project = f"""
        set(CMAKE_C_COMPILER {compiler})
        enable_language(C)
        add_executable(program a.c)
        add_library(library SHARED a.c)
        install(TARGETS program)
    """
    stack.add("one", project, files={"a.c": "int main(void) {}"}, build=build or {})
    stack.build(*arguments, env=env)
    calls = [json.loads(line) for line in compiler.with_suffix(".calls").read_text().splitlines()]
    calls = [call for call in calls if "-o" in call]
    return [call for call in calls if "-c" in call], [call for call in calls if "-c" not in call]


def flags(start):
    return [f"{start}{number}={text}" for number, text in enumerate(TEXTS)]


def test_flags_reach_the_compiler_and_the_linker_as_typed(stack):
    build = {"flags": flags("-DA"), "host-flags": flags("-DB"), "link-flags": flags("-LA")}
    env = {"CFLAGS": shlex.join(flags("-DC")), "LDFLAGS": shlex.join(flags("-LB"))}
    compiles, links = compiler_calls(stack, "--env-flags", build=build, env=env)
    assert len(compiles) == len(links) == 3
    assert all({*flags("-DA"), *flags("-DB"), *flags("-DC")} <= set(call) for call in compiles)
    assert all({*flags("-LA"), *flags("-LB")} <= set(call) for call in links)


def test_a_dollar_in_a_cmake_variable_is_kept_however_it_is_written(stack):
    spellings = ["$X", "'$X'", '"$X"', "\\$X", "$$X", "'$$X'", "\\$$X", '"\\$$X"']
    starts = {"C_FLAGS": "-DA", "C_FLAGS_RELEASE:STRING": "-DB", "EXE_LINKER_FLAGS": "-LA"}
    starts["EXE_LINKER_FLAGS_RELEASE"] = "-LB"
    settings = [
        f"--set=one.CMAKE_{name}=" + " ".join(f"{start}{number}={text}" for number, text in enumerate(spellings))
        for name, start in starts.items()
    ]
    _, links = compiler_calls(stack, *settings)
    (link,) = (call for call in links if "program" in call)
    assert {f"{start}{number}=$X" for start in starts.values() for number in range(len(spellings))} <= set(link)


@pytest.mark.parametrize(
    "build", [{"flags": ["-DA=\n"]}, {"link-flags": ["-L\rx"]}, {"options": {"CMAKE_C_FLAGS_DEBUG": "-g\n-O0"}}]
)
def test_a_line_break_in_a_flag_is_refused(stack, build):
    stack.add("one", build=build)
    assert "line break" in stack.build(code=2).err


CONFIG = r"""# function( @P@
set(top "@P@/share" CACHE INTERNAL "")
#[=[ endfunction() ]] macro(
]=]
FUNCTION (outer)
  message(STATUS endfunction "( # " [[endfunction()]]) # endfunction() in @P@
  Macro(inner name)
    set(nested @P@/share)
    set(text [=[
@P@/share|${name} "\n" @top@ ]]]=])
  EndMacro()
  set(after "@P@/share" PARENT_SCOPE)
endfunction()
set(bracket [[@P@/share]] CACHE INTERNAL "")
"""
USER = """
function(load)
  include("${TREE}/lib/cmake/one/one.cmake")
endfunction()
load()
outer()
inner(wrong)
file(WRITE answer "${top}\n${after}\n${nested}\n${bracket}\n${text}")
"""


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_relocated_cmake_code_works_from_any_caller(stack, start):
    files = {"one.cmake": start + CONFIG.replace("@P@", "/opt/rocm"), "plain.cmake": "set(a /opt/rocm/lib)\n"}
    stack.add("one", "install(FILES one.cmake plain.cmake DESTINATION lib/cmake/one)", files=files)
    stack.build()
    tree = shutil.copytree(stack.dist, stack.root / "moved here")
    command = [f"{cmake.CMAKE_BIN_DIR}/cmake", f"-DTREE={tree}", "-P", write(stack.root / "user.cmake", USER)]
    subprocess.run(command, cwd=stack.root, check=True)
    folder = tree / "lib/cmake/one"
    assert (stack.root / "answer").read_text() == "\n".join(
        [f"{folder}/../../../share"] * 5
    ) + r'|${name} "\n" @top@ ]]'
    assert (folder / "one.cmake").read_text().count("/opt/rocm") == 2
    assert (folder / "plain.cmake").read_text() == "set(a ${CMAKE_CURRENT_LIST_DIR}/../../../lib)\n"


HUGE = "static char p[1500000000], q[1500000000]; char *NAME(int i) { return i ? p : q; }"


@pytest.mark.parametrize(
    ("code", "cause", "hint"),
    [
        ("int same(void) { return 1; }", "multiple definition", "rockbuild develop one"),
        ('__asm__("nonsense");', "Error: ", "is a copy"),
        (HUGE, "relocation truncated", "fewer --targets"),
    ],
)
def test_the_cause_is_shown_when_the_linker_or_assembler_fails(stack, code, cause, hint):
    files = {f"{name}.c": code.replace("NAME", name) for name in "ab"}
    stack.add("one", "add_library(one SHARED a.c b.c)", languages="C", files=files)
    (error,) = stack.build(code=1).json["errors"]
    assert cause in " ".join(error["details"]) and hint in error["hint"]
    assert not any("-fPIC" in line for line in error["details"])
