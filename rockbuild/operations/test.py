"""Build and run a component's own test suite for `test`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.context import BuildContext
from rockbuild.builder.gpu_launcher import GpuLauncher
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.runner import built
from rockbuild.builder.step_run import started
from rockbuild.builder.suite import Suite, SuiteRequest
from rockbuild.builder.systems import cmake, detected, system_of, work_dir_at
from rockbuild.model.events import Listener
from rockbuild.model.settings import Settings
from rockbuild.operations.build_env import compiled_step, with_dependencies
from rockbuild.planner.plan import load_project


def run_tests(
    settings: Settings,
    spelling: str,
    arguments: Sequence[str],
    listener: Listener,
    *,
    only: Sequence[str] = (),
) -> Suite:
    """Build a component with its tests, run them, and return the results.

    The tests have a work folder of their own, since their options must not reach what is installed. `arguments` go to
    the test runner, and `only` names the test programs to build and run in place of all.
    """
    gpu_launcher = None if settings.launcher is None else GpuLauncher.read(settings.launcher)
    goals = [name for each in only for name in each.replace(",", " ").split()]
    step = compiled_step(load_project(replace(settings, with_tests=True)), spelling)
    tests = step.recipe.tests
    if tests is None:
        hint = "add a [tests] table to it; docs/reference/manifest-keys.md describes the keys"
        raise UsageError("no-tests", f"{step.name} declares no tests", where=step.component.where(), hint=hint)
    if tests.needs_gpu and not settings.gpu:
        hint = "add --gpu on a machine with one, or --launcher"
        raise UsageError("needs-gpu", f"the tests of {step.name} need a GPU", hint=hint)
    with with_dependencies(load_project(settings), step, listener) as (session, inputs):
        build_system = detected(inputs.action.system, inputs.action.build.project_dir, inputs.source)
        if (goals or gpu_launcher) and build_system and not build_system.TRAITS.selects_tests:
            message = f"the build system of {step.name} cannot run its tests with --only or --launcher"
            raise UsageError("usage", message, hint=Hint("run its tests by hand in ", Subcommand(f"shell {step.name}")))
        if step.test_script and build_system is not cmake:
            message = f"{step.name} has tests.cmake, but is not built with CMake"
            raise UsageError("bad-value", message, where=step.component.where("tests", "cmake"), hint="remove the key")
        work_dir = work_dir_at(session.store, session.builder.backup, session.folders.test_work_of(step.name))
        request = SuiteRequest(
            goals=goals,
            programs=tests.programs,
            script=step.test_script.content if step.test_script else None,
            launcher=gpu_launcher,
            targets=session.project.targets,
        )
        with started(session.builder, inputs, Usage(), log=".test") as step_run:
            context = BuildContext(step_run, work_dir, gpu=settings.gpu and not gpu_launcher, tests=request)
            with built(context):
                context.enter("test")
                suite = system_of(context).test(context, arguments)
            return replace(suite, component=step.name, log=Path(context.log.name))
