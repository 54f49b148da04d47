"""Running a compile's pieces side by side, on whatever slots the jobserver has to spare."""

import contextlib
import os
import re
import select
import stat
import threading
from collections.abc import Callable, Sequence

_POLL_SECONDS = 0.1


def _jobserver() -> tuple[int, int] | None:
    """rockbuild's pipe, which never blocks. make closes it for a rule that it does not take for a make."""
    if match := re.search(r"--jobserver-auth=(\d+),(\d+)", os.environ.get("MAKEFLAGS", "")):
        with contextlib.suppress(OSError):
            reading, writing = int(match[1]), int(match[2])
            ends = os.fstat(reading), os.fstat(writing)
            if stat.S_ISFIFO(ends[0].st_mode) and os.path.samestat(*ends) and not os.get_blocking(reading):
                return reading, writing
    return None


def run_all(tasks: Sequence[Callable[[], None]], head_start: float = 0.0) -> None:
    """This process's own slot works through them, and each token that turns up takes one.

    The first runs alone, but for no more than `head_start` seconds.
    """
    first_is_done = threading.Event()
    waiting, failures, pipe = list(reversed(tasks)), list[BaseException](), _jobserver()

    def run_next() -> None:
        try:
            task = waiting.pop()
        except IndexError:
            return
        try:
            task()
        except BaseException as error:
            failures.append(error)
            waiting.clear()

    def help_out(reading: int, writing: int) -> None:
        first_is_done.wait(head_start)
        while waiting:
            with contextlib.suppress(BlockingIOError):
                if select.select([reading], [], [], _POLL_SECONDS)[0] and (token := os.read(reading, 1)):
                    run_next()
                    os.write(writing, token)

    helpers = [threading.Thread(target=help_out, args=pipe) for _ in tasks[1:]] if pipe else []
    for helper in helpers:
        helper.start()
    while waiting:
        run_next()
        first_is_done.set()
    for helper in helpers:
        helper.join()
    if failures:
        raise failures[0]
