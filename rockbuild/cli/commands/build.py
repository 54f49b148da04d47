from rockbuild import api
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import components_argument, dependents_option, subcommand
from rockbuild.ui.outcomes import build_summary
from rockbuild.ui.watching import watching


@subcommand("build")
@components_argument
@dependents_option
def command(invocation: Invocation, components: tuple[str, ...], dependents: bool) -> None:
    """Build the named components and what they need, or the whole profile."""
    with watching() as listener:
        outcome = api.build(invocation.settings, components, dependents=dependents, listener=listener)
    invocation.answer(outcome.as_json(), build_summary(outcome), outcome.errors)
