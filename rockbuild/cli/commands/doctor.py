from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import components_argument, subcommand
from rockbuild.ui.plain import PlainView
from rockbuild.ui.text import table


@subcommand("doctor")
@components_argument
def command(invocation: Invocation, components: tuple[str, ...]) -> None:
    """Check that this machine can build, and list all that it lacks."""
    from rockbuild.operations.doctor import examine_machine

    findings = examine_machine(invocation.settings, components, PlainView())
    document = {"checks": {each.subject: {"ok": not each.error, "text": each.text} for each in findings}}
    rows = [(each.subject, "FAILS" if each.error else "ok", each.text) for each in findings]
    invocation.answer(document, table(rows), [each.error for each in findings if each.error])
