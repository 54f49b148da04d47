"""This module lays one TOML table over another, as a manifest does with the one that it extends."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rockbuild.basics.errors import UsageError, suggest


def merge(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    """Return `base` with `override` laid over it. Tables merge key by key, and any other value replaces the old."""
    merged = dict(base)
    for key, value in override.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


class _Entry(NamedTuple):
    """An entry is one key of an inner table. `dotted` is its whole name, such as build.options.NAME."""

    dotted: str
    table: dict[str, Any]
    key: str


def unset(dotted: str, layers: Sequence[dict[str, Any]], where: str) -> None:
    """Remove an entry of a table, such as build.options.NAME, from each layer that has it.

    If no entry has exactly that name, underscores and hyphens count as the same.
    """
    entries = [entry for layer in layers for entry in _entries(layer, "")]
    names = [entry.dotted for entry in entries]
    alike = [name for name in names if _hyphenated(name) == _hyphenated(dotted)]
    if not alike:
        hint = suggest(
            dotted,
            names,
            "name an entry of a table, as in options.NAME; other keys cannot be unset, so give them a new value",
        )
        raise UsageError(
            "unknown-key",
            f'cannot unset "{dotted}", since no recipe or extended manifest has that entry',
            where=where,
            hint=hint,
        )
    meant = dotted if dotted in alike else alike[0]
    for entry in entries:
        if entry.dotted == meant:
            del entry.table[entry.key]


def _hyphenated(key: str) -> str:
    return key.replace("_", "-")


def _entries(table: dict[str, Any], prefix: str) -> list[_Entry]:
    """Return the entries that can be unset in and below a table, whose own dotted name is `prefix`.

    Keys at the top are left out, since they may be required, and can be overridden. So are those of [prebuilt].
    """
    found = [_Entry(prefix + key, table, key) for key in table] if prefix else []
    for key, value in table.items():
        if isinstance(value, dict) and key != "prebuilt":
            found += _entries(value, f"{prefix}{key}.")
    return found
