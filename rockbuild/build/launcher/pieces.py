"""Making one piece, or taking it from the cache.

A piece's key covers its commands, the compiler, and the content of every file that the preprocessor reads *now*.
The files are found by running the preprocessor, never from a record, so a header that has appeared since counts too.
"""

import contextlib
import hashlib
import os
import re
import subprocess
import sys

from . import depfiles
from .commands import Piece, without_options

_FORMAT = "1"
_DEPFILE_OPTIONS = ({"-dependency-file", "-MT"}, {"-sys-header-deps", "-MP"})


class Failed(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


def run(job: list[str]) -> bytes:
    """Run a job and return its diagnostics; on failure, print them."""
    done = subprocess.run(job, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout)
        if done.returncode < 0:
            sys.stderr.buffer.write(b"error: %s was killed by signal %d\n" % (os.fsencode(job[0]), -done.returncode))
        raise Failed(done.returncode if done.returncode > 0 else 128 - done.returncode)
    return done.stdout


class PieceMaker:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._cache = os.environ.get("ROCKBUILD_DEVICE_CACHE", "")
        self._depfile = f"{scratch}/piece.d"
        self._digests: dict[str, str | None] = {}

    def make(self, piece: Piece) -> list[str]:
        """Write the piece's output, print its diagnostics, and return the files that it read."""
        compile_job = without_options(piece.jobs[0], *_DEPFILE_OPTIONS)
        jobs = [compile_job, *piece.jobs[1:]]
        listing = ["-dependency-file", self._depfile, "-MT", "piece", "-sys-header-deps"]
        # All results of one command share a folder. Without the folder there is no hit, so a cold build never scans.
        folder = self._folder(jobs) if self._cache else None
        if folder and os.path.isdir(folder):
            scan = ["-Eonly" if word == "-emit-obj" else word for word in without_options(compile_job, {"-o"}, set())]
            if subprocess.run(scan + listing, capture_output=True, check=False).returncode == 0:
                files = self._listed()
                if (key := self._key(jobs, files)) and self._restore(f"{folder}/{key}", piece.output):
                    _count(f"hit {piece.name}\nentry {piece.name} {os.path.relpath(folder, self._cache)}/{key}")
                    return files

        diagnostics = b"".join(run(job) for job in [compile_job + listing, *jobs[1:]])
        sys.stderr.buffer.write(diagnostics)
        files = self._listed()
        if folder and (key := self._key(jobs, files)):
            _save(folder, key, piece.output, diagnostics)
            _count(f"entry {piece.name} {os.path.relpath(folder, self._cache)}/{key}")
        _count(f"miss {piece.name}")
        return files

    def _listed(self) -> list[str]:
        with open(self._depfile, "rb") as stream:
            return depfiles.parse(os.fsdecode(stream.read()))

    def _folder(self, jobs: list[list[str]]) -> str:
        numbers: dict[str, str] = {}
        words = [
            numbers.setdefault(word, f"<temporary {len(numbers)}>") if word.startswith(self._scratch) else word
            for job in jobs
            for word in [*job, "<end>"]
        ]
        settings = [os.environ.get(name) for name in ("ROCKBUILD_COMPILER_IDENTITY", "SOURCE_DATE_EPOCH")]
        digest = _digest(repr([_FORMAT, settings, os.getcwd(), words]).encode(errors="backslashreplace"))
        return f"{self._cache}/{digest[:2]}/{digest[2:]}"

    def _key(self, jobs: list[list[str]], files: list[str]) -> str | None:
        """None if some input cannot be accounted for."""
        # Any word that names a file may be an input: the device libraries' bitcode arrives that way.
        words = [word.rpartition("=")[2] if word.startswith("-") else word for job in jobs for word in job[1:]]
        named = [word for word in words if not word.startswith(self._scratch) and os.path.isfile(word)]
        inputs = [(path, self._content(path)) for path in files + named]
        if not all(digest for _, digest in inputs):
            return None
        return _digest(repr(inputs).encode(errors="backslashreplace"))

    def _content(self, path: str) -> str | None:
        if path not in self._digests:
            self._digests[path] = None
            with contextlib.suppress(OSError), open(path, "rb") as stream:
                data = stream.read()
                if b"incbin" not in data or not re.search(rb"\.incbin\b", data):  # it reads a file that is not listed
                    self._digests[path] = _digest(data)
        return self._digests[path]

    def _restore(self, entry: str, output: str) -> bool:
        try:
            with open(entry, "rb") as stream:
                checksum, body = stream.read(64), stream.read()
        except OSError:
            return False
        if checksum != _digest(body).encode():
            return False
        end = 8 + int.from_bytes(body[:8], "little")
        sys.stderr.buffer.write(body[8:end])
        with contextlib.suppress(OSError):
            os.utime(entry)  # the cache is collected by age
        with open(output, "wb") as target:
            target.write(body[end:])
        return True


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _save(folder: str, key: str, output: str, diagnostics: bytes) -> None:
    with open(output, "rb") as stream:
        body = len(diagnostics).to_bytes(8, "little") + diagnostics + stream.read()
    temporary = f"{folder}/.{os.urandom(8).hex()}"
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        os.makedirs(folder, exist_ok=True)
        with open(temporary, "wb") as target:
            target.write(_digest(body).encode() + body)
        os.replace(temporary, f"{folder}/{key}")


def _count(event: str) -> None:
    if path := os.environ.get("ROCKBUILD_CACHE_STATISTICS"):
        with open(path, "a") as log:
            log.write(event + "\n")
