"""Start an overlay for `init`. An overlay is a user's own manifest that extends a release."""

import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path

import tomlkit

from rockbuild.basics.errors import UsageError
from rockbuild.config.config_file import CONFIG_FILE, CONFIG_FORMAT
from rockbuild.config.saved_settings import save_settings, saved_settings_path
from rockbuild.engine.session import holding_build_folder
from rockbuild.model.editor_schema import editor_schemas
from rockbuild.model.events import Listener
from rockbuild.model.manifest import MANIFEST_FORMAT
from rockbuild.model.release import load_release
from rockbuild.model.settings import Settings
from rockbuild.model.tomlfile import read_toml
from rockbuild.model.values import is_manifest_path
from rockbuild.store.files import write_atomically

_MANIFEST = """\
#:schema ../schemas/manifest.json
format = {format}
extends = {extends}

# What stands here overrides the release, such as:
#
# [components.NAME]
# options = {{ SOME_CMAKE_VARIABLE = true }}
"""


def start_overlay(folder: Path, name: str, current: Settings, listener: Listener) -> list[Path]:
    """Write an overlay of the current manifest into a folder, and return its files.

    No manifest is overwritten, and an existing rockbuild.toml only gains a line. If the folder is the current one, its
    build folder switches to the overlay.
    """
    switches_build_folder = folder.resolve() == Path.cwd() and saved_settings_path(current).exists()
    manifest = folder / "manifests" / f"{name}.toml"
    with holding_build_folder(current, listener) if switches_build_folder else contextlib.nullcontext():
        files = _write_overlay(folder, name, manifest, extends=current.manifest)
        if switches_build_folder:
            # The overlay has the same components, so the build folder keeps its checkouts and options.
            save_settings(replace(current, manifest=os.path.abspath(manifest)))
    return files


def _write_overlay(folder: Path, name: str, manifest: Path, extends: str) -> list[Path]:
    base = load_release(extends).files[0].path
    if manifest.exists():
        raise UsageError("exists", f"{manifest} exists already", hint="edit it, or choose another --name")
    config_path = folder / CONFIG_FILE
    config = tomlkit.parse(read_toml(config_path).text if config_path.exists() else f"format = {CONFIG_FORMAT}\n")
    config["manifest"] = f"manifests/{name}.toml"
    quoted_base = json.dumps(str(base) if is_manifest_path(extends) else extends, ensure_ascii=False)
    texts = {
        manifest: _MANIFEST.format(format=MANIFEST_FORMAT, extends=quoted_base),
        config_path: tomlkit.dumps(config),
    }
    for kind, schema in editor_schemas().items():
        texts[folder / "schemas" / f"{kind}.json"] = json.dumps(schema, indent=1) + "\n"
    for path, text in texts.items():
        if path == config_path or not path.exists():
            write_atomically(path, text.encode())
    for subfolder in ("components", "patches"):
        (folder / subfolder).mkdir(exist_ok=True)
    return list(texts)
