"""Do the work of `build` and `plan`: take the settings, and return an outcome."""

import contextlib
import time
from collections.abc import Sequence

from rockbuild.basics.errors import RockbuildError, UsageError, from_os_error
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.config.saved_settings import save_settings
from rockbuild.dist.assemble import TreeRecord, check_ownership
from rockbuild.dist.kernels import GpuRequest
from rockbuild.dist.smoke import smoke_files
from rockbuild.engine import runs, stamp, stamp_lists
from rockbuild.engine.against import BaseTree, borrow, known_outputs
from rockbuild.engine.cache_status import ExecutionPlan, announcement, estimate, plan_execution, reason_to_build
from rockbuild.engine.execute import execute
from rockbuild.engine.preflight import install_tools, preflight
from rockbuild.engine.remote_sync import Pusher
from rockbuild.engine.resource_errors import resource_errors
from rockbuild.engine.scheduler import BuildResults
from rockbuild.engine.session import Session, opened
from rockbuild.engine.tree_update import update_tree
from rockbuild.model.events import UP_TO_DATE, Listener, Notice
from rockbuild.model.outcome import ComponentOutcome, Outcome
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import Plan, Project, load_project, make_plan, profile_members
from rockbuild.store.collecting import remove_damaged
from rockbuild.store.objects import DamagedCache
from rockbuild.store.store import Store

_ATTEMPTS = 3
_FULL_PROFILE = "full"


def plan_for(project: Project, names: Sequence[str], dependents: bool, listener: Listener) -> Plan:
    """Return the plan for the named components, or for the profile if none is named, and send its notices.

    With `dependents`, the plan also has the components that depend on the named ones.
    """
    planned = make_plan(project, names)
    if dependents and planned.named:
        planned = make_plan(project, [*planned.named, *_dependents_to_build(project, planned.named)])
    for name, step in planned.steps.items():
        for program in step.recipe.check.smoke:
            smoke_files(project.release, name, program)  # A missing smoke program is refused before the build.
    for notice in planned.notices:
        listener(notice)
    return planned


def _warn_of_removals(planned: Plan, listener: Listener) -> None:
    """Name the tree's components that a build of the profile takes out, since a user's program may need them."""
    settings = planned.project.settings
    if planned.named:
        return
    removed = [name for name in TreeRecord.load(settings.folders).components if name not in planned.members]
    if removed:
        message = f"building the profile {settings.profile} removes these from the ROCm tree: {', '.join(removed)}"
        hint = Hint("to add one again, name it, as in ", Subcommand(f"build {removed[-1]}"))
        listener(Notice(message, hint, warning=True))


def _dependents_to_build(project: Project, names: Sequence[str]) -> list[str]:
    """Return the dependents of the named components that the profile or the tree has, and that suit the targets."""
    wanted = {*profile_members(project), *TreeRecord.load(project.settings.folders).components}
    in_use = project.graph.to_run(wanted & project.release.components.keys())
    dependents = sorted(project.graph.dependents(names) & in_use)
    if not dependents:
        return []
    unsupported = make_plan(project, dependents, strict=False).skipped
    return [name for name in dependents if name not in unsupported]


def _skipped_outcomes(planned: Plan) -> dict[str, ComponentOutcome]:
    return {name: ComponentOutcome("skipped", reason) for name, reason in planned.skipped.items()}


def plan(settings: Settings, names: Sequence[str], dependents: bool, listener: Listener) -> Outcome:
    """Say which components a build would take from the cache, which it would build and why, and how long it takes."""
    project = load_project(settings)
    planned = plan_for(project, names, dependents, listener)
    _warn_of_removals(planned, listener)
    outcome = Outcome(settings.dist)
    with opened(project, listener) as session:
        base_tree = borrow(session, planned)
        execution_plan = plan_execution(session, planned.steps, known_outputs(base_tree))
        pending = execution_plan.pending
        for name, step in planned.steps.items():
            status = execution_plan.statuses[name]
            if name in pending:
                reason = reason_to_build(session, step, status.action, status.awaited)
                seconds = session.builder.history.seconds(step)
                outcome.components[name] = ComponentOutcome("pending", reason, step.targets, status.key, seconds)
            else:
                reason = "in the remote cache" if status.remote_result else UP_TO_DATE
                outcome.components[name] = ComponentOutcome("cached", reason, step.targets, status.key)
        for error in resource_errors(project, pending.values()):
            listener(Notice(f"it will not fit: {error}", error.hint, warning=True))
        outcome.seconds = estimate(session, pending)
    outcome.components |= _skipped_outcomes(planned)
    return outcome


