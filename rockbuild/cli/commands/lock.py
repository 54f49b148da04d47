import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import subcommand


@subcommand("lock")
@click.option("--update", is_flag=True, help="Also move every package to Debian's current version.")
def command(invocation: Invocation, update: bool) -> None:
    """Write the build-root lock for the release's packages. Needs a Debian host."""
    from rockbuild.operations.lock import relock

    path, changes = relock(invocation.settings, update=update)
    invocation.answer(
        {"lock": path, "changes": changes}, [*changes, f"{path}: {len(changes) or 'no'} packages changed"]
    )
