"""The answer to `why`, as an indented list of causes."""

from collections.abc import Iterator

from rockbuild.operations.why import Cause, Explanation

_HEADLINES = {
    "new": "will be built: this build folder has not built it yet, and the cache has no result for it",
    "pending": "will be rebuilt:",
    "maybe": "will be rebuilt only if the output of a dependency changes:",
    "missing": "will be rebuilt: nothing changed, but its result is missing from the cache, or damaged",
    "switch": "will be replaced by a result from the cache:",
    "rebuilt": "is up to date. It last changed because:",
    "current": "is up to date, and has not been rebuilt in this build folder",
    "borrowed": "is not built here until you name it to `build`, or pass --no-against. It comes from:",
    "skipped": "is skipped:",
}
_MOST_CAUSES = 25


def explanation_lines(explanation: Explanation) -> list[str]:
    return [f"{explanation.component} {_HEADLINES[explanation.state]}", *_lines(explanation.causes, "  ")]


def _lines(causes: list[Cause], indent: str) -> Iterator[str]:
    for cause in causes[:_MOST_CAUSES]:
        change = cause.change
        if change.kind == "reason":
            yield indent + change.name
        elif change.kind == "pending dependency":
            yield f"{indent}dependency {change.name} is to be built"
        else:
            yield f"{indent}{change}" + (
                f": {change.values}" if change.is_of_content and change.old and change.new else ""
            )
        yield from _lines(cause.causes, indent + "  ")
    if len(causes) > _MOST_CAUSES:
        yield f"{indent}and {len(causes) - _MOST_CAUSES} more; --json lists them all"
