"""A lock: one manifest that holds a whole release, with its recipes, patches and settings."""

import base64
import copy
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rockbuild.basics.errors import UsageError
from rockbuild.basics.undecodable import UNDECODABLE
from rockbuild.config.resolve import lock_needs_host, locked_settings, settings_to_lock
from rockbuild.model.buildroot_lock import LOCK_NAME
from rockbuild.model.release import Release, load_release
from rockbuild.model.schema import MANIFEST_FORMAT
from rockbuild.model.settings import Settings
from rockbuild.planner.overrides import with_overrides
from rockbuild.planner.plan import Project
from rockbuild.sources.http import public_url
from rockbuild.store.files import write_atomically

LockDocument = dict[str, Any]
_PIN_KEYS = {"version", "source", "patches", "prebuilt"}
_NOT_PLAIN_TEXT = re.compile(rf"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f{UNDECODABLE}]")
_HEAD = "# Written by rockbuild. To build exactly this: rockbuild --manifest THIS-FILE\n"


def lock_document(project: Project, members: Iterable[str], *, host: bool) -> LockDocument:
    """`members` become the default profile. `host` is the mode in use, which may be a fallback."""
    settings = project.settings
    release = project.release
    if settings.system:  # the project's release has lost the pins of those components
        release = with_overrides(load_release(settings.manifest), settings.overrides)
    profiles = {"default": sorted(project.graph.to_run(members))}
    return _document(release, settings_to_lock(replace(settings, host=host), project.targets), profiles)


def _document(release: Release, settings: dict[str, Any], profiles: dict[str, list[str]]) -> LockDocument:
    return {
        "format": MANIFEST_FORMAT,
        "name": release.name,
        "version": release.version,
        "settings": settings,
        "exclude-targets": dict(release.excluded_targets),
        "profiles": profiles,
        "components": {
            name: each.pin.model_dump(by_alias=True, mode="json", include=_PIN_KEYS, exclude_defaults=True)
            for name, each in release.components.items()
        },
        "recipes": {
            name: each.recipe.model_dump(by_alias=True, mode="json", exclude_unset=True, exclude_none=True)
            for name, each in release.components.items()
        },
        "files": {name: _embedded(file.content) for name in _file_names(release) if (file := release.read(name))},
    }


def sources_of(pin: dict[str, Any]) -> list[dict[str, Any]]:
    return [*pin.get("source", ()), *pin.get("prebuilt", {}).get("source", ())]


def folders_taken(source: dict[str, Any]) -> list[str]:
    """The parts of its repository that a source is made of."""
    return [posixpath.normpath(f"{source.get('subdir', '.')}/{path}") for path in source.get("layout") or ["."]]


def _file_names(release: Release) -> Iterator[str]:
    for component in release.components.values():
        yield from (f"patches/{name}" for name in component.pin.patches)
        yield from (f"toolchain/{name}" for name in component.recipe.install.files.values())
        for program in component.recipe.check.smoke:
            yield from release.beside(f"toolchain/smoke/{program}/run.sh")
    yield f"toolchain/{LOCK_NAME}"


def _embedded(content: bytes) -> str | dict[str, str]:
    text = content.decode(errors="surrogateescape")
    return {"base64": base64.b64encode(content).decode()} if _NOT_PLAIN_TEXT.search(text) else text


def lock_text(document: LockDocument) -> bytes:
    return _text(without_secrets(document))


def without_secrets(document: LockDocument) -> LockDocument:
    """Fit to publish: no URL has a password or token in it."""
    public = copy.deepcopy(document)
    for source in (each for pin in public["components"].values() for each in sources_of(pin)):
        if "git" in source:
            source["git"] = public_url(source["git"])
        if "url" in source:
            source["url"] = [public_url(url) for url in source["url"]]
    return public


def _text(document: LockDocument) -> bytes:
    import tomlkit  # slow to import, and a build does without it

    last = {key: document[key] for key in ("components", "recipes", "files")}
    return (_HEAD + tomlkit.dumps({key: document[key] for key in document if key not in last} | last)).encode()


def read_lock_document(path: Path) -> LockDocument:
    """Read as a manifest and written anew, so that one edited by hand has the same shape, or gets a proper error."""
    release = load_release(str(path))
    file = release.files[0]
    if not file.has("settings") or not locked_settings(str(path)):
        hint = "`rockbuild nightly` and `rockbuild package` write one beside each tarball"
        raise UsageError("bad-lock", "this is a manifest, but not a lock", where=file.where(), hint=hint)
    return _document(release, file.data["settings"], {"default": sorted(release.profiles["default"])})


def settings_for_lock(settings: Settings, document: LockDocument, build_dir: Path) -> Settings:
    """For building the lock in a folder of its own, which leaves what the user's build folder remembers alone."""
    path = build_dir / "current.lock"
    write_atomically(path, _text(document))
    locked = locked_settings(str(path))
    if locked.get("host") and not settings.host and not settings.require_sandbox:
        raise lock_needs_host(path)
    locked["host"] = settings.host
    return replace(settings, build_dir=build_dir, manifest=str(path), develop={}, against=None, **locked)


def saved_lock_path(settings: Settings) -> Path:
    """The lock of the build folder's tree, as JSON, which is quicker to write."""
    return settings.folders.state / "tree-lock.json"


def save_lock(settings: Settings, document: LockDocument) -> None:
    # Unsorted, since of two options the later wins.
    write_atomically(saved_lock_path(settings), json.dumps(document).encode())
