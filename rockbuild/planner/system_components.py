"""Apply --system, which names components that the host already has and that are therefore not built."""

import os
from collections.abc import Mapping
from dataclasses import replace

from rockbuild.basics.errors import UsageError
from rockbuild.model.manifest import Pin
from rockbuild.model.release import Release
from rockbuild.model.schema import Build, Check
from rockbuild.model.settings import Settings
from rockbuild.planner.graph import Graph


def system_prefixes(release: Release, settings: Settings) -> dict[str, str]:
    """Return the host's folder for each component of --system. What one needs to run comes from there too."""
    if settings.system or not settings.bundle_libraries:
        option = "--system" if settings.system else "--system-libraries"
        settings.require_host(f"{option} needs the host's files, which the sandbox hides")
    named = {release.component(spelling).name: folder for spelling, folder in settings.system.items()}
    for name, folder in named.items():
        if not os.path.isdir(folder):
            hint = f"give the prefix that it is installed under, or build it again with --no-system {name}"
            raise UsageError("missing-file", f"--system {name}={folder}: there is no such folder", hint=hint)
    if not named:
        return {}
    graph = Graph(release, targets=None)
    implied = {each: folder for name, folder in named.items() for each in graph.to_run([name])}
    return dict(sorted((implied | named).items()))


def with_system(release: Release, prefixes: Mapping[str, str]) -> Release:
    """Return the release with these components' recipes cut down to their place in the graph and in the tree."""
    components = dict(release.components)
    for name in prefixes:
        recipe = components[name].recipe
        changes: dict[str, object] = {
            "build_depends": (),
            "system_packages": (),
            "python_packages": (),
            "gpu": None,
            "tests": None,
            "optional_depends": {},
            "build": Build.model_validate({"system": "copy", "install-dir": recipe.build.install_dir}),
            "install": recipe.install.model_copy(update={"files": {}, "remove": (), "per_target": (), "extras": ()}),
            "check": Check.model_construct(),
        }
        components[name] = replace(
            components[name], recipe=recipe.model_copy(update=changes), pin=Pin.model_construct()
        )
    return replace(release, components=components)
