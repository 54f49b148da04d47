"""`shell` and `test`: working in a component's build environment, without recording a result."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rockbuild.build import ctest
from rockbuild.build.compilation import Compilation, Inputs
from rockbuild.build.context import Context
from rockbuild.build.history import Usage
from rockbuild.build.preflight import preflight
from rockbuild.build.runner import lease_for, log_path, open_log
from rockbuild.engine.against import borrow
from rockbuild.engine.building import known_outputs
from rockbuild.engine.executing import execute
from rockbuild.engine.forecast import document_for, forecast
from rockbuild.engine.inputs import combined, patched_source
from rockbuild.engine.session import holding_build_folder, opened
from rockbuild.model.errors import RockbuildError, UsageError
from rockbuild.model.events import Listener, Notice
from rockbuild.model.settings import Settings
from rockbuild.plan.plan import Project, load_project, make_plan
from rockbuild.plan.steps import Step

_PLACES = {"ROCKBUILD_SOURCE": "source", "ROCKBUILD_BUILD": "build", "ROCKBUILD_DEPENDENCIES": "prefix"}


@dataclass(frozen=True)
class Entrance:
    """How to start a process in a build environment."""

    command: list[str]
    folder: Path
    environment: dict[str, str]


def _compiled_step(project: Project, spelling: str) -> Step:
    name = project.release.component(spelling).name
    step = make_plan(project, [name]).steps[name]
    if not step.compiles:
        hint = f"add --from-source {name}" if step.prebuilt else "only compiled components have one"
        raise UsageError("usage", f"{name} is installed as it comes, so it has no build environment", hint=hint)
    return step


@contextlib.contextmanager
def _with_dependencies(project: Project, step: Step, listener: Listener) -> Iterator[tuple[Context, Inputs]]:
    """The step's inputs, building those of its dependencies that the cache lacks."""
    plan = make_plan(project, [step.name, *step.needs])
    steps = {name: each for name, each in plan.steps.items() if name != step.name}
    with opened(project, listener) as context, holding_build_folder(project.settings, listener):
        context.store.open_for_writing()
        outputs = known_outputs(borrow(context, plan))
        forecasts = forecast(context, steps, outputs)
        preflight(context, [step, *(each for name, each in steps.items() if forecasts[name].is_pending)])
        with context.monitor.watching(context.pool):
            progress = execute(context, steps, forecasts, outputs, wanted=step.mounts)
            if progress.errors:
                raise progress.errors[0]
            outputs |= {name: result.tree for name, result in progress.results.items()}
            source, tree = patched_source(context, step)
            document = document_for(context, step, source, outputs)
            yield context, Inputs(step, document, tree, combined(context.store, document["dependencies"])[0])


@contextlib.contextmanager
def entering(settings: Settings, spelling: str, command: Sequence[str], listener: Listener) -> Iterator[Entrance]:
    """The build folder as a failure left it, or else freshly configured."""
    project = load_project(settings)
    step = _compiled_step(project, spelling)
    with _with_dependencies(project, step, listener) as (context, inputs):
        with open_log(settings, f"{step.name}.shell") as log:
            compilation = Compilation(context, inputs, usage := Usage(), log, inspect=True, gpu=settings.gpu)
            lease, links = lease_for(context, step, 0.0)
            if not usage.resumed or compilation.workspace.state.configured:
                try:
                    with context.pool.holding(lease):
                        compilation.configure(lease, links)
                except RockbuildError as error:
                    listener(Notice(f"{error}; see {log_path(settings, f'{step.name}.shell')}", warning=True))
        compilation.workspace.note_visit()
        compilation.export_compile_commands()
        room = compilation.room
        environment = room.environment | {variable: room.path(name) for variable, name in _PLACES.items()}
        yield Entrance(
            room.command(command or ["bash", "--norc"], folder="build", interactive=True),
            compilation.workspace.build,
            environment | {"PS1": rf"({step.name}) \w\$ "},
        )


def run_tests(settings: Settings, spelling: str, arguments: Sequence[str], listener: Listener) -> ctest.Suite:
    """In a build folder of its own, since the tests' options must not reach what is installed."""
    step = _compiled_step(load_project(replace(settings, with_tests=True)), spelling)
    tests = step.recipe.tests
    if tests is None:
        hint = "add a [tests] table to it; docs/manifests.md describes the keys"
        raise UsageError("no-tests", f"{step.name} declares no tests", where=step.component.where(), hint=hint)
    if tests.needs_gpu and not settings.gpu:
        raise UsageError("needs-gpu", f"the tests of {step.name} need a GPU", hint="add --gpu on a machine with one")
    name = f"{step.name}.test"
    with _with_dependencies(load_project(settings), step, listener) as (context, inputs):
        lease, links = lease_for(context, step, 0.0)
        with context.pool.holding(lease), open_log(settings, name) as log:
            folder = settings.work_folders(step.name)[1]
            compilation = Compilation(context, inputs, Usage(), log, folder=folder, gpu=settings.gpu)
            compilation.configure(lease, links)
            compilation.build(lease)
            return replace(compilation.test(lease, arguments), component=step.name, log=log_path(settings, name))
