import os
import signal

import click

from rockbuild.basics.errors import RockbuildError
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import subcommand


@subcommand("run", allow_interspersed_args=False)
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def command(invocation: Invocation, words: tuple[str, ...]) -> None:
    """Run a command with the tree on its paths."""
    from rockbuild.dist.environment import tree_variables
    from rockbuild.engine.as_built import require_as_flagged

    if not words[0]:
        raise click.UsageError("the command is empty")
    require_as_flagged(invocation.settings)
    environment = os.environ | tree_variables(invocation.settings.dist, os.environ)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    try:
        os.execvpe(words[0], words, environment)
    except OSError as error:
        hint = f"the tree's programs are in {invocation.settings.dist / 'bin'}"
        raise RockbuildError("run", f'cannot run "{words[0]}": {error.strerror}', hint=hint) from None
