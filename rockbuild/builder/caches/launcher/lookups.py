"""What a job found at each path that it looked at, as toolchain/reads.c lists them, and whether that still holds."""

import contextlib
import os
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from .digests import file_digest

Finding = tuple[str, str]  # a path, and what was there: one of these, or the digest of a file that was read
_ABSENT, _FOLDER, _UNREAD = "absent", "folder", "unread"
_IDLE_FOLDERS = ("/proc/", "/sys/")
_IDLE_DEVICES = ("/dev/null", "/dev/urandom")
_BEGAN_NS = time.time_ns()


@cache
def _now_at(path: str, read: bool) -> str:
    if not os.access(path, os.F_OK):
        return _ABSENT
    with contextlib.suppress(OSError):
        mode = os.stat(path).st_mode
        return _FOLDER if stat.S_ISDIR(mode) else file_digest(path) if read and stat.S_ISREG(mode) else _UNREAD
    return _ABSENT


def still_hold(findings: Iterable[Finding]) -> bool:
    return all(_now_at(path, was not in (_ABSENT, _FOLDER, _UNREAD)) == was for path, was in findings)


class Watch:
    """Of the jobs that make one file. What lies in the folders `ours` is no input."""

    def __init__(self, listing: str, ours: Sequence[str]) -> None:
        self._listing, self._ignored = listing, (*_IDLE_FOLDERS, *(folder + "/" for folder in ours))

    @contextlib.contextmanager
    def environment(self) -> Iterator[dict[str, str]]:
        open(self._listing, "wb").close()
        if "ROCKBUILD_READS_LIBRARY" not in os.environ:  # the project has cleared it, and with it the cache
            yield dict(os.environ)
            return
        with open(os.environ["ROCKBUILD_READS_LIBRARY"], "rb") as library:
            path = f"/proc/{os.getpid()}/fd/{library.fileno()}"  # the loader would split its own at spaces
            yield os.environ | {
                "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {path}".strip(),
                "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
                "ROCKBUILD_LOOKUPS": self._listing,
                "TMPDIR": os.path.dirname(self._listing),
            }

    def findings(self, output: str, included: Sequence[str]) -> list[Finding] | None:
        """None if the jobs may have used more than that, or have written more than `output`."""
        lookups = self._lookups()
        written, read = ({path for kind, path in lookups if kind == wanted} for wanted in "wr")
        if not self._agrees(written, read, output, included):
            return None
        inputs = {each for each in lookups if each[1] not in written and not f"{each[1]}/".startswith(self._ignored)}
        if any(kind in "l!" or (kind == "r" and _has_changed(path)) for kind, path in inputs):
            return None
        return sorted({_absence(path) if kind == "-" else (path, _now_at(path, path in read)) for kind, path in inputs})

    def _lookups(self) -> set[tuple[str, str]]:
        """Each a kind and a path."""
        with open(self._listing, "rb") as stream:
            words = os.fsdecode(stream.read()).split("\0")
        return {(each[0], each[1:]) for each in words if each and each[1:] not in _IDLE_DEVICES}

    def _agrees(self, written: set[str], read: set[str], output: str, included: Sequence[str]) -> bool:
        """With the compiler's own account. A program that did not load the library would show here."""
        left, output = {os.path.abspath(path) for path in written if os.path.lexists(path)}, os.path.abspath(output)
        wrote_it_alone = output in left and all(path.startswith(self._ignored) for path in left - {output})
        is_covered = _normal(included) <= _normal(read) and not any(path.startswith(self._ignored) for path in included)
        return wrote_it_alone and is_covered


def _absence(path: str) -> Finding:
    """An absent folder stands for all the headers that were sought in it."""
    folder = path.rpartition("/")[0]
    return folder if folder and _now_at(folder, False) == _ABSENT else path, _ABSENT


def _has_changed(path: str) -> bool:
    """Since this process began, so that the job may have read something else than what was hashed. A pipe has."""
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns >= _BEGAN_NS if stat.S_ISREG(status.st_mode) else not stat.S_ISDIR(status.st_mode)
    return True


def _normal(paths: Iterable[str]) -> set[str]:
    return set(map(os.path.normpath, paths))
