"""Applying --set COMPONENT.OPTION=VALUE to recipes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from rockbuild.model.errors import UsageError, suggest
from rockbuild.model.fields import OPTION_NAME
from rockbuild.model.release import Release
from rockbuild.model.schema import Build

_SETTABLE = ("type", "flags", "host-flags", "device-flags", "link-flags", "asan", "memory-per-job", "memory-per-link")


def with_overrides(release: Release, overrides: Mapping[str, str]) -> Release:
    """OPTION is a CMake variable, or build.KEY for a key of the recipe's [build] table."""
    components = dict(release.components)
    for setting, value in overrides.items():
        spelling, _, option = setting.partition(".")
        component = components[release.component(spelling).name]
        build = component.recipe.build.model_dump(by_alias=True, exclude_unset=True)
        try:
            changed = Build.model_validate(build | _change(build, setting, option, value))
        except ValueError as error:
            problem = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
            message = f"--set {setting}={value}: {problem.removeprefix('Value error, ')}"
            raise UsageError("bad-value", message, hint="docs/manifests.md describes the [build] table") from None
        components[component.name] = replace(component, recipe=component.recipe.model_copy(update={"build": changed}))
    return replace(release, components=components)


def _change(build: dict[str, Any], setting: str, option: str, value: str) -> dict[str, Any]:
    if option.startswith("build."):
        key = option.removeprefix("build.").replace("_", "-")
        if key not in _SETTABLE:
            hint = suggest(key, _SETTABLE, f"these can be set: {', '.join(_SETTABLE)}")
            raise UsageError("unknown-key", f'--set {setting}: unknown key "{key}"', hint=hint)
        return {key: value}
    if not re.fullmatch(OPTION_NAME, option):
        message = f'--set {setting}: "{option}" is not a CMake variable name'
        raise UsageError("bad-value", message, hint="write it as --set COMPONENT.OPTION=VALUE")
    return {"options": build.get("options", {}) | {option: value}}
