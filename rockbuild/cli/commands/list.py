from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import subcommand


@subcommand("list")
def command(invocation: Invocation) -> None:
    """List the release's components and profiles, and say which pins are proven."""
    from rockbuild.operations.list import list_release
    from rockbuild.ui.listings import listing_lines

    listing = list_release(invocation.settings)
    invocation.answer(listing, listing_lines(listing))
