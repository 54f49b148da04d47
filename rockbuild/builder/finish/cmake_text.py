"""Writing a path relative to a CMake file in those parts of it where CMAKE_CURRENT_LIST_DIR will not do."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from typing import Literal

from rockbuild.basics.digests import digest_bytes

OWN_FOLDER = b"${CMAKE_CURRENT_LIST_DIR}"
_TOKEN = re.compile(
    rb"""(?P<comment> \#\[(?P<a>=*)\[ .*? \](?P=a)\] | \#[^\n]* )
       | (?P<bracket> \[(?P<b>=*)\[ .*? \](?P=b)\] )
       | "(?:\\.|[^"\\])*+" | (?:\\.|[^\s()\#"\\])++ | [()]""",
    re.DOTALL | re.VERBOSE,
)
_NESTING = {b"function": 1, b"macro": 1, b"endfunction": -1, b"endmacro": -1}
_MARK = b"\0"  # stands for the folder while the text around it is escaped


def with_own_folder(path: str, text: bytes, rewrite: Callable[[bytes, bytes], bytes]) -> bytes | None:
    """`rewrite(folder, part)` puts a reference to the file's folder into a part. None if OWN_FOLDER does everywhere.

    In a function or macro that variable is the caller's folder, and in a bracket argument it is not expanded.
    """
    variable = b"_rockbuild_folder_" + digest_bytes(os.fsencode(path))[:12].encode()
    mark = codecs.BOM_UTF8 if text.startswith(codecs.BOM_UTF8) else b""
    parts, needs_variable, has_bracket = [], False, False
    for kind, in_body, part in _parts(text.removeprefix(mark)):
        if kind == "comment" or rewrite(_MARK, part) == part:
            parts.append(part)
            continue
        folder = b"${%s}" % variable if in_body else OWN_FOLDER
        parts.append(
            _quoted(rewrite(_MARK, part)).replace(_MARK, folder) if kind == "bracket" else rewrite(folder, part)
        )
        needs_variable |= in_body
        has_bracket |= kind == "bracket"
    if needs_variable:
        # In the cache, since the caller may be in a scope that never saw this file.
        parts.insert(0, b'set(%s "%s" CACHE INTERNAL "")\n' % (variable, OWN_FOLDER))
    return mark + b"".join(parts) if needs_variable or has_bracket else None


def _parts(text: bytes) -> Iterator[tuple[Literal["code", "comment", "bracket"], bool, bytes]]:
    """All of the text, each part with whether it is in the body of a function or macro."""
    start = bodies = parentheses = 0
    for token in _TOKEN.finditer(text):
        parentheses += (token[0] == b"(") - (token[0] == b")")
        nesting = 0 if parentheses else _NESTING.get(token[0].lower(), 0)
        if nesting or token.lastgroup:
            yield "code", bodies > 0, text[start : token.start()]
            yield "comment" if token["comment"] else "bracket" if token["bracket"] else "code", bodies > 0, token[0]
            start, bodies = token.end(), bodies + nesting
    yield "code", bodies > 0, text[start:]


def _quoted(bracket: bytes) -> bytes:
    """The quoted argument with the same value."""
    fence = bracket.index(b"[", 1) + 1
    value = re.sub(rb"\A\r?\n", b"", bracket[fence:-fence])
    escaped = re.sub(rb'[\\"$@]', rb"\\\g<0>", value)
    # A macro replaces the text ${argument} even behind a backslash, so an empty variable splits it.
    return b'"%s"' % escaped.replace(b"${", b"$${_rockbuild_nothing}{")
