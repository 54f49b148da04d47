"""Show progress as plain lines, for logs and pipes."""

import threading
import time

from rockbuild.basics.units import format_duration, format_size
from rockbuild.model.events import (
    NOT_BUILT,
    TREE,
    UP_TO_DATE,
    Event,
    Finished,
    Notice,
    Phase,
    Planned,
    Progress,
    Transfer,
)
from rockbuild.ui.text import fit_stderr, notice_lines, print_stderr

_SECONDS_BETWEEN_UPDATES = 20.0
_PHASES_SHOWN = ("configure", "build", "test", "verify", "package", "push", "waiting for another build")


def permanent_lines(event: Event) -> list[str]:
    """Return the lines for an event that both views print, and that stay on the screen."""
    match event:
        case Notice():
            return notice_lines(event)
        case Planned(seconds=pending, total_seconds=total) if pending:
            estimate = f" (about {format_duration(total)}, or less)" if total else ""
            return [f"to build: {', '.join(pending)}{estimate}"]
        case Finished(component=name, status="built", reason=reason, seconds=seconds) if name != TREE:
            cause = "" if reason == NOT_BUILT else f" ({reason})"
            return [f"{name}: built in {format_duration(seconds)}{cause}"]
        case Finished(component=name, status="failed") if name != TREE:
            return [f"{name}: failed"]
        case Finished(component=name, status="cached" | "skipped" as status, reason=reason) if reason != UP_TO_DATE:
            return [f"{name}: {status} ({reason})"]
    return []


class PlainView:
    """A listener that prints events as lines on standard error, and limits how often it repeats itself.

    With `verbose` it prints every phase. With `quiet` it prints only warnings.
    """

    def __init__(self, *, verbose: bool, quiet: bool) -> None:
        self._verbose = verbose
        self._quiet = quiet
        self._mutex = threading.Lock()
        self._interval_starts: dict[str, float] = {}

    def __call__(self, event: Event) -> None:
        is_warning = isinstance(event, Notice) and event.warning
        if self._quiet and not is_warning:
            return
        with self._mutex:
            print_stderr(*fit_stderr(*permanent_lines(event), *self._progress_lines(event)))

    def _progress_lines(self, event: Event) -> list[str]:
        """Return the lines that take the place of the live view's table."""
        match event:
            case Phase(component=name, phase=phase) if self._shows(phase):
                line = f"{name}: {phase}"
                if phase.startswith("waiting"):  # This event is sent again and again.
                    return self._throttle(f"{name} {phase}", line, show_first=True)
                return [line]
            case Progress(component=name, done=done, total=total):
                return self._throttle(name, f"{name}: [{done}/{total}]")
            case Transfer(name=name, done=done, finished=True) if done:
                return [f"downloaded {name}, {format_size(done)}"]
            case Transfer(name=name, done=done, total=total, finished=False):
                of_total = f" of {format_size(total)}" if total else ""
                return self._throttle(name, f"downloading {name}, {format_size(done)}{of_total}")
        return []

    def _shows(self, phase: str) -> bool:
        return self._verbose or (phase.startswith(_PHASES_SHOWN) and phase != "build root")

    def _throttle(self, subject: str, line: str, *, show_first: bool = False) -> list[str]:
        """Return the line if its subject has been silent for a whole interval, and start the next interval.

        The first line about a subject only starts its interval, unless `show_first` is set.
        """
        now = time.monotonic()
        if subject not in self._interval_starts:
            self._interval_starts[subject] = now
            return [line] if show_first else []
        if now - self._interval_starts[subject] <= _SECONDS_BETWEEN_UPDATES:
            return []
        self._interval_starts[subject] = now
        return [line]
