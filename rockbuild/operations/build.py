"""`build` and `plan`, from settings to an outcome."""

import contextlib
import time
from collections.abc import Sequence

from rockbuild.basics.errors import RockbuildError, UsageError, from_os_error
from rockbuild.builder.isolation.host_tools import install_tools
from rockbuild.builder.preflight import preflight
from rockbuild.config import resolve as config
from rockbuild.dist.assemble import TreeRecord, check_ownership
from rockbuild.dist.smoke import smoke_files
from rockbuild.engine import runs
from rockbuild.engine import stamp as unchanged
from rockbuild.engine import stamp_lists as watched
from rockbuild.engine.against import Borrowed, borrow
from rockbuild.engine.execute import execute
from rockbuild.engine.forecast import BORROWED, estimate, forecast, pending_steps, reason_to_build
from rockbuild.engine.remote_sync import Pusher
from rockbuild.engine.session import opened
from rockbuild.engine.tree_update import update_tree
from rockbuild.model.events import Listener, Notice, Planned
from rockbuild.model.outcome import ComponentOutcome, Outcome
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import Plan, Project, load_project, make_plan, profile_members
from rockbuild.store.collecting import remove_damaged
from rockbuild.store.store import DamagedCache, Store

_ATTEMPTS = 3
_FULL = "full"


def plan_for(project: Project, names: Sequence[str], dependents: bool, listener: Listener) -> Plan:
    plan = make_plan(project, names)
    if dependents and plan.named:
        around = {*profile_members(project), *TreeRecord.load(project.settings.folders).components}
        above = sorted(
            project.graph.dependents(plan.named) & project.graph.to_run(around & project.release.components.keys())
        )
        unsupported = make_plan(project, above, strict=False).skipped if above else {}
        plan = make_plan(project, [*plan.named, *(name for name in above if name not in unsupported)])
    for name, step in plan.steps.items():
        for program in step.recipe.check.smoke:
            smoke_files(project.release, name, program)
    for notice in plan.notices:
        listener(notice)
    return plan


def known_outputs(borrowed: Borrowed | None) -> dict[str, str]:
    return {BORROWED: borrowed.digest} if borrowed else {}


def _skipped(plan: Plan) -> dict[str, ComponentOutcome]:
    return {name: ComponentOutcome("skipped", reason) for name, reason in plan.skipped.items()}


def plan(settings: Settings, names: Sequence[str], dependents: bool, listener: Listener) -> Outcome:
    project = load_project(settings)
    planned = plan_for(project, names, dependents, listener)
    outcome = Outcome(settings.dist)
    with opened(project, listener) as session:
        forecasts = forecast(session, planned.steps, known_outputs(borrow(session, planned)))
        pending = pending_steps(planned.steps, forecasts)
        for name, step in planned.steps.items():
            expected = forecasts[name]
            if name in pending:
                reason = reason_to_build(session, step, expected.document, expected.awaited)
                seconds = session.builder.history.seconds(step, session.run.jobs)
                outcome.components[name] = ComponentOutcome("pending", reason, step.targets, expected.key, seconds)
            else:
                reason = "in the remote cache" if expected.shared else "up to date"
                outcome.components[name] = ComponentOutcome("cached", reason, step.targets, expected.key)
        outcome.seconds = estimate(session, pending)
    outcome.components |= _skipped(planned)
    return outcome


def build(settings: Settings, names: Sequence[str], dependents: bool, listener: Listener) -> Outcome:
    for _ in range(_ATTEMPTS):
        try:
            return _build(settings, names, dependents, listener)
        except DamagedCache:
            listener(Notice("a file in the cache was damaged; making it again", warning=True))
            remove_damaged(Store(settings.cache_dir))
    raise RockbuildError("store-damaged", "files keep changing in the cache", hint="check its disk")


def _build(settings: Settings, names: Sequence[str], dependents: bool, listener: Listener) -> Outcome:
    started_ns = time.time_ns()
    project = load_project(settings)
    planned = plan_for(project, names, dependents, listener)
    check_ownership(settings.folders)
    with opened(project, listener, holding=True) as session:
        if settings.install_tools:  # before any key is made, since the host's tools enter it
            install_tools(session.builder, list(planned.steps.values()))
        borrowed = borrow(session, planned)
        forecasts = forecast(session, planned.steps, known_outputs(borrowed))
        pending = pending_steps(planned.steps, forecasts)
        preflight(session.builder, list(pending.values()))
        unchanged.forget(settings)
        config.remember(project.chosen)

        expected = {name: session.builder.history.seconds(step, session.run.jobs) for name, step in pending.items()}
        listener(Planned(expected, estimate(session, pending)))
        with session.builder.monitor.watching(session.builder.pool), contextlib.closing(Pusher(session)) as pusher:
            known = known_outputs(borrowed)
            progress = execute(session, planned.steps, forecasts, known, wanted=planned.members, pusher=pusher)
            components = {name: progress.outcomes[name] for name in planned.steps} | _skipped(planned)
            outcome = Outcome(settings.dist, components, progress.errors)
            record = TreeRecord.load(settings.folders)
            if outcome.ok or settings.keep_going:
                try:
                    update_tree(session, planned, progress, borrowed, record, outcome)
                except DamagedCache:
                    raise
                except (RockbuildError, OSError) as error:
                    outcome.errors.append(from_os_error(error) if isinstance(error, OSError) else error)
            # Smoke programs run in the tree, so those of what is only built with never do.
            keys = {each.key for each in record.components.values() if record.verified}
            passed = [name for name, result in progress.results.items() if result.key in keys]
            outcome.errors += pusher.finish({*passed, *(planned.steps.keys() - planned.members)})
        outcome.seconds = round((time.time_ns() - started_ns) / 1e9, 2)
        if progress.usages:
            runs.save_run(session, planned, progress, outcome, started_ns / 1e9)
        closing = _what_full_adds(planned) if outcome.ok else []
        for notice in closing:
            listener(notice)
        if (
            outcome.ok
            and record.verified
            and watched.can_be_watched(session, progress.results.values())
            and not settings.push
        ):
            involved = project.graph.to_build({*planned.steps, *record.components} & project.release.components.keys())
            unchanged.leave_stamp(
                project.chosen,
                names,
                dependents,
                outcome,
                [*planned.notices, *closing],
                inputs=watched.inputs_of(session, involved, progress.results.values()),
                outputs=watched.outputs_of(session, progress.results.values()),
                started_ns=started_ns,
                host=session.builder.host_fingerprint if settings.host else None,
            )
    return outcome


def _what_full_adds(plan: Plan) -> list[Notice]:
    project = plan.project
    if plan.named or project.settings.profile == _FULL or not project.release.profiles.get(_FULL):
        return []
    try:
        added = make_plan(project, project.release.profiles[_FULL], strict=False).members - plan.members
    except UsageError:  # a fault in a component that was not asked for
        return []
    more = [name for name in project.graph.order if name in added]
    return [Notice(f"--profile {_FULL} would add {', '.join(more)}")] if more else []
