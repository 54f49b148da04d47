"""Let one machine at a time change an S3 bucket, by a lease that conditional writes keep in one of its objects."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator

from rockbuild.basics.timers import every
from rockbuild.store.bucket import Unreachable
from rockbuild.store.site_bucket import SiteBucket

_POLL_SECONDS = 0.5
_LEASE = re.compile(rb"(?P<holder>\w+) (?P<seconds>[0-9]+\.[0-9]+) \w+\n")


class BucketLock:
    """A lock whose holder keeps rewriting an object.

    The object says for how many seconds it is valid. Whoever has seen it unchanged for that long may take it over, so
    the machines' clocks need not agree, and a holder that was killed holds the others up only for that time.
    """

    def __init__(self, bucket: SiteBucket, name: str, seconds: float) -> None:
        self._bucket = bucket
        self._name = name
        self._seconds = seconds
        self._holder = os.urandom(16).hex()
        self._renewed_at = 0.0
        self._mutex = threading.Lock()

    @contextlib.contextmanager
    def held(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Hold the lock for a block. `on_wait` is called once if someone else has it."""
        self._acquire(on_wait)
        try:
            if self._bucket.put_if_unchanged(self._name, self._lease(self._seconds), None):
                raise Unreachable("the server ignores conditional writes, so it could not keep two publishers apart")
            with every(self._seconds / 4, self._renew_if_possible):
                yield
        finally:
            with contextlib.suppress(Unreachable):  # The lease runs out by itself.
                self._renew(0)

    def confirm(self) -> None:
        """Raise Unreachable unless the lock is still ours, and will be for half of a lease."""
        if time.monotonic() - self._renewed_at > self._seconds / 2:
            self._renew(self._seconds)

    def _lease(self, seconds: float) -> bytes:
        """Return a content for the object. It differs each time, so that the object's tag does too."""
        return f"{self._holder} {seconds:f} {os.urandom(8).hex()}\n".encode()

    def _acquire(self, on_wait: Callable[[], None]) -> None:
        first_seen: dict[str | None, float] = {}
        has_waited = False
        while True:
            content, tag = self._bucket.read_with_tag(self._name)
            if content.startswith(self._holder.encode()):
                return
            now = time.monotonic()
            lease = _LEASE.fullmatch(content)
            if now - first_seen.setdefault(tag, now) >= (float(lease["seconds"]) if lease else 0):
                self._renewed_at = now
                # A write that was sent twice reports a failure, so only the next read decides.
                if self._bucket.put_if_unchanged(self._name, self._lease(self._seconds), tag):
                    continue
            elif not has_waited:
                has_waited = True
                on_wait()
            time.sleep(_POLL_SECONDS)

    def _renew(self, seconds: float) -> None:
        with self._mutex:
            started = time.monotonic()
            content, tag = self._bucket.read_with_tag(self._name)
            is_ours = content.startswith(self._holder.encode())
            if not (is_ours and self._bucket.put_if_unchanged(self._name, self._lease(seconds), tag)):
                raise Unreachable(
                    "this command stalled for too long, and another rockbuild has taken over the publishing"
                )
            self._renewed_at = started

    def _renew_if_possible(self) -> None:
        with contextlib.suppress(Unreachable):  # `confirm` reports it before the next change.
            self._renew(self._seconds)
