"""Getting every step of a plan done."""

import contextlib
from collections.abc import Collection
from functools import cache

from rockbuild.builder.job import Inputs
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.preflight import preflight
from rockbuild.engine.executors import EXECUTORS, Executor
from rockbuild.engine.forecast import Agenda, forecast
from rockbuild.engine.remote_sync import Pusher
from rockbuild.engine.scheduler import Scheduler, Tally
from rockbuild.engine.session import Session
from rockbuild.planner.steps import Step
from rockbuild.store.store import Result


def execute(session: Session, agenda: Agenda, *, wanted: Collection[str], pusher: Pusher | None = None) -> Tally:
    """`wanted` are the steps whose files must end up on this machine."""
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

        tally = Tally()
        while True:
            for step in agenda.pending.values():
                executor_of(step).admit(step)
            scheduler = Scheduler(session, agenda, wanted=wanted, run=run, on_result=on_result)
            tally = scheduler.run(after=tally)
            if not scheduler.misled:
                return tally
            # A result that was counted on did not arrive, so it and what follows are planned anew.
            agenda = forecast(session, agenda.steps, agenda.known)
            preflight(session.builder, agenda.pending.values())