def build(
    settings: Settings, names: Sequence[str], dependents: bool, listener: Listener, *, stamped: bool = True
) -> Outcome:
    """Build the components and update the tree. A step that fails is an error in the outcome, and is not raised.

    If a file of the cache proves to be damaged, it is removed and the build starts again. Unless it is `stamped`, the
    build leaves no stamp.
    """
    for _ in range(_ATTEMPTS):
        try:
            return _build_once(settings, names, dependents, listener, stamped)
        except DamagedCache:
            listener(Notice("a file in the cache was damaged; making it again", warning=True))
            remove_damaged(Store(settings.cache_dir))
    raise RockbuildError(
        "store-damaged", "files keep changing in the cache", hint="check the disk that holds the cache for errors"
    )


def _build_once(
    settings: Settings, names: Sequence[str], dependents: bool, listener: Listener, stamped: bool
) -> Outcome:
    started_ns = time.time_ns()
    project = load_project(settings)
    planned = plan_for(project, names, dependents, listener)
    _warn_of_removals(planned, listener)
    GpuRequest.of(settings)  # A wrong --launcher is refused before the build.
    check_ownership(settings.folders)
    with opened(project, listener, holding=True) as session:
        # The host's tools enter the keys, so they are installed before any key is made.
        if settings.install_tools and not settings.offline:
            install_tools(session.run, session.builder.isolation, planned.steps.values())
        base_tree = borrow(session, planned)
        execution_plan = plan_execution(session, planned.steps, known_outputs(base_tree))
        preflight(session, execution_plan.pending.values())
        stamp.forget(settings)
        save_settings(project.chosen)
        listener(announcement(session, execution_plan.pending))

        build_results, outcome, record = _execute_and_assemble(session, planned, execution_plan, base_tree)
        outcome.seconds = round((time.time_ns() - started_ns) / 1e9, 2)
        if build_results.usages:
            runs.save_run(session, planned, build_results, outcome, started_ns / 1e9)
        closing_notices = _full_profile_notices(planned) if outcome.ok else []
        for notice in closing_notices:
            listener(notice)

        # A stamp lets the next build end at once. A push or a check on a GPU must be done every time.
        results = build_results.results.values()
        leaves_nothing_to_do = outcome.ok and record.verified and not (settings.push or settings.gpu)
        if stamped and leaves_nothing_to_do and stamp_lists.can_be_watched(session, results):
            involved = project.graph.to_build({*planned.steps, *record.components} & project.release.components.keys())
            stamp.leave_stamp(
                project.chosen,
                names,
                dependents,
                outcome,
                [*planned.notices, *closing_notices],
                inputs=stamp_lists.inputs_of(session, involved, results),
                outputs=stamp_lists.outputs_of(session, results),
                started_ns=started_ns,
                host=session.builder.isolation.host_digest,
                looks=stamp_lists.looks_of(results),
            )
    return outcome


def _execute_and_assemble(
    session: Session, planned: Plan, execution_plan: ExecutionPlan, base_tree: BaseTree | None
) -> tuple[BuildResults, Outcome, TreeRecord]:
    """Run the steps, update the tree, and finish pushing to the remote cache."""
    with contextlib.closing(Pusher(session)) as pusher:
        build_results = execute(session, execution_plan, wanted=planned.members, pusher=pusher)
        components = {name: build_results.outcomes[name] for name in planned.steps} | _skipped_outcomes(planned)
        outcome = Outcome(session.folders.dist, components, build_results.errors)
        record = TreeRecord.load(session.folders)
        if outcome.ok or session.settings.keep_going:
            try:
                update_tree(session, planned, build_results, base_tree, record, outcome)
            except DamagedCache:
                raise
            except RockbuildError as error:
                outcome.errors.append(error)
            except OSError as error:
                outcome.errors.append(from_os_error(error))
        outcome.errors += pusher.finish(_fit_to_push(planned, build_results, record))
    for failure in outcome.errors:
        failure.of_build = (session.settings.build_dir, session.settings.manifest)
    return build_results, outcome, record


def _fit_to_push(planned: Plan, build_results: BuildResults, record: TreeRecord) -> set[str]:
    """Return the components whose results need wait for no further check."""
    verified_keys = {component.key for component in record.components.values()} if record.verified else set()
    verified = {name for name, result in build_results.results.items() if result.key in verified_keys}
    # Smoke programs run in the tree, so they never run for a component that only serves to build others.
    outside_the_tree = planned.steps.keys() - planned.members
    return verified | outside_the_tree


def _full_profile_notices(planned: Plan) -> list[Notice]:
    """Return a notice of what `--profile full` would add, if the user built a smaller profile."""
    project = planned.project
    full = project.release.profiles.get(_FULL_PROFILE)
    if planned.named or project.settings.profile == _FULL_PROFILE or not full:
        return []
    try:
        added = make_plan(project, full, strict=False).members - planned.members
    except UsageError:  # The fault is in a component that was not asked for.
        return []
    in_order = [name for name in project.graph.order if name in added]
    return [Notice(f"--profile {_FULL_PROFILE} would add {', '.join(in_order)}")] if in_order else []
