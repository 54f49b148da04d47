"""Finding a change in a patch that lies outside every hunk. git takes it for commentary, and drops it."""

import re

_HUNK = re.compile(rb"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_NEXT_MESSAGE = re.compile(rb"From \S|(From|Subject): |commit [0-9a-f]{7}")
_FILE_HEADER = re.compile(rb"--- .*\n\+\+\+ .*\n@@ -")
_SIGNATURE = re.compile(rb"-- ?\n(?!diff )[^-+ @\\\n]")


def stray_line(patch: bytes) -> int | None:
    """The number of the first such line. A commit message may have any lines."""
    lines = [line.removesuffix(b"\r") for line in patch.split(b"\n")]
    in_diff = False
    at = 0
    while at < len(lines):
        line, ahead = lines[at], b"\n".join(lines[at : at + 3])
        at += 1
        if line.startswith(b"diff --git "):
            in_diff = True
        elif _FILE_HEADER.match(ahead):
            in_diff, at = True, at + 1
        elif _NEXT_MESSAGE.match(line):
            in_diff = False
        elif in_diff and (hunk := _HUNK.match(line)):
            old, new = (int(count or 1) for count in hunk.groups())
            while (old or new) and at < len(lines):  # with counts that never add up, git refuses the patch itself
                old -= lines[at][:1] in (b"", b" ", b"-")
                new -= lines[at][:1] in (b"", b" ", b"+")
                at += 1
        elif in_diff and line.startswith((b"+", b"-")) and not _SIGNATURE.match(ahead):
            return at
    return None
