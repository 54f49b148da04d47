import click

from rockbuild.basics.extras import require_extra
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import subcommand
from rockbuild.ui.plain import PlainView


@subcommand("worker")
@click.argument("address")
@click.option(
    "--listen", metavar="HOST", help="This machine's address; by default the one that leads to the scheduler."
)
def command(invocation: Invocation, address: str, listen: str | None) -> None:
    """Join a Dask scheduler, and build its steps with -j cores and --memory."""
    require_extra("cluster", "`rockbuild worker`")
    from rockbuild.engine.cluster.worker import serve

    serve(invocation.settings, address, listen, PlainView())
    invocation.answer({}, ["the scheduler has gone"])
