"""Kills what rockbuild started once rockbuild is gone, however it ended.

Run as a script, it reads "+SESSION" and "-SESSION" lines until its input closes. It imports nothing of rockbuild.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Collection, Iterable, Iterator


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


def signal_all(find: Callable[[], Iterable[int]], number: int) -> set[int]:
    """Returns the processes that were found."""
    reached: set[int] = set()
    # Look again until nothing is new, since a process may fork between the look and the signal.
    while fresh := set(find()) - reached:
        for pid in fresh:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
        reached |= fresh
    return reached


def kill_sessions(sessions: Collection[int], number: int = signal.SIGKILL) -> set[int]:
    return signal_all(lambda: (pid for pid, _ in session_members(sessions)), number)


if __name__ == "__main__":
    watched: set[int] = set()
    for line in sys.stdin:
        (watched.add if line[0] == "+" else watched.discard)(int(line[1:]))
    kill_sessions(watched)
