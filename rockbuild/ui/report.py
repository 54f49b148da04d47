"""Render a run as one HTML page that needs no script and no other file."""

from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path

from rockbuild.basics.units import format_duration, format_size
from rockbuild.builder.pool.monitor import Sample
from rockbuild.engine.runs import ComponentRun, RunRecord
from rockbuild.model.events import NOT_BUILT
from rockbuild.operations.report import Report

_MAX_CHART_POINTS = 600
_SLOWEST_JOBS_SHOWN = 10
_LEGEND = {"configure": "configure", "build": "build", "install": "install", "prepare": "prepare and finish"}


def page(report: Report) -> str:
    """Return the HTML of the whole page."""
    run = report.run
    title = escape(f"{run.release} for {', '.join(run.targets) or 'no GPU target'}")
    verdict = "succeeded" if run.ok else '<span class="failed">failed</span>'
    legend = "".join(f'<span class="key {name}"></span>{text}' for name, text in _LEGEND.items())
    return f"""<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>rockbuild: {title}</title>
<style>{Path(__file__).with_name("report.css").read_text()}</style>
<h1>{title}</h1>
<p class="dim">The last run that built something {verdict}: {escape(run.mode)} mode, up to {run.jobs} jobs.</p>
<div class="figures">{_key_figures(run)}</div>
<h2>Timeline</h2>
<p>Critical path: <span class="critical">{escape(" → ".join(report.critical_path))}</span></p>
<p class="dim">Phases:{legend}</p>
<div class="lanes">{_timeline(report)}</div>
<h2>Components</h2>
{_components_table(report)}
{_device_code_section(report)}
<h2>Slowest jobs</h2>
{_slowest_jobs_table(run.components)}
</html>
"""


def _cache_hits(components: Iterable[ComponentRun], target: str = "") -> str:
    """Return the compiler cache's hits as "3 of 4": of one GPU target's sub-compiles, or else of all."""
    counts = {"hit": 0, "miss": 0}
    for component in components:
        if not component.usage:
            continue
        for counter, count in component.usage.cache.items():
            result, _, sub_compile = counter.partition(" ")
            if not target or sub_compile == target:
                counts[result] += count
    lookups = sum(counts.values())
    return f"{counts['hit']} of {lookups}" if lookups else "-"


def _key_figures(run: RunRecord) -> str:
    components = run.components
    samples = run.samples
    figures = {
        "wall time": format_duration(run.seconds),
        "CPU time of builds": format_duration(sum(each.usage.cpu_seconds for each in components if each.usage)),
        "cores busy, mean": f"{sum(each.cores for each in samples) / len(samples):.2f}" if samples else "-",
        "peak memory": format_size(max(each.memory for each in samples)) if samples else "-",
        "components cached": f"{sum(each.status == 'cached' for each in components)} of {len(components)}",
        "compiler cache hits": _cache_hits(components),
    }
    return "".join(f"<div><b>{value}</b>{name}</div>" for name, value in figures.items())


def _time_span(run: RunRecord) -> float:
    """Return the seconds that the width of the timeline stands for, which are never zero."""
    return max(run.seconds, 0.01)


def _timeline(report: Report) -> str:
    """Return a lane for each component that was built, the charts of cores and memory, and the time axis."""
    run = report.run
    built = [component for component in run.components if component.usage]
    built.sort(key=_start_time)
    lanes = [_lane(run, component, is_critical=component.name in report.critical_path) for component in built]
    if run.samples:
        lanes.append(_chart(run, "Cores busy", lambda sample: sample.cores, "{:.1f}".format))
        lanes.append(_chart(run, "Memory", lambda sample: sample.memory, format_size))
    ticks = "".join(f"<span>{format_duration(_time_span(run) * quarter / 4)}</span>" for quarter in range(5))
    return "\n".join([*lanes, f'<div></div><div class="axis">{ticks}</div>'])


def _start_time(component: ComponentRun) -> float:
    _, start, _ = component.phases()[0]
    return start


def _lane(run: RunRecord, component: ComponentRun, *, is_critical: bool) -> str:
    """Return a component's name and a bar for each of its phases."""
    span = _time_span(run)
    bars = "".join(
        f'<span class="{escape(phase)}" title="{escape(phase)}: {format_duration(end - start)}" '
        f'style="left:{(start - run.started) / span:.3%};width:{(end - start) / span:.3%}"></span>'
        for phase, start, end in component.phases()
    )
    style = ' class="critical"' if is_critical else ""
    return f'<div{style}>{escape(component.name)}</div><div class="lane">{bars}</div>'


def _chart(run: RunRecord, label: str, measure: Callable[[Sample], float], show: Callable[[float], str]) -> str:
    """Return an area chart of one measure of the machine. The run must have samples.

    Where there are too many samples to draw, each point shows the peak of several.
    """
    peak = max(map(measure, run.samples)) or 1
    stride = len(run.samples) // _MAX_CHART_POINTS + 1
    # The image is 100 by 100, and its y axis points down.
    points: list[tuple[float, float]] = [(0, 100)]
    for first in range(0, len(run.samples), stride):
        group = run.samples[first : first + stride]
        x = 100 * (group[0].time - run.started) / _time_span(run)
        y = 100 - 100 * max(map(measure, group)) / peak
        points.append((x, y))
    last_x, _ = points[-1]
    points.append((last_x, 100))
    outline = " ".join(f"{x:.2f},{y:.1f}" for x, y in points)
    return (
        f'<div>{label}<br><span class="dim">peak {show(peak)}</span></div>'
        f'<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="{label}">'
        f'<polygon points="{outline}"/></svg>'
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], css_class: str = "") -> str:
    def html_row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = html_row(headings, "th") + "".join(html_row(row, "td") for row in rows)
    return f'<div class="wide"><table class="{css_class}">\n{body}</table></div>'


def _size_cell(size: int | None) -> str:
    return format_size(size) if size else "-"


def _components_table(report: Report) -> str:
    measures = ("Time", "CPU", "Peak job", "Peak link", "Peak, all")
    rows = []
    for component in report.run.components:
        if usage := component.usage:
            measured = [format_duration(usage.seconds), format_duration(usage.cpu_seconds)]
            measured += map(_size_cell, (usage.job_memory, usage.link_memory, usage.total_memory))
        else:
            measured = ["-"] * len(measures)
        size = _size_cell(report.sizes[component.name])
        reason = "first build" if component.reason == NOT_BUILT else component.reason
        rows.append([component.name, component.status, *measured, _cache_hits([component]), size, reason])
    return _table(("Component", "Status", *measures, "Cache hits", "Size", "Reason"), rows, "reasons")


def _device_code_section(report: Report) -> str:
    """Return the size of each component's code for each GPU target, or nothing if the run has no device code."""
    rows = [
        (component.name, target, format_size(size), _cache_hits([component], target))
        for component in report.run.components
        for target, size in sorted(report.device_code[component.name].items())
    ]
    headings = ("Component", "Target", "Size, uncompressed", "Cache hits")
    return f"<h2>Device code</h2>\n{_table(headings, rows)}" if rows else ""


def _slowest_jobs_table(components: Sequence[ComponentRun]) -> str:
    jobs = []
    for component in components:
        if component.usage:
            jobs += [(end - start, component.name, output) for output, start, end in component.usage.jobs]
    slowest = sorted(jobs, reverse=True)[:_SLOWEST_JOBS_SHOWN]
    rows = [(name, format_duration(seconds), output) for seconds, name, output in slowest]
    return _table(("Component", "Time", "Output"), rows, "reasons")
