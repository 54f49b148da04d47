"""Reading one setting's value, as typed in a flag, a variable or a file."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rockbuild.basics.errors import UsageError
from rockbuild.basics.undecodable import UNDECODABLE, is_undecodable
from rockbuild.basics.units import parse_size
from rockbuild.config.accumulating import added_up
from rockbuild.model.settings import SYSTEM_PREFIX, is_manifest_path

MAX_JOBS = 4096


def _text(value: Any, folder: Path) -> str:
    if not isinstance(value, str):
        raise ValueError("expected text in quotes")
    if "\0" in value:
        raise ValueError("text cannot hold a NUL character")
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
            if isinstance(inner, dict):
                flat |= {f"{name}.{key}": each for key, each in _overrides(inner, folder).items()}
            elif isinstance(inner, list) and re.search(r"(^|[._-])flags$", name):  # words, not a CMake list
                flat[name] = shlex.join(map(str, inner))
            else:
                flat[name] = str(cmake_value(inner))
        return flat
    pairs = [str(item).partition("=") for item in (value if isinstance(value, list | tuple) else [value])]
    for name, equals, setting in pairs:
        if is_undecodable(name + setting):
            raise ValueError("it is not UTF-8, and a lock could not hold it")
        if not equals or "." not in name:
            raise ValueError(f'"{name}" is not of the form COMPONENT.OPTION=VALUE')
    return added_up(*({name.strip(): setting} for name, _, setting in pairs))


def _prefix(value: Any, folder: Path) -> str:
    path = "/" + os.path.normpath(os.path.expanduser(_text(value, folder))).lstrip("/")
    if not _text(value, folder).startswith(("/", "~/")) or path == "/":
        raise ValueError(f'"{value}" is not an absolute path below /')
    return _plain_path(path)


def _libdir(value: Any, folder: Path) -> str:
    path = os.path.normpath(_text(value, folder))
    if path.startswith(("/", ".")) or " " in path:
        raise ValueError(f'"{value}" is not a folder within the prefix, such as lib64')
    return _plain_path(path)


def _plain_path(path: str) -> str:
    if awkward := re.search(rf"[;:$#%\"'\\|`\[\]{{}}=*?\x00-\x1f{UNDECODABLE}]", path):
        raise ValueError(f"CMake, run paths or package formats cannot take {awkward[0]!r} in this path")
    return path


def _system(value: Any, folder: Path) -> dict[str, str]:
    if isinstance(value, dict):
        return {name: _plain_path(_path(prefix, folder)) for name, prefix in value.items()}
    prefixes = {}
    for item in value if isinstance(value, list | tuple) else [value]:
        for entry in _text(item, folder).split(","):
            name, equals, prefix = entry.partition("=")
            prefixes[name.strip()] = _plain_path(_path(prefix, folder)) if equals else SYSTEM_PREFIX
    return prefixes


def _remote_cache(value: Any, folder: Path) -> str | None:
    text = _text(value, folder)
    if "://" not in text or text.startswith("file://"):
        return _path(unquote(text[7:]) if "://" in text else text, folder) if text else None
    if re.search(r"://[^/]*@|[?#]", text):  # the message does not repeat it
        raise ValueError("a URL with credentials would reach logs; use AWS_ACCESS_KEY_ID or ROCKBUILD_REMOTE_TOKEN")
    if not re.match(r"(s3|https?)://[^/]", text):
        raise ValueError(f'"{text}" is not a folder, or an s3://, http:// or https:// URL')
    return text.rstrip("/")


def _seconds(value: Any, folder: Path) -> float:
    if not re.fullmatch(r"\s*[0-9]{1,6}(\.[0-9]+)?\s*", str(value)) or not float(value):
        raise ValueError(f'"{value}" is not a number of seconds')
    return float(value)


def _epoch(value: Any, folder: Path) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,10}\s*", str(value)) or int(value) >= 1 << 32:
        raise ValueError(f'"{value}" is not a number of seconds since 1970')
    return int(value)


def _host_flags(value: Any, folder: Path) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError("expected a table")
    return {name: _text(flags, folder) for name, flags in value.items()}


_READERS: dict[str, Callable[[Any, Path], Any]] = {
    **dict.fromkeys(("build_dir", "cache_dir", "against", "bundle", "sign_key", "tls"), _path),
    **dict.fromkeys(("profile", "host_path", "snapshot_url", "cluster"), _text),
    **dict.fromkeys(("host", "host_cmake", "require_sandbox", "with_tests", "debug_info", "gpu"), _switch),
    **dict.fromkeys(("compiler_cache", "offline", "keep_going", "verify", "install_tools"), _switch),
    **dict.fromkeys(("bundle_libraries", "env_flags", "push"), _switch),
    "system": _system,
    "prefix": _prefix,
    "libdir": _libdir,
    "manifest": _manifest,
    "targets": _targets,
    "overrides": _overrides,
    "from_source": _words,
    "mirrors": _mirrors,
    "jobs": _jobs,
    **dict.fromkeys(("memory", "cache_limit"), lambda value, folder: parse_size(str(value))),
    "remote_cache": _remote_cache,
    "remote_timeout": _seconds,
    "trust": _words,
}
# These have no option of their own. They come from the usual variables, or from a lock.
_INDIRECT = {"epoch": _epoch, "host_flags": _host_flags}
PUBLIC_NAMES = {name: {"overrides": "set", "mirrors": "mirror"}.get(name, name).replace("_", "-") for name in _READERS}
BY_PUBLIC_NAME = {public: name for name, public in PUBLIC_NAMES.items()} | {"mirrors": "mirrors"}


def read_value(name: str, value: Any, folder: Path, where: Callable[[], str]) -> Any:
    try:
        return (_READERS | _INDIRECT)[name](value, folder)
    except ValueError as error:
        raise UsageError(
            "bad-setting", str(error), where=where(), hint="`rockbuild build --help` explains it"
        ) from None
