"""Which of a recipe's groups of headers a compile gets precompiled, and the jobs that make and use that."""

import json
import os
import re

from .commands import Piece, value_of, without_options

# Only then can no macro or pragma of the file's own stand before a header.
_OPENING = re.compile(rb'(?s)(?:\s+|//(?:\\\r?\n|[^\n])*|/\*.*?\*/|#[ \t]*include[ \t]*["<]([^">\n]+)[">])')
_CXX = (".cpp", ".cc", ".cxx", ".hip")


def _source(piece: Piece) -> str:
    return piece.jobs[0][-1] if piece.by_clang else value_of(piece.jobs[0], "-c") or ""


def headers_for(piece: Piece) -> list[str]:
    """The first group of which its source includes a header before it does anything else."""
    groups: list[list[str]] = json.loads(os.environ.get("ROCKBUILD_PRECOMPILE", "[]"))
    # clang forgets there which device variables the host uses, and debug information would name a temporary folder.
    has_debug_info = any(word.startswith("-debug-info-kind" if piece.by_clang else "-g") for word in piece.jobs[0])
    source = _source(piece)
    if not groups or piece.is_for_device or has_debug_info or not (source.endswith(_CXX) and os.path.isfile(source)):
        return []
    with open(source, "rb") as stream:
        text, at, names = stream.read(), 0, []
    while match := _OPENING.match(text, at):
        at = match.end()
        names += ["/" + os.fsdecode(match[1])] if match[1] else []
    return next((group for group in groups if any(header.endswith(tuple(names)) for header in group)), [])


def making(piece: Piece, prelude: str) -> Piece:
    """The same for every file with the same flags."""
    output, words = f"{prelude}.gch", piece.compile_job()
    del words[-1 if piece.by_clang else words.index(_source(piece), words.index("-c"))]
    if not piece.by_clang:
        return Piece(
            "headers", [[*without_options(words, {"-o"}, set()), "-xc++-header", prelude, "-o", output]], output
        )
    shared = without_options(words, {"-o", "-main-file-name", "-fcuda-include-gpubinary"}, {"-emit-obj"})
    shared = [word for word in shared if not word.startswith("-cuid=")]
    return Piece("headers", [[*shared, "-emit-pch", "-fpch-instantiate-templates", prelude, "-o", output]], output)


def using(piece: Piece, prelude: str) -> Piece:
    option = ["-include-pch", f"{prelude}.gch"] if piece.by_clang else ["-include", prelude]
    return piece._replace(jobs=[[*piece.jobs[0], *option]])
