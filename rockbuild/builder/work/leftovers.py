"""Removing from a build folder whatever a job that did not finish may have written."""

import bisect
import itertools
import os
import re
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rockbuild.store.files import remove_tree, walk
from rockbuild.store.tree import folders_of

_BOOKKEEPING = re.compile(r"\.ninja_\w+|install_manifest\w*\.txt")
_BESIDE_OBJECTS = re.compile(r"(^|/)CMakeFiles/[^/]+\.dir/")  # depfiles, and what compilers write before renaming
_CUSTOM = "CUSTOM_COMMAND"


class Logged(NamedTuple):
    """One output of a job that succeeded. Its start and end are milliseconds from the start of ninja."""

    start: int
    end: int
    time_ns: int  # for a custom command, no earlier than its outputs were then
    output: str
    command: str


def logged_outputs(log: Path) -> set[Logged]:
    text = os.fsdecode(log.read_bytes()) if log.exists() else ""
    rows = re.findall(r"(?m)^(\d+)\t(\d+)\t(\d+)\t(.*)\t(\w+)\n", text)
    return {Logged(int(start), int(end), int(time), output, command) for start, end, time, output, command in rows}


def jobs_of(outputs: Collection[Logged]) -> list[Logged]:
    """One output for each job, in the order in which they ended."""
    by_job = {(each.end, each.start, each.command): each for each in sorted(outputs, key=lambda each: each.output)}
    return [by_job[job] for job in sorted(by_job)]


def quiet_until(jobs: list[Logged], counts: Sequence[tuple[int, int]]) -> int:
    """The last millisecond before which only these jobs had begun. `counts` are ninja's, of jobs ended and started."""
    # A ninja within a job counts from 0 again.
    most = itertools.accumulate((count for _, count in counts), max)
    started = dict(zip((ended for ended, _ in counts), most, strict=True))
    starts = sorted(job.start for job in jobs)
    ends = ((job.end, started.get(number)) for number, job in enumerate(jobs, 1))
    return max((end for end, count in ends if count and bisect.bisect_left(starts, end) >= count), default=0)


def parse_rules(listing: str) -> dict[str, str]:
    """The rule of each file that ninja makes, from `ninja -t targets all`."""
    rows = (line.rpartition(": ") for line in listing.splitlines())
    return {path: rule for path, _, rule in rows if rule != "phony" and not path.startswith("/")}


@dataclass(frozen=True)
class BuildFolder:
    path: Path
    rules: Mapping[str, str]
    configured: Collection[str]  # the paths that configuring left
    configured_ns: int

    def is_object(self, path: str) -> bool:
        return "_COMPILER_" in self.rules.get(path, "")

    def _contents(self) -> dict[str, os.stat_result]:
        """Without the folders that are there for declared files."""
        expected = folders_of(self.rules)
        return {
            path: status
            for path, status in walk(str(self.path))
            if not _BOOKKEEPING.fullmatch(path)
            and not (stat.S_ISDIR(status.st_mode) and (path in expected or path in self.configured))
        }

    def drop_unfinished(self, since_ns: int, earlier: set[Logged]) -> bool:
        """`earlier` is the log before the last run. Returns False if only configuring anew can undo what was done."""
        finished = {each.output: each for each in logged_outputs(self.path / ".ninja_log") - earlier}
        made_before = {each.output for each in earlier}
        for path, status in self._contents().items():
            if status.st_ctime_ns < since_ns:
                continue
            if path in finished:
                if self.rules.get(path) == _CUSTOM and status.st_mtime_ns > finished[path].time_ns:
                    return self.keep_only_objects(finished.keys(), since_ns)
            elif path not in self.configured and (
                _BESIDE_OBJECTS.search(path) or (path in self.rules and path not in made_before)
            ):
                remove_tree(self.path / path)
            else:
                return self.keep_only_objects(finished.keys(), since_ns)
        return True

    def keep_only_objects(self, finished: Collection[str], since_ns: int) -> bool:
        """For when no rule declares a file, so that any job but a compile may have written it, or may miss it."""
        contents = self._contents()
        if any(contents[path].st_ctime_ns >= self.configured_ns for path in contents if path in self.configured):
            return False
        for path, status in contents.items():
            is_whole = self.is_object(path) and (path in finished or status.st_ctime_ns < since_ns)
            if not is_whole and path not in self.configured:
                remove_tree(self.path / path)
        return True
