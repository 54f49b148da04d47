"""Run the pending steps: fetch their sources ahead, and start each one when its dependencies are done."""

import contextlib
import queue
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from rockbuild.basics.errors import Cancelled, RockbuildError, from_os_error
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.step_run import Inputs, open_log
from rockbuild.engine.cache_status import (
    ExecutionPlan,
    action_for,
    note_result,
    reason_to_build,
    remaining_seconds,
)
from rockbuild.engine.inputs import FETCHERS, combined, patched_source
from rockbuild.engine.remote_sync import pull_result
from rockbuild.engine.session import Session
from rockbuild.model.events import UP_TO_DATE, Finished, Phase, Status
from rockbuild.model.outcome import ComponentOutcome
from rockbuild.planner.steps import Step
from rockbuild.sources.patches import PatchedSource
from rockbuild.store.objects import DamagedCache
from rockbuild.store.store import Result

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 1.0
_DOWNLOADED = "from the remote cache"


class _Produced(NamedTuple):
    """A step's result, whether it was built or cached, and the reason to show for that."""

    result: Result
    status: Status
    reason: str


@dataclass
class BuildResults:
    """The outcomes, results and measurements of a run's steps so far, by component, and the errors."""

    outcomes: dict[str, ComponentOutcome] = field(default_factory=dict)
    results: dict[str, Result] = field(default_factory=dict)
    usages: dict[str, Usage] = field(default_factory=dict)
    errors: list[RockbuildError] = field(default_factory=list)


