"""Run a cluster's worker, which joins a Dask scheduler and builds one step for each request."""

import asyncio
import contextlib
import logging
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import distributed

from rockbuild.basics.errors import Cancelled, RockbuildError
from rockbuild.basics.hints import hint_to_json
from rockbuild.basics.timers import every
from rockbuild.basics.units import format_size
from rockbuild.basics.zstd import zstd
from rockbuild.builder.caches.compiled import import_sub_compiles
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.pool.machine import Machine
from rockbuild.builder.runner import run_step
from rockbuild.builder.step_run import Inputs
from rockbuild.config.locks import Lockfile, settings_for_lock
from rockbuild.config.resolve import resolve_settings
from rockbuild.engine.cache_status import action_for
from rockbuild.engine.cluster.connections import is_loopback, secured
from rockbuild.engine.inputs import combined
from rockbuild.engine.preflight import preflight
from rockbuild.engine.remote_sync import pull_sub_compiles, shareable_sub_compiles
from rockbuild.engine.session import Session, holding_build_folder, opened
from rockbuild.model.events import Event, Listener, Notice, Phase, Progress
from rockbuild.model.settings import Settings
from rockbuild.planner.action import ActionJson
from rockbuild.planner.changes import changes
from rockbuild.planner.plan import load_project, step_for
from rockbuild.planner.steps import Step
from rockbuild.store.files import claim_folder

INPUTS_LOST = "remote-inputs"
_UPDATE_SECONDS = 0.25
_LOG_BYTES_PER_UPDATE = 1 << 16
# `serve` leaves its settings here for the tasks. The list is empty in a worker that Dask's own command started.
_joined_with: list[Settings] = []


@dataclass(frozen=True)
class WorkRequest:
    """All that a worker is told in order to build one step. The trees that it names are in the remote cache."""

    lockfile: Lockfile  # The worker loads its project from this.
    action: ActionJson  # This is the action for all of the step's targets. The worker must arrive at the same.
    source: str  # This is the digest of the patched tree.
    last_patch: dict[str, int]
    targets: list[str]  # These are all of the step's GPU targets, or just one.
    sub_compiles: list[str]  # These trees go into the worker's compiler cache first.
    remote_cache: str
    trust: list[str]
    offline: bool
    compiler_cache: bool
    topic: str  # The client listens for updates under this Dask topic.


def serve(settings: Settings, address: str, host: str | None, listener: Listener) -> None:
    """Work for the Dask scheduler at `address` until interrupted, or until it goes away. Listen on `host`."""
    address, security = secured(settings, address)
    scheduler_host = urlsplit(address).hostname or ""
    machine = Machine()
    cores = settings.jobs or machine.cores()
    memory = settings.memory or machine.available_memory()
    _joined_with.append(settings)
    logging.getLogger("distributed").setLevel(logging.ERROR)

    async def work() -> None:
        start: Any = distributed.Worker
        worker = start(
            address,
            host=host or (scheduler_host if is_loopback(scheduler_host) else None),
            protocol="tls",
            security=security,
            # One step at a time has all the cores, under the same job pool as a local build.
            nthreads=1,
            resources={"steps": 1, "cores": cores, "memory": memory},
            memory_limit=0,  # Dask's guard does not see compilers.
            local_directory=str(settings.folders.state / "dask"),
            dashboard_address="127.0.0.1:0",
            death_timeout=settings.remote_timeout,
        )
        async with worker:
            listener(Notice(f"{worker.address} joined {address} with {cores} cores and {format_size(memory)}"))
            await worker.finished()

    claim_folder(settings.folders.state, "--build-dir")
    try:
        asyncio.run(work())
    except (OSError, RuntimeError) as error:
        hint = "check that `dask scheduler` runs there, and that both sides have certificates from the same authority"
        raise RockbuildError("cluster", f"cannot join {address}", hint=hint, details=[str(error)]) from None


@dataclass
class _EventBuffer:
    """A listener that collects a step's events until they are sent to the client."""

    phases: list[str] = field(default_factory=list)
    progress: tuple[int, int] | None = None
    notices: list[str] = field(default_factory=list)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Phase):
            self.phases.append(event.phase)
        elif isinstance(event, Progress):
            self.progress = event.done, event.total
        elif isinstance(event, Notice) and event.warning:
            self.notices.append(event.message)


def perform(fields: dict[str, Any]) -> dict[str, Any]:
    """Build the step of a `WorkRequest`, given as its fields. This is the function that Dask runs on a worker.

    The answer is plain data, also on failure: the worker's address, its warnings, the compressed log, and either an
    error or what `_build` returns.
    """
    request = WorkRequest(**fields)
    worker = distributed.get_worker()
    events = _EventBuffer()
    answer: dict[str, Any] = {"worker": worker.address, "error": None, "notices": events.notices, "log": b""}
    try:
        own = _worker_settings(request, worker)
        with holding_build_folder(own, events):
            locked = settings_for_lock(own, request.lockfile, own.folders.state)
            settings = replace(locked, build_dir=own.build_dir)
            log = settings.folders.log(request.action["component"])
            log.unlink(missing_ok=True)
            try:
                answer |= _build(settings, request, worker, events)
            finally:
                answer["log"] = log.read_bytes() if log.exists() else b""
    except RockbuildError as error:
        answer["error"] = error.as_json() | {"hint": hint_to_json(error.hint)}
    except Cancelled:
        # Should anyone still want it, it runs again.
        raise distributed.Reschedule from None
    return answer | {"log": zstd.compress(answer["log"])}


