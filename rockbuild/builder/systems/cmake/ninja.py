"""What ninja knows of a build folder, and removing from it whatever a job that did not finish may have written."""

import bisect
import os
import re
import shlex
import stat
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rockbuild.builder.context import BuildContext
from rockbuild.store.files import remove_tree, walk, write_atomically
from rockbuild.store.tree import folders_of

STATUS = "[%f/%t] (%s) "  # These are the numbers of finished, total and started jobs.
_COUNTS = re.compile(rb"(?P<shown>\[(?P<ended>\d+)/\d+\] )\((?P<started>\d+)\) ")
_JOBSERVER_NOTICES = (b"ninja: Jobserver mode detected", b"ninja: warning: Jobserver 'pipe' mode")
_BOOKKEEPING = re.compile(r"\.ninja_\w+|install_manifest\w*\.txt")
_CONFIGURE_LOGS = ("CMakeConfigureLog.yaml", "CMakeOutput.log", "CMakeError.log")
_BESIDE_OBJECTS = re.compile(r"(^|/)CMakeFiles/[^/]+\.dir/")  # Depfiles and compilers' temporary files lie here.
_CLOCK_TICK_NS = 25_000_000


class LogEntry(NamedTuple):
    """One output of a job that succeeded. Its start and end are milliseconds from the start of ninja."""

    start: int
    end: int
    time_ns: int  # For a custom command, this is no earlier than its outputs' times were when it ended.
    output: str
    command: str  # ninja logs only a hash of it.


def without_jobserver_notices(line: bytes) -> bytes:
    """Return a line of ninja's output, or nothing if it only tells of the jobserver."""
    return b"" if line.startswith(_JOBSERVER_NOTICES) else line


def is_log(path: str) -> bool:
    """Return whether a path of the build folder only tells what CMake or ninja did."""
    name = os.path.basename(path)
    return name in _CONFIGURE_LOGS or _BOOKKEEPING.fullmatch(name) is not None


