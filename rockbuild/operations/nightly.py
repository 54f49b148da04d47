"""`nightly`: from the branches that a manifest tracks to a published night."""

import contextlib
import datetime
import functools
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.config.locks import LockDocument, lock_document, read_lock_document, settings_for_lock
from rockbuild.engine.forecast import document_for
from rockbuild.engine.session import holding_build_folder, opened
from rockbuild.model.events import Listener, Notice
from rockbuild.model.outcome import Outcome
from rockbuild.model.schema import Source
from rockbuild.model.settings import Settings
from rockbuild.operations.build import build
from rockbuild.operations.package import package, update_checksums
from rockbuild.package.junit import junit_report
from rockbuild.package.nights import Night, Nights
from rockbuild.package.product import Choices, safe_version
from rockbuild.planner.plan import Plan, load_project, make_plan, profile_members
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
        remote = session.fetcher.repositories
        document = lock_document(project, plan.named or profile_members(project), host=settings.host)
        document = _resolve_branches(remote, document, list(plan.steps))
        folder = settings.build_dir / "nightly"
        claim_folder(folder, "--build-dir")
        inner = replace(settings_for_lock(settings, document, folder), keep_going=True, verify=True)

        # Keys as far as they are known without building: they bring in the tools, and with --host the system.
        steps = [document_for(session, step, None, {}) for step in plan.steps.values()]
        previous, request = nights.latest(), digest_json([document.written(), vars(choices), steps])
        base = safe_version(project.release.version)
        shape = digest_json([base, project.targets, document.profiles, vars(choices)])
        if _request_decides(plan, listener) and previous and previous.request == request:
            return Report(Outcome(inner.dist), previous=previous)
        outcome = build(inner, [], False, listener)
        keys = {name: each.key for name, each in outcome.components.items()}
        if previous and previous.shape == shape and _repeats(outcome, keys, previous, settings.host):
            return Report(outcome, previous=previous)

        version = nights.free_version(f"{base}a{today:%Y%m%d}")
        staging = nights.staging()
        if outcome.ok:
            package(inner, ["tar"], replace(choices, version=version), staging, listener)
        else:
            (staging / f"{choices.name}-{version}.lock").write_bytes(document.without_secrets().toml())
            _copy_logs(outcome, staging)
        changes = _changes_since(remote, nights, previous, document, list(plan.steps))
        (staging / "changes.txt").write_text(changes, encoding="utf-8", errors="replace")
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


def _request_decides(plan: Plan, listener: Listener) -> bool:
    """Whether the same request is sure to mean the same night, with nothing else to do."""
    if local := [name for name, step in plan.steps.items() if step.local_folders]:
        listener(Notice(f"a lock cannot pin the local folder of {', '.join(local)}", warning=True))
    return not (local or plan.project.settings.push or plan.project.settings.host)


def _repeats(outcome: Outcome, keys: dict[str, str | None], previous: Night, host: bool) -> bool:
    """In a shared repository, most commits touch none of the folders that are built."""
    read_anew = host and any(each.status == "built" for each in outcome.components.values())
    return outcome.ok and previous.keys == keys and not read_anew


def _copy_logs(outcome: Outcome, staging: Path) -> None:
    for log in {error.log for error in outcome.errors if error.log and error.log.exists()}:
        shutil.copyfile(log, staging / log.name)


def _resolve_branches(remote: Remote, document: LockDocument, names: list[str]) -> LockDocument:
    head = functools.cache(remote.resolve)  # so that components that share a branch get the same commit
    for name in names:
        for index, source in enumerate(document.components[name].all_sources):
            if source.branch:
                document = document.with_source(name, index, commit=head(source.git, f"refs/heads/{source.branch}"))
    return document


def _changes_since(remote: Remote, nights: Nights, previous: Night | None, now: LockDocument, names: list[str]) -> str:
    before = None
    with contextlib.suppress(UsageError):  # tonight is not lost because the last night's lock is
        before = read_lock_document(nights.folder / previous.name / previous.lock) if previous else None
    lines = [f"Changes since {previous.name}" if previous else "The first night"]
    for name in names:
        pin = now.components[name]
        if before is None or name not in before.components:
            commits = [source.commit[:12] for source in pin.all_sources if source.commit]
            lines.append(f"\n{name}: new, at {', '.join(commits) or pin.version or 'its pin'}")
        elif changes := [f"  {line}" for line in _component_changes(remote, before, now, name)]:
            lines += [f"\n{name}:", *changes]
    return "\n".join([*lines, ""])


def _component_changes(remote: Remote, before: LockDocument, now: LockDocument, name: str) -> Iterator[str]:
    for old, new in zip(before.components[name].all_sources, now.components[name].all_sources, strict=False):
        yield from _source_changes(remote, old, new)
    was, are = ([each.files.get(f"patches/{one}") for one in each.components[name].patches] for each in (before, now))
    if was != are:
        yield "its patches changed"
    if before.recipes[name] != now.recipes[name]:
        yield "its recipe changed"


def _source_changes(remote: Remote, old: Source, new: Source) -> list[str]:
    was, is_now = (source.commit or source.sha256 or "" for source in (old, new))
    moved = f"{was[:12]} -> {is_now[:12]}"
    if was == is_now or not (old.commit and new.commit and new.git):
        return [] if was == is_now else [moved]
    try:
        commits = remote.history(new.git, was, is_now, new.folders_taken)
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
