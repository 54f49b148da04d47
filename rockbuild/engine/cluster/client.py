"""Run steps on Dask workers.

The dependency graph stays on this machine. A Dask task builds one step, whose files travel through the remote cache.
"""

import contextlib
import logging
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import IO, Any

import distributed
from distributed.client import ClosedClientError

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import hint_from_json
from rockbuild.basics.units import format_size
from rockbuild.basics.zstd import zstd
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.step_run import Inputs, open_log
from rockbuild.config.locks import make_lockfile
from rockbuild.engine.cluster.connections import secured
from rockbuild.engine.cluster.worker import INPUTS_LOST, WorkRequest, perform
from rockbuild.engine.remote_sync import push_build_root
from rockbuild.engine.session import Session
from rockbuild.model.events import Notice, Phase, Progress
from rockbuild.planner.steps import Step
from rockbuild.store.store import Result

_ALL_WORKERS = -1  # Dask takes this for no limit. By default it lists only a few.
_POLL_SECONDS = 0.1
_WORKER_CHECK_SECONDS = 1.0
_ATTEMPTS = 3


class Cluster:
    """This executor sends each step to a Dask worker, and downloads the result into the local store."""

    def __init__(self, session: Session) -> None:
        settings = session.settings
        if session.remote is None:
            message = "--cluster needs a --remote-cache, through which the files travel"
            raise UsageError("usage", message, hint="give a folder that all machines mount, or an s3:// bucket")
        self._session = session
        self._remote = session.remote
        self._address, security = secured(settings, settings.cluster or "")
        lockfile = make_lockfile(session.project, (), host=session.on_host)
        self._lockfile = lockfile.without_url_credentials()  # Workers cannot build without the options.
        self._topic = f"rockbuild-{uuid.uuid4().hex}"
        self._logs: dict[str, IO[bytes]] = {}
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # What matters is raised, and rockbuild reports it.
        connect: Any = distributed.Client
        try:
            self._client = connect(
                self._address, security=security, timeout=settings.remote_timeout, set_as_default=False
            )
        except (OSError, RuntimeError) as error:
            hint = (
                "check that `dask scheduler` runs there, and that both sides have certificates from the same authority"
            )
            raise RockbuildError("cluster", f"cannot reach {self._address}", hint=hint, details=[str(error)]) from None
        self._client.subscribe_topic(self._topic, self._on_update)

    def close(self) -> None:
        """Disconnect. Dask cancels a client's tasks when it leaves in any way, and workers then end their builds."""
        with contextlib.suppress(OSError):
            self._client.close(timeout=1)

    def _on_update(self, event: tuple[float, dict[str, Any]]) -> None:
        """Write a worker's new log text into the step's log, and pass on its phases and progress as events."""
        _, update = event
        name = update["component"]
        log = self._logs.get(name)
        if log is None:  # An update can arrive after the task's answer.
            return
        log.write(update["log"])
        for phase in update["phases"]:
            self._session.listener(Phase(name, phase))
        if update["progress"]:
            self._session.listener(Progress(name, *update["progress"]))

    def _memory_for(self, step: Step) -> int:
        """Return the least memory that a worker needs for a step, which is that of its largest job or link."""
        return max(self._session.builder.history.job_memory(step), self._session.builder.history.link_memory(step))

    def _worker_memories(self) -> list[float]:
        """Return the memory that each worker declares. The list is empty if the cluster cannot be reached."""
        try:
            workers = self._client.scheduler_info(n_workers=_ALL_WORKERS)["workers"]
        except (OSError, CancelledError, ClosedClientError, KeyError, RuntimeError):
            return []
        if self._client.status != "running":  # A client that has lost its scheduler still lists the last workers.
            return []
        return [worker["resources"].get("memory", 0) for worker in workers.values()]

    def admit(self, step: Step, patience: float = 0.0) -> None:
        """Raise an error unless a worker with enough memory for a step is there, or joins within `patience` seconds.

        Dask itself would let a task that fits no worker wait for ever.
        """
        needed = self._memory_for(step)
        deadline = time.monotonic() + patience
        while True:
            sizes = self._worker_memories()
            if max(sizes, default=0) >= needed:
                return
            self._session.run.supervisor.check()
            if time.monotonic() >= deadline:
                found = f"the largest declares {format_size(int(max(sizes)))}" if sizes else "none is connected"
                message = f"no worker at {self._address} has the {format_size(needed)} that {step.name} needs: {found}"
                hint = "start one with `rockbuild worker ADDRESS --memory SIZE`"
                raise RockbuildError("no-worker", message, hint=hint)
            time.sleep(_POLL_SECONDS)

    def run(self, inputs: Inputs, usage: Usage, priority: float) -> tuple[Result, dict[str, str]]:
        """Build a step on the cluster. If a worker cannot fetch the inputs, upload them anew and try once more."""
        try:
            return self._run(inputs, usage, priority, resend=False)
        except RockbuildError as error:
            if error.reason != INPUTS_LOST:
                raise
        return self._run(inputs, usage, priority, resend=True)  # The remote cache's copy may be damaged.

    def _run(self, inputs: Inputs, usage: Usage, priority: float, *, resend: bool) -> tuple[Result, dict[str, str]]:
        """Upload a step's inputs, have workers build it, and download the result with its measurements.

        A step that is spread is first built for each GPU target on a worker of its own. The build for all targets
        then finds those sub-compiles in its cache. `resend` replaces inputs that the remote cache has already.
        """
        session = self._session
        step = inputs.step
        source = self._upload_inputs(inputs, resend=resend)
        started = time.time()
        with open_log(session.folders.log(step.name)) as log:
            session.listener(Phase(step.name, "queued"))
            is_spread = session.builder.shares_device_code and step.is_spread_over(len(self._worker_memories()))
            target_requests = [self._request(inputs, source, [target]) for target in step.targets] if is_spread else []
            target_answers = self._perform(step, target_requests, priority, log)
            sub_compiles: dict[str, str] = {}
            for target_answer in target_answers:
                sub_compiles |= target_answer["sub_compiles"]

            request = self._request(inputs, source, step.targets, list(sub_compiles.values()))
            (answer,) = self._perform(step, [request], priority, log)
            result = replace(Result(**answer["result"]), believed=session.store.trusted_signers)
            assert result.key == inputs.action.key, "the worker has checked that"
            failure = f"the result of {step.name} cannot be fetched"
            self._retry_transfer(lambda: self._remote.get_tree(result.tree, step.name), failure)
        session.store.record(result)

        vars(usage).update(answer["usage"], started=started, seconds=time.time() - started)
        if target_answers:
            # The last build compiled nothing, so the history learns from the build for one target instead.
            usage.cpu_seconds += sum(each["usage"]["cpu_seconds"] for each in target_answers)
            session.builder.history.learn(replace(step, targets=step.targets[:1]), Usage(**target_answers[0]["usage"]))
        else:
            session.builder.history.learn(step, usage)
        return result, answer["sub_compiles"]

    def _upload_inputs(self, inputs: Inputs, *, resend: bool) -> str:
        """Push a step's patched source, dependencies and Debian packages, and return the digest of that source."""
        session = self._session
        step = inputs.step
        session.listener(Phase(step.name, "upload"))
        source = session.store.add_tree(inputs.source)
        trees = [source, *filter(None, inputs.action.dependencies.values())]
        failure = f"the inputs of {step.name} cannot be sent"
        self._retry_transfer(lambda: all(self._remote.put_tree(tree, replace=resend) for tree in trees), failure)
        push_build_root(session, step, complete=True)  # Workers may have no other way to the network.
        return source

    def _request(
        self, inputs: Inputs, source: str, targets: Sequence[str], sub_compiles: Sequence[str] = ()
    ) -> WorkRequest:
        """Return the request to build a step for these targets, starting from these trees of sub-compiles."""
        settings = self._session.settings
        assert settings.remote_cache
        return WorkRequest(
            lockfile=self._lockfile,
            action=inputs.action.json,
            source=source,
            last_patch=inputs.last_patch,
            targets=list(targets),
            sub_compiles=list(sub_compiles),
            remote_cache=settings.remote_cache,
            trust=self._remote.keys.trusted,
            offline=settings.offline,
            compiler_cache=settings.compiler_cache,
            topic=self._topic,
        )

    def _retry_transfer(self, transfer: Callable[[], bool], failure: str) -> None:
        """Call `transfer` until it succeeds, with growing pauses. After a few attempts, raise the message `failure`."""
        for attempt in range(_ATTEMPTS):
            self._session.run.supervisor.cancelled.wait(attempt * self._session.settings.remote_timeout / 4)
            succeeded = transfer()
            if succeeded:
                return
            self._remote.reset_failures()
        hint = "a cluster cannot work without its remote cache; without --cluster it builds here"
        raise RockbuildError("remote-cache", failure, hint=hint, details=filter(None, [self._remote.fault]))

    def _perform(
        self, step: Step, requests: Sequence[WorkRequest], priority: float, log: IO[bytes]
    ) -> list[dict[str, Any]]:
        """Run the requests on workers, add their logs to `log`, and return their answers. Raise the first error."""
        log_start = log.tell()
        self._logs[step.name] = log
        try:
            answers = self._submit_and_wait(step, requests, priority)
        except (distributed.KilledWorker, ClosedClientError, CancelledError, OSError, ImportError, TypeError) as error:
            hint = "see the workers' own output; they need this version of rockbuild"
            raise RockbuildError("cluster", f"the cluster did not finish {step.name}: {error!r}", hint=hint) from None
        finally:
            del self._logs[step.name]

        # The text that arrived meanwhile may be incomplete or interleaved, so the whole logs replace it.
        log.seek(log_start)
        log.truncate()
        listener = self._session.listener
        for request, answer in zip(requests, answers, strict=True):
            log.write(zstd.decompress(answer["log"]))
            what = step.name + (f" for {', '.join(request.targets)}" if request.targets else "")
            listener(Notice(f"{what} ran on {answer['worker']}"))
            for notice in answer["notices"]:
                listener(Notice(f"on {answer['worker']}: {notice}", warning=True))
            if fault := answer["error"]:
                raise RockbuildError(
                    fault["reason"], fault["message"], hint=hint_from_json(fault["hint"]), details=fault["details"]
                )
        return answers

    def _submit_and_wait(self, step: Step, requests: Sequence[WorkRequest], priority: float) -> list[dict[str, Any]]:
        """Submit a Dask task for each request, and wait for the answers as long as a large enough worker is there."""
        supervisor = self._session.run.supervisor
        resources = {"memory": self._memory_for(step), "steps": 1}
        futures = []
        for request in requests:
            key = f"{step.name}-{uuid.uuid4().hex}"
            future = self._client.submit(perform, vars(request), key=key, priority=priority, resources=resources)
            futures.append(future)
        last_check = time.monotonic()
        while not all(future.done() for future in futures):
            supervisor.cancelled.wait(_POLL_SECONDS)
            supervisor.check()
            if time.monotonic() - last_check > _WORKER_CHECK_SECONDS:
                self.admit(step, self._session.settings.remote_timeout)  # A worker that died may come back.
                last_check = time.monotonic()
        return [future.result() for future in futures]
