"""This module reads a source that is given by `path`."""

from pathlib import Path

from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.model.source import Source
from rockbuild.planner.steps import Step
from rockbuild.sources.kinds.kind import Kind
from rockbuild.sources.local import ignore_filter, refuse_managed_folder
from rockbuild.sources.source_cache import SourceCache
from rockbuild.store.folders import scan
from rockbuild.store.tree import Tree


class Folder(Kind):
    """A source that is a folder of this machine. It is read again each time."""

    def fetch(self, source: Source, step: Step, cache: SourceCache, *, keep: bool) -> Tree:
        assert source.path
        return read_folder(Path(source.path), step, cache, keep=keep)


def read_folder(folder: Path, step: Step, cache: SourceCache, *, keep: bool) -> Tree:
    """Return the tree of a `path` source or a `develop` checkout. Without `keep`, files are hashed but not stored."""
    if not folder.is_dir():
        message = f"the source of {step.name}, {folder}, is not a folder"
        if step.checkout:
            hint = Hint("restore it, or run ", Subcommand(f"develop --stop {step.name}"))
            raise UsageError("missing-file", message, hint=hint)
        raise UsageError(
            "missing-file",
            message,
            where=step.component.where("source"),
            hint="a path is relative to the folder of the manifest that names it",
        )
    refuse_managed_folder(cache.folders, folder)
    return scan(cache.store, folder, keep=keep, cache_digests=True, skip=ignore_filter(str(folder), cache.folders))
