import click

from rockbuild.cli import completion
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import subcommand
from rockbuild.ui.text import table


@subcommand("targets")
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=completion.targets)
def command(invocation: Invocation, names: tuple[str, ...]) -> None:
    """List GPU targets with their families and products, or say what some names stand for."""
    from rockbuild.model.targets import gpu_table, parse_targets, processor_of

    processors = gpu_table().processors
    typed = ",".join(filter(None, [" ".join(names), *invocation.flags.get("targets", ())]))
    chosen = {name: processors[processor_of(name)] for name in (parse_targets(typed) if typed else processors)}
    rows = [
        (name, ",".join(each.features) or "-", ",".join(each.families) or "-", ", ".join(each.products or each.covers))
        for name, each in chosen.items()
    ]
    document = {"targets": {name: vars(each) for name, each in chosen.items()}}
    invocation.answer(document, table([("TARGET", "FEATURES", "FAMILIES", "PRODUCTS, OR TARGETS COVERED"), *rows]))
