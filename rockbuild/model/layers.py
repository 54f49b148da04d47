"""Laying one table over another, as a manifest does with the one that it extends."""

from collections.abc import Sequence
from typing import Any

from rockbuild.basics.errors import UsageError, suggest


def merge(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key; any other value replaces the one below it."""
    merged = dict(base)
    for key, value in override.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


def unset(dotted: str, layers: Sequence[dict[str, Any]], where: str) -> None:
    """Remove an entry of a table, such as build.options.NAME, from each layer that has it."""
    entries = [entry for layer in layers for entry in _entries(layer, "")]
    names = [name for name, _, _ in entries]
    meant = dotted if dotted in names else next((n for n in names if _hyphenated(n) == _hyphenated(dotted)), None)
    if meant is None:
        hint = suggest(dotted, names, "name an entry of a table, with dots; a key outside one can only be overridden")
        raise UsageError("unknown-key", f'no table below has the entry "{dotted}"', where=where, hint=hint)
    for name, table, key in entries:
        if name == meant:
            del table[key]


def _hyphenated(key: str) -> str:
    return key.replace("_", "-")


def _entries(table: dict[str, Any], above: str) -> list[tuple[str, dict[str, Any], str]]:
    """Only those of inner tables, since a key at the top may be required, and can be overridden."""
    found = [(above + key, table, key) for key in table] if above else []
    for key, value in table.items():
        found += _entries(value, f"{above}{key}.") if isinstance(value, dict) and key != "prebuilt" else []
    return found
