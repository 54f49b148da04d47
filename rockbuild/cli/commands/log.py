import shutil
import sys

import click

from rockbuild.basics.errors import RockbuildError
from rockbuild.cli import completion
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import subcommand


@subcommand("log")
@click.argument("component", required=False, shell_complete=completion.components)
@click.option("--path", "path_only", is_flag=True, help="Print where the log is, not what it says.")
def command(invocation: Invocation, component: str | None, path_only: bool) -> None:
    """Print a component's build log, or the newest log."""
    from rockbuild.model.release import load_release

    settings = invocation.settings
    logs = {
        path.stem: path for path in sorted(settings.folders.logs.glob("*.log"), key=lambda path: path.stat().st_mtime)
    }
    name = component or next(reversed(logs), None)
    if name and name not in logs:
        name = load_release(settings.manifest).component(name).name
    if name not in logs:
        hint = "a result that came from the cache has none; `rockbuild clean COMPONENT` has it compiled again"
        raise RockbuildError("no-log", f"{settings.build_dir} has no log" + (f" of {name}" if name else ""), hint=hint)
    if path_only or invocation.as_json:
        invocation.answer({"component": name, "log": logs[name]}, [str(logs[name])])
    else:
        with logs[name].open("rb") as log:
            shutil.copyfileobj(log, sys.stdout.buffer)
