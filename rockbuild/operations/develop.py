"""Point a component at a checkout, and back at its pin, for `develop`."""

import os
import uuid
from dataclasses import replace
from pathlib import Path

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.builder.systems import candidates, marks_in_words
from rockbuild.config.checkouts import note_checkout
from rockbuild.config.saved_settings import save_settings
from rockbuild.engine.session import Session, holding_build_folder, opened
from rockbuild.model.events import Listener, Notice
from rockbuild.model.settings import Settings
from rockbuild.planner.action import DETECTED
from rockbuild.planner.plan import load_project, pinned_step
from rockbuild.planner.steps import Step
from rockbuild.sources.checkouts import make_checkout
from rockbuild.sources.git import GitFailed
from rockbuild.sources.local import refuse_managed_folder
from rockbuild.store.files import remove_tree


def start(
    settings: Settings, spelling: str, source: Path | None, into: Path | None, listener: Listener
) -> tuple[str, Path]:
    """Build a component from a user's folder from now on, and return the component's name and that folder.

    The folder is `source`, or else a checkout at `into`, which is made from the pin unless it exists.
    """
    project = load_project(settings)
    step = pinned_step(project, project.release.component(spelling).name)
    if step.system_prefix:
        message = f"{step.name} is taken from {step.system_prefix}, and is not built"
        raise UsageError("usage", message, hint="pass --no-system to build it again")
    # The default lies outside the build folder, which people delete without a thought.
    default = Path(settings.develop.get(step.name, settings.build_dir.parent / "develop" / step.name))
    checkout = Path(os.path.realpath(source or into or default))
    refuse_managed_folder(settings.folders, checkout)
    with opened(project, listener, holding=True) as session:
        if source is None and not (checkout.is_dir() and any(checkout.iterdir())):
            check_out_pin(session, step, checkout)
            folder = checkout
        else:
            folder = _source_folder(step, checkout)
            if step.patches:
                message = f"{folder} is built as it is; the release's patches are not applied to it"
                listener(Notice(message, "a checkout that rockbuild made already has them, as commits"))
        save_settings(replace(project.chosen, develop={**settings.develop, step.name: str(folder)}))
    note_checkout(settings.build_dir, checkout, folder)
    return step.name, folder


def stop(settings: Settings, spelling: str, listener: Listener) -> tuple[str, Path]:
    """Build a component from its pin again, and return its name and the checkout, which is left as it is."""
    name = spelling if spelling in settings.develop else load_project(settings).release.component(spelling).name
    if name not in settings.develop:
        hint = (
            f"the components being developed are: {', '.join(settings.develop)}"
            if settings.develop
            else "check --build-dir"
        )
        raise UsageError("not-developed", f"{name} is not being developed in {settings.build_dir}", hint=hint)
    remaining = {other: folder for other, folder in settings.develop.items() if other != name}
    with holding_build_folder(settings, listener):
        save_settings(replace(settings, develop=remaining))
    return name, Path(settings.develop[name])


def check_out_pin(session: Session, step: Step, folder: Path) -> None:
    """Make a git checkout of a step's pinned source, with its patches as commits.

    `folder` must be absent or empty. The checkout appears there whole or not at all.
    """
    session.store.open_for_writing()
    source_digest = session.fetcher.source(step)
    tree = session.store.tree(source_digest)
    staging = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}")
    title = " ".join(filter(None, [step.name, step.component.pin.version, "as pinned"]))
    try:
        make_checkout(session.run, staging, title, tree, step.patches)
        staging.rename(folder)
    except GitFailed as error:
        raise RockbuildError("git", f"cannot make a checkout of {step.name}", details=str(error).splitlines()) from None
    finally:
        remove_tree(staging)


def _source_folder(step: Step, checkout: Path) -> Path:
    """Return the folder of a user's checkout that stands for the step's source.

    If the pin takes a sub-folder of a repository, the checkout may be that sub-folder or a clone of the whole.
    """
    if not checkout.is_dir():
        hint = "check the path; to have a checkout made there, give it as --checkout"
        raise UsageError("missing-file", f"{checkout} is not a folder", hint=hint)
    build_system = step.build.system or DETECTED
    marks = [mark for system in candidates(build_system) for mark in system.TRAITS.marks]
    if not marks:
        return checkout
    for folder in (checkout / step.sources[0].subdir, checkout):
        project_dir = folder / step.build.project_dir
        if any(any(project_dir.glob(mark)) for mark in marks):
            return folder
    message = f"{checkout / step.build.project_dir} has no {marks_in_words(build_system)}"
    raise UsageError("bad-source", message, hint=f"give the top folder of the source of {step.name}")
