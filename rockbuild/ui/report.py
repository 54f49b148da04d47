"""A run as one HTML page that needs no script and no other file."""

from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path

from rockbuild.basics.units import format_duration, format_size
from rockbuild.builder.pool.monitor import Sample
from rockbuild.engine.runs import ComponentRun
from rockbuild.operations.report import Report

_MOST_POINTS = 600
_SLOWEST_JOBS = 10
_LEGEND = {"configure": "configure", "build": "build", "install": "install", "prepare": "prepare and finish"}


def page(report: Report) -> str:
    run = report.run
    title = escape(f"{run.release} for {', '.join(run.targets) or 'no GPU target'}")
    verdict = "succeeded" if run.ok else '<span class="failed">failed</span>'
    return f"""<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>rockbuild: {title}</title>
<style>{Path(__file__).with_name("report.css").read_text()}</style>
<h1>{title}</h1>
<p class="dim">The last run that built something {verdict}: {escape(run.mode)} mode, up to {run.jobs} jobs.</p>
<div class="figures">{_figures(report)}</div>
<h2>Timeline</h2>
<p>Critical path: <span class="critical">{escape(" → ".join(report.critical_path))}</span></p>
<p class="dim">Phases:{"".join(f'<span class="key {name}"></span>{text}' for name, text in _LEGEND.items())}</p>
<div class="lanes">{_timeline(report)}</div>
<h2>Components</h2>
{_components(report)}
{_device_code(report)}
<h2>Slowest jobs</h2>
{_slowest(report.run.components)}
</html>
"""


def _hits(rows: Iterable[ComponentRun], piece: str = "") -> str:
    counts = {"hit": 0, "miss": 0}
    for usage in filter(None, (row.usage for row in rows)):
        for event, count in usage.cache.items():
            kind, _, name = event.partition(" ")
            counts[kind] += count if piece in ("", name) else 0
    return f"{counts['hit']} of {sum(counts.values())}" if any(counts.values()) else "-"


def _figures(report: Report) -> str:
    rows, samples = report.run.components, report.run.samples
    figures = {
        "wall time": format_duration(report.run.seconds),
        "CPU time of builds": format_duration(sum(row.usage.cpu_seconds for row in rows if row.usage)),
        "cores busy, mean": f"{sum(each.cores for each in samples) / len(samples):.2f}" if samples else "-",
        "peak memory": format_size(max(each.memory for each in samples)) if samples else "-",
        "components cached": f"{sum(row.status == 'cached' for row in rows)} of {len(rows)}",
        "compiler cache hits": _hits(rows),
    }
    return "".join(f"<div><b>{value}</b>{name}</div>" for name, value in figures.items())


def _timeline(report: Report) -> str:
    started, length, samples = report.run.started, max(report.run.seconds, 0.01), report.run.samples
    lanes = []
    for row in sorted((row for row in report.run.components if row.usage), key=lambda row: row.phases()[0][1]):
        bars = "".join(
            f'<span class="{escape(phase)}" title="{escape(phase)}: {format_duration(end - start)}" '
            f'style="left:{(start - started) / length:.3%};width:{(end - start) / length:.3%}"></span>'
            for phase, start, end in row.phases()
        )
        style = ' class="critical"' if row.name in report.critical_path else ""
        lanes.append(f'<div{style}>{escape(row.name)}</div><div class="lane">{bars}</div>')

    def chart(label: str, value: Callable[[Sample], float], show: Callable[[float], str]) -> str:
        top = max(map(value, samples), default=0) or 1
        stride = len(samples) // _MOST_POINTS + 1
        groups = [samples[at : at + stride] for at in range(0, len(samples), stride)]
        points = [(100 * (each[0].time - started) / length, 100 - 100 * max(map(value, each)) / top) for each in groups]
        outline = " ".join(f"{x:.2f},{y:.1f}" for x, y in [(0, 100), *points, (points[-1][0] if points else 0, 100)])
        image = f'<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="{label}">'
        return (
            f'<div>{label}<br><span class="dim">peak {show(top)}</span></div>{image}<polygon points="{outline}"/></svg>'
        )

    if samples:
        lanes.append(chart("Cores busy", lambda sample: sample.cores, "{:.1f}".format))
        lanes.append(chart("Memory", lambda sample: sample.memory, format_size))
    ticks = "".join(f"<span>{format_duration(length * quarter / 4)}</span>" for quarter in range(5))
    return "\n".join([*lanes, f'<div></div><div class="axis">{ticks}</div>'])


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]], style: str = "") -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = line(heads, "th") + "".join(line(row, "td") for row in rows)
    return f'<div class="wide"><table class="{style}">\n{body}</table></div>'


def _components(report: Report) -> str:
    def cells(row: ComponentRun) -> list[str]:
        measured = ["-"] * 5
        if usage := row.usage:
            peaks = (usage.job_memory, usage.link_memory, usage.total_memory)
            measured = [format_duration(usage.seconds), format_duration(usage.cpu_seconds)]
            measured += [format_size(peak) if peak else "-" for peak in peaks]
        size = report.sizes[row.name]
        return [row.name, row.status, *measured, _hits([row]), format_size(size) if size else "-", row.reason]

    heads = ("Component", "Status", "Time", "CPU", "Peak job", "Peak link", "Peak, all", "Cache hits", "Size", "Reason")
    return _table(heads, map(cells, report.run.components), "reasons")


def _device_code(report: Report) -> str:
    cells = [
        (row.name, target, format_size(size), _hits([row], target))
        for row in report.run.components
        for target, size in sorted(report.device_code[row.name].items())
    ]
    heads = ("Component", "Target", "Size, uncompressed", "Cache hits")
    return f"<h2>Device code</h2>\n{_table(heads, cells)}" if cells else ""


def _slowest(rows: Sequence[ComponentRun]) -> str:
    jobs = [(end - start, row.name, name) for row in rows if row.usage for name, start, end in row.usage.jobs]
    cells = [(name, format_duration(took), job) for took, name, job in sorted(jobs, reverse=True)[:_SLOWEST_JOBS]]
    return _table(("Component", "Time", "Output"), cells, "reasons")
