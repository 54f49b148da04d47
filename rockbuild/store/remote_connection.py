"""Send requests to the remote cache's bucket, and back off from it while it fails."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

from rockbuild.basics.processes import Supervisor

if TYPE_CHECKING:
    from rockbuild.store.bucket import Bucket

_THREADS = 8
_LONGEST_PAUSE = 600.0

T = TypeVar("T")
Direction = Literal["read", "write"]


class NoAnswer(Exception):
    """The remote cache failed, or is left alone for now. Nothing is known about what it holds."""


@dataclass
class _Backoff:
    """A backoff is the pause after a failed request. It doubles while failures go on, so an outage costs little."""

    seconds: float = 0.0
    until: float = 0.0

    @property
    def is_pausing(self) -> bool:
        return time.monotonic() < self.until

    def note_failure(self, wasted_seconds: float) -> None:
        if not self.is_pausing:  # Requests that fail together count once.
            self.seconds = min(max(2 * self.seconds, wasted_seconds / 2), _LONGEST_PAUSE)
            self.until = time.monotonic() + self.seconds

    def reset(self) -> None:
        self.seconds = 0.0
        self.until = 0.0


class RemoteConnection:
    """A connection runs requests, which are functions of the bucket. `warn` gets each failure's topic and message."""

    def __init__(self, url: str, timeout: float, supervisor: Supervisor, warn: Callable[[str, str], None]) -> None:
        self._url = url
        self._timeout = timeout
        self._supervisor = supervisor
        self._warn = warn
        self._bucket: Bucket | None = None
        # Requests run in other threads, since Ctrl-C cannot reach a thread that is inside obstore.
        self._threads = ThreadPoolExecutor(_THREADS)
        self._backoffs = {"read": _Backoff(), "write": _Backoff()}

    def is_pausing(self, direction: Direction) -> bool:
        """Say whether such requests are held back. A failed read holds back writes too, but not the reverse."""
        return self._backoffs["read"].is_pausing or self._backoffs[direction].is_pausing

    def end_pause(self) -> None:
        """Let the next request go out at once, and with its full patience."""
        self._bucket = None
        for backoff in self._backoffs.values():
            backoff.reset()

    def ask(self, request: Callable[[Bucket], T], direction: Direction = "read") -> T | None:
        """Return the request's answer, or None if the bucket denies it. Raise NoAnswer for any other failure."""
        from rockbuild.store.bucket import Denied, Unreachable, open_bucket

        def attempt() -> T | None:
            self._supervisor.check()
            if self.is_pausing(direction):
                raise NoAnswer
            began = time.monotonic()
            try:
                bucket = self._bucket or open_bucket(self._url, self._timeout)
                self._bucket = bucket
                answer = request(bucket)
            except Unreachable as error:
                message = f"cannot {direction} the remote cache {self._url}, so the build goes on without it: {error}"
                self._warn(direction, message)
                if isinstance(error, Denied):  # S3 denies a missing key to a reader who may not list.
                    return None
                self._backoffs[direction].note_failure(time.monotonic() - began)
                raise NoAnswer from None
            self._backoffs[direction].reset()
            return answer

        future = self._threads.submit(attempt)
        while not wait([future], timeout=0.1).done:
            self._supervisor.check()
        return future.result()

    def try_request(self, request: Callable[[Bucket], bool], direction: Direction = "read") -> bool:
        """Run a request that answers yes or no, and count any failure as no."""
        try:
            return bool(self.ask(request, direction))
        except NoAnswer:
            return False
