"""Reading compiler command lines, and the jobs that `-###` says the compiler would run."""

import os
import re
from itertools import pairwise
from typing import NamedTuple

# In a command or in its jobs, each of these writes further files, or reads what a job does not open itself.
_OPAQUE = re.compile(
    r"@.*|-(-?save-temps.*|-?save-stats.*|include-pch|-coverage|-?serialize-diagnostic.*|gsplit-dwarf.*|load|plugin"
    r"|aux-info|Wa,-a.*|MJ.*|g?record-(command-line|gcc-switches))"
    r"|-f(lto.*|offload-lto.*|modules.*|module-.*|prebuilt-.*|plugin.*|pass-plugin.*|time-trace.*|time-report.*"
    r"|stack-usage|save-optimization-record.*|optimization-record.*|(cs-|auto-)?profile.*|branch-probabilities"
    r"|test-coverage|dump-.*|opt-info.*|callgraph-info.*|embed-.*|record-(command-line|gcc-switches))"
)
_NO_PLAIN_OBJECT = re.compile(r"-(E|S|M|MM|MG|v|H|###|Wp,-M.*|emit-llvm|fsyntax-only)?")  # A lone - is standard input.
# Each of these changes how the device code is embedded, or which there is.
_UNSPLITTABLE = re.compile(
    r"-(mcmodel.*|-(offload|cuda)-(device|host)-only|-offload-new-driver|-(offload|cuda-gpu)-arch=native"
    r"|f(gpu-rdc|cuda-rdc|sanitize.*|hip-emit-relocatable))"
)
_DRIVER = re.compile(r"(.*-)?(gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")
_DEPFILE_OPTIONS = {"-dependency-file", "-MF", "-MT", "-MQ"}  # Each of these takes a value.
_DEPFILE_SWITCHES = {"-sys-header-deps", "-MD", "-MMD", "-MP"}


class SubCompile(NamedTuple):
    """The jobs that make one file, which are cached together.

    The first job is the compile. For clang that is its own -cc1 job, and for GCC the command of its driver.
    """

    name: str  # It is a target ID, "host", or "ordinary" for a whole compile without device code.
    jobs: list[list[str]]
    output: str
    started_by_driver: tuple[list[str], ...] = ()  # GCC's driver runs these jobs, so they enter the cache key.

    @property
    def by_clang(self) -> bool:
        return self.jobs[0][1] == "-cc1"

    def compile_job(self, depfile: str | None = None) -> list[str]:
        """Return the first job without its own depfile options. With `depfile`, it lists every file it reads there."""
        job = without_options(self.jobs[0], _DEPFILE_OPTIONS, _DEPFILE_SWITCHES)
        if depfile:
            job += ["-sys-header-deps", "-dependency-file"] if self.by_clang else ["-MD", "-MF"]
            job += [depfile, "-MT", "piece"]  # Nothing reads the name of the rule's target.
        return job


class Split(NamedTuple):
    """A HIP compile, cut into its sub-compiles and the job that packs their device code for the host's to embed."""

    devices: list[SubCompile]
    bundler: list[str]
    offload_bundle: str  # This is the file that `bundler` writes.
    host: SubCompile


def value_of(words: list[str], option: str) -> str | None:
    """Return the word after the last `option` of a command, if there is one."""
    for at in reversed(range(len(words) - 1)):
        if words[at] == option:
            return words[at + 1]
    return None


def without_options(words: list[str], with_value: set[str], alone: set[str]) -> list[str]:
    """Return a command without the options `with_value` and the word after each, and without those in `alone`."""
    kept = []
    remaining = iter(words)
    for word in remaining:
        if word in with_value:
            next(remaining, None)
        elif word not in alone:
            kept.append(word)
    return kept


def is_hip_compile(words: list[str]) -> bool:
    compiler, *arguments = words
    as_hip = value_of(arguments, "-x") == "hip" or "-xhip" in arguments or os.path.basename(compiler) == "hipcc"
    return "-c" in arguments and (as_hip or any(word.endswith(".hip") for word in arguments))


def makes_one_object(words: list[str]) -> bool:
    """Return whether a command compiles to one named object, with no option whose effects the cache cannot see."""
    plain = not any(_OPAQUE.fullmatch(word) or _NO_PLAIN_OBJECT.fullmatch(word) for word in words[1:])
    return plain and "-c" in words and value_of(words, "-o") not in (None, "-")


def can_split(words: list[str]) -> bool:
    """Return whether a HIP compile is clang's, and embeds its device code in the usual way."""
    # A sanitizer for the host alone leaves the device code, and the offload bundle that embeds it, as they are.
    options = [word for before, word in pairwise(words) if (before, word) != ("-Xarch_host", "-fsanitize=address")]
    return "clang" in os.path.basename(words[0]) and not any(map(_UNSPLITTABLE.fullmatch, options))