class Scheduler:
    """Runs the steps of an execution plan, each in a thread of its own as soon as its dependencies are done.

    The job pool, and not the scheduler, limits how much runs at once. Threads report back by putting a callback in
    `_callbacks`, which the main thread calls, so only that thread starts steps and records their outcomes.
    """

    def __init__(
        self,
        session: Session,
        execution_plan: ExecutionPlan,
        run: Callable[[Inputs, Usage, float], Result],
        on_result: Callable[[Step, Result], None],
    ) -> None:
        """Take `run`, which builds a step at a priority, and `on_result`, which hears of every result."""
        self._session = session
        self._run_step = run
        self._on_result = on_result
        self._steps = execution_plan.steps
        self._statuses = execution_plan.statuses
        self._outputs = dict(execution_plan.known)  # This has the tree digest of each component that is done.
        self._pending = execution_plan.pending  # A step leaves this when it starts or fails.
        self._priority = remaining_seconds(session, self._pending)
        self._sources: dict[str, Future[tuple[str, PatchedSource]]] = {}
        self._callbacks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._running: dict[str, Future[_Produced]] = {}
        self._inputs_ready_at: dict[str, float] = {}  # This is when a step's source and build root were at hand.
        self.build_results = BuildResults()

    def run(self, downloaded: Collection[str]) -> BuildResults:
        """Run until no more steps can start, and return an outcome for every step.

        `downloaded` names the cached steps that have just come from the remote cache.
        """
        self._report_cached(downloaded)
        fetchers = ThreadPoolExecutor(FETCHERS)
        builders = ThreadPoolExecutor(len(self._steps) + 1)
        try:
            self._fetch_ahead(fetchers)
            self._start_ready(builders)
            while self._running:
                # The wait has a timeout, since a signal that reached another thread would not end it.
                with contextlib.suppress(queue.Empty):
                    callback = self._callbacks.get(timeout=_POLL_SECONDS)
                    callback()
                    self._start_ready(builders)
        except BaseException:
            self._session.run.supervisor.cancel()
            wait(self._running.values(), _GRACE_SECONDS)  # Each step needs a moment to record its work folder's state.
            raise
        finally:
            for pool in (fetchers, builders):
                pool.shutdown(wait=False, cancel_futures=True)
        self._skip_the_rest()
        return self.build_results

    def _report_cached(self, downloaded: Collection[str]) -> None:
        """Record the success of every step whose result the plan found in a cache."""
        for name, status in self._statuses.items():
            result = status.result or status.remote_result
            if result is None:
                continue
            if name in downloaded:
                reason = _DOWNLOADED
            elif status.remote_result:
                reason = "in the remote cache, and not needed here"
            else:
                reason = UP_TO_DATE
            self._succeed(name, _Produced(result, "cached", reason))

    def _by_priority(self) -> list[Step]:
        """Return the steps that have not started, the one at the head of the longest chain first."""
        return sorted(self._pending.values(), key=lambda step: -self._priority[step.name])

    def _fetch_ahead(self, fetchers: ThreadPoolExecutor) -> None:
        """Start getting sources and build roots in the background, for the steps that are sure to need them."""
        for step in self._by_priority():
            status = self._statuses[step.name]
            source = status.action.source
            # A step that waits for a dependency may yet turn out cached, so it downloads nothing on the chance.
            may_be_cached = source is not None and bool(status.awaited)
            if not may_be_cached or (source and self._session.store.has_tree(source)):
                future = fetchers.submit(self._fetch, step)
                self._sources[step.name] = future
                future.add_done_callback(partial(self._report_failed_fetch, step.name))
            if step.compiles and not step.checkout and not may_be_cached:
                # Nobody reads this future, since the step meets any error again.
                fetchers.submit(self._prepare_root, step)

    def _prepare_root(self, step: Step) -> None:
        """Make a step's build root ahead of time, and note when it was ready."""
        self._session.builder.isolation.prepare(step.system_packages)
        self._inputs_ready_at[step.name] = time.time()

    def _fetch(self, step: Step) -> tuple[str, PatchedSource]:
        """Fetch and patch a step's source, and return its unpatched digest too. An error goes into the step's log."""
        try:
            source = patched_source(self._session, step)
            self._inputs_ready_at[step.name] = time.time()
            return source
        except DamagedCache:
            raise
        except RockbuildError as error:
            with open_log(self._session.folders.log(step.name)):  # This logs the error that passes through it.
                raise error.about(step.name) from None

    def _report_failed_fetch(self, name: str, future: Future[tuple[str, PatchedSource]]) -> None:
        """Have the main thread fail a step as soon as its fetch has failed, even if it has not started."""
        if future.cancelled():
            return
        if error := future.exception():
            self._callbacks.put(partial(self._fail, name, error))

    def _start_ready(self, builders: ThreadPoolExecutor) -> None:
        """Start every pending step whose dependencies are done, unless the run has been cancelled."""
        if self._session.run.supervisor.cancelled.is_set():
            return
        for step in self._by_priority():
            if all(needed in self._outputs for needed in step.mounts):
                del self._pending[step.name]
                future = builders.submit(self._produce, step, dict(self._outputs))
                self._running[step.name] = future
                future.add_done_callback(partial(self._report_ended_step, step.name))

    def _report_ended_step(self, name: str, future: Future[_Produced]) -> None:
        """Have the main thread record the success or failure of a step whose thread has ended."""

        def record() -> None:
            del self._running[name]
            if error := future.exception():
                self._fail(name, error)
            else:
                self._succeed(name, future.result())

        self._callbacks.put(record)

    def _produce(self, step: Step, outputs: Mapping[str, str]) -> _Produced:
        """Get a step's result from a cache, or else build it. This runs in the step's own thread.

        The caches are asked again here, because the key is complete only now that `outputs` has its dependencies.
        """
        session = self._session
        if known_source := self._statuses[step.name].action.source:
            key = action_for(session, step, known_source, outputs).key
            if cached := self._from_caches(step, key, local_reason="its rebuilt dependencies are unchanged"):
                return cached

        session.listener(Phase(step.name, "fetch"))
        fetching = self._sources.pop(step.name, None)
        source, patched = fetching.result() if fetching else self._fetch(step)
        action = action_for(session, step, source, outputs)

        def while_waiting() -> None:
            session.run.supervisor.check()
            session.listener(Phase(step.name, "waiting for another build"))

        with session.store.locked(action.key, while_waiting):
            # Another process may have built it meanwhile. The remote cache may also have been down when it was asked
            # for the source's digest.
            if cached := self._from_caches(step, action.key, local_reason=UP_TO_DATE):
                return cached
            reason = reason_to_build(session, step, action)
            mounted, _ = combined(session.store, action.dependencies)
            inputs = Inputs(step, action, patched.tree, mounted, patched.last_patch)
            usage = Usage(supplied=self._inputs_ready_at[step.name])
            self.build_results.usages[step.name] = usage
            result = self._run_step(inputs, usage, self._priority[step.name])
            return _Produced(result, "built", reason)

    def _from_caches(self, step: Step, key: str, *, local_reason: str) -> _Produced | None:
        """Return the local result under a key, or else download the remote one. Return None if neither works."""
        session = self._session
        if result := session.store.result(key):
            return _Produced(result, "cached", local_reason)
        remote_result = session.remote.result(key) if session.remote else None
        if remote_result is None:
            return None
        arrived = pull_result(session, step, remote_result)
        return _Produced(remote_result, "cached", _DOWNLOADED) if arrived else None

    def _succeed(self, name: str, produced: _Produced) -> None:
        """Record a step's result, which lets the steps that depend on it start."""
        result = produced.result
        self._outputs[name] = result.tree
        self.build_results.results[name] = result
        note_result(self._session.folders, name, result)
        self._finish(name, produced.status, produced.reason, result.key)
        self._on_result(self._steps[name], result)

    def _fail(self, name: str, error: BaseException) -> None:
        """Record a step's failure, and cancel the run unless --keep-going is set.

        A damaged cache or a fault in rockbuild itself is no failure of the step, and is raised instead.
        """
        # A failed fetch is reported twice: by itself, and by the step that waited for it.
        if isinstance(error, Cancelled) or name in self.build_results.outcomes:
            return
        if isinstance(error, OSError):
            error = from_os_error(error).about(name)
        if not isinstance(error, RockbuildError) or isinstance(error, DamagedCache):
            raise error
        self._pending.pop(name, None)
        error.components.add(name)
        self.build_results.errors.append(error)
        self._finish(name, "failed", str(error))
        if not self._session.settings.keep_going:
            self._session.run.supervisor.cancel()

    def _skip_the_rest(self) -> None:
        """Mark every step that has no outcome as skipped, and name the dependency or failure that stopped it."""
        outcomes = self.build_results.outcomes
        failed = [name for name, outcome in outcomes.items() if outcome.status == "failed"]
        for name, step in self._steps.items():
            if name in outcomes:
                continue
            unbuilt = [needed for needed in step.mounts if needed not in self._outputs]
            reason = f"needs {unbuilt[0]}, which was not built" if unbuilt else f"stopped because {failed[0]} failed"
            self._finish(name, "skipped", reason)

    def _finish(self, name: str, status: Status, reason: str, key: str | None = None) -> None:
        """Record a step's outcome, and send the event that it has finished."""
        seconds = round(self.build_results.usages[name].seconds, 2) if status == "built" else None
        self.build_results.outcomes[name] = ComponentOutcome(status, reason, self._steps[name].targets, key, seconds)
        self._session.listener(Finished(name, status, reason, seconds or 0.0))
