"""This module fetches a source that is pinned by `git`."""

from pathlib import Path
from typing import Any

from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.basics.urls import public_url
from rockbuild.model.buildroot_lock import PackageLock
from rockbuild.model.source import Source
from rockbuild.planner.steps import Step
from rockbuild.sources.git_server import is_local_repository
from rockbuild.sources.kinds.kind import Kind
from rockbuild.sources.repositories import GitClient
from rockbuild.sources.source_cache import SourceCache
from rockbuild.store.tree import Tree


class Repository(Kind):
    """A source that is one commit of a git repository, with its submodules."""

    tools = ("git",)

    def fetch(self, source: Source, step: Step, cache: SourceCache, *, keep: bool) -> Tree:
        if not source.commit:
            message = f'{step.name} tracks the branch "{source.branch}", and the manifest pins no commit of it'
            hint = Hint(
                Subcommand("nightly"),
                " builds its newest commit, and ",
                Subcommand(f"pin {step.name} REF"),
                " pins one commit",
            )
            raise UsageError("missing-key", message, where=step.component.where("source"), hint=hint)

        def fetch_and_record() -> str:
            tree = _fetch_commit(source, cache)
            return cache.put("commits", _subject(source), tree)

        digest = cache.get_or_make("commits", _subject(source), fetch_and_record)
        return cache.store.tree(digest)

    def is_cached(self, source: Source, cache: SourceCache) -> bool:
        return cache.stored_digest("commits", _subject(source)) is not None

    def public_pin(self, source: Source, lock: PackageLock) -> dict[str, Any]:
        assert source.git
        pin = super().public_pin(source, lock)
        if not is_local_repository(source.git):
            pin["git"] = public_url(source.git)
        return pin

    def pack(self, source: Source, cache: SourceCache, folder: Path) -> None:
        _fetch_commit(source, cache, pack_folder=folder)


def _subject(source: Source) -> object:
    """Return the subject under which the source cache records this source's tree."""
    return source.commit, source.submodules


def _fetch_commit(source: Source, cache: SourceCache, pack_folder: Path | None = None) -> Tree:
    assert source.git and source.commit
    client = GitClient(cache.run, cache.policy, pack_folder)
    return client.fetch_commit(source.git, source.commit, submodules=source.submodules)
