"""Format the closing summary of a build, and the tables of `plan` and `doctor`."""

from collections import Counter

from rockbuild.basics.units import format_duration
from rockbuild.model.findings import Finding
from rockbuild.model.outcome import Outcome
from rockbuild.ui.layout import Cell, sentences, table


def _status_counts(outcome: Outcome) -> str:
    """Return how many components have each status, as in "2 built, 5 cached"."""
    counts: Counter[str] = Counter(component.status for component in outcome.components.values())
    order = ("built", "pending", "cached", "skipped", "failed")
    return ", ".join(f"{counts[status]} {status}" for status in order if counts[status]) or "no components"


def build_summary(outcome: Outcome) -> list[str]:
    """Return the last lines of a build: what is out of date, what was checked, and the totals."""
    lines = []
    if outcome.out_of_date:
        lines.append(f"out of date, but not rebuilt: {', '.join(outcome.out_of_date)}; --dependents rebuilds them")
    if outcome.verified:
        lines.append(f"checked: {outcome.verified}")
    totals = _status_counts(outcome)
    if outcome.seconds:
        totals += f" in {format_duration(outcome.seconds)}"
    if outcome.ok:
        totals += f": {outcome.dist}"
    return [*sentences(lines), totals]


def plan_table(outcome: Outcome) -> list[str]:
    """Return a row for each component of a plan, followed by the totals."""
    rows: list[tuple[Cell, ...]] = [("COMPONENT", "STATUS", "TARGETS", "TIME", "REASON")]
    for name, component in outcome.components.items():
        targets = component.targets or "-"
        duration = format_duration(component.seconds) if component.seconds else "-"
        rows.append((name, component.status, targets, duration, component.reason))
    totals = _status_counts(outcome)
    if outcome.seconds:
        totals += f"; about {format_duration(outcome.seconds)}, or less if compiles are cached"
    return [*table(rows), *sentences([totals])]


def simulation_table(seconds_by_machines: dict[int, float]) -> list[str]:
    """Return the table of `plan --simulate`: how long the build takes on each number of machines."""
    rows = [(str(machines), format_duration(seconds)) for machines, seconds in seconds_by_machines.items()]
    return [
        "",
        "Estimated time with empty caches, not counting downloads and uploads:",
        *table([("MACHINES", "TIME"), *rows]),
    ]


def findings_table(findings: list[Finding]) -> list[str]:
    """Lay out `doctor`'s findings. A warning's hint stands below it, and an error's is printed with the error."""
    rows: list[tuple[str, str, str]] = []
    for finding in findings:
        rows.append((finding.subject, "FAILS" if finding.error else finding.status, finding.text))
        if finding.status == "warning":
            rows.append(("", "", f"hint: {finding.hint}"))
    return table(rows)
