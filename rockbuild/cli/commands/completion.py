import click
from click.shell_completion import get_completion_class

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import shell_choice, subcommand


@subcommand("completion")
@click.argument("shell", type=shell_choice)
def command(invocation: Invocation, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    bash, zsh:  eval "$(rockbuild completion bash)"
    fish:       rockbuild completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(click.get_current_context().find_root().command, {}, "rockbuild", "_ROCKBUILD_COMPLETE").source()
    invocation.answer({"script": script}, [script])