def _worker_settings(request: WorkRequest, worker: Any) -> Settings:
    """Return the worker's own settings, with the resources that it declared and the client's caches and mode."""
    own = _joined_with[0] if _joined_with else resolve_settings({})
    return replace(
        own,
        jobs=int(worker.state.total_resources.get("cores", 0)) or own.jobs,
        memory=int(worker.state.total_resources["memory"]),
        build_dir=Path(worker.local_directory) / "build",  # No client or other worker holds this folder.
        remote_cache=request.remote_cache,
        trust=tuple(request.trust),
        sign_key=None,
        offline=request.offline,
        compiler_cache=request.compiler_cache,
        host=request.lockfile.settings["host"],
        require_sandbox=not request.lockfile.settings["host"],
    )


def _build(settings: Settings, request: WorkRequest, worker: Any, events: _EventBuffer) -> dict[str, Any]:
    """Download a step's inputs, build it, and upload what came out.

    Return the result's record, the measurements, and the tree of sub-compiles for each target, as plain data.
    """
    name = request.action["component"]
    project = load_project(settings)
    with opened(project, events, writing=True) as session, _reporting(session, request, worker, events):
        _require_same_key(session, request)
        step = step_for(session.project, name, tuple(request.targets))
        preflight(session, [step])
        inputs = _download_inputs(session, step, request)
        usage = Usage()
        with session.builder.monitor.watching(session.builder.pool):
            result = run_step(session.builder, inputs, usage, 0.0)
        sub_compiles = shareable_sub_compiles(session, step, inputs.action, usage)

        # Of a build for only one of the step's targets, the client wants just the sub-compiles.
        result_trees = [result.tree] if inputs.action.json == request.action else []
        remote = session.remote
        assert remote
        for tree in [*result_trees, *sub_compiles.values()]:
            # It is sent even if the cache seems to have it, since damage to that copy may have caused this build.
            arrived = remote.put_tree(tree, replace=True)
            if not arrived:
                raise RockbuildError("remote-cache", f"a worker cannot send {name} back", details=[str(remote.fault)])
    return {"result": asdict(result), "usage": asdict(usage), "sub_compiles": sub_compiles}


def _download_inputs(session: Session, step: Step, request: WorkRequest) -> Inputs:
    """Download a step's source and dependencies, and whichever of its sub-compiles can be had."""
    remote = session.remote
    assert remote
    dependencies = request.action["dependencies"]
    for tree in [request.source, *filter(None, dependencies.values())]:
        arrived = remote.get_tree(tree, f"an input of {step.name}")
        if not arrived:
            message = f"a worker cannot fetch the inputs of {step.name}"
            raise RockbuildError(INPUTS_LOST, message, details=[str(remote.fault)])
    action = action_for(session, step, request.action["source"], dependencies)
    pull_sub_compiles(session, step, action)
    for tree in request.sub_compiles:
        arrived = remote.get_tree(tree, f"compiled code of {step.name}")
        if arrived:
            import_sub_compiles(session.store, step.name, tree)
    mounted, _ = combined(session.store, dependencies)
    return Inputs(step, action, session.store.tree(request.source), mounted, request.last_patch)


def _require_same_key(session: Session, request: WorkRequest) -> None:
    """Raise an error, with the differences, if this worker makes another action for the step than the client."""
    theirs = request.action
    step = step_for(session.project, theirs["component"], tuple(theirs["targets"]))
    ours = action_for(session, step, theirs["source"], theirs["dependencies"]).json
    if ours != theirs:
        hint = "give workers this version of rockbuild and, with --host, the same system"
        details = map(str, changes(theirs, ours, {}))
        raise RockbuildError("cluster", f"a worker would build {step.name} differently", hint=hint, details=details)


def _reporting(
    session: Session, request: WorkRequest, worker: Any, events: _EventBuffer
) -> contextlib.AbstractContextManager[None]:
    """Return a context in which a timer sends the client the step's new log text, phases and progress.

    The timer also ends the build once no client wants it, since Dask cannot interrupt a running task.
    """
    name = request.action["component"]
    task = worker.state.tasks[worker.get_current_task()]
    log = session.folders.log(name)
    bytes_sent = 0

    def report() -> None:
        nonlocal bytes_sent
        if task.state == "cancelled" or worker.status.name.startswith("clos"):  # The worker is closing or closed.
            session.run.supervisor.cancel()
        text = b""
        with contextlib.suppress(FileNotFoundError), log.open("rb") as stream:
            stream.seek(bytes_sent)
            text = stream.read(_LOG_BYTES_PER_UPDATE)
        bytes_sent += len(text)
        phases = events.phases
        events.phases = []
        progress = events.progress
        events.progress = None
        if text or phases or progress:
            worker.log_event(request.topic, {"component": name, "log": text, "phases": phases, "progress": progress})

    return every(_UPDATE_SECONDS, report)
