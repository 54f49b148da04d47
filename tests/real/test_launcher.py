"""Attacks on the device-code cache, with the real clang. After each change the object must equal an uncached one."""

import os
import subprocess
import sys

import pytest
from support.stack import write

from rockbuild.builder.finish.offload import device_targets
from rockbuild.builder.tools import LAUNCHER
from rockbuild.model.data import TOOLCHAIN

pytestmark = pytest.mark.real

# Without HIP's headers a compile takes milliseconds.
SOURCE = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#include "value.h"
#ifdef __gfx942__
#include "only 942.h"
#else
#define EXTRA 0
#endif
#if __has_include("optional.h")
#define OPTIONAL 100
#else
#define OPTIONAL 0
#endif
__attribute__((global)) void fill(int *out) { *out = VALUE + EXTRA + OPTIONAL + FLAG + __LINE__; }
int on_host() { return VALUE; }
"""


class Compiler:
    def __init__(self, tree, folder, library):
        self.library, self.folder, self.bin = library, folder, tree / "llvm/bin"
        self.targets = ["gfx942", "gfx1100"]
        self.flags = ["-DFLAG=1"]
        self.environment = {}
        write(folder / "a.hip", SOURCE)
        write(folder / "second/value.h", "#define VALUE 1\n")
        write(folder / "second/only 942.h", "#define EXTRA 10\n")

    def command(self):
        offload = [f"--offload-arch={target}" for target in self.targets]
        common = ["-nogpuinc", "-nogpulib", "-O2", "-Ifirst", "-Isecond", "-MD", "-MT", "a.o", "-MF", "a.d"]
        return [self.bin / "clang++", *common, *offload, *self.flags, "-o", "a.o", "-c", "a.hip"]

    def run(self, cached=True):
        counts = write(self.folder / "counts", "")
        cache = {"ROCKBUILD_COMPILE_CACHE": str(self.folder / "cache") if cached else ""}
        environment = {
            "ROCKBUILD_CACHE_STATISTICS": str(counts),
            "TMPDIR": str(self.folder),
            "ROCKBUILD_READS_LIBRARY": self.library,
            **cache,
            **self.environment,
        }
        command = [sys.executable, "-I", "-S", "-B", LAUNCHER / "run.py", *self.command()]
        self.done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        self.compiled = {line[5:] for line in counts.read_text().splitlines() if line.startswith("miss")}
        return (self.folder / "a.o").read_bytes() if self.done.returncode == 0 else None

    def sections(self):
        listing = subprocess.check_output(
            [self.bin / "llvm-objdump", "-s", "-r", "-t", "a.o"], cwd=self.folder, text=True
        )
        # Where names lie in the string table is no part of the code.
        parts = listing.split("Contents of section ")
        return [part for part in parts if not part.startswith((".strtab", ".symtab", ".rela", ".llvm_addrsig"))]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "reads.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", path, TOOLCHAIN / "reads.c", "-ldl"], check=True)
    return path


@pytest.fixture
def hip(tree, tmp_path, library):
    return Compiler(tree, tmp_path, library)


def edit_keeping_size_and_time(hip):
    header = hip.folder / "second/value.h"
    before = header.stat()
    header.write_text("#define VALUE 2\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))


ATTACKS = {
    "same size and time": edit_keeping_size_and_time,
    "header of one target": lambda hip: write(hip.folder / "second/only 942.h", "#define EXTRA 20\n"),
    "header that hides another": lambda hip: write(hip.folder / "first/value.h", "#define VALUE 3\n"),
    "has_include turns true": lambda hip: write(hip.folder / "first/optional.h", ""),
    "only a comment, moving a line": lambda hip: write(hip.folder / "a.hip", "//\n" + SOURCE),
    "macro": lambda hip: hip.flags.append("-DFLAG=2"),
    "device-only flag": lambda hip: hip.flags.extend(["-Xarch_device", "-O0"]),
    "feature suffix": lambda hip: setattr(hip, "targets", ["gfx942:xnack+", "gfx1100"]),
    "compression": lambda hip: hip.flags.append("--offload-compress"),
    "response file": lambda hip: hip.flags.append(f"@{write(hip.folder / 'flags', '-DFLAG=5')}"),
}


@pytest.mark.parametrize("attack", ATTACKS)
def test_no_stale_hit(hip, attack):
    before = hip.run()
    ATTACKS[attack](hip)
    after = hip.run()
    assert after and after != before and after == hip.run(cached=False)
    assert device_targets(hip.folder / "a.o") == set(hip.targets)


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ('asm(".incbin \\"data\\"");', lambda hip: write(hip.folder / "data", "new")),
        ('asm(".inc" "bin \\"data\\"");', lambda hip: write(hip.folder / "data", "new")),
        ('asm(".include \\"data\\"");', lambda hip: write(hip.folder / "data", "new: .byte 2\n")),
        ('char data[] = {\n#embed "data"\n};', lambda hip: write(hip.folder / "data", "new")),
        ("const char *day() { return __DATE__; }", lambda hip: hip.environment.update(SOURCE_DATE_EPOCH="900000000")),
    ],
    ids=["incbin", "incbin in pieces", "include", "embed", "epoch"],
)
def test_no_stale_hit_through_inputs_that_are_no_headers(hip, text, change):
    write(hip.folder / "a.hip", SOURCE + text)
    write(hip.folder / "data", "old: .byte 1\n")
    hip.environment["SOURCE_DATE_EPOCH"] = "0"
    before = hip.run()
    change(hip)
    assert before != hip.run() == hip.run(cached=False)


def test_a_sanitizer_for_the_host_alone_leaves_a_compile_split(hip):
    hip.flags += ["-cuid=fixed", "-Xarch_host", "-fsanitize=address"]
    assert b"__asan_init" in hip.run() and hip.compiled == {"host", *hip.targets}
    split = hip.sections()
    subprocess.run(hip.command(), cwd=hip.folder, check=True)
    # After objcopy, the linker keeps each object's copy of the sanitizer's constructor. All but the first do nothing.
    differing = {ours.partition(":")[0] for ours, theirs in zip(split, hip.sections(), strict=True) if ours != theirs}
    assert differing <= {".group"}


def test_a_checkouts_path_counts_only_with_debug_information(hip):
    before = hip.run()
    hip.flags.append(f"-fdebug-prefix-map={hip.folder}=/checkout")
    assert hip.run() == before and not hip.compiled
    hip.flags.append("-g")
    assert b"/checkout" in hip.run()


def test_a_hip_compile_that_only_a_response_file_shows_is_not_cached(hip):
    hip.command = lambda: [hip.bin / "clang++", "@flags", "-o", "a.o", "-c", "b.cpp"]
    write(hip.folder / "flags", "-x hip --offload-arch=gfx942 -nogpuinc -nogpulib -Isecond -DFLAG=1")
    write(hip.folder / "b.cpp", SOURCE)
    before = hip.run()
    write(hip.folder / "second/only 942.h", "#define EXTRA 20\n")
    assert before != hip.run() == hip.run(cached=False)


def test_an_ordinary_compile_by_clang_is_cached_and_has_the_drivers_bytes(hip):
    hip.command = lambda: [hip.bin / "clang++", "-g", "-Ifirst", "-Isecond", "-o", "a.o", "-c", "b.cpp"]
    write(hip.folder / "b.cpp", '#include "value.h"\nint a = VALUE;\n#if __has_include("optional.h")\nint b;\n#endif')
    before = hip.run()
    assert hip.run() == before == hip.run(cached=False)
    assert hip.run() and not hip.compiled
    write(hip.folder / "first/optional.h", "")
    assert before != hip.run() == hip.run(cached=False)


def test_adding_and_dropping_targets_and_a_new_environment(hip):
    two = hip.run()
    hip.targets = ["gfx942", "gfx1100", "gfx1151"]
    assert hip.run() and hip.compiled == {"gfx1151"}
    hip.targets = ["gfx942", "gfx1100"]
    assert hip.run() == two and not hip.compiled
    hip.environment["AMD_SOMETHING"] = "another"
    assert hip.run() and hip.compiled == {"gfx942", "gfx1100", "host"}


@pytest.mark.parametrize("flags", [[], ["--offload-compress"]])
def test_the_object_has_the_code_and_data_of_clangs_own(hip, flags):
    hip.flags += ["-cuid=fixed", *flags]
    assert hip.run() and hip.compiled
    ours = hip.sections()
    subprocess.run(hip.command(), cwd=hip.folder, check=True)
    assert ours == hip.sections()


def test_no_device_code_is_compiled_for_a_file_without_any(hip):
    write(hip.folder / "a.hip", "int on_host() { return FLAG; }\n")
    hip.flags += ["-cuid=fixed"]
    assert hip.run() and hip.compiled == {"host"}
    ours = hip.sections()
    subprocess.run(hip.command(), cwd=hip.folder, check=True)
    assert ours == hip.sections()


def test_a_project_may_clear_the_environment(hip):
    command = [sys.executable, "-I", "-S", "-B", LAUNCHER / "run.py", *hip.command()]
    subprocess.run(command, cwd=hip.folder, env={}, check=True)
    assert (hip.folder / "a.o").read_bytes() == hip.run()


def test_damaged_entries_are_not_used(hip):
    good = hip.run()
    for entry in (hip.folder / "cache").glob("*/*/*"):
        entry.write_bytes(entry.read_bytes()[:-1] + b"X")
    assert hip.run() == good and len(hip.compiled) == 3


def test_depfiles_and_diagnostics_survive_a_hit_and_errors_are_not_cached(hip):
    write(hip.folder / "second/only 942.h", "#define EXTRA 10\n#warning careful\n")
    hip.run()
    (hip.folder / "a.d").unlink()
    assert hip.run() and not hip.compiled and "warning: careful" in hip.done.stderr
    assert "second/only\\ 942.h" in (hip.folder / "a.d").read_text()
    write(hip.folder / "second/value.h", "#error broken\n")
    for _ in range(2):
        assert hip.run() is None and "error: broken" in hip.done.stderr


def test_what_it_does_not_understand_passes_through(hip):
    hip.flags += ["-fgpu-rdc", "-cuid=fixed"]
    ours = hip.run()
    subprocess.run(hip.command(), cwd=hip.folder, check=True)
    assert ours == (hip.folder / "a.o").read_bytes() and not (hip.folder / "cache").exists()


def test_the_drivers_answer_is_cached_until_a_file_that_it_read_changes(hip):
    def compile_plainly():
        return [hip.bin / "clang++", "--config=./a.cfg", "-o", "a.o", "-c", "a.cpp"]

    def entries():
        return len(list(hip.folder.glob("cache/*/*/*")))

    hip.command = compile_plainly
    write(hip.folder / "a.cpp", "int value = VALUE;\n")
    write(hip.folder / "a.cfg", "-DVALUE=1")
    first = hip.run()
    assert first == hip.run() and not hip.compiled and entries() == 2
    write(hip.folder / "a.cfg", "-DVALUE=2")
    assert first != hip.run() == hip.run(cached=False)
