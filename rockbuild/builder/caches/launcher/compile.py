"""Running one compile: as sub-compiles if its command is understood, and otherwise as it is."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator
from functools import partial

from . import commands, depfiles
from .commands import Split, SubCompile, value_of
from .digests import find_program, temporary_folder
from .driver import ask_for_jobs
from .entries import CacheManifest
from .sub_compiles import JobFailed, SubCompiler, run

_FATBIN_SECTION = ".hip_fatbin"
HOST_ALONE_SECONDS = 10  # By then most files without device code are done.


def main(words: list[str]) -> int:
    """Run a compiler command, and return its exit code. If it is not understood, the compiler replaces this process."""
    os.environ["ROCKBUILD_READER"] = os.path.abspath(value_of(words, "-o") or ".")  # reads.c files reads under this.
    cache = os.environ.get("ROCKBUILD_COMPILE_CACHE", "")
    is_hip = commands.is_hip_compile(words)
    if is_hip:  # It is split even without a cache, so that its object is the same either way.
        words = _with_stable_cuid(words)
        is_supported = commands.can_split(words)
    else:
        program = find_program(words[0]) if cache else None
        is_supported = program is not None and commands.is_driver(program)
    if is_supported and commands.makes_one_object(words):
        try:
            with _scratch_folder() as scratch:
                is_done = _run_sub_compiles(words, is_hip, scratch, cache)
            if is_done:
                return 0
        except JobFailed as failure:
            sys.stderr.buffer.write(failure.output)
            return failure.code
    return os.execvp(words[0], words)


@contextlib.contextmanager
def _scratch_folder() -> Iterator[str]:
    """Yield a new temporary folder, and remove it afterwards. After a cache hit it is mostly empty."""
    folder = f"{temporary_folder()}/compile-{os.urandom(8).hex()}"
    os.mkdir(folder, 0o700)
    try:
        yield folder
    finally:
        try:
            os.rmdir(folder)
        except OSError:
            import shutil

            shutil.rmtree(folder, ignore_errors=True)


def _with_stable_cuid(words: list[str]) -> list[str]:
    """Give a HIP compile a compilation unit ID that depends only on its component and its output's path.

    clang would derive the ID from the whole command, so every sub-compile would change with the list of targets.
    """
    output = value_of(words, "-o")
    if output is None or any(word.startswith(("-cuid=", "-fuse-cuid=")) for word in words):
        return words
    # A recursive make names its outputs from many folders.
    path = os.path.relpath(output, os.environ.get("ROCKBUILD_BUILD_FOLDER"))
    identity = f"{os.environ.get('ROCKBUILD_COMPONENT', '')}\0{path}"
    return [*words, "-cuid=" + hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]]


def _run_sub_compiles(words: list[str], is_hip: bool, scratch: str, cache: str) -> bool:
    """Ask the compiler for a command's jobs, and run them as sub-compiles.

    Return False, with nothing done, if the jobs are not of a known shape.
    """
    text = ask_for_jobs(words, scratch, "" if is_hip else cache)
    if text is None:
        return False
    jobs = [commands.without_idle_debug_maps(job) for job in commands.parse_jobs(text)]
    if commands.is_opaque(jobs):
        return False
    compiler = SubCompiler(scratch, cache)
    if is_hip:
        split = commands.split_hip_compile(jobs)
        if split is None or not os.access(_objcopy(split), os.X_OK):
            return False
        _repeat_warnings(text)
        manifests = _compile_split(split, scratch, compiler)
        _report(split.host.jobs[0], manifests)
        return True
    sub_compile = commands.ordinary_compile(words, jobs)
    if sub_compile is None:
        return False
    if sub_compile.by_clang:
        _repeat_warnings(text)
    manifest = compiler.make(sub_compile)
    _report(jobs[0], [manifest])
    return True


def _repeat_warnings(text: str) -> None:
    """Print the warnings that clang's driver gave with `-###`, since its jobs run without it."""
    for line in text.splitlines():
        if ": warning: " in line and not line.startswith(' "'):
            os.write(2, os.fsencode(line + "\n"))


