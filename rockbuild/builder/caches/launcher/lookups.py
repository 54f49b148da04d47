"""What a job found at each path that it looked at, as toolchain/reads.c lists them, and whether that still holds."""

import contextlib
import os
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from .digests import digest, file_digest

# A path and its state, which is the digest of a file that was read, or else one of the words below.
InputDigest = tuple[str, str]
_ABSENT = "absent"
_FOLDER = "folder"
_UNREAD = "unread"  # The file was there, but no job read it.
_LISTED = "listed "  # A digest of the folder's entries follows this.

# These are the kinds of lookup that reads.c records.
_READ = "r"
_WRITTEN = "w"
_NOT_FOUND = "-"
_LISTING = "l"
_UNCHECKABLE = "l!"  # A folder was listed, or a path was relative to another folder than the current.
_VERSION = "="  # This is no lookup, but the status of a file that was read.

_IGNORED_FOLDERS = ("/proc/", "/sys/")
_IGNORED_DEVICES = ("/dev/null", "/dev/urandom")
_BEGAN_NS = time.time_ns()
_COARSE_TICK_NS = 2 * 10**9  # Some file systems keep only whole seconds.


class _Version(NamedTuple):
    """The status of a file when a job opened it."""

    path: str
    inode: int
    modified_ns: int
    changed_ns: int


def _state_at(path: str, read: bool) -> str:
    """Return the state of a path now. A file is hashed only if `read` says that its content matters."""
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            return _FOLDER
        return file_digest(path) if read and stat.S_ISREG(mode) else _UNREAD
    except OSError:
        return _ABSENT


def _listing_of(folder: str) -> str:
    """Return the state of a folder whose real path and entries matter."""
    try:
        entries = sorted((each.name, each.is_dir(), each.is_symlink()) for each in os.scandir(folder))
    except OSError:
        return _ABSENT
    return _LISTED + digest([os.path.realpath(folder), entries])


# The entries of one command mostly name the same paths.
_first_state_at = cache(_state_at)


def still_hold(input_digests: Iterable[InputDigest]) -> bool:
    """Return whether each of these paths still has its recorded state."""
    for path, state in input_digests:
        if state == _ABSENT and not os.access(path, os.F_OK):  # Most paths are such, and this is the quickest test.
            continue
        was_read = state not in (_ABSENT, _FOLDER, _UNREAD)
        now = _listing_of(path) if state.startswith(_LISTED) else _first_state_at(path, was_read)
        if now != state:
            return False
    return True