def is_driver(program: str) -> bool:
    """Return whether a program is GCC or clang itself. A wrapper may do more than the jobs that it reports."""
    if not _DRIVER.fullmatch(os.path.basename(os.path.realpath(program))):
        return False
    with open(program, "rb") as stream:
        return stream.read(4) == b"\x7fELF"


def parse_jobs(text: str) -> list[list[str]]:
    r"""Return the words of each job in the output of `-###`.

    Each job is a line that starts with a space. In a word in quotes, \ stands before " \ and $.
    """
    word = r'"((?:[^"\\]|\\.)*)"|([\w./-]+)'
    jobs = []
    for line in re.finditer(rf"(?ms)^(?: (?:{word}))+(?= \|$|$)", text):
        words = [quoted or bare for quoted, bare in re.findall(word, line[0], re.S)]
        jobs.append([re.sub(r"(?s)\\(.)", r"\1", each) if "\\" in each else each for each in words])
    return jobs


def without_idle_debug_maps(job: list[str]) -> list[str]:
    """Return a job of clang without its maps of paths for debug information, if it makes none.

    Under `develop` such a map names the checkout, and would keep the objects of other builds from being used.
    """
    if not _is_compile(job) or any(word.startswith("-debug-info-kind=") for word in job):
        return job
    return [word for word in job if not word.startswith("-fdebug-prefix-map=")]


def is_opaque(jobs: list[list[str]]) -> bool:
    """Return whether a job has an option whose effects the cache cannot see.

    Checking the command is not enough, since options also come from configuration files and variables.
    """
    return any(_OPAQUE.fullmatch(word) for job in jobs for word in job[1:])


def ordinary_compile(words: list[str], jobs: list[list[str]]) -> SubCompile | None:
    """Return a command as one sub-compile, if its jobs are those of clang or GCC for one C or C++ file."""
    output = value_of(words, "-o") or ""
    if len(jobs) == 1 and _is_compile(jobs[0]) and value_of(jobs[0], "-x") in ("c", "c++"):
        return SubCompile("ordinary", jobs, output)
    by_gcc = len(jobs) == 2 and os.path.basename(jobs[0][0]) in ("cc1", "cc1plus") and "-E" not in jobs[0]
    if by_gcc and "-fpreprocessed" not in jobs[0] and os.path.basename(jobs[1][0]).endswith("as"):
        with_value = _DEPFILE_OPTIONS | {"-MD", "-MMD"}  # In GCC's own jobs, these two take a file.
        started = tuple(without_options(job, with_value, _DEPFILE_SWITCHES) for job in jobs)
        return SubCompile("ordinary", [words], output, started)
    return None


def split_hip_compile(jobs: list[list[str]]) -> Split | None:
    """Cut the jobs of a HIP compile into sub-compiles, or return None if they have an unknown shape.

    The known shape is a compile and a link for each target, then the bundler, and then the host's compile.
    """
    if len(jobs) < 4 or len(jobs) % 2:
        return None
    *device_jobs, bundler, host = jobs
    offload_bundle = value_of(host, "-fcuda-include-gpubinary")
    output = value_of(host, "-o")
    if not offload_bundle or not output or f"-output={offload_bundle}" not in bundler or not _is_compile(host):
        return None
    devices = _device_compiles(device_jobs, bundler)
    return Split(devices, bundler, offload_bundle, SubCompile("host", [host], output)) if devices else None


def _device_compiles(jobs: list[list[str]], bundler: list[str]) -> list[SubCompile]:
    """Return a sub-compile for each pair of jobs, or none unless the pairs make exactly the bundler's inputs."""
    # The bundler's first target and first input stand for the host.
    targets = next((word.split(",")[1:] for word in bundler if word.startswith("-targets=")), [])
    inputs = [word.removeprefix("-input=") for word in bundler if word.startswith("-input=")][1:]
    if not len(targets) == len(inputs) == len(jobs) // 2:
        return []
    devices = []
    for target, linked, compile_job, link_job in zip(targets, inputs, jobs[::2], jobs[1::2], strict=False):
        is_chained = value_of(compile_job, "-o") in link_job and value_of(link_job, "-o") == linked
        if not (is_chained and _is_compile(compile_job) and "-fcuda-is-device" in compile_job):
            return []
        target_id = target.partition("--")[2]
        devices.append(SubCompile(target_id, [compile_job, link_job], linked))
    return devices


def _is_compile(job: list[str]) -> bool:
    """Return whether a job is clang's front end making an object."""
    return job[1:2] == ["-cc1"] and "-emit-obj" in job
