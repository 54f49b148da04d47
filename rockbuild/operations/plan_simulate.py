"""`plan --simulate`: replaying recorded durations on several machines like this one. Transfers are not counted."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rockbuild.basics.errors import RockbuildError
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import Listener
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import load_project, make_plan
from rockbuild.planner.steps import Step


@dataclass(frozen=True)
class _Task:
    seconds: float
    needs: tuple[str, ...]
    on_worker: bool = True


def simulate(settings: Settings, names: Sequence[str], most: int, listener: Listener) -> dict[int, float]:
    """The seconds of a build from nothing, for 1, 2, 4, ... machines up to `most`."""
    project = load_project(settings)
    steps = make_plan(project, names).steps
    with opened(project, listener) as session:
        if unknown := [name for name, step in steps.items() if session.builder.history.seconds(step, 1) is None]:
            hint = "build them once with this cache, and without hits in the compiler caches"
            raise RockbuildError("no-history", f"no duration is recorded for {', '.join(unknown)}", hint=hint)
        counts = sorted({most, *(2**power for power in range(most.bit_length()))})
        return {count: _replay(_tasks(session, list(steps.values()), count), count) for count in counts}


def _tasks(session: Session, steps: Sequence[Step], machines: int) -> dict[str, _Task]:
    """In build order."""
    tasks: dict[str, _Task] = {}
    for step in steps:
        whole = session.builder.history.seconds(step) or 0.0
        if step.is_spread_over(machines) and session.builder.shares_device_code:
            alone = session.builder.history.seconds(replace(step, targets=step.targets[:1])) or 0.0
            parts = {f"{step.name}:{target}": _Task(alone, step.mounts) for target in step.targets}
            # The last step compiles nothing, which leaves what cannot run in parallel.
            tasks |= parts | {step.name: _Task(session.builder.history.seconds(step, 1 << 30) or 0.0, tuple(parts))}
        else:
            tasks[step.name] = _Task(whole, step.mounts, step.compiles)
    return tasks


def _replay(tasks: dict[str, _Task], machines: int) -> float:
    """As the cluster does it: one task on a machine at a time, the longest remaining chain first."""
    chain = dict.fromkeys(tasks, 0.0)
    for name, task in reversed(tasks.items()):
        chain[name] += task.seconds
        for needed in task.needs:
            chain[needed] = max(chain[needed], chain[name])
    waiting, done, now = sorted(tasks, key=lambda name: -chain[name]), set[str](), 0.0
    running: list[tuple[float, str]] = []
    while waiting or running:
        for name in list(waiting):
            free = sum(tasks[each].on_worker for _, each in running) < machines
            if done.issuperset(tasks[name].needs) and (free or not tasks[name].on_worker):
                waiting.remove(name)
                heapq.heappush(running, (now + tasks[name].seconds, name))
        now, name = heapq.heappop(running)
        done.add(name)
    return now
