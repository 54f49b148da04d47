"""This module reads one setting's value, as it is given in a flag, a variable, a file or a keyword.

A *reader* takes a value and the folder that a relative path starts from. It returns the value in canonical form, or
raises ValueError. Reading a reader's own result again changes nothing.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rockbuild.basics.undecodable import UNDECODABLE, is_undecodable
from rockbuild.basics.units import parse_size
from rockbuild.model.options import option_text, option_value

MAX_JOBS = 4096
SYSTEM_PREFIX = "/usr"
_TRUE_WORDS = ("1", "true", "yes", "on")
_FALSE_WORDS = ("0", "false", "no", "off")
# This matches a URL, also after pathlib has dropped one of its slashes, or a place as scp and git write it.
_ELSEWHERE = re.compile(r"[A-Za-z][\w+.-]*:/|[\w.-]+@[\w.-]+:")


def is_manifest_path(reference: str) -> bool:
    """Say whether a value of --manifest is a path, rather than a release's name."""
    return os.sep in reference or reference.endswith((".toml", ".lock"))


def merge_entries(*layers: Any) -> dict[str, Any]:
    """Merge tables or lists into one table, in which a repeated name has its last value and its last position.

    The items of a list become names whose value is None.
    """
    entries: dict[str, Any] = {}
    for layer in layers:
        layer_entries = layer if isinstance(layer, Mapping) else dict.fromkeys(layer)
        for name, value in layer_entries.items():
            entries.pop(name, None)
            entries[name] = value
    return entries


def _items(value: Any) -> Iterable[Any]:
    """Return the items of a collection. Any other value is the only item."""
    if isinstance(value, list | tuple):
        return value
    return sorted(value) if isinstance(value, set) else [value]


def text(value: Any, folder: Path) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("expected text in quotes")
    if "\0" in str(value):
        raise ValueError("text cannot hold a NUL character")
    return str(value).strip()


def size(value: Any, folder: Path) -> int:
    return parse_size(str(value))


def switch(value: Any, folder: Path) -> bool:
    word = str(value).strip().lower()
    if word not in _TRUE_WORDS + _FALSE_WORDS:
        raise ValueError(f'"{value}" is neither true nor false')
    return word in _TRUE_WORDS


def jobs(value: Any, folder: Path) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,9}\s*", str(value)) or not 1 <= int(value) <= MAX_JOBS:
        raise ValueError(f'"{value}" is not a number of jobs from 1 to {MAX_JOBS}')
    return int(value)


def path(value: Any, folder: Path) -> str:
    """Read a path on this machine, and make it absolute."""
    if not text(value, folder):
        raise ValueError("the path is empty")
    if _ELSEWHERE.match(str(value).strip()):  # The message does not repeat it, since it may hold a password.
        raise ValueError("this takes a path on this machine, not a URL; put ./ before a path that only looks like one")
    return os.path.abspath(folder / os.path.expanduser(str(value)))


def manifest(value: Any, folder: Path) -> str:
    """Read a release's name, or the path of a manifest."""
    name = text(value, folder)
    return path(value, folder) if isinstance(value, os.PathLike) or is_manifest_path(name) else name


def words(value: Any, folder: Path) -> tuple[str, ...]:
    """Read a list of words, which commas or spaces may also separate."""
    return tuple(word for item in _items(value) for word in re.split(r"[,\s]+", text(item, folder)) if word)


def targets(value: Any, folder: Path) -> str:
    """Join a list of GPU targets with commas. `parse_targets` checks them later."""
    return ",".join(text(item, folder) for item in _items(value))


def mirrors(value: Any, folder: Path) -> tuple[str, ...]:
    """Read a list of mirrors as URLs. A folder becomes a file:// URL."""
    items = words(value, folder) if isinstance(value, str) else [text(item, folder) for item in _items(value)]
    return tuple(item if "://" in item else Path(path(item, folder)).as_uri() for item in items if item)


def overrides(value: Any, folder: Path) -> dict[str, str]:
    """Read --set, from COMPONENT.OPTION=VALUE texts or from a table."""
    pairs = _flattened(value) if isinstance(value, Mapping) else [str(item).partition("=") for item in _items(value)]
    for name, equals, setting in pairs:
        if is_undecodable(name + setting):
            raise ValueError("it is not UTF-8, so it could not be written to a lock file")
        if not equals or "." not in name:
            raise ValueError(f'"{name}" is not of the form COMPONENT.OPTION=VALUE')
    return merge_entries(*({name.strip(): setting} for name, _, setting in pairs))


