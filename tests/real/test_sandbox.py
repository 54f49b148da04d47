"""Toy components in the real build root, with the real HIP toolchain."""

import os
import shutil
import signal
import uuid

import psutil
import pytest
from support.cli import wait_for
from support.stack import write

pytestmark = pytest.mark.real
GCC_FLAGS = (
    "-m64 -fcf-protection -fstack-clash-protection -mtls-dialect=gnu2 -flto=4 -ffat-lto-objects -fipa-pta -Wtrampolines"
)

KERNEL = "#include <hip/hip_runtime.h>\n__global__ void fill(int *out) { *out = VALUE; }\n"


def test_a_step_sees_no_network_no_host_file_no_gpu_and_no_undeclared_component(sandboxed, server):
    secret = write(sandboxed.root / "secret", "")
    script = f"""
import os, socket
assert not os.path.exists({str(secret)!r}) and "DECOY" not in os.environ
assert os.listdir("/opt/rocm/share") == ["base"] and not os.access("/opt/rocm", os.W_OK)
assert not os.path.exists("/sys/kernel")
assert socket.socket().connect_ex(("127.0.0.1", {server.url.rpartition(":")[2]})) != 0
"""
    sandboxed.add("base")
    sandboxed.add("aside")
    sandboxed.add_script("one", script, depends=["base"])
    assert "one" in sandboxed.build("aside", "one", "--gpu", "--no-verify", env={"DECOY": "1"}).built


def test_a_failure_in_the_sandbox_shows_its_own_cause(sandboxed):
    """The library that a step preloads exists only in the sandbox, so bubblewrap must not be asked to load it."""
    sandboxed.add_library("base", "1")
    with (sandboxed.source("base") / "CMakeLists.txt").open("a") as file:
        file.write("\nfind_package(ZLIB REQUIRED)")
    said = sandboxed.build("base", code=1).err
    assert "Could NOT find ZLIB" in said and "base.system-packages=zlib1g-dev" in said
    assert "ld.so" not in sandboxed.run("log", "base").out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_job_in_the_sandbox_outlives_it(sandboxed, number):
    name = f"held{uuid.uuid4().hex}"
    sandboxed.add_script(name, "import time; time.sleep(600)")

    def is_running():
        return any((each.info["cmdline"] or [])[2:3] == [name] for each in psutil.process_iter(["cmdline"]))

    running = sandboxed.start("build", name)
    wait_for(is_running)
    os.kill(running.pid, number)
    running.wait().expect(130 if number == signal.SIGINT else -9)
    wait_for(lambda: not is_running())


def test_system_libraries_are_bundled_and_a_nested_library_loads_when_moved(sandboxed):
    sandboxed.add_library("base", "zlibVersion() != 0", folder="lib/deep/er", system_packages=["zlib1g-dev"])
    library = sandboxed.source("base") / "library.c"
    write(library, "#include <zlib.h>\n" + library.read_text())
    with (sandboxed.source("base") / "CMakeLists.txt").open("a") as file:
        file.write("target_link_libraries(base PRIVATE z)")
    sandboxed.add_library("user", "base() + 1", needed="base")
    sandboxed.build("user")
    moved = sandboxed.dist.rename(sandboxed.root / "moved")
    assert sandboxed.tool("user", moved) == "2" and (moved / "lib/rocm_sysdeps/lib/librocm_pinned_z.so.1").exists()


def test_a_target_costs_only_that_target_and_caches_change_no_byte(on_core):
    cmake = """
        find_package(hip REQUIRED)
        add_library(one SHARED kernel.cpp)
        target_link_libraries(one PRIVATE hip::device)
        install(TARGETS one)
    """
    build = {"toolchain": "hip", "host-flags": ["-DVALUE=0", "-fcf-protection"], "device-flags": ["-DVALUE=1"]}
    recipe = {"gpu": {"variable": "GPU_TARGETS"}, "check": {"device-code": "lib/libone.so"}, "build": build}
    files = {"kernel.cpp": f"// {uuid.uuid4()}\n{KERNEL}"}
    on_core.add("one", cmake, languages="CXX", files=files, depends=["hip"], **recipe)
    on_core.build("one", "--targets", "gfx942", "--no-verify")
    on_core.build("one", "--targets", "gfx942,gfx1100", "--no-verify")
    assert on_core.cache_counts("one") == {"hit gfx942": 1, "hit host": 1, "miss gfx1100": 1}
    added = (on_core.dist / "lib/libone.so").read_bytes()
    on_core.run("clean", "one")
    assert on_core.build("one", "--no-compiler-cache", "--no-verify").built == {"one"}
    assert (on_core.dist / "lib/libone.so").read_bytes() == added
    on_core.run("verify", "one")
    shutil.rmtree(on_core.dist)


