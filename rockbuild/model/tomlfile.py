"""This module reads TOML as editors save it, and finds the line of any value in it."""

import bisect
import codecs
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from rockbuild.basics.errors import UsageError
from rockbuild.model.bundle import LOCK_MEMBER, is_bundle, member_of

MAX_BYTES = 4 << 20
MAX_NESTING = 32

_ONE_LINE_STRING = r""" "(?:[^"\\\n]|\\.)*" | '[^'\n]*' """
_LONG_STRING = r""" "{3}(?:\\.|[^\\])*?"{3,5} | '{3}.*?'{3,5} """
_TOKEN = re.compile(rf"{_LONG_STRING} | {_ONE_LINE_STRING} | \#[^\n]* | [][{{}}\n]", re.X | re.S)
_KEY_PART = rf"(?: [\w-]+ | {_ONE_LINE_STRING} ) [ \t]* \. [ \t]*"
_LONG_KEY = re.compile(rf"(?: ^ | [{{,] ) [ \t\[]* (?:{_KEY_PART}){{{MAX_NESTING}}}", re.X | re.M)

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class TomlFile:
    """This is a parsed TOML file. It keeps its text, so that an error can name a line."""

    path: Path
    text: str
    data: dict[str, Any]
    inside: KeyPath = ()  # This is set if one table stands for a file of its own, as a recipe in a lockfile does.

    def where(self, *keys: str | int) -> str:
        """Return "file:line" of the value at `keys`, or of the nearest table around it."""
        keys = (*self.inside, *keys)
        while keys and _lookup(self.data, keys) is None:
            keys = keys[:-1]
        return f"{display_path(self.path)}:{self._line(keys) if keys else 1}"

    def has(self, *keys: str | int) -> bool:
        return _lookup(self.data, (*self.inside, *keys)) is not None

    def _line(self, keys: KeyPath) -> int:
        """Return the number of the line that defines a value.

        No TOML library reports positions, so this bisects for the shortest start of the file that defines the value.
        It then looks for the key, or for a list's item, in the last statement of that start.
        """
        lines = self.text.split("\n")
        ends = [0, *_statement_ends(self.text)]

        def defines(count: int) -> bool:
            return _lookup(tomllib.loads("\n".join(lines[:count])), keys) is not None

        at = bisect.bisect_left(ends, True, key=defines)
        needle = keys[-1] if isinstance(keys[-1], str) else f'"{_lookup(self.data, keys)}"'
        statement = range(ends[at - 1] + 1, ends[at] + 1)
        return next((number for number in statement if needle in lines[number - 1]), statement[0])


def _statement_ends(text: str) -> Iterator[int]:
    """Yield the numbers of the lines of valid TOML that end outside every string and bracket."""
    depth = 0
    line = 1
    for token in _TOKEN.findall(text + "\n"):
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
        elif token == "\n" and not depth:
            yield line
        line += token.count("\n")


def _lookup(value: Any, keys: KeyPath) -> Any:
    """Return the value at `keys`, or None. A key with hyphens also finds its spelling with underscores."""
    for key in keys:
        if isinstance(value, dict) and isinstance(key, str):
            value = value.get(key, value.get(key.replace("-", "_")))
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return None
    return value


def display_path(path: Path) -> str:
    """Return a path for a message: relative if it is below the current folder, and otherwise as it is."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def read_toml(path: Path) -> TomlFile:
    """Read a TOML file, or the lockfile in an offline bundle. Raise UsageError if it is bad, too large or too deep."""
    name = display_path(path)
    text = _read_text(path, name)
    return TomlFile(path, text, _parse(text, name))


@lru_cache(maxsize=128)  # Under --watch, each build reads the same recipes. Nothing may change what this returns.
def _parse(text: str, name: str) -> dict[str, Any]:
    """Return the tables of a TOML text. `name` is that of its file, for an error."""
    too_deep = UsageError("too-deep", f"values nest more than {MAX_NESTING} deep", where=name, hint="flatten them")
    if _LONG_KEY.search(text):
        raise too_deep
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise _syntax_error(error, name, text) from None
    if _depth(data) > MAX_NESTING:
        raise too_deep
    return data


def _read_text(path: Path, name: str) -> str:
    """Return a file's text with Unix line ends. It may be UTF-8, or UTF-16 with a byte order mark."""
    try:
        with member_of(path, LOCK_MEMBER) if is_bundle(path) else path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1) if stream else b""
    except OSError as error:
        raise UsageError("unreadable", f"cannot read {name}: {error.strerror}", hint="check the path") from None
    if len(raw) > MAX_BYTES:
        raise UsageError("too-large", f"the file is over {MAX_BYTES >> 20} MiB", where=name, hint="split it")
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return re.sub(r"\r\n?", "\n", raw.decode(encoding))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError("encoding", "this is not UTF-8", where=f"{name}:{line}", hint="save it as UTF-8") from None


def _depth(value: Any) -> int:
    """Return how deep tables and lists nest in a value."""
    if not isinstance(value, dict | list):
        return 0
    children = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, children), default=0)


def _syntax_error(error: ValueError, name: str, text: str) -> UsageError:
    """Turn an error of tomllib into one that shows the line and guesses at the cause.

    Before Python 3.14, tomllib gives the position only in its message.
    """
    lines = text.rstrip("\n").split("\n")
    position = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)", str(error))
    number = min(int(position[1]), len(lines)) if position and position[1] else len(lines)
    line = lines[number - 1]
    hint = 'text goes in double quotes, as in version = "6.4.3", and each key may appear only once'
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        hint = 'the line has typographic quotes; use straight ones (")'
    elif re.search("[\u00a0\u200b\u3000\ufeff]", line):
        hint = "the line has a no-break or invisible space; retype its spaces"
    elif "\0" in line:
        hint = "the file looks like UTF-16; save it as UTF-8"
    message = str(error)[: position.start()] if position else str(error)
    return UsageError("syntax", f"not valid TOML: {message}", where=f"{name}:{number}", hint=hint, details=[line[:200]])
