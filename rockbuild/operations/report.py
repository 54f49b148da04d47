"""What `report` shows beyond the record of the run: the critical path, and sizes from the tree."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rockbuild.builder.finish.declared import matching
from rockbuild.builder.finish.offload import DamagedBundle, device_code_sizes
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.pool.monitor import Sample
from rockbuild.dist.audit import survey
from rockbuild.dist.stack import STACK_PATH, read_stack
from rockbuild.engine.runs import load_run
from rockbuild.model.settings import Settings


@dataclass
class Row:
    name: str
    status: str
    reason: str
    needs: list[str]
    usage: Usage | None
    size: int | None = None
    device_code: Counter[str] = field(default_factory=Counter)

    @property
    def end(self) -> float:
        return self.usage.started + self.usage.seconds if self.usage else 0.0

    def phases(self) -> list[tuple[str, float, float]]:
        marks = self.usage.phases if self.usage else []
        ends = [*(start for _, start in marks[1:]), self.end]
        return [(phase, start, end) for (phase, start), end in zip(marks, ends, strict=False)]


@dataclass(frozen=True)
class Report:
    run: dict[str, Any]
    rows: list[Row]
    samples: list[Sample]
    critical_path: list[str]


def make_report(settings: Settings) -> Report:
    run = load_run(settings)
    rows = {
        each["name"]: Row(
            each["name"], each["status"], each["reason"], each["needs"], each["usage"] and Usage(**each["usage"])
        )
        for each in run["components"]
    }
    for row in rows.values():
        if row.usage and not row.usage.seconds:  # it failed or was stopped
            row.usage.seconds = run["started"] + run["seconds"] - row.usage.started
    if (settings.dist / STACK_PATH).exists():
        _measure(settings.dist, rows)
    return Report(run, list(rows.values()), [Sample(**each) for each in run["samples"]], _critical_path(rows))


def _critical_path(rows: dict[str, Row]) -> list[str]:
    """From the component that ended last, back through the dependency that each waited for longest."""
    path: list[str] = []
    candidates = list(rows)
    while built := [rows[name] for name in candidates if name in rows and rows[name].usage]:
        last = max(built, key=lambda row: row.end)
        path.insert(0, last.name)
        candidates = last.needs
    return path


def _measure(folder: Path, rows: dict[str, Row]) -> None:
    stack, tree = read_stack(folder), survey(folder)
    for path, owner in stack["files"].items():
        if owner in rows and path in tree:
            rows[owner].size = (rows[owner].size or 0) + tree[path].size
    for name in rows.keys() & stack["components"].keys():
        patterns = stack["components"][name]["check"]["device-code"]
        for path in {path for pattern in patterns for path in matching(tree, pattern) if tree[path].is_file}:
            with contextlib.suppress(DamagedBundle):  # that is for `verify` to say
                rows[name].device_code += device_code_sizes(folder / path)
