"""Where settings come from: flags, ROCKBUILD_* variables, what the build folder remembers, and rockbuild.toml."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rockbuild.model.errors import UsageError, suggest
from rockbuild.model.settings import Settings, is_manifest_path
from rockbuild.model.units import parse_size
from rockbuild.store.files import read_json, write_json

CONFIG_FORMAT = 1
CONFIG_FILE = "rockbuild.toml"
MAX_JOBS = 4096

_REMEMBERED = (
    *("targets", "manifest", "profile", "host", "host_path", "host_cmake", "overrides", "from_source"),
    *("cache_dir", "with_tests", "debug_info", "against", "develop"),
)
# These name things of one manifest, and are forgotten when the folder moves to another.
_OF_THE_MANIFEST = ("profile", "overrides", "from_source", "develop")

Values = dict[str, Any]


def _text(value: Any, folder: Path) -> str:
    if not isinstance(value, str):
        raise ValueError("expected text in quotes")
    return value.strip()


def _switch(value: Any, folder: Path) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f'"{value}" is neither true nor false')
    return word in ("1", "true", "yes", "on")


def _jobs(value: Any, folder: Path) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,9}\s*", str(value)) or not 1 <= int(value) <= MAX_JOBS:
        raise ValueError(f'"{value}" is not a number of jobs from 1 to {MAX_JOBS}')
    return int(value)


def _path(value: Any, folder: Path) -> str:
    if not _text(value, folder):
        raise ValueError("the path is empty")
    return os.path.abspath(folder / os.path.expanduser(str(value)))


def _manifest(value: Any, folder: Path) -> str:
    return _path(value, folder) if is_manifest_path(_text(value, folder)) else _text(value, folder)


def _words(value: Any, folder: Path) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(word for item in items for word in re.split(r"[,\s]+", _text(item, folder)) if word)


def _targets(value: Any, folder: Path) -> str:
    return ",".join(_text(item, folder) for item in (value if isinstance(value, list | tuple) else [value]))


def _mirrors(value: Any, folder: Path) -> tuple[str, ...]:
    items = [_text(item, folder) for item in value] if isinstance(value, list | tuple) else _words(value, folder)
    return tuple(item if "://" in item else Path(_path(item, folder)).as_uri() for item in items)


def _overrides(value: Any, folder: Path) -> dict[str, str]:
    if isinstance(value, dict):  # [set] with rocfft.OPTION = value, which TOML reads as nested tables
        from rockbuild.model.fields import cmake_value

        flat: dict[str, str] = {}
        for name, inner in value.items():
            nested = _overrides(inner, folder) if isinstance(inner, dict) else None
            flat |= {name: str(cmake_value(inner))} if nested is None else {f"{name}.{k}": v for k, v in nested.items()}
        return flat
    pairs = [str(item).partition("=") for item in (value if isinstance(value, list | tuple) else [value])]
    for name, equals, _ in pairs:
        if not equals or "." not in name:
            raise ValueError(f'"{name}" is not of the form COMPONENT.OPTION=VALUE')
    return {name.strip(): setting for name, _, setting in pairs}


_READERS: dict[str, Callable[[Any, Path], Any]] = {
    **dict.fromkeys(("build_dir", "cache_dir", "against"), _path),
    **dict.fromkeys(("profile", "host_path", "snapshot_url"), _text),
    **dict.fromkeys(("host", "host_cmake", "require_sandbox", "with_tests", "debug_info", "gpu"), _switch),
    **dict.fromkeys(("compiler_cache", "offline", "keep_going", "verify", "install_tools"), _switch),
    "manifest": _manifest,
    "targets": _targets,
    "overrides": _overrides,
    "from_source": _words,
    "mirrors": _mirrors,
    "jobs": _jobs,
    "memory": lambda value, folder: parse_size(str(value)),
}
_PUBLIC_NAMES = {name: {"overrides": "set", "mirrors": "mirror"}.get(name, name).replace("_", "-") for name in _READERS}
_BY_PUBLIC_NAME = {public: name for name, public in _PUBLIC_NAMES.items()} | {"mirrors": "mirrors"}


def _read(name: str, value: Any, folder: Path, where: Callable[[], str]) -> Any:
    try:
        return _READERS[name](value, folder)
    except ValueError as error:
        raise UsageError(
            "bad-setting", str(error), where=where(), hint="`rockbuild build --help` explains it"
        ) from None


def _from_file() -> Values:
    path = Path.cwd() / CONFIG_FILE
    if not path.exists():
        return {}
    from rockbuild.model.tomlfile import read_toml

    file = read_toml(path)
    values = {}
    for key, value in file.data.items():
        name = _BY_PUBLIC_NAME.get(key.replace("_", "-"))
        if name:
            values[name] = _read(name, value, path.parent, partial(file.where, key))
        elif (key, value) != ("format", CONFIG_FORMAT):
            hint = suggest(key, _BY_PUBLIC_NAME, "the keys are the long options of `rockbuild build --help`")
            raise UsageError("unknown-key", f'unknown setting "{key}"', where=file.where(key), hint=hint)
    return values


def _from_environment() -> Values:
    values = {}
    for public, name in _BY_PUBLIC_NAME.items():
        variable = "ROCKBUILD_" + public.upper().replace("-", "_")
        if text := os.environ.get(variable):
            values[name] = _read(name, text, Path.cwd(), partial(str, variable))
    return values


def _plain(value: Any) -> Any:
    """A value as it reads back from JSON."""
    return str(value) if isinstance(value, Path) else list(value) if isinstance(value, tuple) else value


def resolve_settings(flags: Mapping[str, Any]) -> Settings:
    """`flags` holds the options that were given, by their names in Settings, and may hold `unset` and `prebuilt`."""
    given = _from_environment()
    for name, value in flags.items():
        if name in _READERS:
            read = _read(name, value, Path.cwd(), partial(str, f"--{_PUBLIC_NAMES[name]}"))
            given[name] = given.get(name, {}) | read if name == "overrides" else read
    written = _from_file()
    build_dir = (written | given).get("build_dir", "build")

    state = read_json(config_path(Settings(build_dir=build_dir, cache_dir=Path())))
    if state.get("format", CONFIG_FORMAT) != CONFIG_FORMAT:
        raise UsageError("newer-format", f"{build_dir} was made by a newer rockbuild", hint="use another --build-dir")
    # The folder's memory outranks rockbuild.toml, except where that file has been edited since.
    seen = state.get("file", {})
    edited = {name for name in _READERS if _plain(written.get(name)) != seen.get(name)} if "file" in state else set()
    remembered = {name: value for name, value in state.get("settings", {}).items() if name not in edited}
    if (written | remembered | given).get("manifest") != state.get("settings", {}).get("manifest"):
        remembered = {name: value for name, value in remembered.items() if name not in _OF_THE_MANIFEST}

    earlier = written | remembered
    values = earlier | given
    # Changes accumulate, as they do in a CMake build folder.
    dropped = {name.casefold() for name in (*given.get("overrides", {}), *flags.get("unset", ()))}
    kept = {name: value for name, value in earlier.get("overrides", {}).items() if name.casefold() not in dropped}
    values["overrides"] = kept | given.get("overrides", {})
    from_source = dict.fromkeys([*earlier.get("from_source", ()), *given.get("from_source", ())])
    values["from_source"] = tuple(
        name for name in from_source if name not in map(str.casefold, flags.get("prebuilt", ()))
    )
    if flags.get("no_against"):
        values.pop("against", None)
    if given.get("require_sandbox") and "host" not in given:
        values["host"] = False
    return Settings(**values)


def config_path(settings: Settings) -> Path:
    return settings.state_dir / "config.json"


def remember(settings: Settings) -> None:
    state = {
        "format": CONFIG_FORMAT,
        "settings": {name: _plain(getattr(settings, name)) for name in _REMEMBERED},
        "file": {name: _plain(value) for name, value in _from_file().items() if name in _REMEMBERED},
    }
    if state != read_json(config_path(settings)):
        write_json(config_path(settings), state, indent=1)
