from rockbuild import api
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import components_argument, dependents_option, subcommand
from rockbuild.ui.outcomes import plan_table
from rockbuild.ui.plain import PlainView


@subcommand("plan")
@components_argument
@dependents_option
def command(invocation: Invocation, components: tuple[str, ...], dependents: bool) -> None:
    """Say what would be built and why, and build nothing."""
    outcome = api.plan(invocation.settings, components, dependents=dependents, listener=PlainView())
    invocation.answer(outcome.as_json(), plan_table(outcome))
