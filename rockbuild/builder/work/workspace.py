"""A step's folder under build/work: what of it an earlier run may pass on, and what in it is the user's."""

import contextlib
import os
import re
import stat
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rockbuild.basics.digests import digest_file, is_digest
from rockbuild.builder.work.leftovers import Logged, jobs_of, logged_outputs, quiet_until
from rockbuild.builder.work.reads import ALWAYS_REDONE, Reads
from rockbuild.store import folders
from rockbuild.store.files import read_json, remove_tree, walk, write_atomically, write_json
from rockbuild.store.host_files import UNKNOWN
from rockbuild.store.shelf import Shelf
from rockbuild.store.store import Store
from rockbuild.store.tree import Entry, Tree, decode, encode

WORKSPACE_FORMAT = 2
_STATE, _LISTING, _CONFIGURED, _EARLIER_LOG = "state.json", "source.json", "configured.json", "earlier.ninja_log"
_STARTED = "started"
_MADE_BY_TOOLS = re.compile(r"CMakeFiles/|\.ninja_|\.bash_history")
_CLOCK_TICK_NS = 25_000_000
# The listing goes first, so that half a source is not taken for an edited one. clangd makes .cache.
_CONTENTS = (
    *(_LISTING, _CONFIGURED, _EARLIER_LOG, _STARTED, "clock", "compile_commands.json", ".cache"),
    *("source", "build", "install", "rocm", "home", "tmp", "tools", "reads"),
)


@dataclass
class _State:
    """Times are those of the folder's own file system."""

    format: int = WORKSPACE_FORMAT
    configuration: str = ""  # what the folder was made for
    resumable: bool = True
    succeeded: bool = False
    believed: list[str] = field(default_factory=list)  # as in a result
    configured: str = ""  # the digest of the configure command that succeeded
    created_ns: int = 0
    configured_ns: int = 0
    started_ns: int = 0  # of the latest run of ninja, or of what follows it
    left_ns: int = 0  # what changed after this is someone else's doing; 0 while we are at work, or if we were killed
    host_files: dict[str, str] = field(default_factory=dict)