def _report(job: list[str], manifests: list[CacheManifest]) -> None:
    """Print the sub-compiles' diagnostics, and write the depfile that `job` asks for, if any.

    Unlike clang's own, this depfile also lists the headers that only device code includes.
    """
    sys.stderr.buffer.write(os.fsencode("".join(each.diagnostics for each in manifests)))
    depfile = _depfile_of(job)
    if not depfile:
        return
    targets = [job[at + 1] for at, word in enumerate(job) if word in ("-MT", "-MQ")]
    included = dict.fromkeys(path for each in manifests for path in each.included)
    with open(depfile, "wb") as stream:
        stream.write(os.fsencode(depfiles.render(targets, list(included))))


def _depfile_of(job: list[str]) -> str | None:
    for option in ("-dependency-file", "-MF", "-MD", "-MMD"):
        if path := value_of(job, option):
            return path
    return None


def _objcopy(split: Split) -> str:
    return os.path.join(os.path.dirname(split.bundler[0]), "llvm-objcopy")


def _compile_split(split: Split, scratch: str, compiler: SubCompiler) -> list[CacheManifest]:
    """Make a HIP file's object from its sub-compiles, and return the manifests of those that went into it.

    The host's code refers to the offload bundle by its start alone. So it is compiled around a stand-in, which makes
    it the same for every list of targets, and the real offload bundle then replaces the stand-in.
    """
    import shutil

    from . import slots

    host = _host_with_stand_in(split, scratch)
    made: dict[str, CacheManifest] = {}
    device_failures: list[JobFailed] = []

    def make_host() -> None:
        made["host"] = compiler.make(host)

    def make_device(sub_compile: SubCompile) -> None:
        if device_failures or ("host" in made and not _has_fatbin_section(host.output)):
            return
        try:
            made[sub_compile.name] = compiler.make(sub_compile)
        except JobFailed as failure:
            device_failures.append(failure)

    device_tasks = [partial(make_device, sub_compile) for sub_compile in split.devices]
    slots.run_all([make_host, *device_tasks], HOST_ALONE_SECONDS)
    if not _has_fatbin_section(host.output):  # The file has no kernel or device variable, so it needs no device code.
        shutil.copyfile(host.output, split.host.output)
        return [made["host"]]
    if device_failures:
        raise device_failures[0]
    diagnostics = run(split.bundler)
    os.write(2, diagnostics)
    run([_objcopy(split), f"--update-section={_FATBIN_SECTION}={split.offload_bundle}", host.output, split.host.output])
    return [made[sub_compile.name] for sub_compile in (split.host, *split.devices)]


def _host_with_stand_in(split: Split, scratch: str) -> SubCompile:
    """Write a stand-in for the offload bundle, and return a host sub-compile that embeds it in a temporary object."""
    stand_in = f"{scratch}/stand-in"
    with open(stand_in, "wb") as stream:
        stream.write(b"rockbuild stand-in")
    output = f"{scratch}/host.o"
    new_values = {"-fcuda-include-gpubinary": stand_in, "-o": output}
    original = split.host.jobs[0]
    job = list(original)
    for at, word in enumerate(original[:-1]):
        if word in new_values:
            job[at + 1] = new_values[word]
    return SubCompile("host", [job], output)


def _has_fatbin_section(path: str) -> bool:
    """Return whether a 64-bit ELF object has the section that embeds an offload bundle."""
    with open(path, "rb") as stream:
        data = stream.read()

    def number(at: int, size: int) -> int:
        return int.from_bytes(data[at : at + size], "little")

    table = number(0x28, 8)  # e_shoff
    entry_size = number(0x3A, 2)  # e_shentsize
    count = number(0x3C, 2)  # e_shnum
    names_index = number(0x3E, 2)  # e_shstrndx
    # Past 65,279 sections, the count and the name table's index move into the first section header.
    if count == 0:
        count = number(table + 0x20, 8)
    if names_index == 0xFFFF:
        names_index = number(table + 0x28, 4)
    names = number(table + names_index * entry_size + 0x18, 8)  # sh_offset
    wanted = _FATBIN_SECTION.encode() + b"\0"
    return any(data.startswith(wanted, names + number(table + index * entry_size, 4)) for index in range(count))
