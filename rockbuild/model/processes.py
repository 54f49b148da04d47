"""Starting and watching child processes, so that none outlives its run."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rockbuild.model import reaper
from rockbuild.model.errors import Cancelled

_LONGEST_LINE = 1 << 16


@dataclass(frozen=True)
class Exit:
    code: int
    output: str  # empty when the lines were streamed
    cpu_seconds: float
    peak_memory: int  # of the largest single process


class Supervisor:
    """Runs each child in a session of its own, and kills the session on exit, cancellation or our own death."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self._lock = threading.Lock()
        self._sessions: dict[int, str] = {}
        self._reaper: subprocess.Popen[bytes] | None = None

    def sessions(self) -> dict[int, str]:
        """The owner of each running session."""
        with self._lock:
            return dict(self._sessions)

    def check(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled

    def cancel(self) -> None:
        self.cancelled.set()
        reaper.kill_sessions(self.sessions())

    def close(self) -> None:
        with self._lock:
            watcher, self._reaper = self._reaper, None
        if watcher:
            watcher.communicate()

    @contextmanager
    def watching(self, session: int, owner: str = "") -> Iterator[None]:
        """Look after a child that was started with start_new_session=True."""
        with self._lock:
            self._sessions[session] = owner
            self._tell_reaper(f"+{session}\n")
        try:
            self.check()
            yield
        finally:
            reaper.kill_sessions([session])
            with self._lock:
                del self._sessions[session]
                self._tell_reaper(f"-{session}\n")
        self.check()

    def _tell_reaper(self, line: str) -> None:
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
        """Run to the end with both outputs joined, and either collect them or hand them over line by line."""
        self.check()
        if self._reaper is None:
            with self._lock:
                self._tell_reaper("-0\n")  # so that the first child is not left unwatched while the reaper starts
        collected: list[bytes] = []
        with (
            subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=pass_fds,
                start_new_session=True,
                umask=0o022,
            ) as child,
            self.watching(child.pid, owner),
        ):
            assert child.stdout
            threading.Thread(target=_kill_leftovers, args=[child.pid], daemon=True).start()
            while line := child.stdout.readline(_LONGEST_LINE):
                (on_line or collected.append)(line)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        output = b"".join(collected).decode(errors="replace")
        return Exit(child.returncode, output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def _kill_leftovers(leader: int) -> None:
    """A process left in the background would hold the output pipe open for ever."""
    try:
        os.waitid(os.P_PID, leader, os.WEXITED | os.WNOWAIT)
    except ChildProcessError:
        return
    reaper.kill_sessions([leader])
