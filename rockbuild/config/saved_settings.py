"""This module keeps the settings that a build folder saves from one command to the next, in .rockbuild/config.json.

The functions call that file's content the *record*. It has these keys:

    format      The version of the record.
    settings    The value of each setting that has the trait SAVED.
    file        What rockbuild.toml said of those settings at the time, so that an edit to it can be noticed.
    file-path   Where that rockbuild.toml was.
    by-api      True if a caller of the Python API wrote the record.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rockbuild.basics.errors import UsageError
from rockbuild.basics.urls import public_url
from rockbuild.config.accumulating import UNDO_FLAGS, Warn, without_entries
from rockbuild.config.config_file import CONFIG_FORMAT, config_file_path, read_config_file
from rockbuild.model.declaration import Trait
from rockbuild.model.settings import OPTIONS, Settings, SettingValues, json_value, settings_with
from rockbuild.model.values import merge_entries
from rockbuild.store.files import read_json, write_atomically, write_json

_SAVED = settings_with(Trait.SAVED)

_Record = Mapping[str, Any]


class SavedSettingsChanged(Exception):
    """Another run changed the saved settings after this one had read them, so the command must start again."""


def saved_settings_path(settings: Settings) -> Path:
    return settings.folders.state / "config.json"


def settings_for_folder(build_dir: Path) -> Settings:
    """Return settings that serve only to find the files of a build folder."""
    return Settings(build_dir=build_dir, cache_dir=Path())


def developed_in(build_dir: Path) -> dict[str, str]:
    """Return the checkout of each component that a build folder develops."""
    record = read_json(saved_settings_path(settings_for_folder(build_dir)))
    return dict(record.get("settings", {}).get("develop", {}))


def require_saved_settings_unchanged(settings: Settings) -> None:
    """Raise SavedSettingsChanged if the record has changed since `settings` were made from it.

    Call this only while holding the build folder's file lock.
    """
    origin = settings.origin
    if not origin or origin.build_dir != settings.build_dir:
        return
    if origin.saved != read_json(saved_settings_path(settings)):
        raise SavedSettingsChanged


def applicable_saved_settings(
    record: _Record, build_dir: Path, from_file: SettingValues, given: SettingValues, warn: Warn
) -> SettingValues:
    """Return the saved settings that still apply to this command.

    A saved setting outranks rockbuild.toml, unless its entry there has been edited since it was saved. Settings that
    name things of one manifest are dropped when the manifest changes. `given` holds the flags and variables.
    """
    if record.get("format", CONFIG_FORMAT) != CONFIG_FORMAT:
        raise UsageError("newer-format", f"{build_dir} was made by a newer rockbuild", hint="use another --build-dir")
    edited = _edited_in_config_file(record, from_file)
    outranked = edited - UNDO_FLAGS.keys()
    recorded = record.get("settings", {})
    saved = {name: value for name, value in recorded.items() if name in _SAVED and name not in outranked}
    last_manifest = recorded.get("manifest")
    if "bundle" in edited and _bundle_edit_replaces_manifest(recorded, from_file):
        saved.pop("manifest", None)

    bundle = saved.get("bundle")
    if bundle and not os.path.exists(bundle) and "bundle" not in given:
        del saved["bundle"]  # What it held is in the cache by now.
        if saved.get("manifest") == bundle:
            last_manifest = str(_bundle_lockfile_path(Path(build_dir)))
            saved["manifest"] = last_manifest

    if (from_file | saved | given).get("manifest") != last_manifest:
        return _for_another_manifest(saved, warn)
    # Where entries add up, an edit replaces only the file's own entries. Those that commands added stay.
    for name in edited & UNDO_FLAGS.keys() & saved.keys():
        added_by_commands = without_entries(saved[name], record["file"].get(name) or (), last_manifest)
        saved[name] = merge_entries(added_by_commands, from_file.get(name, ()))
    return saved


def _bundle_edit_replaces_manifest(recorded: SettingValues, from_file: SettingValues) -> bool:
    """Say whether the saved manifest lapses, given that `bundle` in rockbuild.toml has been edited.

    A bundle is also the manifest, unless the file names one. So a new bundle replaces the saved manifest, as --bundle
    does, and a deleted one takes its manifest with it.
    """
    if "manifest" in from_file:
        return False
    if "bundle" in from_file:
        bundle: str = os.path.realpath(from_file["bundle"])
        return bool(recorded.get("manifest") != bundle)
    return recorded.get("manifest") == recorded.get("bundle")


def _edited_in_config_file(record: _Record, from_file: SettingValues) -> set[str]:
    """Return the settings whose entry in rockbuild.toml has changed since the record was written."""
    if "file" not in record:
        return set()
    # If the command is typed in another folder, an entry that is absent here has not been deleted.
    compared = from_file if _config_file_is_elsewhere(record) else OPTIONS
    return {name for name in compared if json_value(from_file.get(name)) != record["file"].get(name)}


def _config_file_is_elsewhere(record: _Record) -> bool:
    """Say whether the recorded rockbuild.toml still exists, in a folder other than the current one."""
    path = record.get("file-path")
    return isinstance(path, str) and path != str(config_file_path()) and os.path.exists(path)


def _for_another_manifest(saved: SettingValues, warn: Warn) -> SettingValues:
    """Drop the settings that belong to the former manifest, and warn of lost checkouts and overrides."""
    lost = [*saved.get("develop", ()), *saved.get("overrides", ())]
    if lost:
        warn(f"the manifest has changed, so your earlier `develop` or --set for {', '.join(lost)} no longer applies")
    return {name: value for name, value in saved.items() if name not in settings_with(Trait.PER_MANIFEST)}


def save_settings(settings: Settings) -> None:
    """Save the settings in their build folder, for later commands.

    The Python API does not read what commands have saved, so it does not overwrite that either.
    """
    before = read_json(saved_settings_path(settings))
    by_api = settings.origin is None
    if by_api and before and not before.get("by-api"):
        return
    if str(settings.bundle) == settings.manifest:
        from rockbuild.model.tomlfile import read_toml

        lockfile = read_toml(Path(settings.manifest))
        write_atomically(_bundle_lockfile_path(settings.build_dir), lockfile.text.encode())
    record = {
        "format": CONFIG_FORMAT,
        "settings": _as_saved({name: getattr(settings, name) for name in _SAVED}),
        **_config_file_keys(before),
    }
    if by_api:
        record["by-api"] = True
    if record != before:
        write_json(saved_settings_path(settings), record, indent=1)


def _bundle_lockfile_path(build_dir: Path) -> Path:
    """Return where a build folder keeps a copy of its bundle's lockfile, so that it works without the bundle."""
    return settings_for_folder(build_dir).folders.state / "bundle.lock"


def _config_file_keys(before: _Record) -> dict[str, Any]:
    """Return "file" and "file-path" for a new record.

    They stay as in `before` if the command is typed away from the recorded rockbuild.toml, or if the one here is bad.
    """
    path = config_file_path()
    if path.exists() or not _config_file_is_elsewhere(before):
        with contextlib.suppress(UsageError):  # A caller of the API has no use for the file, so it may be bad.
            values = _as_saved({name: value for name, value in read_config_file().items() if name in _SAVED})
            return {"file": values, "file-path": str(path)} if values else {"file": values}
    return {key: before[key] for key in ("file", "file-path") if key in before}


def _as_saved(values: SettingValues) -> SettingValues:
    """Return the values as JSON holds them. The mirrors are left out if one of them has a password."""
    saved = {name: json_value(value) for name, value in values.items()}
    if any(url != public_url(url) for url in values.get("mirrors", ())):
        del saved["mirrors"]
    return saved
