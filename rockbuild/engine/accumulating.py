"""--set, --from-source and --system add up over commands, as in a CMake build folder, until a flag undoes them."""

from collections.abc import Callable, Mapping
from typing import Any

Warn = Callable[[str], None]

# Each setting, with the flag that undoes an entry of it.
_UNDOING = {"overrides": "unset", "from_source": "prebuilt", "system": "no_system"}


def accumulated(
    earlier: Mapping[str, Any], given: Mapping[str, Any], flags: Mapping[str, Any], manifest: str, warn: Warn
) -> dict[str, Any]:
    set_again = {_folded(name) for name in given.get("overrides", {})}
    kept = {name: value for name, value in earlier.get("overrides", {}).items() if _folded(name) not in set_again}
    entries: dict[str, dict[str, Any]] = {
        "overrides": kept | given.get("overrides", {}),
        "from_source": dict.fromkeys([*earlier.get("from_source", ()), *given.get("from_source", ())]),
        "system": earlier.get("system", {}) | given.get("system", {}),
    }
    if undoings := [(setting, flag, each) for setting, flag in _UNDOING.items() for each in flags.get(flag, ())]:
        canonical = _canonical_in(manifest)
        for setting, flag, undone in undoings:
            matches = [name for name in entries[setting] if canonical(name) == canonical(undone)]
            if not matches and entries[setting]:  # no error, so that a command can be repeated
                warn(f"--{flag.replace('_', '-')} {undone} matches none of: {', '.join(entries[setting])}")
            for name in matches:
                del entries[setting][name]
    return entries | {"from_source": tuple(entries["from_source"])}


def _folded(text: str) -> str:
    """Case matters to CMake's variables, and not to components."""
    component, dot, option = text.partition(".")
    return component.casefold() + dot + option


def _canonical_in(manifest: str) -> Callable[[str], str]:
    """Gives COMPONENT or COMPONENT.OPTION in one spelling."""
    from rockbuild.model.release import load_release

    release = load_release(manifest)

    def canonical(text: str) -> str:
        spelling, dot, option = text.partition(".")
        return _folded(f"{release.lookup(spelling) or spelling}{dot}{option}")

    return canonical
