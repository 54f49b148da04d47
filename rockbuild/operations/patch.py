"""`patch`: trying patches on their pinned sources, and making a checkout's commits the patches of a manifest."""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rockbuild.basics.digests import digest_bytes
from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.engine.inputs import patched_source
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import Listener, Notice
from rockbuild.model.release import DataFile, Release
from rockbuild.model.settings import Settings
from rockbuild.operations.develop import check_out_pin
from rockbuild.operations.fetch import Failures, fetch_each
from rockbuild.operations.init import editing_pin, own_root, set_list
from rockbuild.planner.plan import load_project, pinned_step
from rockbuild.planner.steps import Step
from rockbuild.sources.checkouts import Checkout
from rockbuild.sources.git import GitFailed
from rockbuild.sources.patches import apply_patches
from rockbuild.store.files import write_atomically


def check_patches(settings: Settings, names: Sequence[str], listener: Listener) -> tuple[dict[str, int], Failures]:
    """How many patches each component has, and whether they apply."""
    project = load_project(settings)
    components = [project.release.component(name) for name in names] or project.release.components.values()
    steps = {each.name: pinned_step(project, each.name) for each in components if each.pin.patches}
    with opened(project, listener) as session:
        failures = fetch_each(session, {name: partial(patched_source, session, step) for name, step in steps.items()})
    return {name: len(step.patches) for name, step in steps.items()}, failures


def export_patches(settings: Settings, spelling: str, since: str | None, listener: Listener) -> list[Path]:
    """Returns the files written. Nothing is written unless the whole new series applies to the pin."""
    project = load_project(settings)
    step = pinned_step(project, project.release.component(spelling).name)
    root = own_root(project.release)
    if step.name not in settings.develop:
        hint = f"start with `rockbuild develop {step.name}`"
        raise UsageError("not-developed", f"{step.name} has no checkout to export from", hint=hint)
    folder = Path(settings.develop[step.name])
    with opened(project, listener, writing=True) as session:
        try:
            checkout = Checkout(folder, session.run.supervisor)
            history = checkout.history()
            fresh, kept = _base(session, step, history, since and checkout.resolve(since))
            exported = [each for commit in reversed(list(history)[:fresh]) if (each := checkout.patch(commit))[1]]
            if checkout.uncommitted():
                listener(Notice(f"{folder} has uncommitted changes, which are not exported", warning=True))
        except GitFailed as error:
            hint = "patches are made from the commits of a git repository"
            details = str(error).splitlines()[:5]
            raise RockbuildError("git", f"cannot read the commits of {folder}", hint=hint, details=details) from None
        added = _named(project.release, step, root, kept, exported)
        series = [*step.patches[:kept], *added]
        apply_patches(session.run, session.store.tree(session.fetcher.source(step)), series)

    names = [patch.name for patch in series]
    for patch in added:
        _save_earlier_text(settings.folders.state, patch, listener)
        write_atomically(patch.path, patch.content)
    if names != [patch.name for patch in step.patches]:
        with editing_pin(project.release, step.component) as pin:
            set_list(pin, "patches", names)
    for patch in step.patches:
        if patch.name not in names:
            listener(Notice(f"{patch.name} is no longer listed, since the checkout's commits replace it", warning=True))
    return [patch.path for patch in added]


def _save_earlier_text(state: Path, patch: DataFile, listener: Listener) -> None:
    """It may hold edits that are in no commit."""
    if patch.path.exists() and (earlier := patch.path.read_bytes()) != patch.content:
        copy = state / "replaced" / f"{patch.name}.{digest_bytes(earlier)[:8]}"
        write_atomically(copy, earlier)
        listener(Notice(f"{patch.name} is rewritten from its commit", f"its earlier text is in {copy}", warning=True))


def _base(session: Session, step: Step, history: dict[str, str], since: str | None) -> tuple[int, int]:
    """How many of the newest commits are to be exported, and how many of the present patches lie below them."""
    if since:
        if since not in history:
            raise UsageError("usage", f"--since {since[:12]} is not below HEAD", hint="name an earlier commit of it")
        return list(history).index(since), len(step.patches)
    with session.store.scratch() as scratch:
        check_out_pin(session, step, scratch / "pin")
        stages = Checkout(scratch / "pin", session.run.supervisor).history()
    patches_in = {tree: count for count, tree in enumerate(reversed(stages.values()))}
    for fresh, (commit, tree) in enumerate(history.items()):
        if tree in patches_in or commit == step.sources[0].commit:
            return fresh, patches_in.get(tree, 0)
    message = f"no commit of the checkout has the pinned source of {step.name}"
    raise UsageError("no-base", message, hint="name the commit below your own with --since REF")


def _named(
    release: Release, step: Step, root: Path, kept: int, exported: Sequence[tuple[str, bytes]]
) -> list[DataFile]:
    """Numbered on from the kept patches. Only a patch that is being replaced may have its name taken."""
    replaced = {patch.name for patch in step.patches[kept:]}
    numbers = itertools.count(kept + 1)
    files = []
    for slug, content in exported:
        names = (f"{step.name}/{number:04}-{slug}.patch" for number in numbers)
        name = next(each for each in names if each in replaced or not release.read(f"patches/{each}"))
        files.append(DataFile(name, root / "patches" / name, content))
    return files
