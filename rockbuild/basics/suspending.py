"""Ctrl-Z, for us and our children. The terminal does not reach them, in sessions of their own."""

import signal
import threading

from rockbuild.basics import reaper

sessions: set[int] = set()  # of every supervisor, since a signal is for the whole process
starting = threading.RLock()  # held while a child starts; reentrant, since the handler may interrupt its holder


def suspend(*_: object) -> None:
    """The handler of SIGTSTP."""
    with starting:
        stopped = reaper.kill_sessions(set(sessions), signal.SIGSTOP)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        try:
            signal.raise_signal(signal.SIGTSTP)  # returns once we are continued
        finally:
            signal.signal(signal.SIGTSTP, suspend)
            reaper.signal_all(lambda: stopped, signal.SIGCONT)
