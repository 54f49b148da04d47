"""Describe a release's components for `list`."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rockbuild.basics.errors import UsageError
from rockbuild.model.manifest_chain import builtin_releases
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import Project, load_project, step_for
from rockbuild.planner.proofs import verification_statuses


def list_release(settings: Settings, names: Sequence[str] = ()) -> dict[str, Any]:
    """Return the document that `list --json` prints, with only the named components if any are named."""
    project = load_project(settings)
    release = project.release
    graph = project.graph
    profiles = {profile: _built_by(project, profile) for profile in release.profiles}
    steps = []
    for name in graph.order:
        with contextlib.suppress(UsageError):  # A missing patch is for `plan` to report.
            steps.append(step_for(project, name, ()))
    statuses = verification_statuses(release, project.lock, steps)

    components = {}
    for name in [release.component(name).name for name in names] or graph.order:
        recipe = release.components[name].recipe
        pin = release.components[name].pin
        checkout = project.settings.develop.get(name)
        status = statuses.get(name)
        components[name] = {
            "version": pin.version,
            "summary": recipe.summary,
            "license": recipe.license,
            "profiles": [profile for profile, members in profiles.items() if name in members],
            "depends": graph.needs(name),
            "per_target": recipe.gpu is not None,
            "prebuilt": bool(pin.prebuilt) and name not in project.settings.from_source and not checkout,
            "develop": checkout,
            "note": recipe.note,
            "proven": status.record is not None if status else None,
            "proof": status.record.model_dump(mode="json") if status and status.record else None,
            "evidence": status.evidence if status else None,
        }
    return {
        "release": release.name,
        "version": release.version,
        "summary": release.files[0].data.get("summary"),
        "releases": builtin_releases(),
        "components": components,
    }


def _built_by(project: Project, profile: str) -> set[str]:
    """Return the components that a profile builds."""
    has_own_recipes = {name for each in project.release.components.values() for name in each.profile_recipes}
    if has_own_recipes & {profile, project.settings.profile}:
        project = load_project(replace(project.chosen, profile=profile))
    return project.graph.to_build(project.release.members(profile))
