"""Fit sentences and tables to the width of the terminal.

Lines are broken, and nothing is ever cut off. A path, a command or a quotation is not broken, so that it can be copied.
If it is wider than the terminal, the terminal folds it.
"""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TextIO

# A cell is a text, or a list of names. Such a list is joined with commas, and is broken only between its names.
Cell = str | Sequence[str]

_PIPED_TABLE_WIDTH = 100
_GAP = "  "
_NARROWEST_LAST_COLUMN = 24
_UNBREAKABLE = re.compile(
    r"""(?:
        `[^`]*`                                       # a command in backticks
      | "[^"]*"                                       # a quotation
      | (?<![^\s=])'[^']*'                            # a word that is quoted for a shell
      | (?<=:\ )(?:rockbuild|sudo|pip)\ (?:(?!;\ ).)* # a command after a colon
      | (?<!\S)--[\w-]+(?:\ \S*\w)?\ (?=--)           # an option that another one follows
      | (?<!\S)--[\w-]+\ (?:[A-Z]|\S*[/=:.,\d]\w)     # an option with its value
      | (?<![^\s(=])/[^,;:`"]*/                       # the folders of a path, which may have spaces
      | \S
    )+""",
    re.VERBOSE,
)


def screen_width(stream: TextIO) -> int | None:
    """Return $COLUMNS, or else the width of the stream's terminal. A pipe or file has no width."""
    columns = os.environ.get("COLUMNS", "")
    if re.fullmatch(r"[1-9][0-9]{0,5}", columns):
        return int(columns)
    if not stream.isatty():
        return None
    return os.get_terminal_size(stream.fileno()).columns or None


def wrap(lines: Iterable[str], width: int | None) -> list[str]:
    """Break the lines that are too wide, and indent their continuations. Without a width, each stays whole for grep."""
    wrapped = []
    for line in (part for text in lines for part in text.split("\n")):
        if width is None or len(line) <= width:
            wrapped.append(line)
            continue
        indent = " " * (len(line) - len(line.lstrip(" ")))
        first, *rest = _fill(_pieces(line), width - len(indent), hanging=_GAP)
        wrapped += [indent + part for part in (first, *rest)]
    return wrapped


def sentences(lines: Iterable[str]) -> list[str]:
    """Fit lines of prose to standard output."""
    return wrap(lines, screen_width(sys.stdout))


def table_width() -> int:
    """Return how wide a table on standard output may be."""
    return screen_width(sys.stdout) or _PIPED_TABLE_WIDTH


def table(rows: Iterable[Sequence[Cell]]) -> list[str]:
    """Return rows as aligned columns that fit standard output. A cell that is too wide goes on in the next line.

    In a pipe or file, each further line of a row repeats its first cell, so that grep still tells which row it found.
    """
    cells = [[_pieces(cell) for cell in row] for row in rows]
    widths = _column_widths(cells, table_width())
    repeats_first_cell = screen_width(sys.stdout) is None
    lines = []
    for row in cells:
        columns = [_fill(pieces, width) for pieces, width in zip(row, widths, strict=True)]
        if repeats_first_cell and len(columns[0]) == 1:
            columns[0] *= max(map(len, columns))
        for parts in zip_longest(*columns, fillvalue=""):
            lines.append(_GAP.join(map(str.ljust, parts, widths)).rstrip())
    return lines


def _pieces(cell: Cell) -> list[str]:
    """Split a cell at each place where a line may end."""
    if isinstance(cell, str):
        return _UNBREAKABLE.findall(cell)
    return [*(f"{name}," for name in cell[:-1]), *cell[-1:]]


def _fill(pieces: Sequence[str], width: int, hanging: str = "") -> list[str]:
    """Put as many pieces on each line as fit. `hanging` starts each line but the first."""
    lines = list(pieces[:1]) or [""]
    for piece in pieces[1:]:
        fits_here = len(lines[-1]) + 1 + len(piece) <= width
        fits_nowhere = len(hanging + piece) > width
        if fits_here or (fits_nowhere and len(lines[-1]) <= width):
            lines[-1] += f" {piece}"
        else:
            lines.append(hanging + piece)
    return lines


def _column_widths(rows: list[list[list[str]]], available: int) -> list[int]:
    """Give each column the width of its widest cell, and then narrow the widest columns until the table fits."""
    columns = list(zip(*rows, strict=True))
    if not columns:
        return []
    widths = [max(len(" ".join(pieces)) for pieces in column) for column in columns]
    narrowest = [max((len(piece) for pieces in column for piece in pieces), default=0) for column in columns]
    # A long path in the last column sticks out, which is better than squeezing the other columns for it.
    narrowest[-1] = min(narrowest[-1], _NARROWEST_LAST_COLUMN)
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - available):
        can_shrink = [index for index, width in enumerate(widths) if width > narrowest[index]]
        if not can_shrink:
            break
        # The last column holds the prose, so it counts as half as wide as it is.
        widest = max(can_shrink, key=lambda index: widths[index] / (2 if index == len(widths) - 1 else 1))
        widths[widest] -= 1
    return widths
