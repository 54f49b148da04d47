"""This module makes a command's Settings from the places where a setting can be given.

From the highest rank to the lowest, these are flags, ROCKBUILD_* variables, the build folder's saved settings,
rockbuild.toml and the defaults. A lockfile's settings rank just above or below the saved ones.
"""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.config.accumulating import Warn, accumulate
from rockbuild.config.config_file import SETTING_OF_KEY, config_file_path, read_config_file
from rockbuild.config.saved_settings import applicable_saved_settings, saved_settings_path, settings_for_folder
from rockbuild.model.declaration import Trait
from rockbuild.model.settings import (
    OPTIONS,
    SETTINGS,
    Origin,
    Settings,
    SettingValues,
    checked_bundle,
    default_of,
    json_value,
    settings_with,
)
from rockbuild.model.values import is_manifest_path, merge_entries
from rockbuild.store.files import read_json

_LOCKED = settings_with(Trait.LOCKED)


def resolve_settings(flags: Mapping[str, Any], warn: Warn = lambda message: None) -> Settings:
    """Return the settings of a command.

    `flags` holds the options that were typed, by their names in Settings. It may also hold options that undo others,
    such as "unset".
    """
    from_file = read_config_file()
    given = _from_flags_and_environment(flags, from_file)
    folder = settings_for_folder((from_file | given).get("build_dir", default_of("build_dir")))
    record = read_json(saved_settings_path(folder))
    saved = applicable_saved_settings(record, folder.build_dir, from_file, given, warn)
    if "bundle" in from_file and "manifest" not in from_file | saved | given:
        bundle = checked_bundle(from_file["bundle"])
        from_file = from_file | {"bundle": bundle, "manifest": bundle}
    chosen_by_user = from_file | saved | given
    manifest = chosen_by_user.get("manifest", str(default_of("manifest")))
    locked = locked_settings(manifest)

    # Naming a lockfile asks for what it holds. In later commands, the build folder's changes to that last.
    newly_named = "manifest" in given or "manifest" not in saved
    earlier = from_file | saved | locked if newly_named else from_file | locked | saved
    accumulated = accumulate(earlier, given, flags, manifest, warn)
    values = earlier | given | accumulated | {"manifest": manifest}

    if values.get("env_flags") or "env_flags" in given:
        values.pop("host_flags", None)  # The user's choice replaces the flags that a lockfile holds.
    if flags.get("no_against"):
        values.pop("against", None)
    if given.get("require_sandbox") and "host" not in given:
        values["host"] = False
    refuse_unasked_host(Path(manifest), values, is_asked=bool(chosen_by_user.get("host")))

    origin = Origin(folder.build_dir, saved=record, flags=frozenset(flags), given=frozenset({*flags, *given}))
    settings = Settings(**values, origin=origin)
    if "host_cmake" in flags:
        settings.require_host_for_host_cmake()
    return settings


def _from_flags_and_environment(flags: Mapping[str, Any], from_file: SettingValues) -> SettingValues:
    """Return the checked settings that flags and variables give. A bundle is also the manifest, unless one is named."""
    given = _from_environment()
    for name, typed in flags.items():
        if name in OPTIONS:
            value = SETTINGS[name].read(typed, Path.cwd(), partial(str, f"--{OPTIONS[name]}"))
            given[name] = merge_entries(given.get(name, {}), value) if name == "overrides" else value
    if "bundle" in given:
        given["bundle"] = checked_bundle(given["bundle"])
        if "manifest" not in from_file | given:
            given["manifest"] = given["bundle"]
    return given


def _from_environment() -> SettingValues:
    values = {}
    for key, name in SETTING_OF_KEY.items():
        variable = "ROCKBUILD_" + key.upper().replace("-", "_")
        text = os.environ.get(variable)
        if text or (text == "" and Trait.MAY_BE_EMPTY in SETTINGS[name].traits):
            values[name] = SETTINGS[name].read(text, Path.cwd(), partial(str, variable))
    if epoch := os.environ.get("SOURCE_DATE_EPOCH"):
        values["epoch"] = SETTINGS["epoch"].read(epoch, Path.cwd(), partial(str, "SOURCE_DATE_EPOCH"))
    return values


def locked_settings(manifest: str) -> SettingValues:
    """Return the settings that a lockfile or bundle was built with. Any other manifest has none."""
    if manifest.endswith(".toml") or not is_manifest_path(manifest) or not os.path.isfile(manifest):
        return {}
    from rockbuild.model.tomlfile import read_toml

    file = read_toml(Path(manifest))
    table = file.data.get("settings")
    if not isinstance(table, dict):
        return {}
    values = {name: default_of(name) for name in settings_with(Trait.RESET_BY_LOCK)}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in _LOCKED:
            hint = suggest(name, _LOCKED, "a newer rockbuild may have written it")
            raise UsageError("unknown-key", f'unknown setting "{key}"', where=file.where("settings", key), hint=hint)
        values[name] = SETTINGS[name].read(value, file.path.parent, partial(file.where, "settings", key))
    values["targets"] = values.get("targets") or default_of("targets")
    return values


def settings_to_lock(settings: Settings, targets: tuple[str, ...]) -> SettingValues:
    """Return the [settings] table of a lockfile, which `locked_settings` reads back."""
    values = {name: getattr(settings, name) for name in _LOCKED}
    values |= {"targets": targets, "from_source": sorted(settings.from_source), "epoch": settings.effective_epoch}
    table = {}
    for name, value in values.items():
        is_implied = Trait.RESET_BY_LOCK in SETTINGS[name].traits and value == default_of(name)
        if not is_implied and value is not None:  # TOML has no null.
            table[name.replace("_", "-")] = json_value(value)
    return table


def refuse_unasked_host(lockfile: Path, values: Mapping[str, Any], *, is_asked: bool) -> None:
    """Raise an error if a lockfile's settings would turn --host on, which only the user may choose."""
    if values.get("host") and not is_asked:
        hint = (
            "pass --host if you trust its build commands to run on this machine, "
            "or --require-sandbox to build it in the sandbox, which gives different files"
        )
        raise UsageError("lock-needs-host", f"{lockfile} was made with --host, which has no sandbox", hint=hint)


def files_read(settings: Settings) -> list[Path]:
    """Return the files that may have decided the settings, apart from the manifest and the saved settings."""
    record: Any = settings.origin.saved if settings.origin else {}
    others: list[Any] = [record.get("file-path"), record.get("settings", {}).get("bundle"), settings.bundle]
    config_file = config_file_path()
    if config_file.exists():
        from rockbuild.model.tomlfile import read_toml

        # Any text in the file may be the path of a link, which can later point elsewhere.
        texts = [value for value in read_toml(config_file).data.values() if isinstance(value, str)]
        others += map(os.path.expanduser, texts)
    return [config_file, *(Path.cwd() / path for path in others if path)]
