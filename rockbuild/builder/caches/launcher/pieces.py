"""Making one piece, or taking it from the cache.

A compile is a function of its commands, environment and programs, and of what it finds at each path that it looks at.
So an entry is used only if every one of those paths, those of the headers that were absent too, gives the same now.
"""

import fcntl
import json
import os
import re
import subprocess
import tempfile
import time

from . import depfiles, entries, precompiled
from .commands import Piece
from .digests import digest, program_digest
from .entries import Account
from .lookups import Watch, still_hold

_FORMAT = "4"
_IDLE_VARIABLES = (
    "ROCKBUILD_",
    "MAKEFLAGS",
    "MFLAGS",
    "NINJA_STATUS",
    "LD_PRELOAD",
    "MAX_JOBS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
)
_BY_CHANCE = re.compile(rb"(?i)killed (by )?signal|out of memory|cannot allocate|no space|quota")


class Failed(Exception):
    def __init__(self, code: int, said: bytes) -> None:
        self.code, self.said = code, said


def run(job: list[str], environment: dict[str, str] | None = None) -> bytes:
    """Returns its diagnostics."""
    done = subprocess.run(job, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, check=False)
    if done.returncode < 0:
        killed = b"error: %s was killed by signal %d\n" % (os.fsencode(job[0]), -done.returncode)
        raise Failed(128 - done.returncode, done.stdout + killed)
    if done.returncode:
        raise Failed(done.returncode, done.stdout)
    return done.stdout


class PieceMaker:
    def __init__(self, scratch: str, cache: str) -> None:
        self._scratch, self._cache = scratch, cache
        self._preludes = f"{tempfile.gettempdir()}/precompiled"

    def make(self, piece: Piece) -> Account:
        """Write the piece's output."""
        began, headers = time.monotonic(), precompiled.headers_for(piece)
        identity = self._identity(piece, headers) if self._cache else None
        folder = identity and f"{identity[:2]}/{identity[2:]}"
        if folder and (found := entries.restore(f"{self._cache}/{folder}", piece.output)):
            name, account = found
            _count(f"hit {piece.name}\nentry {piece.name} {folder}/{name}")
        else:
            account = self._compile_after(headers, piece) if headers else self._compile(piece)
            if folder and account.findings is not None:
                _count(f"entry {piece.name} {folder}/{entries.save(f'{self._cache}/{folder}', piece.output, account)}")
            took = f"took {time.monotonic() - began:.3f} {piece.name} {os.environ['ROCKBUILD_READER']}"
            _count(f"miss {piece.name}\n{took}")
        return account

    def _compile(self, piece: Piece, already_read: frozenset[str] = frozenset()) -> Account:
        stem = f"{self._scratch}/{digest(piece.name)[:8]}"
        watch = Watch(f"{stem}.lookups", [self._scratch, self._preludes])
        with watch.environment() as variables:
            said = b"".join(run(job, variables) for job in [piece.compile_job(f"{stem}.d"), *piece.jobs[1:]])
        with open(f"{stem}.d", "rb") as stream:
            listed = depfiles.parse(os.fsdecode(stream.read()))
        included = [path for path in listed if not path.startswith(self._preludes) and path not in already_read]
        return Account(watch.findings(piece.output, included), included, os.fsdecode(said))

    def _compile_after(self, headers: list[str], piece: Piece) -> Account:
        """Always, and not only where it pays, since the object's bytes can differ."""
        try:
            return self._compile_on(headers, piece)
        except Failed as failure:
            if _BY_CHANCE.search(failure.said):
                raise
        # A pin of another version may have inherited the list. If the fault is the file's own, it shows again.
        own = self._compile(piece)
        return Account(None, own.included, f"note: build.precompile does not suit this file\n{own.diagnostics}")

    def _compile_on(self, headers: list[str], piece: Piece) -> Account:
        folder = f"{self._preludes}/{digest([headers, precompiled.making(piece, ''), _surroundings()])}"
        os.makedirs(folder, exist_ok=True)
        with open(f"{folder}/latest", "a+") as note:
            fcntl.flock(note, fcntl.LOCK_EX)
            note.seek(0)
            prelude, *fields = json.loads(note.read() or '["", null, [], ""]')
            shared = Account(*fields)
            if not prelude or not still_hold(shared.findings or ()):
                prelude = f"{folder}/{len(os.listdir(folder))}.h"  # others may still be using the last
                with open(prelude, "w", errors="surrogateescape") as stream:
                    stream.writelines(f'#include "{header}"\n' for header in headers)
                shared = self._compile(precompiled.making(piece, prelude))
                note.truncate(0)
                json.dump([prelude, *shared], note)
        own = self._compile(precompiled.using(piece, prelude), frozenset(shared.included))
        findings = None if shared.findings is None or own.findings is None else shared.findings + own.findings
        return Account(findings, own.included + shared.included, shared.diagnostics + own.diagnostics)

    def _identity(self, piece: Piece, headers: list[str]) -> str | None:
        jobs = [piece.compile_job(), *piece.jobs[1:], *piece.started_by_driver]
        programs = [program_digest(job[0]) for job in jobs]
        numbers: dict[str, str] = {}
        words = [
            numbers.setdefault(word, f"<temporary {len(numbers)}>") if word.startswith(self._scratch) else word
            for job in jobs
            for word in [*job, "<end>"]
        ]
        return digest([_FORMAT, programs, _surroundings(), words, headers]) if all(programs) else None


def _surroundings() -> object:
    return os.getcwd(), sorted(each for each in os.environ.items() if not each[0].startswith(_IDLE_VARIABLES))


def _count(event: str) -> None:
    if path := os.environ.get("ROCKBUILD_CACHE_STATISTICS"):
        with open(path, "a") as log:
            log.write(event + "\n")
