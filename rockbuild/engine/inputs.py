"""What goes into a step: its patched source, and its dependencies as one tree."""

from collections.abc import Mapping

from rockbuild.build.context import Context
from rockbuild.engine.forecast import BORROWED
from rockbuild.plan.steps import Step
from rockbuild.sources.patches import apply_patches
from rockbuild.store.store import Store
from rockbuild.store.tree import Tree, merge, normalised

FETCHERS = 4  # sources fetched at once


def patched_source(context: Context, step: Step) -> tuple[str, Tree]:
    """The digest of the source as pinned, and its tree with the patches applied."""
    digest = context.fetcher.source(step)
    return digest, apply_patches(context.store, context.supervisor, context.store.tree(digest), step.patches)


def combined(store: Store, outputs: Mapping[str, str | None]) -> tuple[Tree, dict[str, str]]:
    """The outputs as one tree, with each path's owner. They lie over a borrowed tree, replacing what it has."""
    tree, owners = merge({name: store.tree(digest) for name, digest in outputs.items() if digest and name != BORROWED})
    if borrowed := outputs.get(BORROWED):
        tree = normalised(store.tree(borrowed) | tree, "the tree given with --against")
        owners = {path: owners.get(path, BORROWED) for path in tree}
    return tree, owners
