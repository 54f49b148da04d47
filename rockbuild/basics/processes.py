"""Start and watch child processes, so that none outlives its run.

A session, in this module, is a POSIX session. Its number is the process ID of its leader, the child that we started.
"""

import io
import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rockbuild.basics import orphans, reaper, suspending
from rockbuild.basics.errors import Cancelled, RockbuildError
from rockbuild.basics.timers import every

_LONGEST_LINE = 1 << 16
_STALL_CHECK_SECONDS = 2.0
_GRACE_SECONDS = 0.2


@dataclass(frozen=True)
class Exit:
    """An Exit says how a command ended, and what it used."""

    code: int
    output: str  # It is empty if the lines were streamed.
    cpu_seconds: float
    peak_memory: int  # These are the bytes of the largest single process.


class Supervisor:
    """A supervisor runs each child in a session of its own.

    It kills the whole session when the child exits, when the run is cancelled, and when rockbuild itself dies.
    """

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self._mutex = threading.Lock()
        self._sessions: dict[int, str] = {}
        self._reaper: subprocess.Popen[bytes] | None = None

    def sessions(self) -> dict[int, str]:
        """Return the owner of each running session."""
        with self._mutex:
            return dict(self._sessions)

    def check(self) -> None:
        """Raise Cancelled if the run is being stopped."""
        if self.cancelled.is_set():
            raise Cancelled

    def cancel(self) -> None:
        """Kill all running children, and let no new one start."""
        self.cancelled.set()
        reaper.kill_sessions(self.sessions())

    def close(self) -> None:
        """End the reaper process, and wait for it."""
        with self._mutex:
            process = self._reaper
            self._reaper = None
        if process:
            process.communicate()

    @contextmanager
    def watching(self, session: int, owner: str = "") -> Iterator[None]:
        """Supervise a child that was started with start_new_session=True, and kill its session when the block ends."""
        suspending.sessions.add(session)
        with self._mutex:
            self._sessions[session] = owner
            self._tell_reaper(f"+{session}\n")
        try:
            self.check()
            yield
        finally:
            reaper.kill_sessions([session])
            suspending.sessions.discard(session)
            with self._mutex:
                del self._sessions[session]
                self._tell_reaper(f"-{session}\n")
        self.check()

    def _tell_reaper(self, line: str) -> None:
        """Send a line to the reaper process, which is started on first use. The caller holds the mutex."""
        if self._reaper is None:
            command = [sys.executable, "-I", "-S", reaper.__file__]
            self._reaper = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True, bufsize=0
            )
        assert self._reaper.stdin
        self._reaper.stdin.write(line.encode())

    def run(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        on_line: Callable[[bytes], object] | None = None,
        pass_fds: Sequence[int] = (),
        owner: str = "",
    ) -> Exit:
        """Run a command to its end, with its output and error streams joined.

        Each line goes to `on_line` if that is given, and otherwise into the returned output. `owner` names the step
        that the command works for.
        """
        self.check()
        if self._reaper is None:
            with self._mutex:
                # This line only starts the reaper, so that the first child is not left unwatched while it starts.
                self._tell_reaper("-0\n")
        collected: list[bytes] = []
        handle_line = on_line or collected.append
        since = orphans.now()
        with suspending.starting:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=pass_fds,
                start_new_session=True,
                umask=0o022,
            )
            suspending.sessions.add(child.pid)
        stall = _StallDetector(child.pid, since)
        with child, self.watching(child.pid, owner), every(_STALL_CHECK_SECONDS, stall.check):
            assert child.stdout
            with io.BufferedReader(_Output(child.stdout.fileno(), child.pid, since)) as lines:
                while line := lines.readline(_LONGEST_LINE):
                    handle_line(line)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        if stall.culprits:
            message = (
                f"a build command of {owner or command[0]} ended, but left a process running that holds its output open"
            )
            hint = "make the command wait for that process; if it is a server, start it with its output redirected"
            raise RockbuildError("stray-process", message, hint=hint, details=stall.culprits)
        output = b"".join(collected).decode(errors="replace")
        return Exit(child.returncode, output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


class _Output(io.RawIOBase):
    """This stream reads a command's output, and ends with the command even if an orphan still holds the pipe."""

    def __init__(self, pipe: int, leader: int, since: int) -> None:
        self._pipe = pipe
        self._name = f"pipe:[{os.fstat(pipe).st_ino}]"
        self._ready = select.poll()
        self._ready.register(pipe, select.POLLIN)
        self._drained = threading.Event()
        self._abandoned = threading.Event()
        threading.Thread(target=self._kill_orphans, args=[leader, since], daemon=True).start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready.poll(_GRACE_SECONDS * 1000):
            if self._abandoned.is_set() and not self._ready.poll(0):
                return 0  # The pipe is held by a process that we cannot see or kill.
        return os.readv(self._pipe, [buffer])

    def close(self) -> None:
        self._drained.set()
        super().close()

    def _kill_orphans(self, leader: int, since: int) -> None:
        """Wait until the command exits, and then kill its session and whatever else can still write to the pipe."""
        try:
            os.waitid(os.P_PID, leader, os.WEXITED | os.WNOWAIT)
        except ChildProcessError:
            return
        reaper.kill_sessions([leader])
        if not self._drained.wait(_GRACE_SECONDS):  # The wait spares most commands a search of all open files.
            orphans.kill_writers([self._name], since)
            self._abandoned.set()


class _StallDetector:
    """A stall detector ends a command's wait for an orphan that one of its jobs left behind."""

    def __init__(self, leader: int, since: int) -> None:
        self.culprits: list[str] = []
        self._leader = leader
        self._since = since
        self._pipes: set[str] = set()

    def check(self) -> None:
        """Kill the writers of each pipe that the command has waited for in two checks in a row.

        If a writer is still in the command's session, kill the command too, and list the writer in `culprits`.
        """
        earlier = self._pipes
        self._pipes = orphans.awaited_pipes(self._leader)
        pipes = earlier & self._pipes
        if not pipes:
            return
        # A server detaches itself. Anything else may have been writing an output, which must not be used unfinished.
        attached = [each for each in orphans.writers(pipes, self._since) if each.session == self._leader]
        if attached:
            self.culprits = sorted(f"process {each.pid}: {each.command}" for each in attached)
            reaper.kill_sessions([self._leader])
        orphans.kill_writers(pipes, self._since)
