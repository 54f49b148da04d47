"""Running one sub-compile, or taking its output from the cache.

A compile is a function of its commands, environment and programs, and of what it finds at each path that it looks at.
So an entry is used only if every one of those paths, those of the headers that were absent too, gives the same now.
"""

import os
import time

from . import depfiles, entries
from .commands import SubCompile
from .digests import digest, program_digest
from .entries import CacheManifest
from .lookups import LookupRecorder

_FORMAT = "5"
# A variable that starts with one of these cannot change an object, so it stays out of the cache key.
_IGNORED_VARIABLES = (
    "ROCKBUILD_",
    "MAKEFLAGS",
    "MFLAGS",
    "NINJA_STATUS",
    "LD_PRELOAD",
    "LSAN_OPTIONS",
    "MAX_JOBS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
)


class JobFailed(Exception):
    """One of the compiler's jobs failed, with this exit code and output."""

    def __init__(self, code: int, output: bytes) -> None:
        self.code = code
        self.output = output


def run(job: list[str], environment: dict[str, str] | None = None) -> bytes:
    """Run a job, and return its diagnostics. Raise `JobFailed` if it fails or is killed."""
    import subprocess

    done = subprocess.run(job, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, check=False)
    if done.returncode < 0:
        killed = b"error: %s was killed by signal %d\n" % (os.fsencode(job[0]), -done.returncode)
        raise JobFailed(128 - done.returncode, done.stdout + killed)
    if done.returncode:
        raise JobFailed(done.returncode, done.stdout)
    return done.stdout


class SubCompiler:
    """Makes the outputs of sub-compiles, through the cache folder `cache` unless that is the empty string."""

    def __init__(self, scratch: str, cache: str) -> None:
        self._scratch = scratch
        self._cache = cache

    def make(self, sub_compile: SubCompile) -> CacheManifest:
        """Write a sub-compile's output, from the cache or by running its jobs, and return its manifest."""
        began = time.monotonic()
        key = self._cache_key(sub_compile) if self._cache else None
        folder = f"{key[:2]}/{key[2:]}" if key else None
        restored = entries.restore(f"{self._cache}/{folder}", sub_compile.output) if folder else None
        if restored:
            name, manifest = restored
            _log_statistics(f"hit {sub_compile.name}\nentry {sub_compile.name} {folder}/{name}")
            return manifest
        manifest = self._compile(sub_compile)
        # The key is made again, since the compiler itself may have been replaced meanwhile.
        if folder and manifest.input_digests is not None and self._cache_key(sub_compile) == key:
            name = entries.save(f"{self._cache}/{folder}", sub_compile.output, manifest)
            _log_statistics(f"entry {sub_compile.name} {folder}/{name}")
        took = f"took {time.monotonic() - began:.3f} {sub_compile.name} {os.environ['ROCKBUILD_READER']}"
        _log_statistics(f"miss {sub_compile.name}\n{took}")
        return manifest

    def _compile(self, sub_compile: SubCompile) -> CacheManifest:
        """Run a sub-compile's jobs, and return what they read and printed."""
        stem = f"{self._scratch}/{digest(sub_compile.name)[:8]}"
        depfile = f"{stem}.d"
        recorder = LookupRecorder(f"{stem}.lookups", [self._scratch])
        diagnostics = b""
        with recorder.environment() as variables:
            for job in [sub_compile.compile_job(depfile), *sub_compile.jobs[1:]]:
                diagnostics += run(job, variables)
        with open(depfile, "rb") as stream:
            included = depfiles.parse(os.fsdecode(stream.read()))
        return CacheManifest(recorder.input_digests(sub_compile.output, included), included, os.fsdecode(diagnostics))

    def _cache_key(self, sub_compile: SubCompile) -> str | None:
        """Return a digest of a sub-compile's programs, folder, variables and commands, or None if it runs a script."""
        jobs = [sub_compile.compile_job(), *sub_compile.jobs[1:], *sub_compile.started_by_driver]
        programs = [program_digest(job[0]) for job in jobs]
        if not all(programs):
            return None
        return digest([_FORMAT, programs, folder_and_variables(), self._stable_words(jobs)])

    def _stable_words(self, jobs: list[list[str]]) -> list[str]:
        """Return the words of all jobs, with a number in place of each temporary file, whose name is random."""
        placeholders: dict[str, str] = {}
        words = []
        for job in jobs:
            for word in job:
                if word.startswith(self._scratch) and word not in placeholders:
                    placeholders[word] = f"<temporary {len(placeholders)}>"
                words.append(placeholders.get(word, word))
            words.append("<end>")
        return words


def folder_and_variables() -> tuple[str, list[tuple[str, str]]]:
    """Return the current folder, and the variables that may change what a compiler does."""
    variables = [(name, value) for name, value in os.environ.items() if not name.startswith(_IGNORED_VARIABLES)]
    return os.getcwd(), sorted(variables)


def _log_statistics(event: str) -> None:
    """Append to the file that `note_statistics` in caches/compiled.py reads when the step ends."""
    if path := os.environ.get("ROCKBUILD_CACHE_STATISTICS"):
        with open(path, "a") as log:
            log.write(event + "\n")
