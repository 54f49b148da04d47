"""This module does `patch`, which tries patches on their pinned sources, or exports a checkout's commits as patches."""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rockbuild.basics.digests import digest_bytes
from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.engine.inputs import patched_source
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import Listener, Notice
from rockbuild.model.release import DataFile, Release
from rockbuild.model.settings import Settings
from rockbuild.operations.develop import check_out_pin
from rockbuild.operations.fetch import Failures, fetch_each
from rockbuild.operations.manifest_edits import editable_root, editing_pin, set_list
from rockbuild.planner.plan import load_project, pinned_step
from rockbuild.planner.steps import Step
from rockbuild.sources.checkouts import Checkout, ExportedCommit
from rockbuild.sources.git import GitFailed
from rockbuild.sources.patches import apply_patches
from rockbuild.store.files import write_atomically


def check_patches(settings: Settings, names: Sequence[str], listener: Listener) -> tuple[dict[str, int], Failures]:
    """Apply the patches of the named components, or of all. Return how many each has, and the failures."""
    project = load_project(settings)
    components = [project.release.component(name) for name in names] or project.release.components.values()
    steps = {each.name: pinned_step(project, each.name) for each in components if each.pin.patches}
    with opened(project, listener) as session:
        failures = fetch_each(session, {name: partial(patched_source, session, step) for name, step in steps.items()})
    return {name: len(step.patches) for name, step in steps.items()}, failures


def export_patches(settings: Settings, spelling: str, since: str | None, listener: Listener) -> list[Path]:
    """Write the new commits of a component's checkout as patches, list them in its pin, and return their paths.

    Nothing is written unless the whole new series applies to the pinned source.
    """
    project = load_project(settings)
    step = pinned_step(project, project.release.component(spelling).name)
    root = editable_root(project.release)
    if step.name not in settings.develop:
        hint = Hint("start with ", Subcommand(f"develop {step.name}"))
        raise UsageError("not-developed", f"{step.name} has no checkout to export from", hint=hint)
    folder = Path(settings.develop[step.name])
    with opened(project, listener, writing=True) as session:
        try:
            exported, kept_count = _export_commits(session, step, folder, since)
        except GitFailed as error:
            raise RockbuildError(
                "git",
                f"cannot read the commits of {folder}",
                hint="patches are made from the commits of a git repository",
                details=str(error).splitlines()[:5],
            ) from None
        if not exported and kept_count < len(step.patches):  # The checkout is most likely on another branch.
            raise UsageError(
                "usage",
                f"{folder} has no new commits, and lacks the patch {step.patches[kept_count].name}",
                hint="switch to the branch that has your commits; to drop a patch, remove it from your manifest",
            )
        added = _name_patches(project.release, step, root, kept_count, exported)
        series = [*step.patches[:kept_count], *added]
        source_digest = session.fetcher.source(step)
        apply_patches(session.run, session.store.tree(source_digest), series)

    names = [patch.name for patch in series]
    for patch in added:
        _back_up_if_different(settings.folders.state, patch, listener)
        write_atomically(patch.path, patch.content)
    if names != [patch.name for patch in step.patches]:
        with editing_pin(project.release, step.component) as pin:
            set_list(pin, "patches", names)
    for patch in step.patches:
        if patch.name not in names:
            message = f"{patch.name} is no longer listed, since the checkout's commits replace it"
            listener(Notice(message, "its file stays; delete that file if it is yours", warning=True))
    return [patch.path for patch in added]


def _export_commits(session: Session, step: Step, folder: Path, since: str | None) -> tuple[list[ExportedCommit], int]:
    """Return the checkout's new commits, oldest first, and how many of the step's present patches lie below them."""
    checkout = Checkout(folder, session.run.supervisor)
    tree_ids = checkout.tree_ids()
    if since:
        base = checkout.resolve(since)
        kept_count = len(step.patches)
        if base not in tree_ids:
            raise UsageError(
                "usage",
                f"--since {base[:12]} is not an ancestor of HEAD",
                hint="name an earlier commit of the checkout",
            )
    else:
        base, kept_count = _find_base(session, step, tree_ids)
    commits = list(tree_ids)
    new_commits = commits[: commits.index(base)]
    exported = []
    for commit in reversed(new_commits):
        if patch := checkout.export(commit):
            exported.append(patch)
    if checkout.has_uncommitted_changes():
        session.listener(Notice(f"{folder} has uncommitted changes, which are not exported", warning=True))
    return exported, kept_count


def _find_base(session: Session, step: Step, tree_ids: dict[str, str]) -> tuple[str, int]:
    """Return the newest commit that is the pinned source with its first few patches, and the number of those patches.

    Commits are compared by git's ID of their files, with those of a fresh checkout of the pin.
    """
    with session.store.scratch() as scratch:
        check_out_pin(session, step, scratch / "pin")
        pinned_ids = Checkout(scratch / "pin", session.run.supervisor).tree_ids()
    patch_counts = {tree_id: count for count, tree_id in enumerate(reversed(pinned_ids.values()))}
    for commit, tree_id in tree_ids.items():
        if tree_id in patch_counts or commit == step.sources[0].commit:
            return commit, patch_counts.get(tree_id, 0)
    message = f"no commit of the checkout has the pinned source of {step.name}"
    raise UsageError("no-base", message, hint="name the last commit before your own with --since REF")


def _name_patches(
    release: Release, step: Step, root: Path, kept_count: int, exported: Sequence[ExportedCommit]
) -> list[DataFile]:
    """Return a file for each exported commit, numbered on from the patches that are kept.

    A number is passed over if it would give the name of an existing patch, unless that patch is being replaced.
    """
    replaced = {patch.name for patch in step.patches[kept_count:]}
    numbers = itertools.count(kept_count + 1)
    files = []
    for commit in exported:
        for number in numbers:
            name = f"{step.name}/{number:04}-{commit.slug}.patch"
            if name in replaced or not release.read(f"patches/{name}"):
                files.append(DataFile(name, root / "patches" / name, commit.content))
                break
    return files


def _back_up_if_different(state: Path, patch: DataFile, listener: Listener) -> None:
    """Save a copy of the file that a patch is about to replace, since it may hold edits that are in no commit."""
    if not patch.path.exists():
        return
    earlier = patch.path.read_bytes()
    if earlier != patch.content:
        copy = state / "replaced" / f"{patch.name}.{digest_bytes(earlier)[:8]}"
        write_atomically(copy, earlier)
        listener(Notice(f"{patch.name} is rewritten from its commit", f"its earlier text is in {copy}", warning=True))
