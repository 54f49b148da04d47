"""Lay out, resume and remove a step's work folder under build/work, without destroying a user's files in it."""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from rockbuild.builder import host_inputs
from rockbuild.builder.foreign_changes import ForeignChanges
from rockbuild.builder.reads import Use
from rockbuild.builder.work_state import WorkState
from rockbuild.store import folders
from rockbuild.store.backup import Backup
from rockbuild.store.files import read_json, remove_tree, walk, write_atomically, write_json
from rockbuild.store.records import load_record, save_record
from rockbuild.store.snapshot import entry_at
from rockbuild.store.store import Store
from rockbuild.store.tree import FOLDER, Tree, decode, encode

_STATE = "state.json"
_LISTING = "source.json"  # The source tree as it was laid out.
_CONFIGURED = "configured.json"  # The paths that the first configure made or changed.
_SHELL_HISTORY = r"\.bash_history"
# These are removed in this order. The listing goes first, so that a half-removed source is not taken for an edited
# one. clangd makes .cache.
_CONTENTS = (
    *(_LISTING, _CONFIGURED, "clock", "compile_commands.json", ".cache"),
    *("source", "build", "install", "rocm", "home", "tmp", "tools", "reads", ".rockbuild-notes"),
)


class WorkDir:
    """A step's work folder, and the record of what earlier runs did in it."""

    def __init__(
        self, store: Store, backup: Backup, folder: Path, *, tool_files: Iterable[str], configurers: Collection[str]
    ) -> None:
        """Read the folder's state, if it has one.

        `tool_files` are regular expressions for the files that build tools write by themselves, which are no user's
        work. `configurers` name the programs that configure a project. `systems.work_dir_at` supplies both.
        """
        self._store = store
        self._backup = backup
        self._made_by_tools = re.compile("|".join([*tool_files, _SHELL_HISTORY]))
        self._configurers = configurers
        self.folder = folder
        self.source = folder / "source"
        self.build = folder / "build"
        self.install = folder / "install"
        self.prefix = folder / "rocm"  # It holds the step's dependencies.
        self.reads = folder / "reads"  # The preloaded library records here which files the jobs use.
        self.notes = folder / ".rockbuild-notes"  # The build system's module keeps its own records here.
        self.state = load_record(WorkState, folder / _STATE) or WorkState()

    def save(self) -> None:
        save_record(self.folder / _STATE, self.state)

    def now(self) -> int:
        """Return a file system time that is later than every change so far, and no later than any to come."""
        clock = self.folder / "clock"
        clock.touch()
        before = clock.stat().st_ctime_ns
        while clock.stat().st_ctime_ns == before:  # A file system's clock moves in coarse ticks.
            clock.touch()
        return clock.stat().st_ctime_ns

    def lay_out(self, configuration: str, source: Tree, mounted: Tree, times: dict[str, int], *, link: bool) -> None:
        """Clear the folder, and fill it with the source and the `mounted` dependencies. A user's files are set aside.

        `times` gives some source files their modification times. `link` makes the dependencies hard links into the
        cache, which is safe only if the build cannot write to them.
        """
        self._clear()
        self.state = WorkState()
        self.save()
        folders.check_out(self._store, source, self.source, times=times)
        folders.check_out(self._store, mounted, self.prefix, link=link)
        write_atomically(self.folder / _LISTING, encode(source))
        for folder in (self.build, self.reads, self.notes):
            folder.mkdir()
        self.state = WorkState(configuration=configuration, created_ns=self.now())
        self.save()

    def update_source(self, before: Tree, after: Tree) -> None:
        """Change the source folder from one tree to another. If that is interrupted, the folder cannot be resumed."""
        self.state.resumable = False
        self.save()
        folders.update(self._store, before, after, self.source)
        write_atomically(self.folder / _LISTING, encode(after))
        self.state.resumable = True

    def recorded_source(self) -> Tree | None:
        """Return the source tree that was put into the folder, or None if its listing cannot be read.

        The listing is kept here and not in the cache, where `cache gc` would remove it.
        """
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            return decode((self.folder / _LISTING).read_bytes())
        return None

    def note_configured(self, digest: str) -> None:
        """Record that the configure command with this digest succeeded.

        The first time, also record what it left in the build folder and what it changed in the source.
        """
        if not self.state.configured:
            paths = [path for path, _ in walk(str(self.build))]
            write_json(self.folder / _CONFIGURED, {"paths": paths, "source": self._differing_source()})
        self.state.configured = digest
        self.state.configured_ns = self.now()
        self.checkpoint()

    def _differing_source(self) -> list[str]:
        """Return the paths at which the source folder differs from its listing."""
        if not self.source_changed_since(self.state.created_ns):
            return []
        listing = self.recorded_source() or {}
        present = folders.scan(self._store, self.source, keep=False)
        return [path for path in listing.keys() | present.keys() if listing.get(path) != present.get(path)]

    def configured_paths(self) -> set[str]:
        """Return the paths that were in the build folder after the first configure."""
        return set(read_json(self.folder / _CONFIGURED).get("paths", ()))

    def checkpoint(self) -> None:
        """Record that all in the folder so far was written by jobs that finished. Call it only when that is so.

        After a failure or a kill, only what was written since the last checkpoint is in doubt.
        """
        self.state.started_ns = self.now()
        self.state.left_ns = 0
        self.state.succeeded = False
        self.save()

    def leave(self, host_uses: Callable[[], list[Use]]) -> None:
        """Record that our work has ended, and the state of the host's files that the jobs used."""
        self._save_as_left()
        host_files = host_inputs.current_states(self._store, host_uses(), self.folder, self.state.created_ns)
        if host_files != self.state.host_files:
            self.state.host_files = host_files
            self._save_as_left()

    def _save_as_left(self) -> None:
        """Save the state, with the time at which rockbuild left the folder."""
        with contextlib.suppress(OSError):  # The disk may be full, and then it is as if we had been killed.
            self.state.left_ns = self.state.left_ns or self.now()
            self.save()

    def resume_blocker(self, mounted: Tree, host_uses: Callable[[], list[Use]], *, developed: bool) -> str | None:
        """Return why the folder cannot be resumed with any build system, or None if nothing speaks against it.

        `mounted` are the dependencies that it should hold. Their contents are not read if the step is `developed`.
        `host_uses` returns what its jobs used of the host.
        """
        source = self.recorded_source()
        if source is None or not all(folder.is_dir() for folder in (self.source, self.build, self.reads, self.notes)):
            return "some files of its last build are missing"
        changed = host_inputs.changed_subjects(self._store, host_uses(), self.folder, self.state, self._configurers)
        if changed:
            return f"{min(changed)} has changed, or may have"
        if self.state.left_ns and any(_changed_since(each, self.state.left_ns) for each in (self.source, self.build)):
            found = self._changed_since_we_left("source", "build")
            return "files of its last build were changed" + (f", such as {min(found)}" if found else "")
        # A run that succeeded has already looked for edits that were made while it ran.
        if not self.state.succeeded:
            edits = self.foreign_changes().in_source(source, self.state.opened_ns)
            if edits:
                return f"files of its last build were changed, such as {edits[0]}"
        if not folders.matches(self._store, mounted, self.prefix, by_content=not developed):
            return "its copies of its dependencies' files were changed"
        return None

    def foreign_changes(self) -> ForeignChanges:
        return ForeignChanges(self.folder, self.state.created_ns)

    def set_aside(self, paths: list[str]) -> None:
        """Move these files of the user's to the backup. The folder cannot be resumed after that."""
        self.state.resumable = False
        self.save()
        self._backup.move_aside(self.folder, [path for path in paths if os.path.lexists(self.folder / path)])

    def undo_writes_to_source(self) -> bool:
        """Put the source back as the first configure left it, and return whether that was possible.

        It is not if a job has overwritten what configure wrote. Nor is it after a kill, when the changes may be
        someone's edits.
        """
        listing = self.recorded_source() or {}
        present = folders.scan(self._store, self.source, keep=False)
        by_configure = set(read_json(self.folder / _CONFIGURED).get("source", ()))
        later = {path for path, status in _files(self.source) if status.st_ctime_ns >= self.state.configured_ns}
        if not self.state.left_ns or by_configure & later:
            return False
        wanted = {path: entry for path, entry in listing.items() if path not in by_configure}
        wanted |= {path: present[path] for path in by_configure & present.keys()}
        folders.update(self._store, present, wanted, self.source)
        return True

    def source_changed_since(self, time_ns: int) -> bool:
        return _changed_since(self.source, time_ns)

    def _changed_since_we_left(self, *names: str) -> list[str]:
        """Return the files in these subfolders that a user has changed since rockbuild left the folder.

        After a kill it is not known when that was, so none is returned.
        """
        if not self.state.left_ns:
            return []
        changed = []
        for name in names:
            for path, status in _files(self.folder / name):
                # A hard link's change time moves when another is made, so dependencies go by their modification time.
                changed_ns = status.st_mtime_ns if name == "rocm" else status.st_ctime_ns
                if changed_ns >= self.state.left_ns and not self._made_by_tools.search(path):
                    changed.append(f"{name}/{path}")
        return changed

    def rescue_scratch(self) -> None:
        """Set aside what a user has put into the install and home folders, which each run empties."""
        self._backup.move_aside(self.folder, self._changed_since_we_left("install", "home"))

    def _users_files(self) -> list[str]:
        """Return the paths that may hold a user's work, and so must be set aside before the folder is cleared."""
        if not (self.folder / _STATE).exists():  # rockbuild did not make this folder.
            return [name for name in _CONTENTS if os.path.lexists(self.folder / name)]
        found = self._changed_since_we_left("build", "install", "home", "rocm")
        listing = self.recorded_source()
        # Some projects write into their source. Only after a success can that be told from someone's edits.
        if listing is None or (self.state.succeeded and not self.source_changed_since(self.state.started_ns)):
            return found
        in_copy = self.foreign_changes().in_copy(listing) if self.state.builds_a_copy else []
        return sorted({*found, *in_copy, *self._edits(listing)})

    def _edits(self, listing: Tree) -> list[str]:
        """Return the source files that are not in the listing or differ from it, whoever wrote them."""
        suspects = (
            path
            for path, status in _files(self.source)
            if path not in listing or status.st_ctime_ns >= self.state.created_ns
        )
        return [
            f"source/{path}"
            for path in suspects
            if entry_at(self.source / path).content != listing.get(path, FOLDER).content
        ]

    def _clear(self) -> None:
        """Set a user's files aside, empty the state, and remove the contents that rockbuild makes.

        Whatever else someone has put directly into the work folder stays where it is.
        """
        self._backup.move_aside(self.folder, self._users_files())
        if (self.folder / _STATE).exists():
            with contextlib.suppress(OSError):
                os.truncate(self.folder / _STATE, 0)  # Unlike writing, this works on a full disk.
        for name in _CONTENTS:
            remove_tree(self.folder / name)

    def remove(self) -> None:
        """Remove the folder if rockbuild made it. A user's files are set aside, or keep the folder in place."""
        if (self.folder / _STATE).exists():
            self._clear()
            (self.folder / _STATE).unlink()
            with contextlib.suppress(OSError):
                self.folder.rmdir()


def _files(folder: Path) -> list[tuple[str, os.stat_result]]:
    """Return the relative path and status of everything below a folder that is no folder itself."""
    found = walk(str(folder), unreadable_ok=True)
    return [(path, status) for path, status in found if not stat.S_ISDIR(status.st_mode)]


def _changed_since(folder: Path, time_ns: int) -> bool:
    """Return whether a folder, or anything below it, has changed at or after this time."""
    if not folder.is_dir():
        return False
    statuses = [folder.stat(), *(status for _, status in walk(str(folder)))]
    return any(status.st_ctime_ns >= time_ns for status in statuses)
