"""Pull results and sub-compiles from the remote cache before a step is built, and push them afterwards."""

import contextlib
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from typing import Any

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import Cancelled, RockbuildError
from rockbuild.basics.redaction import secrets_of_environment
from rockbuild.basics.secrets import secrets_in
from rockbuild.builder.caches.compiled import export_sub_compiles, import_sub_compiles
from rockbuild.builder.pool.history import Usage
from rockbuild.engine.inputs import packages_to_fetch
from rockbuild.engine.session import Session
from rockbuild.model.events import TREE, Notice, Phase
from rockbuild.planner.action import Action
from rockbuild.planner.steps import Step
from rockbuild.sources.origins import package_file
from rockbuild.store.store import Result

_PUSHERS = 2


def stays_here(session: Session, step: Step) -> bool:
    """Return whether a step's files must never go to the remote cache or a cluster.

    That holds for what is built from a checkout or on top of one, under --against, or taken from the host by --system.
    """
    project = session.project
    developed = project.settings.develop.keys() & project.release.components.keys()
    return bool(project.settings.against or step.system_prefix) or step.name in project.graph.dependents(developed)


def _sub_compiles_subject(session: Session, step: Step, action_json: Mapping[str, Any], target: str) -> str:
    """Return the name under which the remote cache lists a step's sub-compiles for one GPU target, or for "host".

    The name leaves out the source and the other targets. Most sub-compiles outlive a change to those, and each is
    checked by its own key before it is used.
    """
    isolation = session.builder.isolation
    compiler = [isolation.system_digest(()), *map(action_json["dependencies"].get, step.toolchain.needs[:1])]
    # Without a sandbox the work folder's path is in each command, so only builds at one path have the same compiles.
    place = isolation.resolved_path("build", session.folders.work_of(step.name))
    flags = action_json["build"] | {"hidden-packages": None, "pinned": None}
    return digest_json([action_json["format"], step.name, target, compiler, place, step.build.type, flags, step.epoch])


def pull_result(session: Session, step: Step, result: Result) -> bool:
    """Download the files of a remote result and record it in the local store. Return whether they arrived."""
    session.listener(Phase(step.name, "download"))
    if not session.remote:
        return False
    arrived = session.remote.get_tree(result.tree, step.name)
    if arrived:
        session.store.record(result)
        session.fetcher.record_digest(step, result.document["source"])
    return arrived


def pull_sub_compiles(session: Session, step: Step, action: Action) -> None:
    """Fill the local compiler cache with the sub-compiles that the remote cache has for a step.

    That takes one record and one pack for the host's objects, and as much for each GPU target. A step under `develop`
    gets nothing, since each of its commands names the checkout.
    """
    if not (session.remote and step.compiles and session.builder.options.compiler_cache) or action.checkout:
        return
    gpu_targets = step.targets if step.toolchain.offload else ()
    for target in ("host", *gpu_targets):
        record = session.remote.record("device-code", _sub_compiles_subject(session, step, action.json, target))
        if not record:
            continue
        arrived = session.remote.get_tree(record["tree"], f"the {target} code of {step.name}")
        if arrived:
            import_sub_compiles(session.store, step.name, record["tree"])


def shareable_sub_compiles(session: Session, step: Step, action: Action, usage: Usage) -> dict[str, str]:
    """Store the sub-compiles of a finished step that may leave this machine, and return their trees by target.

    A step that was given a secret has none. It may be in an object or a warning, though in no installed file.
    """
    given = [action.options, action.environment, asdict(action.build)]
    has_secret = any(secrets_in(given)) or any(secret in str(given) for secret in secrets_of_environment())
    if has_secret or stays_here(session, step):
        return {}
    return export_sub_compiles(session.store, step.name, usage.pieces)


def push_build_root(session: Session, step: Step, *, complete: bool = False) -> None:
    """Push the Debian packages of a step that this machine has downloaded. If `complete`, fetch and push the rest."""
    assert session.remote
    downloader = session.fetcher.downloader
    not_pushed = []
    for package in packages_to_fetch(session, step):
        file = package_file(package)
        pushed = session.remote.put_file(file.sha256, downloader.path_of(file))
        if not pushed:
            not_pushed.append(file)
    if complete and not_pushed:
        downloader.fetch(not_pushed)
        push_build_root(session, step)


