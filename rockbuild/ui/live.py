"""Show progress on a terminal, with a row for each running component and each download."""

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
from rockbuild.ui.plain import permanent_lines
from rockbuild.ui.text import fit_stderr, printable

_MAX_ROWS = 16
_WIDE_TERMINAL = 100  # On a narrower one, names and bars get less room.
_HIGHLIGHTS = {r"^warning:": "bold yellow", r": built\b": "green", r": failed$": "bold red"}


@dataclass
class _Row:
    """The progress of one component or download."""

    phase: str
    done: int = 0
    total: int | None = None
    count: str = ""  # This is `done` and `total` as they are shown.
    started: float = field(default_factory=time.monotonic)


class LiveView:
    """A listener that redraws a table of progress on standard error, below the lines that stay on the screen.

    It starts drawing when it is made, and erases the table when it is closed.
    """

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._rows: dict[str, _Row] = {}
        self._plan = Planned({}, None)
        self._finished: set[str] = set()
        self._started = time.monotonic()
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
        )
        self._live.start()

    def close(self) -> None:
        self._live.stop()

    def __call__(self, event: Event) -> None:
        with self._mutex:
            self._update(event)
        for line in fit_stderr(*permanent_lines(event)):
            text = Text(printable(line))
            for pattern, style in _HIGHLIGHTS.items():
                text.highlight_regex(pattern, style)
            self._live.console.print(text, soft_wrap=True)

    def _update(self, event: Event) -> None:
        """Add, change or remove the row that an event is about."""
        match event:
            case Planned():
                self._plan = event
            case Phase(component=name, phase=phase):
                row = _Row(phase)
                if name in self._rows and phase != "prepare":  # Time spent before the build starts does not count.
                    row.started = self._rows[name].started
                self._rows[name] = row
            case Progress(component=name, done=done, total=total) if name in self._rows:
                row = self._rows[name]
                row.done = done
                row.total = total
                row.count = f"{done}/{total}"
            case Transfer(name=name, done=done, total=size, finished=False):
                row = self._rows.setdefault(name, _Row("download"))
                row.done = done
                row.total = size
                row.count = format_size(done) + (f" of {format_size(size)}" if size else "")
            case Transfer(name=name) | Finished(component=name):
                self._rows.pop(name, None)
                self._finished.add(name)

    def _render(self) -> RenderableType:
        """Return the table and the line of totals below it. rich calls this from its own thread."""
        grid = Table.grid(padding=(0, 2))
        name_width, bar_width = (32, 20) if self._console.width >= _WIDE_TERMINAL else (24, 10)
        grid.add_column(style="bold", overflow="fold", max_width=name_width)
        grid.add_column(overflow="fold")
        now = time.monotonic()
        with self._mutex:
            queued_last = sorted(self._rows.items(), key=lambda item: item[1].phase == "queued")
            for name, row in queued_last[:_MAX_ROWS]:
                bar = ProgressBar(row.total, row.done, width=bar_width) if row.total else ""
                expected = self._plan.seconds.get(name)
                clock = format_duration(now - row.started) + (f" of ~{format_duration(expected)}" if expected else "")
                grid.add_row(Text(printable(name)), row.phase, bar, row.count, "" if row.phase == "queued" else clock)
            if len(queued_last) > _MAX_ROWS:
                grid.add_row(f"and {len(queued_last) - _MAX_ROWS} more")
            planned = len(self._plan.seconds)
            done = len(self._finished & self._plan.seconds.keys())
        total = self._plan.total_seconds
        clock = format_duration(now - self._started) + (f" of about {format_duration(total)}" if total else "")
        totals = f"{done} of {planned} components, {clock}" if planned else clock
        return Group(grid, Text(totals, style="dim"))
