import re
from pathlib import Path

import click

from rockbuild.basics.errors import UsageError
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import UserPath, subcommand
from rockbuild.ui.plain import PlainView


@subcommand("init")
@click.argument("folder", default=".", type=UserPath(file_okay=False))
@click.option("--name", default="site", show_default=True, help="The name of the new manifest.")
def command(invocation: Invocation, folder: Path, name: str) -> None:
    """Start an overlay: a manifest of your own that extends the release."""
    from rockbuild.operations.init import start_overlay

    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError("usage", f'"{name}" cannot be the name of a manifest', hint="use letters, digits and . _ + -")
    written = start_overlay(folder, name, invocation.settings, PlainView())
    lines = [*(f"wrote {path}" for path in written), f"commands run in {folder.resolve()} now use it"]
    invocation.answer({"files": written}, lines)
