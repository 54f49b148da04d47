"""Laying one table over another, as a manifest does with the one that it extends."""

from collections.abc import Sequence
from typing import Any

from rockbuild.model.errors import UsageError, suggest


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
    if not any(name == dotted for name, _, _ in entries):
        hint = suggest(dotted, [name for name, _, _ in entries], "give the whole key, as in gpu.exclude.gfx950")
        raise UsageError("unknown-key", f'nothing below sets "{dotted}"', where=where, hint=hint)
    for name, table, key in entries:
        if name == dotted:
            del table[key]


def _entries(table: dict[str, Any], above: str) -> list[tuple[str, dict[str, Any], str]]:
    """Only those of inner tables, since a key at the top may be required, and can be overridden."""
    found = [(above + key, table, key) for key in table] if above else []
    for key, value in table.items():
        found += _entries(value, f"{above}{key}.") if isinstance(value, dict) and key != "prebuilt" else []
    return found
