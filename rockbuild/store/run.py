"""What every part of one run may need."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from rockbuild.basics.processes import Supervisor
from rockbuild.model.events import Listener, Notice
from rockbuild.store.store import Store


@dataclass(frozen=True)
class Run:
    store: Store
    supervisor: Supervisor
    listener: Listener
    jobs: int
    _told: set[Notice] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def notify_once(self, notice: Notice) -> None:
        with self._lock:
            if notice not in self._told:
                self._told.add(notice)
                self.listener(notice)

    @contextlib.contextmanager
    def threads(self, count: int) -> Iterator[ThreadPoolExecutor]:
        """An error or Ctrl-C stops the run's processes, so that the threads are not waited for in vain."""
        with ThreadPoolExecutor(count) as pool:
            try:
                yield pool
            except BaseException:
                self.supervisor.cancel()
                raise
