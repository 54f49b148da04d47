"""Refuse options that contradict how dist/rocm was built, for the commands that use the tree without building it."""

import os
from collections.abc import Collection
from typing import Any

from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.config.resolve import resolve_settings
from rockbuild.dist.assemble import TreeRecord
from rockbuild.model.declaration import Trait
from rockbuild.model.settings import OPTIONS, SETTINGS, Settings, default_of, json_value, settings_with
from rockbuild.planner.plan import Project, load_project, make_plan

# These settings change the tree's files.
_MUST_MATCH = settings_with(Trait.MUST_MATCH)
# These may change for reasons that say nothing of the tree, so they count only when they are given.
_IF_GIVEN = ("manifest", "against")
# This maps an undoing option, such as --no-system, to the setting that it changes.
_UNDOING = {setting.undo_name: name for name, setting in SETTINGS.items() if setting.undo}


def variant_of(project: Project) -> dict[str, Any]:
    """Return the settings that decide a tree, in the form in which they read back from its JSON record."""
    settings = project.settings
    return {name: getattr(settings, name) for name in settings_with(Trait.MUST_MATCH | Trait.RECORDED)} | {
        "targets": list(project.targets),
        "from_source": sorted(set(settings.from_source)),
        "without": list(settings.without),
        "extras": list(settings.extras),
        "manifest": os.path.realpath(settings.manifest) if os.sep in settings.manifest else settings.manifest,
        "against": settings.against and str(settings.against),
    }


def _settings_touched(options: Collection[str]) -> set[str]:
    """Return the names of the settings that these options set or undo."""
    return {_UNDOING.get(name, name) for name in options}


def require_as_flagged(settings: Settings) -> None:
    """Raise an error if an option on the command line asks for another tree than the one that was built.

    This is for using or checking the tree. Saved settings do not count, so it works after another build has failed.
    """
    flags = settings.origin.flags if settings.origin else ()
    flagged = _settings_touched(flags) & {*_MUST_MATCH, *_IF_GIVEN, "profile"}
    if flagged:
        _require_same(load_project(settings), flagged, whole_profile="profile" in flagged)


def require_as_chosen(project: Project) -> None:
    """Raise an error if the settings, wherever they come from, ask for another tree than the one that was built.

    This stricter check is for shipping the tree.
    """
    settings = project.settings
    given = _settings_touched(settings.origin.given if settings.origin else ())
    names = {*_MUST_MATCH, "host", "host_cmake", "profile", *given.intersection(_IF_GIVEN)}
    if settings.host:
        names.add("host_path")
    if "env_flags" in given:
        names.add("host_flags")
    _require_same(project, names, whole_profile="profile" in given)


def _require_same(project: Project, names: set[str], *, whole_profile: bool) -> None:
    """Raise an error if one of the named settings differs from the tree's record. Do nothing if there is no tree.

    Profiles are compared by their components. That is done if their names differ, and always with `whole_profile`.
    """
    record = TreeRecord.load(project.settings.folders)
    if not record.components:
        return
    built = record.settings
    if not built:  # An older record has no settings, so those that the build folder saved stand in.
        saved = resolve_settings({"build_dir": str(project.settings.build_dir)})
        built = variant_of(load_project(saved))
    asked = variant_of(project)
    # A tree that was recorded before a setting existed was built with that setting's default.
    built = {name: json_value(default_of(name)) for name in asked} | built

    differing = {name for name in names if asked[name] != built.get(name)}
    if not asked["targets"]:
        differing.discard("targets")
    if whole_profile or "profile" in differing:
        members = make_plan(project, strict=False).members
        built["profile"] = sorted(record.components)
        asked["profile"] = sorted(members)
        if members == record.components.keys():
            differing.discard("profile")
        else:
            differing.add("profile")
    if differing:
        # Only `host_flags` has no option of its own, since --env-flags fills it in.
        options = {f"--{OPTIONS.get(name, 'env-flags')}": name for name in sorted(differing)}
        details = [f"{option}: the tree has {built.get(name)}, not {asked[name]}" for option, name in options.items()]
        message = f"the ROCm tree was built with another value of {', '.join(options)}"
        hint = Hint("run ", Subcommand("build"), " with these options first")
        raise UsageError("stale-tree", message, hint=hint, details=details)
