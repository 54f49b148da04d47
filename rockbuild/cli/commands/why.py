from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import component_argument, subcommand
from rockbuild.ui.plain import PlainView


@subcommand("why")
@component_argument
def command(invocation: Invocation, component: str) -> None:
    """Say what made a component rebuild, or will."""
    from rockbuild.operations.why import explain
    from rockbuild.ui.explanations import explanation_lines

    found = explain(invocation.settings, component, PlainView())
    document = {"component": found.component, "state": found.state, "causes": [c.as_json() for c in found.causes]}
    invocation.answer(document, explanation_lines(found))
