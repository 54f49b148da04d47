import os
import sys

import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import shell_choice, subcommand


@subcommand("env")
@click.option("--shell", type=shell_choice, help="The syntax to print; that of $SHELL by default.")
def command(invocation: Invocation, shell: str | None) -> None:
    """Print the variables that make a shell use the tree.

    \b
    bash, zsh:  eval "$(rockbuild env)"
    fish:       rockbuild env --shell fish | source
    """
    from rockbuild.dist.environment import shell_lines, tree_variables
    from rockbuild.engine.as_built import require_as_flagged

    require_as_flagged(invocation.settings)
    variables = tree_variables(invocation.settings.dist, os.environ)
    if invocation.as_json:
        invocation.answer({"variables": variables}, [])
    else:  # byte for byte, since a shell reads it
        lines = shell_lines(variables, shell or os.path.basename(os.environ.get("SHELL", "")))
        sys.stdout.buffer.write(os.fsencode("\n".join([*lines, ""])))
