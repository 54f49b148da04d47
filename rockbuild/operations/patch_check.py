"""`patch check`: trying patches on their pinned sources, without building."""

from collections.abc import Sequence
from functools import partial

from rockbuild.engine.inputs import patched_source
from rockbuild.engine.session import opened
from rockbuild.model.events import Listener
from rockbuild.model.settings import Settings
from rockbuild.operations.fetch import Failures, fetch_each
from rockbuild.planner.plan import load_project, pinned_step


def check_patches(settings: Settings, names: Sequence[str], listener: Listener) -> tuple[dict[str, int], Failures]:
    """How many patches each component has, and whether they apply."""
    project = load_project(settings)
    components = [project.release.component(name) for name in names] or project.release.components.values()
    steps = {each.name: pinned_step(project, each.name) for each in components if each.pin.patches}
    with opened(project, listener) as session:
        failures = fetch_each(session, {name: partial(patched_source, session, step) for name, step in steps.items()})
    return {name: len(step.patches) for name, step in steps.items()}, failures
