import click

from rockbuild import api
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import components_argument, dependents_option, subcommand
from rockbuild.model.events import ignore
from rockbuild.ui.outcomes import plan_table, simulation_table
from rockbuild.ui.plain import PlainView


@subcommand("plan")
@components_argument
@dependents_option
@click.option("--simulate", metavar="N", type=click.IntRange(1, 4096),
              help="Replay recorded durations on up to N machines of -j cores.")  # fmt: skip
def command(invocation: Invocation, components: tuple[str, ...], dependents: bool, simulate: int | None) -> None:
    """Say what would be built and why, and build nothing."""
    outcome = api.plan(invocation.settings, components, dependents=dependents, listener=PlainView())
    document, lines = outcome.as_json(), plan_table(outcome)
    if simulate:
        from rockbuild.operations import plan_simulate as simulating

        document["simulation"] = simulating.simulate(invocation.settings, components, simulate, ignore)
        lines += simulation_table(document["simulation"])
    invocation.answer(document, lines)
