"""A run in the Trace Event format, which Perfetto opens."""

from typing import Any

from rockbuild.basics.units import MIB
from rockbuild.engine.runs import RunRecord


def trace(run: RunRecord) -> dict[str, Any]:
    def micro(moment: float) -> int:
        return round((moment - run.started) * 1e6)

    def span(name: str, start: float, end: float, process: int, lane: int) -> dict[str, Any]:
        return {
            "ph": "X",
            "name": name,
            "pid": process,
            "tid": lane,
            "ts": micro(start),
            "dur": micro(end) - micro(start),
        }

    events = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "machine"}}]
    for process, row in enumerate(run.components, 2):
        if row.usage is None:
            continue
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": row.name}})
        events += [span(*phase, process, 0) for phase in row.phases()]
        # Spans of one lane must not overlap, so each job takes the first lane that is free.
        free_from: list[float] = []
        for name, start, end in sorted(row.usage.jobs, key=lambda job: job[1]):
            lane = next((index for index, moment in enumerate(free_from) if moment <= start), len(free_from))
            free_from[lane : lane + 1] = [end]
            events.append(span(name, start, end, process, lane + 1))
    for sample in run.samples:
        for name, value in (("cores busy", sample.cores), ("memory, MiB", sample.memory // MIB), ("jobs", sample.jobs)):
            events.append({"ph": "C", "name": name, "pid": 1, "ts": micro(sample.time), "args": {"value": value}})
    return {"traceEvents": events, "displayTimeUnit": "ms"}
