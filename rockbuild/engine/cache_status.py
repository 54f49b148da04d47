"""Find out which steps are cached, why the others are not, and how long they should take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Literal

from rockbuild.basics.digests import digest_json
from rockbuild.builder.time_order import time_order
from rockbuild.builder.tool_digests import tool_digests
from rockbuild.engine.session import Session
from rockbuild.model.events import NOT_BUILT, Planned
from rockbuild.model.folders import Folders
from rockbuild.planner.action import Action
from rockbuild.planner.changes import Change, changes
from rockbuild.planner.graph import longest_chains
from rockbuild.planner.keys import make_action
from rockbuild.planner.steps import Step
from rockbuild.store.file_status import signature
from rockbuild.store.files import OWNER_MARK
from rockbuild.store.records import load_record, save_record
from rockbuild.store.store import Result, Store

BASE_TREE = "(against)"  # Among dependencies and owners, this name stands for the whole tree of --against.
_GUESSED_CPU_SECONDS = 60.0
_REASONS_SHOWN = 3


@dataclass(frozen=True)
class CacheStatus:
    """What the local and remote caches hold for one step."""

    action: Action
    result: Result | None  # This is the result in the local cache.
    awaited: tuple[str, ...]  # The output of these dependencies is not known yet.
    remote_result: Result | None = None  # This is set only if the local cache has none.

    @property
    def is_pending(self) -> bool:
        """Whether neither cache is known to have a result, so that the step may have to be built."""
        return self.result is None and self.remote_result is None

    @property
    def key(self) -> str | None:
        """The action's key, or None while the digest of its source or of a dependency is not known."""
        return None if self.awaited or self.action.source is None else self.action.key


@dataclass(frozen=True)
class ExecutionPlan:
    """The steps of a run in build order, each with its status in the caches."""

    steps: Mapping[str, Step]
    known: Mapping[str, str]  # These are the tree digests of dependencies that are not among the steps.
    statuses: Mapping[str, CacheStatus]

    @property
    def pending(self) -> dict[str, Step]:
        """The steps that may have to be built, in a new dictionary."""
        return {name: step for name, step in self.steps.items() if self.statuses[name].is_pending}


def action_for(session: Session, step: Step, source: str | None, outputs: Mapping[str, str | None]) -> Action:
    """Return the action of a step on this machine. `outputs` has the tree digest of each component that is done."""
    mounts = list(step.mounts)
    if BASE_TREE in outputs and not step.prebuilt:
        mounts.append(BASE_TREE)
    return make_action(
        step,
        source=source,
        dependencies={name: outputs.get(name) for name in mounts},
        mode=session.builder.isolation.name,
        tools=tool_digests(session.builder, step),
        work_folder=folder_identity(session.folders) if step.checkout else "",
        sandbox_options=session.builder.isolation.sandbox_options(step),
        time_order=time_order(step, session.folders) if step.compiles else (),
    )


def folder_identity(folders: Folders) -> str:
    """Return a digest that changes when the folder of work folders is removed, cleaned or copied."""
    mark = folders.work / OWNER_MARK
    return digest_json(signature(mark.stat())) if mark.exists() else ""


def plan_execution(session: Session, steps: Mapping[str, Step], known: Mapping[str, str]) -> ExecutionPlan:
    """Look each step up in the caches. This builds nothing, and downloads only small records.

    `steps` must be in build order, since a step's key needs the outputs of its dependencies. `known` has the tree
    digests of dependencies that are not among the steps.
    """
    outputs = dict(known)
    statuses = {}
    for name, step in steps.items():
        status = _look_up(session, step, outputs)
        statuses[name] = status
        if result := status.result or status.remote_result:
            outputs[name] = result.tree
    return ExecutionPlan(steps, known, statuses)


def _look_up(session: Session, step: Step, outputs: Mapping[str, str]) -> CacheStatus:
    """Ask the local cache and then the remote one for a step's result, if its key can be known yet."""
    action = action_for(session, step, session.fetcher.known_digest(step), outputs)
    awaited = tuple(name for name in step.mounts if name not in outputs)
    status = CacheStatus(action, None, awaited)
    if status.key is None:
        return status
    if result := session.store.result(status.key):
        return replace(status, result=result)
    if session.remote:
        return replace(status, remote_result=session.remote.result(status.key))
    return status


