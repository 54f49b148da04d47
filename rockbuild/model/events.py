"""This module defines the events that the engine sends to a listener. A listener may be called from any thread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

TREE = "dist/rocm"  # This stands in place of a component's name while the tree is assembled and checked.
UP_TO_DATE = "up to date"  # This is the reason of a step that the local cache already held.
NOT_BUILT = "not built yet"  # This is the reason of a step that the build folder has never had.

Status = Literal["built", "cached", "failed", "skipped", "pending"]


@dataclass(frozen=True)
class Notice:
    """The user should read this message or warning. It does not stop the run."""

    message: str
    hint: str | None = None
    warning: bool = False


@dataclass(frozen=True)
class Planned:
    """The engine has decided what to build, and has estimated how long that takes."""

    seconds: Mapping[str, float | None]  # Each pending component has its expected time, if one was recorded.
    total_seconds: float | None


@dataclass(frozen=True)
class Phase:
    """A component has entered another phase of its build."""

    component: str
    phase: str


@dataclass(frozen=True)
class Progress:
    """A component has done this much of its work."""

    component: str
    done: int
    total: int


@dataclass(frozen=True)
class Transfer:
    """A transfer has moved `done` bytes. `total` is None if its size is not known."""

    name: str
    done: int
    total: int | None
    finished: bool = False


@dataclass(frozen=True)
class Finished:
    """A component has reached its final status in this run."""

    component: str
    status: Status
    reason: str
    seconds: float = 0.0


Event = Notice | Planned | Phase | Progress | Transfer | Finished
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """Do nothing. This is the listener of a caller that wants no events."""
