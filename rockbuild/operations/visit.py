"""A component's inputs, for work in its build environment that records no result."""

import contextlib
from collections.abc import Iterator

from rockbuild.basics.errors import UsageError
from rockbuild.builder.preflight import preflight
from rockbuild.builder.systems.cmake import Inputs
from rockbuild.engine.against import borrow
from rockbuild.engine.execute import execute
from rockbuild.engine.forecast import document_for, forecast, pending_steps
from rockbuild.engine.inputs import combined, patched_source
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import Listener
from rockbuild.operations.build import known_outputs
from rockbuild.planner.plan import Project, make_plan
from rockbuild.planner.steps import Step


def compiled_step(project: Project, spelling: str) -> Step:
    name = project.release.component(spelling).name
    step = make_plan(project, [name]).steps[name]
    if not step.compiles:
        hint = f"add --from-source {name}" if step.prebuilt else "only compiled components have one"
        raise UsageError("usage", f"{name} is installed as it comes, so it has no build environment", hint=hint)
    return step


@contextlib.contextmanager
def with_dependencies(project: Project, step: Step, listener: Listener) -> Iterator[tuple[Session, Inputs]]:
    """The step's inputs, building those of its dependencies that the cache lacks."""
    plan = make_plan(project, [step.name, *step.needs])
    steps = {name: each for name, each in plan.steps.items() if name != step.name}
    with opened(project, listener, holding=True) as session:
        outputs = known_outputs(borrow(session, plan))
        forecasts = forecast(session, steps, outputs)
        preflight(session.builder, [step, *pending_steps(steps, forecasts).values()])
        with session.builder.monitor.watching(session.builder.pool):
            progress = execute(session, steps, forecasts, outputs, wanted=step.mounts)
            if progress.errors:
                raise progress.errors[0]
            outputs |= {name: result.tree for name, result in progress.results.items()}
            source, tree = patched_source(session, step)
            document = document_for(session, step, source, outputs)
            yield session, Inputs(step, document, tree, combined(session.store, document["dependencies"])[0])
