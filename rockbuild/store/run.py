"""What every part of one run may need."""

import threading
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
