from pathlib import Path

import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import UserPath, components_argument, subcommand
from rockbuild.ui.watching import watching


@subcommand("verify")
@components_argument
@click.option("--tree", metavar="DIR", type=UserPath(), help="Check this tree, not the build folder's.")
@click.option("--record", metavar="FILE", type=UserPath(), help="If all passes, add what that proves to this record.")
def command(invocation: Invocation, components: tuple[str, ...], tree: Path | None, record: Path | None) -> None:
    """Audit the tree and run its smoke programs. Needs no GPU."""
    from rockbuild.operations.verify import verify

    folder = tree.resolve() if tree else invocation.settings.dist
    with watching() as listener:
        verdict = verify(invocation.settings, folder, components, listener, record)
    lines = [] if verdict.problems else [f"{folder}: {verdict.summary()}"]
    invocation.answer({"dist": folder, "paths": verdict.files, "smoke": verdict.smoke}, lines, verdict.errors())
