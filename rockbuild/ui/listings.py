"""Format the answer of `rockbuild list`: an overview of a release, or all that is known of some components."""

from collections.abc import Iterator, Sequence
from typing import Any

from rockbuild.basics.units import MIB, format_duration, format_size
from rockbuild.ui.layout import Cell, table, table_width, wrap

# These say how far a component's pinned version has been tested, from least to most.
_LEVELS = {
    "never built": "nobody has recorded a build of this version, so it may fail",
    "built": "it was built, and its files were checked",
    "loaded": "it was built, and its test programs ran without a GPU",
    "simulated": "it was built, and its GPU checks passed on a simulated GPU",
    "hardware": "it was built, and its GPU checks passed on a real GPU",
}
_KINDS = {"develop": "built from your checkout", "prebuilt": "prebuilt", "per_target": "built per GPU target"}


def listing_lines(listing: dict[str, Any]) -> list[str]:
    """Return the overview of the document that `list --json` prints: its components, profiles and notes."""
    components = listing["components"]
    rows = [(name, each["version"] or "-", _level(each), each["summary"]) for name, each in components.items()]
    levels = {_level(each) for each in components.values()}
    sections: dict[str, Sequence[tuple[str, Cell]]] = {
        "TESTED": [(level, meaning) for level, meaning in _LEVELS.items() if level in levels],
        "PROFILE": _profile_rows(components),
        "KIND": _kind_rows(components),
        "COMPONENT": [(name, note) for name, each in components.items() for note in _notes(each)],
    }
    second_headings = {"TESTED": "MEANS", "PROFILE": "BUILDS", "KIND": "COMPONENTS", "COMPONENT": "NOTE"}

    lines = wrap([f"{listing['release']}: {listing['summary'] or listing['version']}", ""], table_width())
    lines += table([("COMPONENT", "VERSION", "TESTED", "SUMMARY"), *rows])
    for heading, section in sections.items():
        if section:
            lines += ["", *table([(heading, second_headings[heading]), *section])]
    return [*lines, "", "To see more about a component, add its name to this command."]


def component_lines(listing: dict[str, Any]) -> list[str]:
    """Return a block of facts for each component of the document that `list --json` prints."""
    lines = []
    for name, component in listing["components"].items():
        lines += ["", *table([("component", name), *((label, fact) for label, fact in _facts(component) if fact)])]
    return lines[1:]


def _level(component: dict[str, Any]) -> str:
    """Say in a word or two how far a component was tested, or return "-" if no record applies to it."""
    record = component["proof"]
    if record is None:
        return "-" if component["proven"] is None else "never built"
    return next((level for level in ("hardware", "simulated", "loaded") if record[level]), "built")


def _notes(component: dict[str, Any]) -> list[str]:
    return [component[key] for key in ("note", "evidence") if component[key]]


def _kind(component: dict[str, Any]) -> str | None:
    """Say how a component is built. Most are built once for all GPU targets, and have no kind."""
    return next((kind for key, kind in _KINDS.items() if component[key]), None)


def _profile_rows(components: dict[str, Any]) -> list[tuple[str, Cell]]:
    members: dict[str, list[str]] = {}
    for name, component in components.items():
        for profile in component["profiles"]:
            members.setdefault(profile, []).append(name)
    return sorted(members.items())


def _kind_rows(components: dict[str, Any]) -> list[tuple[str, Cell]]:
    members = {kind: [name for name, each in components.items() if _kind(each) == kind] for kind in _KINDS.values()}
    return [(kind, names) for kind, names in members.items() if names]


def _facts(component: dict[str, Any]) -> Iterator[tuple[str, Cell | None]]:
    """Yield each fact about a component with its label. A fact that does not apply is empty."""
    yield "summary", component["summary"]
    yield "version", component["version"]
    yield "license", component["license"]
    yield "kind", _kind(component) or "built once for all GPU targets"
    yield "checkout", component["develop"] and str(component["develop"])
    yield "profiles", component["profiles"]
    yield "needs", list(component["depends"])
    for note in _notes(component):
        yield "note", note
    yield "tested", _LEVELS.get(_level(component))
    if record := component["proof"]:
        yield "built for", record["targets"]
        yield "built with", "--host" if record["host"] else None
        yield "simulated GPUs", record["simulated"]
        yield "real GPUs", record["hardware"]
        if record["cpu_seconds"] is not None and record["job_mib"] is not None:
            yield "CPU time", format_duration(record["cpu_seconds"])
            yield "memory", f"{format_size(record['job_mib'] * MIB)} for its largest job"