def _text(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


def _read_log(log: Path) -> set[LogEntry]:
    rows = re.findall(r"(?m)^(\d+)\t(\d+)\t(\d+)\t(.*)\t(\w+)\n", _text(log))
    return {LogEntry(int(start), int(end), int(time), output, command) for start, end, time, output, command in rows}


class NinjaFolder:
    """A step's build folder, as ninja's rules and log describe it.

    "This run" is all that ninja has done since `checkpoint_log`, which may have been in a process that was killed.
    """

    def __init__(self, context: BuildContext) -> None:
        self._builder = context.builder
        self._work_dir = context.work_dir
        self.path = context.work_dir.build
        self._log = self.path / ".ninja_log"
        notes = context.work_dir.notes
        self._earlier_log = notes / "earlier-log"  # It is the log as it was before this run.
        self._counts = notes / "counts"  # Each line has the numbers of jobs ended and started, as ninja gave them.
        self.snapshot = notes / "snapshot.json"  # It lists the files of a developer's last finished build.

    def checkpoint_log(self) -> None:
        """Record that every job in ninja's log so far belongs to an earlier run, and has finished."""
        write_atomically(self._earlier_log, os.fsencode(_text(self._log)))
        self._counts.write_text("")

    def record_progress(self, line: bytes) -> bytes:
        """Record the job counts in a line of ninja's output, and return the line as it is to be shown."""
        if counts := _COUNTS.match(line):
            with self._counts.open("ab") as journal:
                journal.write(b"%s %s\n" % (counts["ended"], counts["started"]))
            return counts["shown"] + line[counts.end() :]
        return without_jobserver_notices(line)

    def finished(self) -> dict[str, LogEntry]:
        """Return the job of this run that made each output."""
        return {each.output: each for each in sorted(_read_log(self._log) - _read_log(self._earlier_log))}

    def jobs(self) -> list[LogEntry]:
        """Return one entry for each job that has finished in this run, in the order in which they ended."""
        by_job = {(each.end, each.start, each.command): each for each in self.finished().values()}
        return [by_job[job] for job in sorted(by_job)]

    def _started_by_ended(self) -> dict[int, int]:
        """Return, for each number of jobs that had ended in this run, how many had been started by then."""
        started_by_ended = {}
        most_started = 0
        for ended, started in re.findall(r"(\d+) (\d+)\n", _text(self._counts)):
            most_started = max(most_started, int(started))  # A ninja within a job counts from 0 again.
            started_by_ended[int(ended)] = most_started
        return started_by_ended

    def _unsure_from_ns(self) -> int:
        """Return the time from which on a job that never finished may have been running.

        ninja logs only the jobs that succeed, but it counts all that it starts. So no other job had begun at a
        moment when the log has as many starts as ninja had counted.
        """
        jobs = self.jobs()
        started_by_ended = self._started_by_ended()
        logged_starts = sorted(job.start for job in jobs)
        sure_until_ms = 0
        for ended, job in enumerate(jobs, 1):
            counted = started_by_ended.get(ended, 0)
            logged = bisect.bisect_left(logged_starts, job.end)
            if 0 < counted <= logged:
                sure_until_ms = job.end
        return self._work_dir.state.started_ns + max(0, sure_until_ms * 10**6 - _CLOCK_TICK_NS)

    def _run_tool(self, *tool: str) -> str | None:
        """Return the output of `ninja -t TOOL...`, or None if that fails."""
        command = [str(self._builder.isolation.tools.ninja), "-t", *tool]
        answer = self._builder.run.supervisor.run(command, cwd=self.path, env={})
        return None if answer.code else answer.output

    @cached_property
    def rules(self) -> dict[str, str]:
        """The name of the rule for each file that ninja makes in the folder."""
        listing = self._run_tool("targets", "all") or ""
        rows = (line.rpartition(": ") for line in listing.splitlines())
        return {path: rule for path, _, rule in rows if rule != "phony" and not path.startswith("/")}

    def is_object(self, path: str) -> bool:
        return "_COMPILER_" in self.rules.get(path, "")

    def is_linked(self, path: str) -> bool:
        return "_LINKER_" in self.rules.get(path, "")

    def _is_custom(self, path: str) -> bool:
        return self.rules.get(path) == "CUSTOM_COMMAND"

    def files(self) -> dict[str, os.stat_result]:
        """Return the files that jobs made, without depfiles and the like, and without the logs of any ninja."""
        files = {}
        for path, status in walk(str(self.path)):
            if stat.S_ISDIR(status.st_mode) or _BOOKKEEPING.fullmatch(os.path.basename(path)):
                continue
            if self.is_object(path) or not _BESIDE_OBJECTS.search(path):
                files[path] = status
        return files

    def _would_repeat_a_job(self) -> bool:
        """Return whether a command has finished that ninja will run again, as it does for an always-run target."""
        outputs = {each.output for each in _read_log(self._log) if self._is_custom(each.output)}
        return not all(os.path.lexists(self.path / output) for output in outputs)

    def with_inputs(self, outputs: Collection[str]) -> set[str]:
        """Return these outputs and all that they are made from. If ninja cannot tell, that is every file it makes."""
        if not outputs:
            return set()
        listing = self._run_tool("inputs", "--", *outputs)
        inputs = self.rules if listing is None else shlex.split(listing)
        return {*outputs, *inputs}

    def _contents(self, configured: set[str]) -> dict[str, os.stat_result]:
        """Return all that is in the folder, except bookkeeping and the folders that CMake made or that outputs need."""
        expected = folders_of(self.rules) | configured
        found = ((path, status) for path, status in walk(str(self.path)) if not _BOOKKEEPING.fullmatch(path))
        return {path: status for path, status in found if not (stat.S_ISDIR(status.st_mode) and path in expected)}

    def drop_unfinished(self) -> bool:
        """Remove what unfinished jobs may have written. Return False if only a new work folder can undo their work.

        If one of them may have changed a file that is not its own output, only the objects are kept.
        """
        since_ns = self._unsure_from_ns()
        finished = self.finished()
        configured = self._work_dir.configured_paths()
        if self._work_dir.source_changed_since(since_ns):
            is_source_restored = self._work_dir.undo_writes_to_source()
            if not is_source_restored:
                return False
            return self.keep_only_objects(since_ns)
        # With a snapshot, what such a job does is found out afterwards.
        if not self.snapshot.exists() and self._would_repeat_a_job():
            return self.keep_only_objects(since_ns)
        never_made = self.rules.keys() - {each.output for each in _read_log(self._earlier_log)}
        for path, status in self._contents(configured).items():
            if status.st_ctime_ns < since_ns:
                continue
            if path in finished:
                # Something else has written to this output after its own job had ended.
                if self._is_custom(path) and status.st_mtime_ns > finished[path].time_ns:
                    return self.keep_only_objects(since_ns)
            elif path not in configured and (path in never_made or _BESIDE_OBJECTS.search(path)):
                remove_tree(self.path / path)
            else:
                return self.keep_only_objects(since_ns)
        return True

    def keep_only_objects(self, unsure_from_ns: int) -> bool:
        """Remove all but the whole objects and what configuring made, so that every other job runs again.

        An object is whole if its job finished in this run, or if it is older than `unsure_from_ns`. Return False, and
        remove nothing, if a job has changed what configuring made. Then only a new work folder will do.
        """
        finished = self.finished()
        configured = self._work_dir.configured_paths()
        contents = self._contents(configured)
        configured_ns = self._work_dir.state.configured_ns
        if any(contents[path].st_ctime_ns >= configured_ns for path in configured & contents.keys()):
            return False
        self.snapshot.unlink(missing_ok=True)
        for path in contents.keys() - configured:
            is_whole = path in finished or contents[path].st_ctime_ns < unsure_from_ns
            if not (self.is_object(path) and is_whole):
                remove_tree(self.path / path)
        return True
