"""The host must not leak into a build under --host, nor the build folder into the tree."""

import os
import shutil
import subprocess
import sys

import pytest
from support.stack import HEAD, INSTALL_TEXT, Stack, script, snapshot, write

from rockbuild.builder.host_system import absent_cxx_library


def test_decoys_in_the_environment_are_not_used(stack):
    decoy = stack.root / "decoy"
    for name in ("gcc", "cc", "cmake", "ninja"):
        script(decoy / "bin" / name, f"touch '{decoy}/used'; exit 1")
    write(decoy / "lib/cmake/base/base-config.cmake", "")
    environment = {"PATH": f"{decoy}/bin:{os.environ['PATH']}", "CC": f"{decoy}/bin/cc", "CFLAGS": "--nonsense"}
    environment |= dict.fromkeys(["ROCM_PATH", "CMAKE_PREFIX_PATH", "base_ROOT"], str(decoy))
    stack.add("base")
    stack.add("one", "find_package(base REQUIRED)", languages="C")
    failed = stack.build("one", env=environment, code=1)
    assert failed.reason == "undeclared-dependency" and '"base"' in failed.err
    assert not (decoy / "used").exists()


def test_an_installed_package_of_another_component_is_hidden(stack):
    write(stack.root / "installed/lib/cmake/base/base-config.cmake", "")
    stack.add("base")
    stack.add("one", f"find_package(base REQUIRED PATHS {stack.root}/installed)\n" + INSTALL_TEXT.format(name="one"))
    stack.build("one")
    stack.add("base", cmake_packages=["base"])
    assert stack.build("one", code=1).reason == "undeclared-dependency"


@pytest.mark.parametrize(
    "cmake",
    [
        "include(FetchContent)\nFetchContent_Declare(x URL {url}/x.tar.gz)\nFetchContent_MakeAvailable(x)",
        "file(DOWNLOAD {url}/x.tar.gz x EXPECTED_MD5 00000000000000000000000000000000)",
        "execute_process(COMMAND {python} -m pip download --index-url {url} x COMMAND_ERROR_IS_FATAL ANY)",
    ],
    ids=["FetchContent", "file", "pip"],
)
def test_a_download_during_a_build_is_stopped_and_explained(stack, server, cmake):
    stack.add("one", cmake.format(url=server.url, python=sys.executable))
    failed = stack.build(code=1)
    assert failed.reason == "network" and "pin the download" in failed.err
    assert not server.requests


def test_a_project_that_cmake_4_rejects(stack):
    text = "cmake_minimum_required(VERSION 3.0)\nproject(one NONE)\ncmake_policy(SET CMP0053 OLD)\n"
    stack.add("one", files={"CMakeLists.txt": text + INSTALL_TEXT.format(name="one")})
    assert stack.build().built == {"one"}


def test_all_missing_tools_are_listed_before_anything_builds(chain):
    chain.pin("top", system_packages=["xxd", "perl"])
    for name in ("gcc", "g++", "python3"):
        (chain.root / "bin").mkdir(exist_ok=True)
        (chain.root / "bin" / name).symlink_to(shutil.which(name))
    for command in ("doctor", "build"):
        said = chain.run(command, "--host-path", chain.root / "bin", code=1).err
        assert "lacks perl, xxd" in said
        assert "apt-get install" in said and "dnf install -y perl xxd" in said and "perl tinyxxd" in said
    assert not list((chain.root / "build/logs").glob("*.log"))


