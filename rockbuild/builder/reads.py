"""Read the list of files that a build really used, which the preloaded library toolchain/reads.c writes.

Without a sandbox any file of the host may be an input. Under `develop`, an edit matters to whatever read that file.
In any build, a change to the work folder that is not on the list is someone else's.
The compiler launcher has its own use for the library.
"""

import mmap
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from rockbuild.store.host_files import LISTED, LOOKED_FOR

ALWAYS_REDONE = "(again)"  # This is the reader's name in a phase that every run repeats, such as installing.
CONFIGURING = "configuring"  # Under `develop`, this is the reader's name for CMake and all that it runs to configure.
LOOKS_LIST = "list-looks"  # Under `develop`, this file has the lookups and listings that the main list leaves out.

# These are the kinds of use, as reads.c writes them.
READ = "r"  # The file was read or run.
WRITTEN = "w"
LISTING = "l"  # The folder's entries were listed.
LOOKUP = "?"  # The path was only looked for.
UNTRACED = "!"  # The program was run but cannot load the library, so it may have used anything.
MODIFIED = "m"  # The path was made, modified or removed in the step's source, build folder or dependencies.
RENAMED = "n"  # The path was renamed there, with all that is below it.

_RECORD = re.compile(r"(?s)(.)(\d*)(/.*)")  # The groups are the kind, the inode and the path.
_SUFFIXES = {READ: "", UNTRACED: "", LISTING: LISTED, LOOKUP: LOOKED_FOR}


class Use(NamedTuple):
    """One thing that one program of a build did with one path."""

    reader: str  # For a compile this is the path of its output. For any other program it is its name.
    kind: str  # One of the kinds above.
    path: str
    inode: str = ""  # Only a file that was read has this.

    @property
    def subject(self) -> str | None:
        """The name under which `store/host_files.py` keeps the path's state, or None if this use changed the path."""
        return self.path + _SUFFIXES[self.kind] if self.kind in _SUFFIXES else None

    @property
    def by_compile(self) -> bool:
        return self.reader.startswith("/")


def uses_in(folder: Path) -> list[Use]:
    """Return each distinct use that a work folder's reads folder has recorded, from its first configure on."""
    file = folder / "list"
    if not file.exists():
        return []
    words = file.read_bytes().split(b"\0")  # Readers and their records alternate.
    uses = []
    for reader, record in set(zip(words[::2], words[1::2], strict=False)):
        if match := _RECORD.fullmatch(os.fsdecode(record)):
            kind, inode, path = match.groups()
            uses.append(Use(os.fsdecode(reader), kind, path, inode))
    return uses


def looks_in(folder: Path) -> Iterator[Use]:
    """Yield the lookups and listings of a step under `develop` that `uses_in` lacks. There may be millions."""
    file = folder / LOOKS_LIST
    if not file.stat().st_size:
        return
    with file.open("rb") as stream:
        records = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    for match in re.finditer(rb"([^\0]*)\0([?l])([^\0]*)\0", records):
        yield Use(*map(os.fsdecode, match.groups()))


def host_subjects(uses: Collection[Use], work_folder: Path) -> set[str]:
    """Return the `subject` of each use whose path is an input from the host.

    Paths that the build wrote itself are left out, and so are the work folder's contents and the folders above it.
    """
    written = {use.path for use in uses if use.kind == WRITTEN}
    real_work_folder = work_folder.resolve()
    outside = set()
    for path in {use.path for use in uses if use.subject} - written:
        real = Path(os.path.realpath(path))
        if not (real.is_relative_to(real_work_folder) or real_work_folder.is_relative_to(real)):
            outside.add(path)
    return {use.subject for use in uses if use.subject and use.path in outside}
