"""Kills what rockbuild started once rockbuild is gone, however it ended.

Run as a script, it reads "+SESSION" and "-SESSION" lines until its input closes. It imports nothing of rockbuild.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Collection, Iterator


def session_members(sessions: Collection[int]) -> Iterator[tuple[int, int]]:
    """Each process in one of `sessions`, with its session. ninja gives every job its own process group."""
    for name in os.listdir("/proc"):
        if name.isdigit():
            try:
                session = os.getsid(int(name))
            except OSError:
                continue
            if session in sessions:
                yield int(name), session


def kill_sessions(sessions: Collection[int]) -> None:
    killed: set[int] = set()
    # Look again until nothing is new, since a process may fork between the look and the kill.
    while fresh := {pid for pid, _ in session_members(sessions)} - killed:
        for pid in fresh:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        killed |= fresh


if __name__ == "__main__":
    watched: set[int] = set()
    for line in sys.stdin:
        (watched.add if line[0] == "+" else watched.discard)(int(line[1:]))
    kill_sessions(watched)
