"""Running the pending steps: sources are fetched ahead, and each step starts when its dependencies are done."""

import contextlib
import queue
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import Cancelled, RockbuildError, from_os_error
from rockbuild.builder.job import Inputs, open_log
from rockbuild.builder.pool.history import Usage
from rockbuild.engine.forecast import (
    Agenda,
    document_for,
    note_result,
    reason_to_build,
    remaining_seconds,
)
from rockbuild.engine.inputs import FETCHERS, combined, patched_source
from rockbuild.engine.session import Session
from rockbuild.model.events import Finished, Phase, Status
from rockbuild.model.outcome import ComponentOutcome
from rockbuild.planner.steps import Step
from rockbuild.store.store import DamagedCache, Result
from rockbuild.store.tree import Tree

_LEAVING_SECONDS = 1.0


class _DidNotArrive(Exception):
    """The remote cache has a result's record, but its files could not be had."""


@dataclass
class Tally:
    """What a run has come to so far."""

    outcomes: dict[str, ComponentOutcome] = field(default_factory=dict)
    results: dict[str, Result] = field(default_factory=dict)
    usages: dict[str, Usage] = field(default_factory=dict)
    errors: list[RockbuildError] = field(default_factory=list)


class Scheduler:
    def __init__(
        self,
        session: Session,
        agenda: Agenda,
        *,
        wanted: Collection[str],
        run: Callable[[Inputs, Usage, float], Result],
        on_result: Callable[[Step, Result], None],
    ) -> None:
        """Of the results in the remote cache, only those that are `wanted` or built on are downloaded."""
        self._run_step, self._on_result = run, on_result
        self._session, self._steps, self._forecasts = session, agenda.steps, agenda.forecasts
        self._outputs, self._pending = dict(agenda.known), agenda.pending
        self._wanted = {*wanted, *(name for step in self._pending.values() for name in step.mounts)}
        self._priority = remaining_seconds(session, self._pending)
        self._sources: dict[str, Future[tuple[str, Tree]]] = {}
        self._done: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()  # run by the main thread
        self._running: dict[str, Future[tuple[Result, Status, str]]] = {}
        self.tally = Tally()
        self.misled = False  # whether a result that the remote cache promised did not arrive

    def _take_finished(self, after: Tally) -> dict[str, Result]:
        """Returns the results that are still to be downloaded."""
        self.tally.usages, self.tally.errors = after.usages, after.errors
        downloads = {}
        for name, expected in self._forecasts.items():
            if name in after.results and expected.result == after.results[name]:
                self._outputs[name], self.tally.results[name] = after.results[name].tree, after.results[name]
                self.tally.outcomes[name] = after.outcomes[name]
            elif name in after.outcomes and after.outcomes[name].status == "failed":
                self._pending.pop(name, None)
                self.tally.outcomes[name] = after.outcomes[name]
            elif expected.result:
                self._succeed(name, expected.result, "cached", "up to date")
            elif expected.shared and name in self._wanted:
                downloads[name] = expected.shared
            elif expected.shared:
                self._succeed(name, expected.shared, "cached", "in the remote cache, and not needed here")
        return downloads

    def run(self, after: Tally) -> Tally:
        """`after` is what an earlier round of the same run came to."""
        downloads = self._take_finished(after)
        if not self._pending and not downloads:
            self._skip_the_rest()
            return self.tally
        fetchers, builders = ThreadPoolExecutor(FETCHERS), ThreadPoolExecutor(len(self._pending) + len(downloads))
        try:
            for name, shared in downloads.items():
                self._start(builders, name, partial(self._download, self._steps[name], shared))
            self._fetch_ahead(fetchers)
            self._start_ready(builders)
            while self._running:
                self._done.get()()
                self._start_ready(builders)
        except BaseException:
            self._session.run.supervisor.cancel()
            wait(self._running.values(), _LEAVING_SECONDS)  # so that each notes how it left its folder
            raise
        finally:
            for pool in (fetchers, builders):
                pool.shutdown(wait=False, cancel_futures=True)
        self.misled &= not self._session.run.supervisor.cancelled.is_set()
        if not self.misled:
            self._skip_the_rest()
        return self.tally

    def _by_priority(self) -> list[Step]:
        return sorted(self._pending.values(), key=lambda step: -self._priority[step.name])

    def _fetch_ahead(self, fetchers: ThreadPoolExecutor) -> None:
        session = self._session
        for step in self._by_priority():
            expected = self._forecasts[step.name]
            source = expected.document["source"]
            # A step that may yet turn out cached downloads nothing on the chance.
            if source is None or not expected.awaited or session.store.has_tree(source):
                self._sources[step.name] = future = fetchers.submit(self._fetch, step)
                future.add_done_callback(partial(self._report_failed_fetch, step.name))
            if step.compiles and (source is None or not expected.awaited):
                fetchers.submit(
                    session.builder.isolation.prepare, step.system_packages
                )  # the step meets any error again

    def _fetch(self, step: Step) -> tuple[str, Tree]:
        try:
            return patched_source(self._session, step)
        except DamagedCache:
            raise
        except RockbuildError as error:
            with open_log(self._session.folders.log(step.name)):
                raise error.about(step.name) from None

    def _report_failed_fetch(self, name: str, future: Future[tuple[str, Tree]]) -> None:
        if not future.cancelled() and (error := future.exception()):
            self._done.put(partial(self._fail, name, error))

    def _start_ready(self, builders: ThreadPoolExecutor) -> None:
        for step in self._by_priority() if not self._session.run.supervisor.cancelled.is_set() else ():
            if all(needed in self._outputs for needed in step.mounts):
                del self._pending[step.name]
                self._start(builders, step.name, partial(self._produce, step, dict(self._outputs)))

    def _start(self, builders: ThreadPoolExecutor, name: str, task: Callable[[], tuple[Result, Status, str]]) -> None:
        self._running[name] = builders.submit(task)
        self._running[name].add_done_callback(partial(self._hand_over, name))

    def _download(self, step: Step, result: Result) -> tuple[Result, Status, str]:
        session = self._session
        session.listener(Phase(step.name, "download"))
        if not (session.remote and session.remote.get_tree(result.tree, step.name)):
            raise _DidNotArrive
        session.store.record(result)
        session.fetcher.note_digest(step, result.document["source"])
        return result, "cached", "from the remote cache"

    def _hand_over(self, name: str, future: Future[tuple[Result, Status, str]]) -> None:
        def conclude() -> None:
            del self._running[name]
            if error := future.exception():
                self._fail(name, error)
            else:
                self._succeed(name, *future.result())

        self._done.put(conclude)

    def _produce(self, step: Step, outputs: Mapping[str, str]) -> tuple[Result, Status, str]:
        session = self._session
        source = self._forecasts[step.name].document["source"]
        key = digest_json(document_for(session, step, source, outputs))
        if source and (result := session.store.result(key)):
            return result, "cached", "its dependencies came out the same"
        if source and session.remote and (result := session.remote.result(key)):
            with contextlib.suppress(_DidNotArrive):
                return self._download(step, result)

        session.listener(Phase(step.name, "fetch"))
        source, tree = self._sources.pop(step.name).result() if step.name in self._sources else self._fetch(step)
        document = document_for(session, step, source, outputs)

        def while_waiting() -> None:
            session.run.supervisor.check()
            session.listener(Phase(step.name, "waiting for another build"))

        with session.store.locked(digest_json(document), while_waiting):
            if result := session.store.result(digest_json(document)):
                return result, "cached", "up to date"
            reason = reason_to_build(session, step, document)
            inputs = Inputs(step, document, tree, combined(session.store, document["dependencies"])[0])
            usage = self.tally.usages[step.name] = Usage()
            return self._run_step(inputs, usage, self._priority[step.name]), "built", reason

    def _succeed(self, name: str, result: Result, status: Status, reason: str) -> None:
        self._outputs[name] = result.tree
        self.tally.results[name] = result
        note_result(self._session.folders, name, result)
        self._finish(name, status, reason, result.key)
        self._on_result(self._steps[name], result)

    def _fail(self, name: str, error: BaseException) -> None:
        self.misled |= isinstance(error, _DidNotArrive)
        if isinstance(error, Cancelled | _DidNotArrive) or name in self.tally.outcomes:
            return
        if isinstance(error, OSError):
            error = from_os_error(error).about(name)
        if not isinstance(error, RockbuildError) or isinstance(error, DamagedCache):
            raise error
        self._pending.pop(name, None)
        self.tally.errors.append(error)
        self._finish(name, "failed", str(error))
        if not self._session.settings.keep_going:
            self._session.run.supervisor.cancel()

    def _skip_the_rest(self) -> None:
        outcomes = self.tally.outcomes
        failed = [name for name, outcome in outcomes.items() if outcome.status == "failed"]
        for name, step in self._steps.items():
            if name not in outcomes:
                blocked = [needed for needed in step.mounts if needed not in self._outputs]
                reason = (
                    f"needs {blocked[0]}, which was not built" if blocked else f"stopped because {failed[0]} failed"
                )
                self._finish(name, "skipped", reason)

    def _finish(self, name: str, status: Status, reason: str, key: str | None = None) -> None:
        seconds = round(self.tally.usages[name].seconds, 2) if status == "built" else None
        self.tally.outcomes[name] = ComponentOutcome(status, reason, self._steps[name].targets, key, seconds)
        self._session.listener(Finished(name, status, reason, seconds or 0.0))