def _wait_for_failures(pushes: Mapping[str, Future[bool]]) -> list[str]:
    """Wait for the pushes to end, and return the names of those that did not succeed."""
    failed = []
    for name, push in pushes.items():
        try:
            pushed = push.result()
        except Cancelled:  # A step failed, which stops everything.
            pushed = False
        if not pushed:
            failed.append(name)
    return failed


class Pusher:
    """Pushes results to the remote cache while the build goes on. It does nothing without --push."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._pool = ThreadPoolExecutor(_PUSHERS)
        self._pushes: dict[str, Future[bool]] = {}
        self._attempts: dict[str, Callable[[], bool]] = {}  # These are kept so that a push can be tried again.
        self._awaiting_smoke: dict[str, Result] = {}
        self._kept_here: list[str] = []

    def push(self, step: Step, result: Result, sub_compiles: Mapping[str, str]) -> None:
        """Start pushing a result in the background.

        If the step has smoke programs, only its files go now. `finish` sends the record that makes them a result.
        """
        if not self._session.settings.push:
            return
        if stays_here(self._session, step):
            self._kept_here.append(step.name)
            return
        if step.recipe.check.smoke:
            self._awaiting_smoke[step.name] = result
        self._attempts[step.name] = partial(self._push, step, result, sub_compiles)
        self._pushes[step.name] = self._pool.submit(self._attempts[step.name])

    def _push(self, step: Step, result: Result, sub_compiles: Mapping[str, str]) -> bool:
        """Upload a step's result, and return whether it arrived.

        Of a step with smoke programs, only the files go now, and `finish` sends the record once those have passed.
        The step's source, its build root's packages and its sub-compiles go too, but do not count for the answer.
        `sub_compiles` has, for the host and each GPU target, the digest of the tree that holds its compiled code.
        """
        session = self._session
        remote = session.remote
        assert remote
        pushed = remote.put_tree(result.tree) if step.name in self._awaiting_smoke else remote.put_result(result)
        session.fetcher.push_source(step, result.document["source"])
        push_build_root(session, step)
        for target, tree in sub_compiles.items():
            arrived = remote.put_tree(tree)
            if arrived:
                subject = _sub_compiles_subject(session, step, result.document, target)
                remote.put_record("device-code", subject, {"tree": tree}, replace=True)
        return pushed

    def finish(self, checked: Collection[str]) -> list[RockbuildError]:
        """Wait for all pushes, try the failed ones once more, and return an error for what is still not pushed.

        `checked` are the components whose smoke programs have passed, or that are in no tree.
        """
        session = self._session
        remote = session.remote
        if not (remote and session.settings.push):
            return []
        session.listener(Phase(TREE, "push"))
        failed = _wait_for_failures(self._pushes)
        remote.end_pause()  # The remote cache may have come back since.
        retries = {}
        for name in failed:
            retries[name] = self._pool.submit(self._attempts[name])
        failed = _wait_for_failures(retries)
        with contextlib.suppress(Cancelled):
            failed += self._push_held_records(checked, failed)

        if self._kept_here:
            message = (
                "components that use `develop`, --against or --system are "
                f"not pushed to the remote cache: {', '.join(self._kept_here)}"
            )
            if not self._pushes:
                return [RockbuildError("push", message, hint="build without those, or drop --push")]
            session.listener(Notice(message))
        if failed:
            hint = (
                "check that you can write to the remote cache. "
                "Only components that passed their smoke programs are pushed, so leave out --no-verify"
            )
            details = filter(None, [remote.fault])
            return [
                RockbuildError(
                    "push",
                    f"these components were not pushed to the remote cache: {', '.join(failed)}",
                    hint=hint,
                    details=details,
                )
            ]
        session.listener(Notice(f"the remote cache has all {len(self._pushes)} components"))
        return []

    def _push_held_records(self, checked: Collection[str], failed: Collection[str]) -> list[str]:
        """Push the records that waited for smoke programs, and return the names of those that were not pushed.

        The steps in `failed` are passed over, since their files did not arrive.
        """
        remote = self._session.remote
        assert remote
        not_pushed = []
        for name, result in self._awaiting_smoke.items():
            if name in failed:
                continue
            pushed = remote.put_result(result) if name in checked else False
            if not pushed:
                not_pushed.append(name)
        return not_pushed

    def close(self) -> None:
        """Drop the pushes that have not started, without waiting for the others."""
        self._pool.shutdown(wait=False, cancel_futures=True)
