"""Components with AddressSanitizer beside the real Clang, and the programs that use them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.stack import Stack, write

from rockbuild.builder.finish.elf import read_elf

pytestmark = pytest.mark.real
LAUNCH = Path(__file__).parents[1] / "simulator/launch"
RUNTIME = "libclang_rt.asan-x86_64.so"
LIBRARY = """#include <stdlib.h>
int one(int index) {
    volatile int *numbers = calloc(4, sizeof(int));
    int number = numbers[index];
    free((void *)numbers);
    return number;
}
"""
# With an argument, it has the library read past its block.
PROGRAM = "int one(int);\nint main(int count, char **words) { return one(count + 2); }\n"
LEAKY_GENERATOR = """#include <stdio.h>
#include <stdlib.h>
void *volatile lost;
int main(void) {
    for (int count = 0; count < 9; count++) lost = malloc(8);
    puts("int generated;");
}
"""
KERNEL = """#include <hip/hip_runtime.h>
extern "C" int one(int);
__global__ void fill(int *out) { *out = 4; }
int main() {
    int *index;
    if (hipHostMalloc(&index, sizeof(int))) return 2;
    fill<<<1, 1>>>(index);
    return hipDeviceSynchronize() ? 2 : one(*index);
}
"""
# It runs its own programs at each stage, and strips its library as CLR does.
ONE = """
    try_run(status compiled "${CMAKE_BINARY_DIR}/try" "${CMAKE_SOURCE_DIR}/generator.c")
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "a test of the configuration ended with ${status}")
    endif()
    add_executable(generator generator.c)
    add_custom_command(OUTPUT generated.c COMMAND generator > generated.c DEPENDS generator)
    add_library(one SHARED library.c generated.c)
    add_custom_command(TARGET one POST_BUILD COMMAND "${CMAKE_STRIP}" libone.so
                       COMMAND python3 -c "import ctypes; ctypes.CDLL('./libone.so').one(0)" VERBATIM)
    add_executable(one-tool main.c)
    target_link_libraries(one-tool one)
    install(TARGETS one one-tool)
    enable_testing()
    add_test(NAME past COMMAND one-tool past)
"""
TWO = """
    find_library(ONE one REQUIRED)
    add_executable(two-tool main.c)
    target_link_libraries(two-tool "${ONE}")
    add_custom_command(TARGET two-tool POST_BUILD COMMAND two-tool)
    install(TARGETS two-tool)
