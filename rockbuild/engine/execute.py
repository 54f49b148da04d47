"""Getting every step of a plan done: from the remote cache, on a cluster, or here."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from rockbuild.basics.extras import require_extra
from rockbuild.builder.caches import folders as device_code
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.preflight import preflight
from rockbuild.builder.runner import run_step
from rockbuild.builder.systems.cmake import Inputs
from rockbuild.engine.forecast import Forecast, forecast, pending_steps
from rockbuild.engine.remote_sync import Pusher, pull_pieces, stays_here
from rockbuild.engine.scheduler import Scheduler, Tally
from rockbuild.engine.session import Session
from rockbuild.planner.steps import Step
from rockbuild.store.store import Result

if TYPE_CHECKING:
    from rockbuild.engine.cluster.client import Cluster


def execute(
    session: Session,
    steps: Mapping[str, Step],
    forecasts: Mapping[str, Forecast],
    known: Mapping[str, str],
    *,
    wanted: Collection[str],
    pusher: Pusher | None = None,
) -> Tally:
    """`wanted` are the steps whose files must end up on this machine."""
    pieces: dict[str, dict[str, str]] = {}
    with contextlib.ExitStack() as stack:
        cluster: Cluster | None = None

        def run(inputs: Inputs, usage: Usage, priority: float) -> Result:
            step = inputs.step
            if cluster and step.compiles and not stays_here(session, step):
                result, pieces[step.name] = cluster.run_step(inputs, usage, priority)
                return result
            pull_pieces(session, step, inputs.document)
            result = run_step(session.builder, inputs, usage, priority)
            if session.settings.push and not usage.resumed:  # a resumed build has seen only some of its pieces
                pieces[step.name] = {
                    piece: device_code.export_pieces(session.store, step.name, entries)
                    for piece, entries in usage.pieces.items()
                }
            return result

        def on_result(step: Step, result: Result) -> None:
            if pusher:
                pusher.push(step, result, pieces.get(step.name, {}))

        progress = Tally()
        while True:
            pending = [step for step in pending_steps(steps, forecasts).values() if step.compiles]
            for step in pending if session.settings.cluster else ():
                if not stays_here(session, step):
                    cluster = cluster or stack.enter_context(contextlib.closing(_join_cluster(session)))
                    cluster.require_worker_for(step)
            scheduler = Scheduler(session, steps, forecasts, known, wanted=wanted, run=run, on_result=on_result)
            progress = scheduler.run(after=progress)
            if not scheduler.misled:
                return progress
            # A result that was counted on did not arrive, so it and what follows are planned anew.
            forecasts = forecast(session, steps, known)
            preflight(session.builder, list(pending_steps(steps, forecasts).values()))


def _join_cluster(session: Session) -> Cluster:
    require_extra("cluster", "--cluster")
    from rockbuild.engine.cluster.client import Cluster

    return Cluster(session)
