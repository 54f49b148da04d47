"""`nightly`: from the branches that a manifest tracks to a published night."""

import contextlib
import datetime
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.config.locks import (
    LockDocument,
    folders_taken,
    lock_document,
    lock_text,
    read_lock_document,
    settings_for_lock,
    sources_of,
)
from rockbuild.engine.forecast import document_for
from rockbuild.engine.session import holding_build_folder, opened
from rockbuild.model.events import Listener, Notice
from rockbuild.model.outcome import Outcome
from rockbuild.model.settings import Settings
from rockbuild.operations import build as building
from rockbuild.operations.package import package, update_checksums
from rockbuild.package.junit import junit_report
from rockbuild.package.nights import Night, Nights
from rockbuild.package.product import Choices, safe_version
from rockbuild.planner.plan import load_project, make_plan, profile_members
from rockbuild.sources.fetcher import local_folders
from rockbuild.sources.repositories import Remote
from rockbuild.store.files import claim_folder


@dataclass
class Report:
    outcome: Outcome
    night: Night | None = None  # None if nothing changed
    previous: Night | None = None
    expired: list[str] = field(default_factory=list)


def run_night(
    settings: Settings,
    names: Sequence[str],
    nights: Nights,
    choices: Choices,
    *,
    today: datetime.date,
    keep_days: int,
    listener: Listener,
) -> Report:
    settings = replace(
        settings, develop={}, against=None, require_sandbox=settings.require_sandbox or not settings.host
    )
    project = load_project(settings)
    plan = make_plan(project, names)
    with opened(project, listener, writing=True) as session, holding_build_folder(settings, listener), nights.held():
        remote = Remote(session.store, session.run.supervisor, settings)
        document = lock_document(project, plan.named or profile_members(project), host=settings.host)
        _resolve_branches(remote, document, list(plan.steps))
        folder = settings.build_dir / "nightly"
        claim_folder(folder, "--build-dir")
        inner = replace(settings_for_lock(settings, document, folder), keep_going=True, verify=True)

        # Keys as far as they are known without building: they bring in the tools, and with --host the system.
        steps = [document_for(session, step, None, {}) for step in plan.steps.values()]
        previous, request = nights.latest(), digest_json([document, vars(choices), steps])
        base = safe_version(project.release.version)
        shape = digest_json([base, project.targets, document["profiles"], vars(choices)])
        if local := [name for name, step in plan.steps.items() if local_folders(step)]:
            listener(Notice(f"a lock cannot pin the local folder of {', '.join(local)}", warning=True))
        elif previous and previous.request == request and not settings.push and not settings.host:
            return Report(Outcome(inner.dist), previous=previous)
        outcome = building.build(inner, [], False, listener)
        keys = {name: each.key for name, each in outcome.components.items()}
        read_anew = settings.host and any(each.status == "built" for each in outcome.components.values())
        # In a shared repository, most commits touch none of the folders that are built.
        if outcome.ok and previous and (previous.keys, previous.shape) == (keys, shape) and not read_anew:
            return Report(outcome, previous=previous)

        version = nights.free_version(f"{base}a{today:%Y%m%d}")
        staging = nights.staging()
        if outcome.ok:
            package(inner, ["tar"], replace(choices, version=version), staging, listener)
        else:
            (staging / f"{choices.name}-{version}.lock").write_bytes(lock_text(document))
            for log in {error.log for error in outcome.errors if error.log and error.log.exists()}:
                shutil.copyfile(log, staging / log.name)
        before = None
        with contextlib.suppress(UsageError):  # tonight is not lost because the last night's lock is
            before = read_lock_document(nights.folder / previous.name / previous.lock) if previous else None
        changes = list(_changes(remote, before, document, list(plan.steps)))
        heading = f"Changes since {previous.name}" if previous else "The first night"
        (staging / "changes.txt").write_text("\n".join([heading, *changes, ""]), encoding="utf-8", errors="replace")
        (staging / "junit.xml").write_bytes(junit_report(version, outcome))
        update_checksums(staging, [path.name for path in staging.iterdir() if path.suffix in (".txt", ".xml", ".lock")])

        night = Night(
            version if outcome.ok else f"{version}-failed",
            f"{today:%Y%m%d}",
            outcome.ok,
            list(project.targets),
            next(staging.glob("*.lock")).name,
            request,
            shape,
            keys,
            _summary(outcome, previous, keys),
        )
        nights.publish(night, staging)
        expired = nights.expire(today, keep_days)
        nights.write_index()
    return Report(outcome, night, previous, expired)


def _resolve_branches(remote: Remote, document: LockDocument, names: list[str]) -> None:
    """Each branch is asked for once, so components that share one get the same commit."""
    heads: dict[tuple[str, str], str] = {}
    for source in (each for name in names for each in sources_of(document["components"][name]) if "branch" in each):
        tracked = source["git"], source["branch"]
        if tracked not in heads:
            heads[tracked] = remote.resolve(source["git"], f"refs/heads/{source['branch']}")
        source["commit"] = heads[tracked]


def _changes(remote: Remote, before: LockDocument | None, now: LockDocument, names: list[str]) -> Iterator[str]:
    for name in names:
        new = now["components"][name]
        if before is None or name not in before["components"]:
            commits = [source["commit"][:12] for source in sources_of(new) if "commit" in source]
            yield f"\n{name}: new, at {', '.join(commits) or new.get('version', 'its pin')}"
            continue
        old = before["components"][name]
        lines = [
            line
            for earlier, later in zip(sources_of(old), sources_of(new), strict=False)
            for line in _source_changes(remote, earlier, later)
        ]
        patches = [
            [each["files"].get(f"patches/{patch}") for patch in pin.get("patches", ())]
            for each, pin in ((before, old), (now, new))
        ]
        lines += ["its patches changed"] if patches[0] != patches[1] else []
        lines += ["its recipe changed"] if before["recipes"][name] != now["recipes"][name] else []
        if lines:
            yield from (f"\n{name}:", *(f"  {line}" for line in lines))


def _source_changes(remote: Remote, old: dict[str, str], new: dict[str, str]) -> list[str]:
    was, is_now = (source.get("commit") or source.get("sha256", "") for source in (old, new))
    moved = f"{was[:12]} -> {is_now[:12]}"
    if was == is_now or "commit" not in old.keys() & new.keys():
        return [] if was == is_now else [moved]
    try:
        commits = remote.history(new["git"], was, is_now, folders_taken(new))
    except RockbuildError as error:  # the night is built, and is not lost for want of a list
        return [f"{moved}; {error}"]
    if commits is None:
        return [f"{moved}; the branch was rewritten"]
    return [f"{commit.id[:12]} {commit.subject}" for commit in commits]


def _summary(outcome: Outcome, previous: Night | None, keys: dict[str, str | None]) -> str:
    if not outcome.ok:
        return str(outcome.errors[0])
    changed = [name for name in keys if previous and previous.keys.get(name) != keys[name]]
    return f"changed: {', '.join(changed)}" if changed else f"{len(keys)} components"
