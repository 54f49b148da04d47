"""What the engine tells whoever is watching. A listener may be called from any thread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

TREE = "dist/rocm"  # stands in place of a component's name while the tree is assembled and checked

Status = Literal["built", "cached", "failed", "skipped", "pending"]


@dataclass(frozen=True)
class Notice:
    message: str
    hint: str | None = None
    warning: bool = False


@dataclass(frozen=True)
class Planned:
    seconds: Mapping[str, float | None]  # each pending component's expected time, where one was recorded
    total_seconds: float | None


@dataclass(frozen=True)
class Phase:
    component: str
    phase: str


@dataclass(frozen=True)
class Progress:
    component: str
    done: int
    total: int


@dataclass(frozen=True)
class Transfer:
    name: str
    done: int
    total: int | None
    finished: bool = False


@dataclass(frozen=True)
class Finished:
    component: str
    status: Status
    reason: str
    seconds: float = 0.0


Event = Notice | Planned | Phase | Progress | Transfer | Finished
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller that wants no events."""
