"""Opening and closing what an operation needs: the shared context, and the build folder's lock."""

import contextlib
import os
from collections.abc import Iterator

import filelock

from rockbuild.basics.errors import UsageError, from_os_error
from rockbuild.basics.processes import Supervisor
from rockbuild.builder.context import Context
from rockbuild.config.resolve import require_same_memory
from rockbuild.model.events import Listener, Notice
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import Project
from rockbuild.store import collecting
from rockbuild.store.files import claim_folder
from rockbuild.store.store import Store


@contextlib.contextmanager
def opened(project: Project, listener: Listener, store: Store | None = None) -> Iterator[Context]:
    supervisor = Supervisor()
    store = store or Store(project.settings.cache_dir)
    try:
        yield Context(project, listener, supervisor, store)
        wrote = store.close()
        if wrote and project.settings.cache_limit is not None:
            collecting.collect(store, project.settings.cache_limit)
        elif wrote:
            collecting.collect_if_requested(store)
    except OSError as error:
        raise from_os_error(error) from error
    finally:
        supervisor.cancel()
        supervisor.close()
        store.close()


@contextlib.contextmanager
def holding_build_folder(settings: Settings, listener: Listener) -> Iterator[None]:
    """Wait for any other rockbuild in this folder, then have it alone."""
    if settings.build_dir.exists() and not settings.build_dir.is_dir():
        raise UsageError("bad-path", f"{settings.build_dir} is not a folder", hint="choose another --build-dir")
    for folder in (settings.work_dir, settings.log_dir, settings.state_dir):
        claim_folder(folder, "--build-dir")
    holder = settings.state_dir / "holder"
    lock = filelock.FileLock(settings.state_dir / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        process = holder.read_text() if holder.exists() else "unknown"
        listener(Notice(f"waiting for another rockbuild (process {process}), which is using {settings.build_dir}"))
        lock.acquire()
    try:
        with contextlib.suppress(OSError):  # `clean` must work on a full disk
            holder.write_text(str(os.getpid()))
        require_same_memory(settings)
        yield
    finally:
        lock.release()
