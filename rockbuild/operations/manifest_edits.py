"""Edit a user's own manifest and keep its comments, for `pin`, `patch` and `lock`."""

import codecs
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.model.component import Component
from rockbuild.model.data import DATA, PACKAGE
from rockbuild.model.release import Release, load_release
from rockbuild.store.files import write_atomically


def editable_root(release: Release) -> Path:
    """Return the folder whose patches/ and toolchain/ belong with the manifest.

    Refuse a manifest that is not the user's to change: a lockfile, or one that was installed with rockbuild.
    """
    manifest = release.files[0]
    folder = manifest.path.parent
    is_lockfile = manifest.has("files")
    if folder.is_relative_to(PACKAGE) or is_lockfile:
        hint = Hint(Subcommand("init"), " starts a manifest of your own in this folder, which you can edit")
        kind = "a lock" if is_lockfile else "part of rockbuild's installation"
        raise UsageError("bundled-manifest", f"{release.name} is {kind}, so rockbuild does not edit it", hint=hint)
    parent = folder.parent
    if (
        folder.name == "manifests"
        or parent == DATA
        or (parent / "components").is_dir()
        or (parent / "patches").is_dir()
    ):
        return parent
    return folder


@contextlib.contextmanager
def editing_pin(release: Release, component: Component) -> Iterator[Any]:
    """Yield the component's table in the user's manifest, and then write the manifest back.

    The edit is kept only if the release still loads. The file keeps its line endings, byte order mark and mode.
    """
    editable_root(release)  # This refuses a release that the user cannot edit.
    manifest = release.files[0]
    path = manifest.path.resolve()
    original = manifest.path.read_bytes()
    document: Any = tomlkit.parse(manifest.text)
    spelling = next((name for file, name in component.pin_files if file is manifest), component.name)
    if "components" not in document:
        document["components"] = tomlkit.table(is_super_table=True)
    if spelling not in document["components"]:
        is_inline = isinstance(document["components"], tomlkit.items.InlineTable)
        document["components"][spelling] = tomlkit.inline_table() if is_inline else tomlkit.table()
    yield document["components"][spelling]

    newline = "\r\n" if b"\r\n" in original else "\n"
    encoding = "utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8"
    text = tomlkit.dumps(document).replace("\n", newline)
    mode = path.stat().st_mode
    write_atomically(path, text.encode(encoding))
    try:
        load_release(str(manifest.path))
    except RockbuildError:
        write_atomically(path, original)
        raise
    finally:
        path.chmod(mode)


def set_list(table: Any, key: str, values: list[str]) -> None:
    """Set a list in a TOML table. The leading items that stay the same keep their comments."""
    if not isinstance(table.get(key), list):
        table[key] = tomlkit.array().multiline(not isinstance(table, tomlkit.items.InlineTable))
    items = table[key]
    while list(items) != values[: len(items)]:
        del items[-1]
    items.extend(values[len(items) :])
