"""Print plain text on the two standard streams. Nothing here imports rich, so a quick command stays quick."""

import os
import re
import sys
from collections import deque
from typing import TextIO

from rockbuild.basics.errors import RockbuildError
from rockbuild.model.events import Notice
from rockbuild.ui.layout import screen_width, wrap

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LABEL_COLOURS = {"error": 31, "warning": 33, "hint": 36, "note": 36, "log": 36}

# The latest writes are kept, each with its file descriptor, so that cli/replay.py can repeat them.
transcript: deque[tuple[int, bytes]] = deque(maxlen=1000)


def printable(text: str) -> str:
    """Escape the control characters in a text.

    Messages quote manifests and compiler output, which must not be able to steer a terminal.
    """
    return _CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def is_terminal(stream: TextIO) -> bool:
    """Return whether a stream is a terminal that understands colours and cursor movement."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _write(stream: TextIO, text: str) -> None:
    """Write a text at once, and add it to the transcript."""
    stream.write(text)
    stream.flush()
    descriptor = 1 if stream is sys.stdout else 2
    transcript.append((descriptor, text.encode(stream.encoding or "utf-8", "backslashreplace")))


def print_stdout(*lines: str) -> None:
    """Print a command's answer on standard output."""
    _write(sys.stdout, "".join(printable(line) + "\n" for line in lines))


def print_stderr(*lines: str) -> None:
    """Print progress, warnings or errors on standard error. On a terminal, a label such as "error:" is coloured."""
    use_colour = is_terminal(sys.stderr) and not os.environ.get("NO_COLOR")
    for line in map(printable, lines):
        label, colon, rest = line.partition(":")
        if use_colour and colon and label in _LABEL_COLOURS:
            line = f"\x1b[1;{_LABEL_COLOURS[label]}m{label}:\x1b[0m{rest}"
        _write(sys.stderr, line + "\n")


def fit_stderr(*lines: str) -> list[str]:
    """Fit lines of prose to standard error."""
    return wrap(lines, screen_width(sys.stderr))


def error_lines(error: RockbuildError) -> list[str]:
    """Return an error's message, details, log and hint as lines. Details are quotations, so they stay whole."""
    lines = fit_stderr(f"error: {error}")
    lines += [f"    {detail}" for detail in error.details]
    if error.log:
        lines.append(f"log: {error.log}")
    if error.hint:
        lines += fit_stderr(f"hint: {error.hint}")
    return lines


def notice_lines(notice: Notice) -> list[str]:
    """Return a notice's message and hint as lines."""
    lines = [f"{'warning' if notice.warning else 'note'}: {notice.message}"]
    if notice.hint:
        lines.append(f"hint: {notice.hint}")
    return lines