"""
MADE = "all:\n\tgcc generator.c -o made\n\t./made\ninstall:\n\tinstall -D made $(DESTDIR)$(PREFIX)/bin/made\n"


def add_components(stack):
    """Add a sanitized library and a sanitized program, which ask for GCC, and an ordinary user of the library."""
    files = {"library.c": LIBRARY, "main.c": PROGRAM, "generator.c": LEAKY_GENERATOR}
    stack.add("one", ONE, languages="C", files=files, runtime=True, tests={"needs-gpu": False})
    stack.add("two", TWO, languages="C", files=files, depends=["one"])
    stack.add("made", files=files | {"Makefile": MADE}, build={"system": "make", "asan": True})


def assert_reports_the_line(report, file="library.c"):
    assert "heap-buffer-overflow" in report, report
    assert re.search(rf"#0 \w+ in one \S*{re.escape(file)}:4:", report), report


def assert_programs_check_the_heap(stack):
    for name in ("one-tool", "two-tool"):
        program = stack.dist / "bin" / name
        assert read_elf(program).needed[0] == RUNTIME
        subprocess.run([program], env={"ASAN_OPTIONS": "detect_leaks=0"}, check=True)
        assert_reports_the_line(stack.run("run", "--", name, "past", code=1).err)
    assert [name for name in read_elf(stack.dist / "bin/made").needed if "asan" in name] == [RUNTIME]


@pytest.fixture(scope="module")
def sanitized(tree, tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("sanitized"))
    stack.document["extends"] = "rocm-6.4-llvm22"
    add_components(stack)
    stack.run("develop", "one", "--source", stack.source("one"))
    stack.build("one", "two", "made", "--asan", "--against", tree, "--targets", "gfx1100", "--no-verify", seconds=600)
    return stack


def test_the_trees_programs_start_and_share_one_runtime(sanitized):
    assert_programs_check_the_heap(sanitized)


def test_the_same_holds_in_the_sandbox(sandboxed):
    add_components(sandboxed)
    sandboxed.build("two", "made", "--set", "one.build.asan=true", seconds=600)
    assert_programs_check_the_heap(sandboxed)


@pytest.mark.parametrize("compiler", ["gcc", "amdclang -fsanitize=address"])
def test_a_users_program_gets_the_file_and_line_of_the_checkout(sanitized, tmp_path, compiler):
    program = tmp_path / "program"
    sanitized.run("run", "--", *compiler.split(), sanitized.source("one") / "main.c", "-lone", "-o", program)
    sanitized.run("run", "--", program)
    report = sanitized.run("run", "--", program, "past", code=1).err
    assert_reports_the_line(report, str(sanitized.source("one") / "library.c"))


def test_a_program_that_hipcc_sanitizes_needs_no_preloading_and_runs_its_kernel(sanitized, tmp_path):
    tree = sanitized.dist
    command = [tree / "bin/hipcc", "-fsanitize=address", "-fno-gpu-sanitize", write(tmp_path / "a.hip", KERNEL)]
    subprocess.run([*command, "-lone", "-o", tmp_path / "a"], check=True)
    variables = sanitized.run("env", "--json").json["variables"]
    assert "LD_PRELOAD" not in variables
    variables["ASAN_OPTIONS"] += ":verify_asan_link_order=0"  # The simulator is loaded first.
    variables["PATH"] += f":{os.environ['PATH']}"
    command = [LAUNCH, tree, "gfx1100", tmp_path / "a"]
    assert_reports_the_line(subprocess.run(command, env=os.environ | variables, capture_output=True, text=True).stderr)


def test_python_loads_a_sanitized_library(sanitized):
    script = "import ctypes; ctypes.CDLL('libone.so').one(4)"
    assert_reports_the_line(sanitized.run("run", "--", sys.executable, "-c", script, code=1).err)


def test_a_components_own_test_reports_the_line_behind_a_launcher_that_preloads(sanitized):
    sanitized.run("test", "one", "--launcher", "env LD_PRELOAD=libdl.so.2", code=1, seconds=600)
    assert_reports_the_line("".join(log.read_text() for log in sanitized.root.glob("build/logs/*one*")))


def test_hiprtc_compiles_in_a_sanitized_tree(sanitized, tmp_path):
    """comgr reads Clang's configuration files too, and some options there make it drop all of its own."""
    source = Path(__file__).parents[2] / "toolchain/smoke/hiprtc/compile.cpp"
    program = tmp_path / "compile"
    compiler = sanitized.dist / "bin/amdclang++"
    subprocess.run([compiler, "-D__HIP_PLATFORM_AMD__", source, "-lhiprtc", "-o", program], check=True)
    subprocess.run([program, "gfx1100"], env={"AMD_COMGR_CACHE": "0"}, check=True)


def test_clang_links_as_usual_once_nothing_is_sanitized(sanitized):
    other = sanitized.another("other")
    other.environment = sanitized.environment  # It shares the cache.
    options = ["--set", "made.build.asan=false", "--against", sanitized.dist, "--no-verify"]
    assert list(sanitized.dist.glob("lib/llvm/bin/x86_64-*.cfg"))
    other.build("one", "two", "made", *options, seconds=600)
    assert not list(other.dist.glob("lib/llvm/bin/x86_64-*.cfg"))
    assert "ASAN_OPTIONS" not in other.run("env", "--json").json["variables"]
