import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import component_argument, subcommand
from rockbuild.model.events import Notice
from rockbuild.ui.watching import watching


@subcommand("pin")
@component_argument
@click.argument("reference", metavar="REF")
@click.option("--git", "repository", metavar="URL", help="Take REF from this repository.")
def command(invocation: Invocation, component: str, reference: str, repository: str | None) -> None:
    """Move a pin to a tag, branch, commit, version or archive URL."""
    from rockbuild.operations.patch import check_patches
    from rockbuild.operations.pin import move_pin

    with watching() as listener:
        name, written = move_pin(invocation.settings, component, reference, repository, listener)
        if error := check_patches(invocation.settings, [name], listener)[1].get(name):
            listener(Notice(str(error), error.hint, warning=True))
    invocation.answer({"component": name, **written}, [f"{name}: {key} = {value}" for key, value in written.items()])