def test_without_namespaces_it_falls_back_and_names_the_cause(stack):
    stack.add("one")
    script(stack.root / "bin/bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    environment = {"ROCKBUILD_HOST": None, "PATH": f"{stack.root}/bin:{os.environ['PATH']}"}
    assert stack.build("--require-sandbox", env=environment, code=1).reason == "no-sandbox"
    ran = stack.build(env=environment)
    assert ran.built == {"one"} and "No permissions to create" in ran.err and "allow user namespaces" in ran.err


# A seccomp filter that answers system call 155 with EPERM, as Docker's does.
WITHOUT_PIVOT_ROOT = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 155), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
rules = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(rules)), 0, 0)
os.execv(sys.executable, [sys.executable, "-m", "rockbuild", "--offline"])
"""


def test_a_container_that_forbids_pivot_root_gets_the_fallback(stack):
    stack.add("one")
    environment = {name: value for name, value in stack.environment.items() if name != "ROCKBUILD_HOST"}
    subprocess.run([sys.executable, "-c", WITHOUT_PIVOT_ROOT], cwd=stack.root, env=environment, check=True)
    assert stack.text("one") == "one\n"


def test_a_gcc_without_its_cxx_headers_is_noticed(tmp_path):
    assert absent_cxx_library(str(tmp_path)) == "g++"
    write(tmp_path / "usr/lib/gcc/x86_64-linux-gnu/9/crtbegin.o", "")
    write(tmp_path / "usr/include/c++/9/cmath", "")
    assert absent_cxx_library(str(tmp_path)) is None
    write(tmp_path / "usr/lib/gcc/x86_64-linux-gnu/14/crtbegin.o", "")
    assert absent_cxx_library(str(tmp_path)) == "libstdc++-14-dev"


def test_an_old_glibc_is_refused_before_downloading(stack, server):
    prebuilt = {"glibc": "99.0", "source": {"url": f"{server.url}/x.tar", "sha256": "0" * 64}}
    stack.add("one", pin={"prebuilt": prebuilt})
    assert "--host --from-source one" in stack.build(code=1).err and not server.requests
    assert stack.build("--from-source", "one").built == {"one"}


def test_a_glibc_floor_without_a_number_is_warned_of(stack):
    stack.add("one", pin={"prebuilt": {"glibc": "two", "source": {"path": "../src/one"}}})
    lines = stack.plan().err
    line = stack.manifest.read_text().splitlines().index('glibc = "two"') + 1
    assert f'toy.toml:{line}: "two" is not a version' in lines


def test_two_folders_umasks_and_locales_give_the_same_bytes_and_the_tree_moves(tmp_path):
    trees = []
    for folder, umask, zone in (("plain", 0o022, "UTC"), ("with spaces and é", 0o077, "Asia/Tokyo")):
        stack = Stack(tmp_path / folder)
        stack.add_library("base", "sizeof __FILE__ + __TIME__[1]", build={"type": "RelWithDebInfo"})
        stack.add_library("user", "base() * 0 + 7", needed="base")
        stack.build(umask=umask, env={"TZ": zone, "LC_ALL": "POSIX" if umask == 0o077 else "C.UTF-8"})
        trees.append(snapshot(stack.dist))
    assert trees[0] == trees[1]
    moved = stack.dist.rename(tmp_path / "moved")
    shutil.rmtree(stack.root)
    assert stack.tool("user", moved) == "7"


def test_a_path_that_cmake_cannot_take_is_refused_first(stack):
    stack.add("one")
    assert stack.build("--build-dir", "a;b", code=2).reason == "bad-path"


def test_prefix_paths_become_relative_and_build_paths_fail(stack):
    cmake = """
        file(WRITE ${{CMAKE_BINARY_DIR}}/one.pc "Name: one\\nDescription: x\\nVersion: 1\\nprefix={path}\\n")
        install(FILES ${{CMAKE_BINARY_DIR}}/one.pc DESTINATION lib/pkgconfig)
    """
    stack.add("one", cmake.format(path="${CMAKE_INSTALL_PREFIX}"))
    stack.build()
    assert "prefix=${pcfiledir}/../..\n" in (stack.dist / "lib/pkgconfig/one.pc").read_text()
    stack.add("one", cmake.format(path="${CMAKE_BINARY_DIR}"))
    assert "lib/pkgconfig/one.pc, whose line 4 names a folder that exists only" in stack.build(code=1).err


@pytest.mark.parametrize(
    ("recipe", "said"),
    [
        ({"install": {"links": {"lib/x": "absent"}}}, "dangles"),
        ({"install": {"links": {"lib/x": "../../outside"}}}, "leaves the tree"),
        ({"check": {"smoke": "fails"}}, "error: it is broken"),
    ],
)
def test_the_audit(stack, recipe, said):
    write(stack.root / "toolchain/smoke/fails/run.sh", "echo 'error: it is broken'; exit 1")
    stack.add("one", **recipe)
    assert said in stack.build(code=1).err
    assert said in stack.run("verify", code=1).err


def test_an_elf_edit_that_damages_the_file_and_exits_0(stack):
    stack.add_library("one")
    with (stack.source("one") / "CMakeLists.txt").open("a") as file:
        file.write('install(CODE [[execute_process(COMMAND truncate -s 5000 "$ENV{DESTDIR}/opt/rocm/lib/libone.so")]])')
    assert "damaged ELF file, lib/libone.so" in stack.build(code=1).err


def test_a_patchelf_that_does_nothing_and_exits_0(stack):
    script(stack.root / "bin/patchelf", "exit 0")
    stack.add_library("one", folder="lib/deep/er")
    assert "did not make the edits" in stack.build("--host-path", f"{stack.root}/bin:/usr/bin:/bin", code=1).err


def test_whatever_bytes_a_tool_prints(stack):
    job = r"import sys; sys.stdout.buffer.write(b'error: \xff\x00[bold]\x1b]0;x\x07' + b'y' * 300000); sys.exit(1)"
    stack.add_script("one", job)
    said = stack.build(code=1).err
    assert "[bold]" in said and "\x1b" not in said and len(said) < 5000


def test_build_type_flags_sanitizer_and_debug_info(stack):
    stack.add_library("one", "VALUE")
    stack.build("--set", "one.build.host-flags=-DVALUE=5", "--set", "one.build.asan=true", "--debug-info")
    assert stack.tool("one") == "5"
    library = (stack.dist / "lib/libone.so").read_bytes()
    assert b"libasan" in library and b".debug_info" not in library
    sections = subprocess.run(["readelf", "-S", stack.dist / "lib/.debug/libone.so.debug"], capture_output=True).stdout
    assert b".debug_info" in sections

    text = HEAD + 'project(two NONE)\nmessage(FATAL_ERROR "type ${CMAKE_BUILD_TYPE}")'
    stack.add("two", files={"CMakeLists.txt": text})
    assert "type Debug" in stack.build("two", "--set", "two.build.type=Debug", code=1).err


def test_a_variable_with_a_type_is_added_to_like_one_without(stack):
    stack.add("one", 'message(FATAL_ERROR "[${CMAKE_C_FLAGS}] [${CMAKE_PREFIX_PATH}]")', build={"flags": "-DRECIPE"})
    stack.build("--set", "one.CMAKE_C_FLAGS:STRING=-DMINE", "--set", "one.CMAKE_PREFIX_PATH:PATH=/mine", code=1)
    said = " ".join(stack.run("log").out.partition("CMake Error")[2].split())
    assert "[-DRECIPE " in said and " -DMINE] [/mine;" in said


def test_an_exported_target_names_the_systems_libraries_without_their_folder(stack):
    text = 'set_target_properties(a PROPERTIES INTERFACE_LINK_LIBRARIES "m;{};b")\n'
    stack.add("one", build={"system": "copy"}, files={"a.cmake": text.format("/usr/lib/x86_64-linux-gnu/libz3.so")})
    stack.build()
    assert (stack.dist / "a.cmake").read_text() == text.format("-lz3")


def test_a_build_path_in_a_cmake_package_fails(stack):
    cmake = """
        file(WRITE ${CMAKE_BINARY_DIR}/one-config.cmake "set(headers ${CMAKE_SOURCE_DIR}/include)\\n")
        install(FILES ${CMAKE_BINARY_DIR}/one-config.cmake DESTINATION lib/cmake/one)
    """
    stack.add("one", cmake)
    assert "one-config.cmake, whose line 1 names a folder that exists only" in stack.build(code=1).err
