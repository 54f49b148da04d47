"""This module finds a manifest by name or path, and reads it together with those that it extends."""

from pathlib import Path

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.model.data import DATA
from rockbuild.model.fields import absolute_path
from rockbuild.model.manifest import Manifest
from rockbuild.model.tomlfile import TomlFile, read_toml
from rockbuild.model.validation import validate
from rockbuild.model.values import is_manifest_path

MAX_EXTENDS = 16

# A chain starts with the manifest that the user named. Each next one is the manifest that the one before extends.
Chain = list[tuple[TomlFile, Manifest]]


def builtin_releases() -> list[str]:
    """Return the names of the releases that ship with rockbuild."""
    return sorted(path.stem for path in (DATA / "manifests").glob("*.toml"))


def read_chain(reference: str) -> Chain:
    """Read and check the manifest that a name or path refers to, and each manifest that it extends."""
    chain: Chain = []
    path = _manifest_path(reference, None)
    while True:
        file = read_toml(path)
        manifest = validate(Manifest, file)
        if manifest.settings and path.suffix == ".toml":
            hint = "a lock's name must not end in .toml; your own settings go in rockbuild.toml"
            raise UsageError("unknown-key", "[settings] would be ignored here", where=file.where("settings"), hint=hint)
        chain.append((file, manifest))
        if manifest.extends is None:
            return chain
        path = _manifest_path(manifest.extends, file)
        if len(chain) > MAX_EXTENDS or any(path == seen.path for seen, _ in chain):
            route = " -> ".join([*(seen.path.name for seen, _ in chain), path.name])
            message = f"manifests extend each other in a circle, or over {MAX_EXTENDS} deep: {route}"
            raise UsageError("cycle", message, where=file.where("extends"), hint="remove one extends")


def _manifest_path(reference: str, extender: TomlFile | None) -> Path:
    """Return the file that a name or path refers to. `extender` is the manifest whose `extends` gave it, if any.

    A name in `extends` is looked for beside that manifest first, and then among the built-in releases.
    """
    folder = extender.path.parent if extender else Path.cwd()
    if is_manifest_path(reference):
        candidates = [absolute_path(reference, folder)]
    else:
        candidates = [DATA / "manifests" / f"{reference}.toml"]
        sibling = folder / f"{reference}.toml"
        if extender and sibling != extender.path:
            candidates.insert(0, sibling)
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    releases = builtin_releases()
    advice = f"give a path to a .toml file, or one of: {', '.join(releases)}"
    if (folder / reference).is_file():
        advice = "if this file is a bundle, pass it with --bundle; if it is a manifest, start its path with ./"
    raise UsageError(
        "unknown-manifest",
        f'there is no release or manifest file "{reference}"',
        where=extender.where("extends") if extender else None,
        hint=suggest(reference, releases, advice),
    )
