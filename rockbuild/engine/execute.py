"""Getting every step of a plan done."""

import contextlib
from collections.abc import Collection
from functools import cache

from rockbuild.builder.job import Inputs
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.preflight import preflight
from rockbuild.engine.executors import EXECUTORS, Executor
from rockbuild.engine.forecast import Agenda, forecast
from rockbuild.engine.inputs import FETCHERS
from rockbuild.engine.remote_sync import Pusher, pull_result
from rockbuild.engine.scheduler import Scheduler, Tally
from rockbuild.engine.session import Session
from rockbuild.planner.steps import Step
from rockbuild.store.store import Result


def execute(session: Session, agenda: Agenda, *, wanted: Collection[str], pusher: Pusher | None = None) -> Tally:
    """`wanted` are the steps whose files must end up on this machine."""
    agenda, downloaded = _download(session, agenda, wanted)
    pieces: dict[str, dict[str, str]] = {}
    with contextlib.ExitStack() as stack:
        stack.enter_context(session.builder.monitor.watching(session.builder.pool))
        started = cache(lambda start: stack.enter_context(contextlib.closing(start(session))))

        def executor_of(step: Step) -> Executor:
            executor: Executor = started(next(start for start, takes in EXECUTORS.items() if takes(session, step)))
            return executor

        def run(inputs: Inputs, usage: Usage, priority: float) -> Result:
            result, pieces[inputs.step.name] = executor_of(inputs.step).run(inputs, usage, priority)
            return result

        def on_result(step: Step, result: Result) -> None:
            if pusher:
                pusher.push(step, result, pieces.get(step.name, {}))

        for step in agenda.pending.values():
            executor_of(step).admit(step)
        return Scheduler(session, agenda, run, on_result).run(downloaded)


def _download(session: Session, agenda: Agenda, wanted: Collection[str]) -> tuple[Agenda, set[str]]:
    """The remote cache's results that are wanted or built on. If one does not arrive, the rest is planned anew."""
    needed = {*wanted, *(name for step in agenda.pending.values() for name in step.mounts)}
    with session.run.threads(FETCHERS) as pool:
        pulls = {
            name: pool.submit(pull_result, session, agenda.steps[name], expected.shared)
            for name, expected in agenda.forecasts.items()
            if expected.shared and name in needed
        }
        arrived = {name for name, pull in pulls.items() if pull.result()}
    if arrived == pulls.keys():
        return agenda, arrived
    agenda, more = _download(session, forecast(session, agenda.steps, agenda.known), wanted)
    preflight(session.builder, agenda.pending.values())
    return agenda, arrived | more