def test_a_distributions_flags_reach_host_code_alone(core, on_core):
    cmake = """
        find_package(hip REQUIRED)
        add_library(one SHARED kernel.cpp)
        target_link_libraries(one PRIVATE hip::device)
        install(TARGETS one)
    """
    source = """
        #if defined(__HIP_DEVICE_COMPILE__) == defined(DISTRIBUTION)
        #error the flags are for the host
        #endif
        #define VALUE 1
    """
    recipe = {"gpu": {"variable": "GPU_TARGETS"}, "build": {"toolchain": "hip"}, "depends": ["hip"]}
    on_core.add("one", cmake, languages="CXX", files={"kernel.cpp": f"{source}\n{KERNEL}"}, **recipe)
    flags = dict.fromkeys(["CFLAGS", "CXXFLAGS", "LDFLAGS"], f"{GCC_FLAGS} -D DISTRIBUTION")
    options = ["--targets", "gfx942", "--no-verify", "--against", core.dist]  # or the flags would rebuild core
    ran = on_core.build("one", "--env-flags", *options, env=flags)
    assert ran.built == {"one"} and "flags of GCC: -flto=4 -ffat-lto-objects -fipa-pta -Wtrampolines -m64\n" in ran.err


def test_options_for_the_sandbox_stay_out_of_a_host_build_and_yield_to_the_user(sandboxed):
    cmake = """
        file(WRITE "${CMAKE_BINARY_DIR}/word" "<${WORD}>")
        install(FILES "${CMAKE_BINARY_DIR}/word" DESTINATION share)
    """
    for word, flags, expected in (
        ("first", [], "<first>"),
        ("second", [], "<second>"),
        ("second", ["--host"], "<>"),
        ("second", ["--sandbox", "--set", "one.WORD:STRING=mine"], "<mine>"),
    ):
        sandboxed.add("one", cmake, build={"sandbox-options": {"WORD": word}})
        sandboxed.build("one", *flags)
        assert (sandboxed.dist / "share/word").read_text() == expected


def test_debians_alternatives_are_there_for_a_project_without_a_configure_script(sandboxed):
    files = {
        "configure.ac": "AC_INIT([sum], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
        "AC_CHECK_LIB([blas], [cblas_dasum])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile.am": "bin_PROGRAMS = sum-tool\nsum_tool_SOURCES = main.c\n",
        "main.c": "#include <cblas.h>\n#include <stdio.h>\n"
        'int main(void) { printf("%g", cblas_dasum(2, (double[]){3, -4}, 1)); }\n',
    }
    sandboxed.add("sum", files=files, system_packages=["automake", "libblas-dev"])
    (sandboxed.source("sum") / "CMakeLists.txt").unlink()
    sandboxed.build("sum")
    assert sandboxed.tool("sum") == "7"


def test_what_develop_made_in_a_damaged_root_is_made_again(sandboxed):
    head = '#if __has_include(<planted.h>)\n#define FROM "planted"\n#else\n#define FROM "pinned"\n#endif'
    sandboxed.add_program("one", "FROM", head=head, system_packages=["xxd"])
    sandboxed.run("develop", "one", "--source", sandboxed.source("one"))
    sandboxed.build("one")
    roots = (each for each in sandboxed.cache.glob("*/roots/*") if (each / "usr/bin/xxd").exists())
    [root] = (each for each in roots if not (each / "usr/include/libdrm").exists())
    write(root / "usr/include/planted.h", "")
    main = sandboxed.source("one") / "main.c"
    write(main, main.read_text().replace('"%s"', '"%s!"'))
    assert "damaged" in sandboxed.build("one").err and sandboxed.tool("one") == "pinned!"
