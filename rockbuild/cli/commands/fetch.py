from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import components_argument, subcommand
from rockbuild.ui.watching import watching


@subcommand("fetch")
@components_argument
def command(invocation: Invocation, components: tuple[str, ...]) -> None:
    """Download all that a build needs, so that it can run with --offline."""
    from rockbuild.engine.fetching import fetch

    with watching() as listener:
        failures = fetch(invocation.settings, components, listener)
    statuses = {name: {"status": "failed" if error else "fetched"} for name, error in failures.items()}
    errors = [error for error in failures.values() if error]
    summary = f"{len(failures) - len(errors)} of {len(failures)} components are in {invocation.settings.cache_dir}"
    invocation.answer({"components": statuses}, [summary], errors)
