"""`test`: building and running a component's own suite."""

from collections.abc import Sequence
from dataclasses import replace

from rockbuild.basics.errors import UsageError
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.runner import lease_for, open_log
from rockbuild.builder.systems import ctest
from rockbuild.builder.systems.cmake import Compilation
from rockbuild.model.events import Listener
from rockbuild.model.settings import Settings
from rockbuild.operations.visit import compiled_step, with_dependencies
from rockbuild.planner.plan import load_project


def run_tests(settings: Settings, spelling: str, arguments: Sequence[str], listener: Listener) -> ctest.Suite:
    """In a build folder of its own, since the tests' options must not reach what is installed."""
    step = compiled_step(load_project(replace(settings, with_tests=True)), spelling)
    tests = step.recipe.tests
    if tests is None:
        hint = "add a [tests] table to it; docs/manifests.md describes the keys"
        raise UsageError("no-tests", f"{step.name} declares no tests", where=step.component.where(), hint=hint)
    if tests.needs_gpu and not settings.gpu:
        raise UsageError("needs-gpu", f"the tests of {step.name} need a GPU", hint="add --gpu on a machine with one")
    name = f"{step.name}.test"
    with with_dependencies(load_project(settings), step, listener) as (session, inputs):
        lease, links = lease_for(session.builder, step, 0.0)
        with session.builder.pool.holding(lease), open_log(settings.folders.log(name)) as log:
            folder = settings.folders.work_of(step.name)[1]
            compilation = Compilation(session.builder, inputs, Usage(), log, folder=folder, gpu=settings.gpu)
            try:
                compilation.configure(lease, links)
                compilation.build(lease)
                return replace(compilation.test(lease, arguments), component=step.name, log=settings.folders.log(name))
            finally:
                compilation.leave()
