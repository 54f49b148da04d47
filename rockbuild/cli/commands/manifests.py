"""Define the commands for keeping a manifest of one's own."""

import json
import re
from pathlib import Path

import click

from rockbuild.basics.errors import UsageError
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import Group, UserPath, component_argument, components_argument, subcommand
from rockbuild.model.events import Notice


@subcommand("init", "manifest")
@click.argument("folder", default=".", type=UserPath(file_okay=False))
@click.option("--name", default="site", show_default=True, help="The name of the new manifest.")
def init_command(invocation: Invocation, folder: Path, name: str) -> None:
    """Start a manifest of your own, to change or add components.

    The new manifest extends the present release. It is written below FOLDER, which is the current folder by default.
    Commands that you run in that folder then use it.
    """
    from rockbuild.operations.init import start_overlay

    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError("usage", f'"{name}" cannot be the name of a manifest', hint="use letters, digits and . _ + -")
    written = start_overlay(folder, name, invocation.settings, invocation.listener)
    lines = [
        *(f"wrote {path}" for path in written),
        f"rockbuild now uses this manifest when you run it in {folder.resolve()}",
    ]
    invocation.answer({"files": written}, lines)


@subcommand("pin", "build_dir", "manifest")
@component_argument
@click.argument("reference", metavar="REF")
@click.option("--git", "repository", metavar="URL", help="Look for REF in this git repository.")
@click.option("--into", metavar="FOLDER",
              help="Keep the present source, and add REF as one more, in this subfolder.")  # fmt: skip
def pin_command(
    invocation: Invocation, component: str, reference: str, repository: str | None, into: str | None
) -> None:
    """Change which version of a component your manifest uses.

    REF is a tag, a branch, a commit, a version, or the URL of an archive. rockbuild writes the exact commit or checksum
    into your manifest, and warns you if a patch no longer applies.
    """
    from rockbuild.operations.patch import check_patches
    from rockbuild.operations.pin import move_pin

    with invocation.watching() as listener:
        name, written = move_pin(invocation.settings, component, reference, repository, into, listener)
        _, failures = check_patches(invocation.settings, [name], listener)
        if error := failures.get(name):
            listener(Notice(str(error), error.hint, warning=True))
    invocation.answer({"component": name, **written}, [f"{name}: {key} = {value}" for key, value in written.items()])


@subcommand("export", "build_dir", "manifest")
@component_argument
@click.option("--since", metavar="REF",
              help="Export only the commits after this git revision, and add them to the present patches.")  # fmt: skip
def export(invocation: Invocation, component: str, since: str | None) -> None:
    """Save the commits in a component's checkout as patches.

    The checkout is the one that `rockbuild develop` set up. The patches go into `patches/`, and are listed in your
    manifest.
    """
    from rockbuild.operations.patch import export_patches

    with invocation.watching() as listener:
        written = export_patches(invocation.settings, component, since, listener)
    invocation.answer({"patches": written}, [f"wrote {path}" for path in written] or ["no new commits to export"])


@subcommand("check", "build_dir", "manifest", "offline")
@components_argument
def check(invocation: Invocation, components: tuple[str, ...]) -> None:
    """Check that every patch still applies, without building."""
    from rockbuild.operations.patch import check_patches

    with invocation.watching() as listener:
        counts, failures = check_patches(invocation.settings, components, listener)
    results = {name: {"patches": count, "ok": not failures[name]} for name, count in counts.items()}
    lines = [
        f"{name}: a patch FAILS" if failures[name] else f"{name}: all patches apply ({count})"
        for name, count in counts.items()
    ]
    errors = [error for error in failures.values() if error]
    invocation.answer({"components": results}, lines or ["no patches"], errors)


patch_command = Group("patch", [export, check], help="Save your commits as patches, or check that patches apply.")


@subcommand("lock", "build_dir", "manifest")
@click.option("--update", is_flag=True, help="Also move every package to the version that Debian has now.")
def lock_command(invocation: Invocation, update: bool) -> None:
    """Pin the versions of the Debian packages that builds use.

    It writes the build-root lock, `toolchain/buildroot.lock`. Run it after you add a package to the `system-packages`
    of a recipe. It works only on a Debian machine.
    """
    from rockbuild.operations.lock import relock

    path, changes = relock(invocation.settings, update=update)
    summary = f"{path}: {len(changes) or 'no'} packages changed"
    invocation.answer({"lock": path, "changes": changes}, [*changes, summary])


@subcommand("schema")
@click.argument("kind", default="manifest", type=click.Choice(["manifest", "component"]))
def schema_command(invocation: Invocation, kind: str) -> None:
    """Print a JSON Schema, with which an editor checks your files.

    Choose `manifest`, which is the default, for releases and locks. Choose `component` for recipes.
    """
    from rockbuild.model.editor_schema import editor_schemas

    schema = editor_schemas()[kind]
    invocation.answer({"schema": schema}, [json.dumps(schema, indent=1)])