def _flattened(tables: Mapping[str, Any], above: str = "") -> list[tuple[str, str, str]]:
    """Return the name, "=" and the value of each entry, as `str.partition` would split NAME=VALUE.

    Nested tables become dotted names, because TOML reads rocfft.OPTION = value as nested tables.
    """
    pairs = []
    for name, inner in tables.items():
        if isinstance(inner, Mapping):
            pairs += _flattened(inner, f"{above}{name}.")
        else:
            pairs.append((f"{above}{name}", "=", inner if isinstance(inner, str) else _option_text(name, inner)))
    return pairs


def _option_text(name: str, value: Any) -> str:
    """Write a value from a table as it would be typed after --set."""
    if value is None:
        raise ValueError(f'"{name}" has no value')
    if isinstance(value, list | tuple) and re.search(r"(^|[._-])flags$", name):
        return shlex.join(map(str, value))  # A recipe splits flags as a shell does.
    return option_text(option_value(value))


def prefix(value: Any, folder: Path) -> str:
    """Read an install prefix, which is an absolute path other than /."""
    given = "/" + os.path.normpath(os.path.expanduser(text(value, folder))).lstrip("/")
    if not text(value, folder).startswith(("/", "~/")) or given == "/":
        raise ValueError(f'"{value}" is not an absolute path below /')
    return _plain_path(given)


def libdir(value: Any, folder: Path) -> str:
    """Read a folder that is relative to the prefix."""
    given = os.path.normpath(text(value, folder))
    if given.startswith(("/", ".")) or " " in given:
        raise ValueError(f'"{value}" is not a folder within the prefix, such as lib64')
    return _plain_path(given)


def _plain_path(path: str) -> str:
    """Return the path, or refuse it if it has a character that is special to a build tool."""
    if awkward := re.search(rf"[;:$#%\"'\\|`\[\]{{}}=*?\x00-\x1f{UNDECODABLE}]", path):
        raise ValueError(f"CMake, run paths or package formats cannot take {awkward[0]!r} in this path")
    return path


def system(value: Any, folder: Path) -> dict[str, str]:
    """Read --system as a table of the prefix under which the host has each component."""
    if isinstance(value, Mapping):
        return {name: _plain_path(path(prefix, folder)) for name, prefix in value.items()}
    prefixes = {}
    for item in _items(value):
        for entry in text(item, folder).split(","):
            name, equals, prefix = entry.partition("=")
            prefixes[name.strip()] = _plain_path(path(prefix, folder)) if equals else SYSTEM_PREFIX
    return prefixes


def remote_cache(value: Any, folder: Path) -> str | None:
    """Read a remote cache's URL or folder. An empty value means that there is none."""
    place = text(value, folder)
    if not place:
        return None
    if "://" not in place:
        return path(place, folder)
    if place.startswith("file://"):
        return path(unquote(place.removeprefix("file://")), folder)
    if re.search(r"://[^/]*@|[?#]", place):  # The message does not repeat the URL.
        raise ValueError("a URL with credentials would reach logs; use AWS_ACCESS_KEY_ID or ROCKBUILD_REMOTE_TOKEN")
    if not re.match(r"(s3|https?)://[^/]", place):
        raise ValueError(f'"{place}" is not a folder, or an s3://, http:// or https:// URL')
    return place.rstrip("/")


def seconds(value: Any, folder: Path) -> float:
    if not re.fullmatch(r"\s*[0-9]{1,6}(\.[0-9]+)?(e-[0-9]+)?\s*", str(value)) or not float(value):
        raise ValueError(f'"{value}" is not a number of seconds')
    return float(value)


def epoch(value: Any, folder: Path) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,10}\s*", str(value)) or int(value) >= 1 << 32:
        raise ValueError(f'"{value}" is not a number of seconds since 1970')
    return int(value)


def table(value: Any, folder: Path) -> dict[str, str]:
    """Read a table of texts. A blank text becomes empty, and any other keeps the spaces around it."""
    if not isinstance(value, Mapping):
        raise ValueError("expected a table")
    return {name: str(each) if text(each, folder) else "" for name, each in value.items()}
