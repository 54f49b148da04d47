"""A distribution's own rules: its prefix, libdir, flags, libraries and ready-made components."""

import json
import subprocess
from pathlib import Path

from support.stack import Stack, write


def dynamic_section(path):
    return subprocess.check_output(["readelf", "-d", path], text=True)


def test_prefix_and_libdir(stack):
    package = """
        include(GNUInstallDirs)
        add_library(base SHARED base.c)
        install(TARGETS base EXPORT base)
        install(EXPORT base FILE base-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/base)
        file(WRITE ${CMAKE_BINARY_DIR}/base.pc "libdir=${CMAKE_INSTALL_FULL_LIBDIR}\\nshell=/usr/bin/sh\\n")
        install(FILES ${CMAKE_BINARY_DIR}/base.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
    """
    program = """
        find_package(base REQUIRED)
        add_executable(top-tool main.c)
        target_link_libraries(top-tool base)
        target_compile_definitions(top-tool PRIVATE "PREFIX=\\"${CMAKE_INSTALL_PREFIX}\\"")
        install(TARGETS top-tool)
    """
    main = '#include <stdio.h>\nint base(void);\nint main(void) { printf("%s %d", PREFIX, base()); }'
    files = {"base.c": "int base(void) { return 7; }"}
    stack.add("base", package, languages="C", files=files, check={"files": "lib/libbase.so"})
    stack.add("top", program, languages="C", files={"main.c": main}, depends=["base"])
    stack.build("--prefix", "/usr", "--libdir", "lib64")
    stack.run("install", "--destdir", "stage")
    assert stack.tool("top", stack.root / "stage/usr") == "/usr 7"
    assert (
        stack.dist / "lib64/pkgconfig/base.pc"
    ).read_text() == "libdir=${pcfiledir}/../../lib64\nshell=/usr/bin/sh\n"
    assert str(stack.dist / "lib64") in stack.run("env", "--json").json["variables"]["LD_LIBRARY_PATH"]
    assert stack.build().built == set()


def test_flags_of_the_environment_count_only_when_asked_for(stack):
    stack.add_library("base", "VALUE + 0", build={"flags": ["-include", "{source}/default.h"]})
    write(stack.source("base") / "default.h", "#ifndef VALUE\n#define VALUE 1\n#endif\n")
    flags = {"CFLAGS": "-O1 -D VALUE=2", "LDFLAGS": "-Wl,-z,now"}
    stack.build(env=flags)
    assert stack.tool("base") == "1"
    stack.build("--env-flags", env=flags)
    assert stack.tool("base") == "2" and "BIND_NOW" in dynamic_section(stack.dist / "lib/libbase.so")
    assert stack.build(env=flags).built == set()
    stack.build(env={"CPPFLAGS": "-DVALUE=3"})
    assert stack.tool("base") == "3"
    assert "CFLAGS" in stack.build(env={"CFLAGS": "'open"}, code=2).err


def test_a_component_from_the_system_is_used_and_neither_built_nor_bundled(stack, tmp_path):
    def provide(value):
        provider.add_library("base", value)
        provider.build()
        provider.run("install", "--destdir", tmp_path / "system")

    provider = Stack(tmp_path / "provider")
    provide("10")
    stack.add("base", "message(FATAL_ERROR unbuildable)")
    stack.add_library("top", "base() + 1", needed="base")
    stack.build("--system", f"base={tmp_path}/system/opt/rocm")
    assert stack.tool("top") == "11"
    assert sorted(path.name for path in (stack.dist / "lib").iterdir()) == ["libtop.so"]
    assert json.loads((stack.dist / "share/rockbuild/stack.json").read_text())["components"]["base"]["system"]
    assert stack.build().built == set()
    provide("2000")
    assert stack.build().built == {"top"}
    assert stack.build("--no-system", "base", code=1).statuses["base"] == "failed"
    assert "--host" in stack.build("--sandbox", "--system", "base", code=2).err
    assert "no such folder" in stack.build("--system", "base=/nonexistent", code=2).err


def test_system_libraries_are_left_to_the_system(stack):
    cmake = "add_executable(z-tool main.c)\ntarget_link_libraries(z-tool -l:libz.so.1)\ninstall(TARGETS z-tool)"
    main = "int puts(const char *); const char *zlibVersion(void); int main(void) { puts(zlibVersion()); }"
    stack.add("z", cmake, languages="C", files={"main.c": main})
    stack.build("--system-libraries")
    assert "[libz.so.1]" in dynamic_section(stack.dist / "bin/z-tool") and not (stack.dist / "lib").exists()
    assert stack.tool("z").startswith("1.")
    if Path("/etc/debian_version").exists():
        stack.run("package", "--format", "deb")
        deb = stack.root / "build/packages/rocm1.0-z_1.0-1_amd64.deb"
        assert "zlib1g" in subprocess.check_output(["dpkg-deb", "-f", deb, "Depends"], text=True)
