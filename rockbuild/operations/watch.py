"""Do the work of `build --watch` between its builds: wait for an edit, and run the user's command."""

import os
import stat
import subprocess
from collections.abc import Generator, Sequence
from pathlib import Path

import watchfiles
from watchfiles._rust_notify import WatchfilesRustInternalError

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.tools import host_tools
from rockbuild.dist.assemble import TreeRecord
from rockbuild.dist.environment import tree_variables
from rockbuild.engine.stamp import checkouts_digest
from rockbuild.model.data import PACKAGE, TOOLCHAIN
from rockbuild.model.settings import Settings
from rockbuild.sources.local import ignore_filter
from rockbuild.store.files import walk

_QUIET_MS = 10  # Changes count as one until there has been none for this long.
_MOMENT_MS = 30


class Watch:
    """Watches the checkouts of the developed components. It misses no change after `prepare`, also during a build.

    The files' statuses decide whether a source has changed. The system's events only say when to look.
    """

    def __init__(self) -> None:
        self._own_files = _own_files()
        self._checkouts: dict[str, int] = {}  # This has the inode of each, since a new folder needs a new watch.
        self._events: Generator[object, None, None] | None = None
        self._digest: str | None = None  # This stands for the sources as they were when the latest build began.
        # If a source changed while the command ran, this has the outputs of the components that it ran on.
        self._tried_outputs: dict[str, str] | None = None

    def prepare(self, settings: Settings) -> None:
        """Get ready for a build with these settings, or raise an error if this process cannot go on."""
        if _own_files() != self._own_files:  # What this process has loaded is out of date.
            raise RockbuildError("watch", "rockbuild's own files have changed", hint="run the same command again")
        host_tools.cache_clear()
        checkouts = _checkouts(settings)
        if self._events is None or checkouts != self._checkouts:
            self.close()
            self._checkouts = checkouts
            self._events = _events_in(list(checkouts), settings)
            self._has_event()  # The library begins to watch only when it is first asked.
        self._digest = checkouts_digest(settings, settles=True)

    def _has_event(self) -> bool:
        """Wait a moment for an event, and return whether a source may have changed."""
        try:
            return self._events is None or bool(next(self._events))
        except WatchfilesRustInternalError:  # A name that is not UTF-8 ends the watch, so `prepare` starts another.
            self._events = None
            return True

    def _has_changed(self, settings: Settings) -> bool:
        return self._digest is None or self._digest != checkouts_digest(settings)

    def wait(self, settings: Settings) -> None:
        """Return once a source has changed since the latest build began."""
        while self._events and not self._has_changed(settings):
            while not self._has_event():
                pass

    def run(self, command: Sequence[str], settings: Settings, *, stdout: int) -> int | None:
        """Run a command with the tree on its paths, and return its exit code.

        A command that writes into a checkout would cause builds for ever. So if a change that came while it ran has
        left the tree as it was, the command is not run again, and the answer is None.
        """
        outputs = {name: each.output for name, each in TreeRecord.load(settings.folders).components.items()}
        is_tried = outputs == self._tried_outputs
        self._tried_outputs = None
        if is_tried:
            return None
        environment = os.environ | tree_variables(settings.dist, os.environ, for_command=True)
        try:
            code = subprocess.run(command, env=environment, stdout=stdout, check=False).returncode
        except OSError as error:
            hint = f"the tree's programs are in {settings.dist / 'bin'}"
            raise RockbuildError("run", f'cannot run "{command[0]}": {error.strerror}', hint=hint) from None
        if self._has_changed(settings):
            self._tried_outputs = outputs
        return code

    def close(self) -> None:
        if self._events:
            self._events.close()


def _checkouts(settings: Settings) -> dict[str, int]:
    """Return the inode of each developed source by its real path, or raise an error if there is nothing to watch."""
    if not settings.develop:
        hint = Hint("start with ", Subcommand("develop COMPONENT"))
        raise UsageError("usage", "--watch has nothing to watch, since no component is being developed", hint=hint)
    for name, folder in settings.develop.items():
        if not os.path.isdir(folder):
            hint = Hint("restore it, or run ", Subcommand(f"develop --stop {name}"))
            raise UsageError("missing-file", f"the source of {name}, {folder}, is not a folder", hint=hint)
    return {os.path.realpath(folder): os.stat(folder).st_ino for folder in settings.develop.values()}


def _own_files() -> dict[str, tuple[int, int]]:
    """Return the size and time of each file of rockbuild that a process reads only once."""
    found = {}
    for top in (PACKAGE, TOOLCHAIN):
        for path, status in walk(str(top), lambda path: path.endswith("__pycache__")):
            if stat.S_ISREG(status.st_mode):  # A folder's time moves when Python makes its cache in it.
                found[f"{top}/{path}"] = (status.st_size, status.st_mtime_ns)
    return found


def _events_in(checkouts: list[str], settings: Settings) -> Generator[object, None, None]:
    """Yield the events of the sources in these folders, or an empty set after a moment without any."""
    filters = {Path(checkout): ignore_filter(checkout, settings.folders) for checkout in checkouts}

    def is_source(_: watchfiles.Change, changed: str) -> bool:
        for checkout, is_ignored in filters.items():
            if Path(changed).is_relative_to(checkout):
                path = Path(changed).relative_to(checkout)
                if not any(is_ignored(str(each)) for each in [path, *path.parents][:-1]):
                    return True
        return False

    return watchfiles.watch(
        *checkouts,
        watch_filter=is_source,
        step=_QUIET_MS,
        rust_timeout=_MOMENT_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
