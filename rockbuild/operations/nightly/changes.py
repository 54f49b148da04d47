"""This module writes a nightly's changes.txt, which says what has changed since the last good nightly."""

from collections.abc import Iterator

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.config.locks import Lockfile
from rockbuild.model.source import Source
from rockbuild.operations.nightly.locks import stored_lockfile
from rockbuild.package.nightlies.records import Nightly
from rockbuild.package.nightlies.storage import Storage
from rockbuild.sources.repositories import GitClient


def changes_since(git: GitClient, storage: Storage, previous: Nightly | None, now: Lockfile, names: list[str]) -> str:
    """Return the text that lists how the named components differ between the `previous` nightly and the lock `now`."""
    # A published lock has lost its secrets, which is no change, so both are compared without them.
    before = _lock_of(storage, previous) if previous else None
    before = before and before.without_secret_options()
    now = now.without_secret_options()
    lines = [f"Changes since {previous.name}" if previous else "The first nightly"]
    for name in names:
        pin = now.components[name]
        if before is None or name not in before.components:
            commits = [source.commit[:12] for source in pin.all_sources if source.commit]
            lines.append(f"\n{name}: new, at {', '.join(commits) or pin.version or 'its pin'}")
            continue
        changes = [f"  {line}" for line in _component_changes(git, before, now, name)]
        if changes:
            lines += [f"\n{name}:", *changes]
    return "\n".join([*lines, ""])


def _lock_of(storage: Storage, nightly: Nightly) -> Lockfile | None:
    """Return an earlier nightly's lock, or None if it cannot be read. Its loss must not fail the new nightly."""
    try:
        return stored_lockfile(storage, f"{nightly.name}/{nightly.lock}")
    except UsageError:
        return None


def _component_changes(git: GitClient, before: Lockfile, now: Lockfile, name: str) -> Iterator[str]:
    for old, new in zip(before.components[name].all_sources, now.components[name].all_sources, strict=False):
        yield from _source_changes(git, old, new)
    if _patch_contents(before, name) != _patch_contents(now, name):
        yield "its patches changed"
    if before.recipes[name] != now.recipes[name]:
        yield "its recipe changed"


def _patch_contents(lock: Lockfile, name: str) -> list[object]:
    return [lock.files.get(f"patches/{patch}") for patch in lock.components[name].patches]


def _source_changes(git: GitClient, old: Source, new: Source) -> list[str]:
    """Return a line for each new commit of a source, or one line with both pins if the commits cannot be listed."""
    old_id = old.commit or old.sha256 or ""
    new_id = new.commit or new.sha256 or ""
    if old_id == new_id:
        return []
    moved = f"{old_id[:12]} -> {new_id[:12]}"
    if not (old.commit and new.commit and new.git):
        return [moved]
    try:
        commits = git.history(new.git, old.commit, new.commit, new.folders_taken)
    except RockbuildError as error:  # The nightly is already built, and must not fail for want of this list.
        return [f"{moved}; {error}"]
    if commits is None:
        return [f"{moved}; the branch was rewritten"]
    return [f"{commit.id[:12]} {commit.subject}" for commit in commits]
