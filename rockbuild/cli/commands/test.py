import click

from rockbuild.basics.errors import RockbuildError
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import component_argument, subcommand
from rockbuild.ui.watching import watching


@subcommand("test")
@component_argument
@click.argument("arguments", nargs=-1, metavar="[-- CTEST-ARGUMENT...]")
def command(invocation: Invocation, component: str, arguments: tuple[str, ...]) -> None:
    """Build and run a component's own ctest suite."""
    from rockbuild.operations.test import run_tests

    invocation.refuse("only a build pushes", push=True)
    with watching() as listener:
        suite = run_tests(invocation.settings, component, arguments, listener)
    counts = f"{suite.component}: {len(suite.passed)} passed, {len(suite.failed)} failed, {len(suite.skipped)} skipped"
    hint = f"run one again with: rockbuild test {suite.component} -- -R NAME"
    failure = RockbuildError(
        "tests", f"tests of {suite.component} failed", hint=hint, details=suite.failed, log=suite.log
    )
    invocation.answer(vars(suite), [counts], [failure] if suite.failed else [])
