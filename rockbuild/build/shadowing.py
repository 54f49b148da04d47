"""Closing the gap in ccache's fast mode: a header that appears where none was before.

ccache checks the headers that a compile read last time. It cannot know that a new file would now be found first, or
would satisfy a __has_include. Both need a file whose name stands twice, or is probed for, so the list of such files
goes into ccache's namespace. Adding any other file keeps every hit.
"""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rockbuild.model.digests import digest_json
from rockbuild.store.files import walk

_NEVER_INCLUDED = re.compile(
    r"(^|/)(CMakeFiles|\.[^/]+)/|\.(a|bc|cmake|d|gz|json|log|md|ninja|o|pc|png|py|rst|so|so\.[\d.]+|ya?ml)$"
    r"|(^|/)(CMakeLists\.txt|CMakeCache\.txt|\.[^/]*)$"
)
_LARGEST_SOURCE = 16 << 20
_PROBE = re.compile(rb'has_include(?:_next)?\s*\(\s*(?:[<"]([^>"\n]+)[>"]|\w)')


@dataclass
class Survey:
    paths: list[str] = field(default_factory=list)
    probed: list[str] = field(default_factory=list)  # base names that __has_include asks for
    computed_probe: bool = False  # a __has_include of a macro, which could ask for any name
    embeds_files: bool = False  # .incbin reads a file that no depfile lists


def survey(folder: Path, label: str) -> Survey:
    found = Survey()
    for path, status in walk(str(folder), unreadable_ok=True) if folder.is_dir() else ():
        if stat.S_ISDIR(status.st_mode) or _NEVER_INCLUDED.search(path):
            continue
        found.paths.append(f"{label}/{path}")
        if stat.S_ISREG(status.st_mode) and status.st_size < _LARGEST_SOURCE and os.access(folder / path, os.R_OK):
            text = (folder / path).read_bytes()
            found.embeds_files |= b".incbin" in text
            for name in _PROBE.findall(text) if b"has_include" in text else ():
                found.computed_probe |= not name
                found.probed.append(os.path.basename(os.fsdecode(name)))
    return found


def namespace(project: Iterable[Survey], given: Iterable[Survey], generated: Iterable[str]) -> str:
    """`project` covers the source and build folders, `given` the headers of dependencies and of the system."""
    project = list(project)
    surveys = [*project, *given]
    paths = {path for each in surveys for path in each.paths}
    paths |= {f"build/{path}" for path in generated if not _NEVER_INCLUDED.search(path)}
    if not any(each.computed_probe for each in project):
        counts = Counter(map(os.path.basename, paths))
        probed = {name for each in surveys for name in each.probed}
        paths = {path for path in paths if counts[name := os.path.basename(path)] > 1 or name in probed}
    return digest_json(sorted(paths))[:32]