@dataclass(frozen=True)
class _UsedResults:
    """The record of the last two different results that a build folder used for a component, which `why` compares."""

    latest: Result
    previous: Result | None
    format: Literal[1] = 1


def _record_path(folders: Folders, name: str) -> Path:
    return folders.state / "components" / f"{name}.json"


def last_results(folders: Folders, name: str) -> tuple[Result | None, Result | None]:
    """Return the result that this build folder used last for a component, and the different one before it."""
    used = load_record(_UsedResults, _record_path(folders, name))
    return (used.latest, used.previous) if used else (None, None)


def note_result(folders: Folders, name: str, result: Result) -> None:
    """Record that this build folder now uses a result for a component, unless it is the same as last time."""
    latest, _ = last_results(folders, name)
    identity = attrgetter("key", "host_files", "believed")  # `believed` is the stored name of its signers.
    if latest is None or identity(latest) != identity(result):
        save_record(_record_path(folders, name), _UsedResults(result, latest))


def changes_since(store: Store, earlier: Result, step: Step, action: Action) -> list[Change]:
    """Return every reason why an earlier result does not serve for this action.

    These are the differences between the two actions, host files that have changed, and signers who are not trusted.
    """
    patch_names = earlier.labels | {patch.digest: patch.name for patch in step.patches}
    found = changes(earlier.document, action.json, patch_names)
    if action.source is None:  # A pin that was never fetched cannot be the one that was built.
        found.insert(0, Change("source", "", earlier.document["source"], "not fetched yet"))
    for path in store.changed_host_files(earlier):
        found.append(Change("file", path, earlier.host_files[path] or "?", "now"))
    if not store.trusts(earlier.believed):
        found.append(Change("trust", "", earlier.believed, store.trusted_keys))
    return found


def reason_to_build(session: Session, step: Step, action: Action, awaited: tuple[str, ...] = ()) -> str:
    """Say in one line why a step is not cached. `awaited` are its dependencies that are not built yet."""
    latest, _ = last_results(session.folders, step.name)
    if latest is None:
        return NOT_BUILT
    if found := changes_since(session.store, latest, step, action):
        more = [f"{len(found) - _REASONS_SHOWN} more"] if len(found) > _REASONS_SHOWN else []
        return "; ".join([*map(str, found[:_REASONS_SHOWN]), *more])
    if awaited:
        return f"only if the output of {' or '.join(awaited[:_REASONS_SHOWN])} changes"
    return "the cached copy went missing, or was damaged"


def remaining_seconds(session: Session, pending: Mapping[str, Step]) -> dict[str, float]:
    """Estimate, for each pending step, the seconds of the longest chain of steps that starts with it.

    The scheduler starts the largest first. A step that was never timed, here or for its release, counts with a guess.
    """
    seconds = {}
    for name, step in pending.items():
        known = session.builder.history.seconds(step)
        seconds[name] = _GUESSED_CPU_SECONDS / session.run.jobs if known is None else known
    return longest_chains({name: step.needs for name, step in pending.items()}, seconds)


def announcement(session: Session, pending: Mapping[str, Step]) -> Planned:
    """Return the event that tells which steps are about to run, and how long they should take."""
    seconds = {name: session.builder.history.seconds(step) for name, step in pending.items()}
    return Planned(seconds, estimate(session, pending))


def estimate(session: Session, pending: Mapping[str, Step]) -> float | None:
    """Estimate the seconds for all pending steps with cold compiler caches.

    The build takes as long as its critical path, or as its CPU time spread over all jobs, whichever is longer. Return
    None if a step that compiles was never timed. Any other is left out then, as downloads are.
    """
    history = session.builder.history
    timed = {name: step for name, step in pending.items() if history.seconds(step) is not None}
    if not timed or any(step.compiles and name not in timed for name, step in pending.items()):
        return None
    seconds = {name: history.seconds(step) or 0.0 for name, step in pending.items()}
    critical_path = max(longest_chains({name: step.needs for name, step in pending.items()}, seconds).values())
    cpu_seconds = sum(history.cpu_seconds(step) or 0.0 for step in timed.values())
    return max(critical_path, cpu_seconds / session.run.jobs)
