"""Progress on a terminal: a row for each running component and each download, below the lines that stay."""

import threading
import time
from dataclasses import dataclass, field

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rockbuild.basics.units import format_duration, format_size
from rockbuild.model.events import Event, Finished, Phase, Planned, Progress, Transfer
from rockbuild.ui.plain import lasting_lines
from rockbuild.ui.text import printable

_MOST_ROWS = 16


@dataclass
class _Row:
    phase: str
    done: int = 0
    total: int | None = None
    count: str = ""
    started: float = field(default_factory=time.monotonic)


class LiveView:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rows: dict[str, _Row] = {}
        self._plan = Planned({}, None)
        self._finished: set[str] = set()
        self._started = time.monotonic()
        console = Console(stderr=True, highlight=False)
        self._live = Live(
            console=console, get_renderable=self._render, refresh_per_second=4, transient=True, redirect_stdout=False
        )
        self._live.start()

    def close(self) -> None:
        self._live.stop()

    def __call__(self, event: Event) -> None:
        with self._lock:
            self._update(event)
        for line in lasting_lines(event):
            text = Text(printable(line))
            for pattern, style in ((r"^warning:", "bold yellow"), (r": built\b", "green"), (r": failed$", "bold red")):
                text.highlight_regex(pattern, style)
            self._live.console.print(text, soft_wrap=True)

    def _update(self, event: Event) -> None:
        match event:
            case Planned():
                self._plan = event
            case Phase(component=name, phase=phase):
                row = self._rows.get(name)
                self._rows[name] = (
                    _Row(phase) if row is None or phase == "prepare" else _Row(phase, started=row.started)
                )
            case Progress(component=name, done=done, total=total) if name in self._rows:
                row = self._rows[name]
                row.done, row.total, row.count = done, total, f"{done}/{total}"
            case Transfer(name=name, done=done, total=size, finished=False):
                row = self._rows.setdefault(name, _Row("download"))
                row.done, row.total = done, size
                row.count = format_size(done) + (f" of {format_size(size)}" if size else "")
            case Transfer(name=name) | Finished(component=name):
                self._rows.pop(name, None)
                self._finished.add(name)

    def _render(self) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True, max_width=32)
        now = time.monotonic()
        with self._lock:
            for name, row in sorted(self._rows.items(), key=lambda item: item[1].phase == "queued")[:_MOST_ROWS]:
                bar = ProgressBar(row.total, row.done, width=20) if row.total else ""
                expected = self._plan.seconds.get(name)
                clock = format_duration(now - row.started) + (f" of ~{format_duration(expected)}" if expected else "")
                grid.add_row(Text(printable(name)), row.phase, bar, row.count, "" if row.phase == "queued" else clock)
            done, planned = len(self._finished & self._plan.seconds.keys()), len(self._plan.seconds)
        total = self._plan.total_seconds
        clock = format_duration(now - self._started) + (f" of about {format_duration(total)}" if total else "")
        return Group(grid, Text(f"{done} of {planned} components, {clock}" if planned else clock, style="dim"))
