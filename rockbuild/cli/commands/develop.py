from pathlib import Path

import click

from rockbuild.basics.errors import UsageError
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import UserPath, component_argument, subcommand
from rockbuild.ui.watching import watching


@subcommand("develop")
@component_argument
@click.option("--source", metavar="DIR", type=UserPath(), help="Use this folder, git or not.")
@click.option("--checkout", metavar="DIR", type=UserPath(), help="Make the checkout here.")
@click.option("--stop", is_flag=True, help="Return to the pin. The checkout is left alone.")
def command(invocation: Invocation, component: str, source: Path | None, checkout: Path | None, stop: bool) -> None:
    """Build a component from a checkout, incrementally, from now on."""
    from rockbuild.operations import develop as developing

    if bool(source) + bool(checkout) + stop > 1:
        raise UsageError("usage", "--source, --checkout and --stop exclude each other", hint="keep one")
    settings = invocation.settings
    with watching() as listener:
        if stop:
            name, folder = developing.stop(settings, component, listener)
            lines = [f"{name} is built from its pin again; {folder} is left as it is"]
        else:
            name, folder = developing.start(settings, component, source, checkout, listener)
            lines = [
                f"{name} is now built from {folder}",
                f"edit there, then run: rockbuild build {name}",
                f"for clangd: --compile-commands-dir={settings.folders.work / name}",
            ]
    invocation.answer({"component": name, "source": folder, "developed": not stop}, lines)