class Workspace:
    def __init__(self, store: Store, shelf: Shelf, folder: Path) -> None:
        self._store, self._shelf, self.folder = store, shelf, folder
        self.source, self.build, self.install, self.prefix = (
            folder / name for name in ("source", "build", "install", "rocm")
        )
        self.reads = Reads(folder / "reads")
        try:
            self.state = _State(**read_json(folder / _STATE))
        except TypeError:
            self.state = _State()

    def save(self) -> None:
        write_json(self.folder / _STATE, asdict(self.state))

    def now(self) -> int:
        """A time later than every change so far, and no later than any to come."""
        clock = self.folder / "clock"
        clock.touch()
        before = clock.stat().st_ctime_ns
        while clock.stat().st_ctime_ns == before:
            clock.touch()
        return clock.stat().st_ctime_ns

    def lay_out(self, configuration: str, source: Tree, mounted: Tree, *, link: bool) -> None:
        """From nothing. Dependencies are hard links into the cache only if the build cannot write to them."""
        self._clear()
        self.state = _State()
        self.save()
        folders.check_out(self._store, source, self.source)
        folders.check_out(self._store, mounted, self.prefix, link=link)
        write_atomically(self.folder / _LISTING, encode(source))
        self.build.mkdir()
        self.state = _State(configuration=configuration, created_ns=self.now())
        self.save()

    def update_source(self, before: Tree, after: Tree) -> None:
        self.state.resumable = False
        self.save()
        folders.update(self._store, before, after, self.source)
        write_atomically(self.folder / _LISTING, encode(after))
        self.state.resumable = True

    def recorded_source(self) -> Tree | None:
        """The listing is kept here, since collecting the cache would remove it."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            return decode((self.folder / _LISTING).read_bytes())
        return None

    def note_configured(self, digest: str) -> None:
        if not self.state.configured:
            write_json(self.folder / _CONFIGURED, {"paths": [path for path, _ in walk(str(self.build))]})
        self.state.configured, self.state.configured_ns = digest, self.now()
        self.start_work()

    def configured_paths(self) -> set[str]:
        return set(read_json(self.folder / _CONFIGURED).get("paths", ()))

    def start_work(self) -> None:
        """All that is in the folder now was written by jobs that finished."""
        log = self.build / ".ninja_log"
        write_atomically(self.folder / _EARLIER_LOG, log.read_bytes() if log.exists() else b"")
        (self.folder / _STARTED).write_text("")
        self.state.started_ns, self.state.left_ns = self.now(), 0
        self.state.succeeded = False
        self.save()

    def earlier_log(self) -> set[Logged]:
        """As of `start_work`."""
        return logged_outputs(self.folder / _EARLIER_LOG)

    def redone(self) -> set[Logged]:
        """The outputs of the jobs that have finished since."""
        return logged_outputs(self.build / ".ninja_log") - self.earlier_log()

    def note_progress(self, ended: int, started: int) -> None:
        with (self.folder / _STARTED).open("a") as journal:
            journal.write(f"{ended} {started}\n")

    def unsure_from_ns(self) -> int:
        """What changed before this was written by a job that finished."""
        journal = (self.folder / _STARTED).read_text() if (self.folder / _STARTED).exists() else ""
        counts = [(int(ended), int(started)) for ended, started in re.findall(r"(\d+) (\d+)\n", journal)]
        return self.state.started_ns + max(0, quiet_until(jobs_of(self.redone()), counts) * 10**6 - _CLOCK_TICK_NS)

    def leave(self) -> None:
        with contextlib.suppress(OSError):  # the disk may be full, and then it is as if we had been killed
            self.state.left_ns = self.state.left_ns or self.now()
            self.save()

    def was_touched(self) -> bool:
        """By an unfinished job in the source, or by anyone since we left."""
        watched = {self.source: self.unsure_from_ns()} | (
            {self.build: self.state.left_ns} if self.state.left_ns else {}
        )
        return any(
            status.st_ctime_ns >= since
            for folder, since in watched.items()
            for _, status in ([("", folder.stat()), *walk(str(folder))] if folder.is_dir() else ())
        )

    def host_files(self) -> dict[str, str]:
        """The state of all that the build used of the host."""
        uses = self.reads.uses()
        states = self._store.host_states(self.reads.host_subjects(uses))
        for path in (use.path for use in uses if use.kind == "r" and is_digest(states.get(use.path))):
            if os.stat(path).st_ctime_ns >= self.state.created_ns:  # it may have been read before that change
                states[path] = UNKNOWN
        return states | {f"what {use.path} reads unseen": UNKNOWN for use in uses if use.kind == "!"}

    def changed_host_files(self) -> set[str]:
        """Since we left. What a script has only looked for does not count, or none could wait for a file."""
        uses = [use for use in self.reads.uses() if use.reader != ALWAYS_REDONE]
        decisive = self.reads.host_subjects(
            [use for use in uses if use.kind in "rw" or use.reader.startswith("/") or use.reader == "cmake"]
        )
        now = {subject: state for subject, state in self.host_files().items() if subject in decisive}
        return {
            subject for subject, state in now.items() if not state or state != self.state.host_files.get(subject, state)
        }

    def _changed_since_we_left(self, *names: str) -> list[str]:
        """A hard link's change time also moves when another is made, so dependencies go by their modification time."""
        return [
            f"{name}/{path}"
            for name in (names if self.state.left_ns else ())
            for path, status in _files(self.folder / name)
            if (status.st_mtime_ns if name == "rocm" else status.st_ctime_ns) >= self.state.left_ns
            and not _MADE_BY_TOOLS.search(path)
        ]

    def rescue_scratch(self) -> None:
        """Each run empties these."""
        self._shelf.take(self.folder, self._changed_since_we_left("install", "home"))

    def _users_files(self) -> list[str]:
        if not (self.folder / _STATE).exists():
            return [name for name in _CONTENTS if os.path.lexists(self.folder / name)]
        found, listing = self._changed_since_we_left("build", "install", "home", "rocm"), self.recorded_source()
        # Some projects write into their source. Only after a success is that told from someone's edits.
        if listing is None or (self.state.succeeded and not self.was_touched()):
            return found
        suspects = (
            path
            for path, status in _files(self.source)
            if path not in listing or status.st_ctime_ns >= self.state.created_ns
        )
        return found + [f"source/{path}" for path in suspects if not _holds(self.source / path, listing.get(path))]

    def _clear(self) -> None:
        """Whatever else someone has put beside our folders stays where it is."""
        self._shelf.take(self.folder, self._users_files())
        if (self.folder / _STATE).exists():
            with contextlib.suppress(OSError):
                os.truncate(self.folder / _STATE, 0)  # which needs no room
        for name in _CONTENTS:
            remove_tree(self.folder / name)

    def remove(self) -> None:
        if (self.folder / _STATE).exists():
            self._clear()
            (self.folder / _STATE).unlink()
            with contextlib.suppress(OSError):
                self.folder.rmdir()


def _files(folder: Path) -> list[tuple[str, os.stat_result]]:
    found = walk(str(folder), unreadable_ok=True)
    return [(path, status) for path, status in found if not stat.S_ISDIR(status.st_mode)]


def _holds(path: Path, entry: Entry | None) -> bool:
    if entry is None or path.is_symlink():
        return entry is not None and entry == Entry("link", os.readlink(path))
    return path.is_file() and digest_file(path) == entry.content
