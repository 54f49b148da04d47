from pathlib import Path

import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import UserPath, allow_develop_option, subcommand
from rockbuild.ui.watching import watching


@subcommand("install")
@click.option("--destdir", metavar="DIR", envvar="DESTDIR", required=True, type=UserPath(),
              help="The folder that stands for /; $DESTDIR by default.")  # fmt: skip
@allow_develop_option
def command(invocation: Invocation, destdir: Path, allow_develop: bool) -> None:
    """Copy the tree to its --prefix below a folder."""
    from rockbuild.operations.install import install

    with watching() as listener:
        folder, count = install(invocation.settings, destdir.absolute(), allow_develop, listener)
    invocation.answer({"installed": folder, "paths": count}, [f"installed {count} paths in {folder}"])
