import click

from rockbuild.basics.errors import UsageError
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import components_argument, subcommand
from rockbuild.ui.plain import PlainView


@subcommand("clean")
@components_argument
@click.option("--forget", is_flag=True, help="Also forget the settings that the build folder remembers.")
@click.option("--cache", is_flag=True, help="Also empty the cache: downloads, results and compiler caches.")
def command(invocation: Invocation, components: tuple[str, ...], forget: bool, cache: bool) -> None:
    """Remove the tree, work folders and logs; or have the named components compiled again."""
    from rockbuild.operations import clean as cleaning

    settings = invocation.settings
    if components and (forget or cache):
        raise UsageError("usage", "--forget and --cache concern the whole folder", hint="name no component")
    if components:
        removed = cleaning.clean_components(settings, components, PlainView())
    else:
        removed = cleaning.clean_folder(settings, PlainView(), forget=forget)
        removed += cleaning.clean_cache(settings) if cache else []
    invocation.answer({"removed": removed}, [f"removed {path}" for path in removed] or ["nothing to remove"])
