"""Progress as plain lines, for logs and pipes."""

import threading
import time

from rockbuild.basics.units import format_duration, format_size
from rockbuild.model.events import TREE, Event, Finished, Notice, Phase, Planned, Progress, Transfer
from rockbuild.ui.text import notice_lines, remark

_QUIET_SECONDS = 20.0
_PHASES_SHOWN = ("configure", "build", "test", "verify", "package", "push", "waiting for another build")


def lasting_lines(event: Event) -> list[str]:
    """What stays on the screen in both views."""
    match event:
        case Notice():
            return notice_lines(event)
        case Planned(seconds=pending, total_seconds=total) if pending:
            return [f"to build: {', '.join(pending)}" + (f" (about {format_duration(total)} at most)" if total else "")]
        case Finished(component=name, status="built", reason=reason, seconds=seconds) if name != TREE:
            return [f"{name}: built in {format_duration(seconds)} ({reason})"]
        case Finished(component=name, status="failed") if name != TREE:
            return [f"{name}: failed"]
        case Finished(component=name, status="cached" | "skipped" as status, reason=reason) if reason != "up to date":
            return [f"{name}: {status} ({reason})"]
    return []


class PlainView:
    def __init__(self, *, verbose: bool, quiet: bool) -> None:
        self._verbose, self._quiet = verbose, quiet
        self._lock = threading.Lock()
        self._last_heard: dict[str, float] = {}

    def __call__(self, event: Event) -> None:
        if self._quiet and not (isinstance(event, Notice) and event.warning):
            return
        with self._lock:
            remark(*lasting_lines(event), *self._passing_lines(event))

    def _passing_lines(self, event: Event) -> list[str]:
        match event:
            case Phase(component=name, phase=phase) if self._shows(phase):
                if not phase.startswith("waiting") or self._is_due(f"{name} {phase}", at_first=True):
                    return [f"{name}: {phase}"]
            case Progress(component=name, done=done, total=total) if self._is_due(name):
                return [f"{name}: [{done}/{total}]"]
            case Transfer(name=name, done=done, finished=True) if done:
                return [f"downloaded {name}, {format_size(done)}"]
            case Transfer(name=name, done=done, total=total, finished=False) if self._is_due(name):
                return [f"downloading {name}, {format_size(done)}" + (f" of {format_size(total)}" if total else "")]
        return []

    def _shows(self, phase: str) -> bool:
        return self._verbose or (phase.startswith(_PHASES_SHOWN) and phase != "build root")

    def _is_due(self, subject: str, *, at_first: bool = False) -> bool:
        now = time.monotonic()
        due = now - self._last_heard[subject] > _QUIET_SECONDS if subject in self._last_heard else at_first
        if due or subject not in self._last_heard:
            self._last_heard[subject] = now
        return due
