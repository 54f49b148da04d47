"""Reading compiler command lines, and the jobs that `clang -###` says it would run."""

import os
import re
from typing import NamedTuple

# Each of these writes further files, reads files that no depfile lists, or changes how the device code is embedded.
_UNSUPPORTED = re.compile(
    r"@.*|-(E|S|M|MM|MG|MJ.*|v|H|###|Wp,.*|-?save-temps.*|-?save-stats.*|emit-llvm|include-pch|-coverage"
    r"|-?serialize-diagnostics|gsplit-dwarf.*|mcmodel.*|-(offload|cuda)-(device|host)-only|-offload-new-driver"
    r"|-(offload|cuda-gpu)-arch=native|m(arch|tune|cpu)=native)"
    r"|-f(gpu-rdc|cuda-rdc|lto.*|offload-lto.*|syntax-only|modules|module-.*|prebuilt-.*|plugin.*|pass-plugin.*"
    r"|time-trace.*|time-report.*|stack-usage|save-optimization-record.*|optimization-record.*|(cs-)?profile-.*"
    r"|test-coverage|sanitize.*|embed-.*|hip-emit-relocatable|record-(command-line|gcc-switches))"
    r"|-grecord-(command-line|gcc-switches)"
)


class Piece(NamedTuple):
    """Jobs that make one file. The first is the compile."""

    name: str  # a target ID, or "host"
    jobs: list[list[str]]
    output: str


class Split(NamedTuple):
    devices: list[Piece]
    bundler: list[str]
    bundle: str
    host: Piece


def value_of(words: list[str], option: str) -> str | None:
    """The word after the last `option`."""
    return next((words[at + 1] for at in reversed(range(len(words) - 1)) if words[at] == option), None)


def without_options(words: list[str], with_value: set[str], alone: set[str]) -> list[str]:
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


def can_split(words: list[str]) -> bool:
    compiler, *arguments = words
    understood = not any(_UNSUPPORTED.fullmatch(word) for word in arguments)
    return understood and "clang" in os.path.basename(compiler) and value_of(arguments, "-o") not in (None, "-")


def parse_jobs(text: str) -> list[list[str]]:
    """clang prints each job on a line that starts with a space, every word in quotes with \\ before " \\ and $."""
    quoted = r'"((?:[^"\\]|\\.)*)"'
    lines = re.findall(rf"(?ms)^((?: {quoted})+)$", text)
    return [[re.sub(r"(?s)\\(.)", r"\1", word) for word in re.findall(quoted, line, re.S)] for line, _ in lines]


def recognise(jobs: list[list[str]]) -> Split | None:
    """The pieces, if the jobs are: a compile and a link for each target, the bundler, and the host's compile."""
    if len(jobs) < 4 or len(jobs) % 2:
        return None
    *device_jobs, bundler, host = jobs
    bundle, output = value_of(host, "-fcuda-include-gpubinary"), value_of(host, "-o")
    if not bundle or not output or f"-output={bundle}" not in bundler or not _is_compile(host):
        return None
    listed = next((word.split(",")[1:] for word in bundler if word.startswith("-targets=")), [])
    inputs = [word.removeprefix("-input=") for word in bundler if word.startswith("-input=")][1:]
    if not len(listed) == len(inputs) == len(device_jobs) // 2:
        return None
    devices = []
    for target, linked, compile_job, link_job in zip(listed, inputs, device_jobs[::2], device_jobs[1::2], strict=True):
        chained = value_of(compile_job, "-o") in link_job and value_of(link_job, "-o") == linked
        if not chained or not _is_compile(compile_job) or "-fcuda-is-device" not in compile_job:
            return None
        devices.append(Piece(target.partition("--")[2], [compile_job, link_job], linked))
    return Split(devices, bundler, bundle, Piece("host", [host], output))


def _is_compile(job: list[str]) -> bool:
    return job[1:2] == ["-cc1"] and "-emit-obj" in job
