"""Format the answer of `rockbuild why` as an indented list of causes."""

from collections.abc import Iterator

from rockbuild.operations.why import Cause, Explanation
from rockbuild.ui.layout import sentences

_HEADLINES = {
    "new": "will be built: this build folder has not built it yet, and the cache does not have it",
    "pending": "will be rebuilt:",
    "maybe": "will be rebuilt only if the output of a dependency changes:",
    "missing": "will be rebuilt: nothing changed, but the cached copy is missing or damaged",
    "switch": "will be replaced by a build from the cache:",
    "rebuilt": "is up to date. It last changed because:",
    "current": "is up to date, and has not been rebuilt in this build folder",
    "borrowed": "is not built here until you name it to `build`, or pass --no-against. It comes from:",
    "skipped": "is skipped:",
}
_MAX_CAUSES = 25


def explanation_lines(explanation: Explanation) -> list[str]:
    """Return a headline with the component's state, followed by its causes."""
    headline = f"{explanation.component} {_HEADLINES[explanation.state]}"
    return sentences([headline, *_cause_lines(explanation.causes, "  ")])


def _cause_lines(causes: list[Cause], indent: str) -> Iterator[str]:
    """Yield a line for each cause, with its own causes indented below it."""
    for cause in causes[:_MAX_CAUSES]:
        yield indent + _describe(cause)
        yield from _cause_lines(cause.causes, indent + "  ")
    if len(causes) > _MAX_CAUSES:
        yield f"{indent}and {len(causes) - _MAX_CAUSES} more; --json lists them all"


def _describe(cause: Cause) -> str:
    change = cause.change
    if change.kind == "reason":
        return change.name
    if change.kind == "pending dependency":
        return f"dependency {change.name} is to be built"
    if change.is_of_content and change.old and change.new:
        return f"{change}: {change.values}"
    return str(change)
