import os
from pathlib import Path

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import components_argument, subcommand
from rockbuild.config.resolve import resolve_settings
from rockbuild.ui.watching import watching


@subcommand("fetch")
@components_argument
def command(invocation: Invocation, components: tuple[str, ...]) -> None:
    """Download all that a build needs, so that it can run with --offline.

    With --bundle FILE, also write it all to one file, for another machine.
    """
    from rockbuild.operations.fetch import check_destination, fetch, write_bundle

    invocation.refuse("only a build pushes", push=True)
    flags = dict(invocation.flags)
    bundle = Path(os.path.expanduser(flags.pop("bundle"))).absolute() if "bundle" in flags else None
    settings = resolve_settings(flags)
    if bundle:
        check_destination(settings, bundle)
    with watching() as listener:
        failures = fetch(settings, components, listener)
        errors = [error for error in failures.values() if error]
        lines = [f"{len(failures) - len(errors)} of {len(failures)} components are in {settings.cache_dir}"]
        if bundle and not errors:
            write_bundle(settings, components, bundle, listener)
            lines.append(f"wrote {bundle}; build from it with: rockbuild build --offline --bundle FILE")
    statuses = {name: {"status": "failed" if error else "fetched"} for name, error in failures.items()}
    invocation.answer({"components": statuses, "bundle": None if errors else bundle}, lines, errors)