class LookupRecorder:
    """Records the paths that the jobs of one sub-compile look at, and derives the sub-compile's inputs from them."""

    def __init__(self, listing: str, scratch_folders: Sequence[str]) -> None:
        """Record into the file `listing`. What lies in `scratch_folders` is no input."""
        self._listing = listing
        self._ignored = (*_IGNORED_FOLDERS, *(folder + "/" for folder in scratch_folders))

    @contextlib.contextmanager
    def environment(self) -> Iterator[dict[str, str]]:
        """Empty the listing, and yield the variables with which a job adds its lookups to it."""
        open(self._listing, "wb").close()
        if "ROCKBUILD_READS_LIBRARY" not in os.environ:  # The project has cleared it, and with it the cache.
            yield dict(os.environ)
            return
        with open(os.environ["ROCKBUILD_READS_LIBRARY"], "rb") as library:
            path = f"/proc/{os.getpid()}/fd/{library.fileno()}"  # The loader would split the real path at spaces.
            yield os.environ | {
                "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {path}".strip(),
                "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
                "ROCKBUILD_LOOKUPS": self._listing,
                "TMPDIR": os.path.dirname(self._listing),
            }

    def input_digests(self, output: str, included: Sequence[str]) -> list[InputDigest] | None:
        """Return the state of each path that the jobs looked at. `included` is what the compiler's depfile lists.

        Return None if the jobs may have used more than those paths, or have written more than `output`.
        """
        lookups, versions = self._lookups()
        written = {path for kind, path in lookups if kind == _WRITTEN}
        read = {path for kind, path in lookups if kind == _READ}
        if not self._agrees_with_compiler(written, read, output, included):
            return None
        inputs = {
            (kind, path) for kind, path in lookups if path not in written and not f"{path}/".startswith(self._ignored)
        }
        return _states_of(inputs, read, versions)

    def driver_input_digests(self) -> list[InputDigest] | None:
        """Return the state of each path that a driver looked at, or None if it wrote one or left no record.

        Unlike a compile, a driver lists folders, such as that of the versions of GCC.
        """
        lookups, versions = self._lookups()
        if not lookups or any(kind == _WRITTEN for kind, _ in lookups):
            return None
        inputs = {(kind, path) for kind, path in lookups if not f"{path}/".startswith(self._ignored)}
        read = {path for kind, path in inputs if kind == _READ}
        listed = {path for kind, path in inputs if kind == _LISTING} | set(filter(os.path.isdir, read))
        states = _states_of({(kind, path) for kind, path in inputs if kind != _LISTING}, read, versions)
        listings = [(path, _listing_of(path)) for path in sorted(listed)]
        return states + listings if states is not None and all(map(_is_old, listed)) else None

    def _lookups(self) -> tuple[set[tuple[str, str]], list[_Version]]:
        """Return the kind and path of each lookup, and the version of each file that was read.

        Each record ends with a NUL. A lookup is one character for its kind and then the path, as in "r/usr/bin/as".
        A version is "=INODE MTIME CTIME PATH", with the times in nanoseconds.
        """
        with open(self._listing, "rb") as stream:
            records = set(os.fsdecode(stream.read()).split("\0")) - {""}
        lookups = set()
        versions = []
        for record in records:
            kind = record[0]
            rest = record[1:]
            if kind == _VERSION:
                inode, modified_ns, changed_ns, path = rest.split(" ", 3)
                versions.append(_Version(path, int(inode), int(modified_ns), int(changed_ns)))
            elif rest not in _IGNORED_DEVICES:
                lookups.add((kind, rest))
        return lookups, versions

    def _agrees_with_compiler(self, written: set[str], read: set[str], output: str, included: Sequence[str]) -> bool:
        """Return whether the record shows `output` as the only file left behind, and every included file as read.

        It would not if one of the programs had not loaded the library.
        """
        left = {os.path.abspath(path) for path in written if os.path.lexists(path)}
        output = os.path.abspath(output)
        wrote_it_alone = output in left and all(path.startswith(self._ignored) for path in left - {output})
        includes_ignored = any(path.startswith(self._ignored) for path in included)
        return wrote_it_alone and _normalised(included) <= _normalised(read) and not includes_ignored


def _states_of(inputs: set[tuple[str, str]], read: set[str], versions: list[_Version]) -> list[InputDigest] | None:
    """Return what is at each path now, or None unless that is known to be what the jobs found."""
    if any(kind in _UNCHECKABLE for kind, _ in inputs):
        return None
    found = {path: _state_at(path, path in read) for kind, path in inputs if kind != _NOT_FOUND}
    # Only after hashing can it be known that the digests are of what the jobs read.
    if _ABSENT in found.values() or not all(_is_unchanged(each) for each in versions if each.path in found):
        return None
    absent = {_absence(path) for kind, path in inputs if kind == _NOT_FOUND}
    return sorted({*found.items(), *absent})


def _absence(path: str) -> InputDigest:
    """Return the record of an absent path. An absent folder stands for all the headers that were sought in it."""
    folder = path.rpartition("/")[0]
    if folder and _state_at(folder, read=False) == _ABSENT:
        return folder, _ABSENT
    return path, _ABSENT


def _is_unchanged(version: _Version) -> bool:
    """Return whether a path still leads to the file that a job read, and that file is unchanged. A pipe never is."""
    try:
        status = os.stat(version.path)
    except OSError:
        return False
    if not stat.S_ISREG(status.st_mode):
        return stat.S_ISDIR(status.st_mode)
    if (status.st_ino, status.st_mtime_ns) != (version.inode, version.modified_ns):
        return False
    may_share_a_tick = status.st_ctime_ns % 10**9 == 0 and status.st_ctime_ns + _COARSE_TICK_NS > _BEGAN_NS
    if status.st_ctime_ns == version.changed_ns and not may_share_a_tick:
        return True
    # A sandbox mounts hard links into the cache, whose change time moves whenever another step links them too.
    return status.st_mtime_ns < _BEGAN_NS and bool(os.statvfs(version.path).f_flag & os.ST_RDONLY)


def _is_old(folder: str) -> bool:
    """Return whether a folder's entries last changed well before this compile began."""
    try:
        return os.stat(folder).st_mtime_ns + _COARSE_TICK_NS < _BEGAN_NS
    except OSError:
        return False


def _normalised(paths: Iterable[str]) -> set[str]:
    return set(map(os.path.normpath, paths))
