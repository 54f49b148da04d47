"""Repeat a build after each edit, for `build --watch`."""

import contextlib
import gc
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.cli.invocation import AlreadyReported, Invocation
from rockbuild.config.saved_settings import SavedSettingsChanged
from rockbuild.model.events import Notice
from rockbuild.operations.watch import Watch


def keep_building(invocation: Invocation, build: Callable[[], object], command: Sequence[str]) -> NoReturn:
    """Call `build` now and after each edit, and run `command`, if any, after each success.

    An error is shown and the watch goes on, unless the first build finds the command line wrong.
    """
    is_first = True
    settings = invocation.settings
    with contextlib.closing(Watch()) as watch:
        while True:
            invocation.forget_settings()
            with contextlib.suppress(UsageError):  # The build reports it, and the same checkouts are watched.
                settings = invocation.settings
            watch.prepare(settings)
            try:
                build()
                if command:
                    _run(invocation, watch, command)
            except SavedSettingsChanged:
                continue
            except AlreadyReported:
                pass
            except RockbuildError as error:
                if is_first and isinstance(error, UsageError):
                    raise
                with contextlib.suppress(AlreadyReported):
                    invocation.answer({"dist": None, "components": {}}, [], [error])
            if is_first:
                # The modules and decoded trees stay for good. Searching them for cycles would stall a later build.
                gc.collect()
                gc.freeze()
            is_first = False
            invocation.listener(Notice(f"watching {', '.join(settings.develop)}; Ctrl-C stops"))
            watch.wait(settings)


def _run(invocation: Invocation, watch: Watch, command: Sequence[str]) -> None:
    """Run the user's command, and warn if it fails. Under --json, standard output is kept for the builds' answers."""
    stream = sys.stderr if invocation.as_json else sys.stdout
    code = watch.run(command, invocation.settings, stdout=stream.fileno())
    if code:
        ending = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
        invocation.listener(Notice(f"{command[0]} {ending}", warning=True))
