"""Word what a run of `nightly` did, for people and as JSON."""

from collections.abc import Iterator
from typing import Any

from rockbuild.operations.nightly.options import FamilyResult, NightlyReport

# The result of a whole night is the first of these that one of its families has.
_RESULTS = ("failed", "missing", "published", "built", "resolved", "unchanged")


def nightly_document(report: NightlyReport) -> dict[str, Any]:
    """Return what --json prints. The keys of a night's only family are also at the top level."""
    families = {label: _family_document(result) for label, result in report.families.items()}
    results = [result.result for result in report.families.values()]
    only_family = next(iter(families.values())) if len(families) == 1 else {}
    return only_family | {
        "ok": not report.errors,
        "result": min(results, key=_RESULTS.index),
        "id": report.night.id,
        "version": report.night.version,
        "shared": report.shared.as_json()["components"] if report.shared else {},
        "families": families,
        "expired": report.expired,
    }


def _family_document(result: FamilyResult) -> dict[str, Any]:
    return (result.outcome.as_json() if result.outcome else {}) | {
        "targets": result.family.targets,
        "result": result.result,
        "night": result.folder,
        "lock": result.lock,
        "previous": result.previous,
    }


def nightly_lines(report: NightlyReport) -> Iterator[str]:
    """Yield a line for each family, and one for each nightly that has expired."""
    for result in report.families.values():
        line = _family_line(result, report.night.id)
        yield f"{result.family.name}: {line}" if result.family.name else line
    for name in report.expired:
        yield f"removed the expired nightly {name}"


def _family_line(result: FamilyResult, night: str) -> str:
    if result.result == "resolved":
        return f"prepared the nightly {night}; --stage build comes next"
    if result.result == "built":
        return f"built {result.family.folder}; --stage publish comes next"
    if result.result == "unchanged":
        return f"nothing changed since {result.previous}, so nothing is published"
    if result.result == "published":
        links = f", as {' and '.join(result.links)}" if result.is_latest and result.links else ""
        return f"published {result.folder}{links}"
    what = "the nightly failed" if result.result == "failed" else "its build job did not report"
    if not result.folder:
        return what
    link = f", and {result.links[0]} stays as it was" if result.links else ""
    return f"{what}{link}; its report is in {result.folder}"
