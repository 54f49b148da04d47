"""Starting the live view."""

import contextlib
import threading
from collections.abc import Iterator

from rockbuild.model.events import Event, Listener, Notice


@contextlib.contextmanager
def live_view(plain: Listener) -> Iterator[Listener]:
    # Importing rich takes as long as a whole run with nothing to do, so the live view waits for real work.
    live: list[Listener] = []
    lock = threading.Lock()
    with contextlib.ExitStack() as stack:

        def listen(event: Event) -> None:
            with lock:
                if not live and not isinstance(event, Notice):
                    from rockbuild.ui.live import LiveView

                    live.append(stack.enter_context(contextlib.closing(LiveView())))
            (live[0] if live else plain)(event)

        yield listen
