"""Prepare a component's inputs for `shell` and `test`, which work in its build environment and record no result."""

import contextlib
from collections.abc import Iterator

from rockbuild.basics.errors import UsageError
from rockbuild.builder.step_run import Inputs
from rockbuild.engine.against import borrow, known_outputs
from rockbuild.engine.cache_status import action_for, plan_execution
from rockbuild.engine.execute import execute
from rockbuild.engine.inputs import combined, patched_source
from rockbuild.engine.preflight import preflight
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import Listener
from rockbuild.planner.plan import Project, make_plan
from rockbuild.planner.steps import Step


def compiled_step(project: Project, spelling: str) -> Step:
    """Return a component's step, and refuse a component that is not compiled."""
    name = project.release.component(spelling).name
    step = make_plan(project, [name]).steps[name]
    if not step.compiles:
        hint = f"add --from-source {name}" if step.prebuilt else "only compiled components have one"
        raise UsageError("usage", f"{name} is copied and not compiled, so it has no build environment", hint=hint)
    return step


@contextlib.contextmanager
def with_dependencies(project: Project, step: Step, listener: Listener) -> Iterator[tuple[Session, Inputs]]:
    """Build the dependencies of a step that the cache lacks, and yield an open session and the step's inputs."""
    plan = make_plan(project, [step.name, *step.needs])
    dependencies = {name: each for name, each in plan.steps.items() if name != step.name}
    with opened(project, listener, holding=True) as session:
        base_tree = borrow(session, plan)
        execution_plan = plan_execution(session, dependencies, known_outputs(base_tree))
        preflight(session, [step, *execution_plan.pending.values()])
        build_results = execute(session, execution_plan, wanted=step.mounts)
        if build_results.errors:
            raise build_results.errors[0]
        source_digest, patched = patched_source(session, step)
        built_outputs = {name: result.tree for name, result in build_results.results.items()}
        action = action_for(session, step, source_digest, {**execution_plan.known, **built_outputs})
        mounted = combined(session.store, action.dependencies)[0]
        with session.builder.monitor.watching(session.builder.pool):
            yield session, Inputs(step, action, patched.tree, mounted, patched.last_patch)
