import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import component_argument, components_argument, subcommand
from rockbuild.ui.watching import watching


@subcommand("export")
@component_argument
@click.option("--since", metavar="REF", help="Add the commits after REF to the present patches.")
def export(invocation: Invocation, component: str, since: str | None) -> None:
    """Turn the commits of a developed component into patches in your manifest."""
    from rockbuild.operations.patch import export_patches

    with watching() as listener:
        written = export_patches(invocation.settings, component, since, listener)
    invocation.answer({"patches": written}, [f"wrote {path}" for path in written] or ["no new commits to export"])


@subcommand("check")
@components_argument
def check(invocation: Invocation, components: tuple[str, ...]) -> None:
    """Try every patch against its pinned source, and build nothing."""
    from rockbuild.operations.patch import check_patches

    with watching() as listener:
        counts, failures = check_patches(invocation.settings, components, listener)
    results = {name: {"patches": count, "ok": not failures[name]} for name, count in counts.items()}
    lines = [f"{name}: {'FAILS' if failures[name] else f'all {count} apply'}" for name, count in counts.items()]
    invocation.answer({"components": results}, lines or ["no patches"], list(filter(None, failures.values())))


command = click.Group("patch", [export, check], help="Export a checkout's commits as patches, or check that all apply.")
