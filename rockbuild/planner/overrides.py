"""Read `--set COMPONENT.OPTION=VALUE` into one canonical spelling, and apply it to recipes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.model.fields import OPTION_NAME, Names
from rockbuild.model.options import OptionValue, parse_option
from rockbuild.model.release import Release
from rockbuild.model.schema import Build, Recipe

# These keys of a recipe's [build] table can be set as build.KEY.
_SETTABLE = (
    *("type", "flags", "host-flags", "device-flags", "link-flags", "asan"),
    *("memory-per-job", "memory-per-link", "memory-fixed", "work-disk"),
)
_PACKAGES = "system-packages"
_ENVIRONMENT = "environment."
# As options these would be accepted, and do nothing.
_ONLY_IN_FILES = re.compile(
    r"((build|optional)[-_])?depends|python[-_]packages|patches|(install|check|gpu|tests|options|source)\..*"
)


@dataclass(frozen=True)
class Override:
    """One `--set COMPONENT.OPTION=VALUE`."""

    component: str
    option: str  # This is NAME, NAME:TYPE, environment.NAME, system-packages, or build.KEY for the [build] table.
    value: str = ""

    @classmethod
    def read(cls, release: Release, setting: str, value: str = "") -> "Override":
        """Parse COMPONENT.OPTION into its canonical spelling. An unknown component stays as it was written."""
        spelling, _, option = setting.partition(".")
        if option.startswith(f"build.{_ENVIRONMENT}"):
            option = option.removeprefix("build.")
        elif option.startswith("build.") or option == "system_packages":
            option = option.replace("_", "-")
        return cls(release.lookup(spelling) or spelling, option, value)

    @property
    def setting(self) -> str:
        return f"{self.component}.{self.option}"

    @property
    def packages(self) -> tuple[str, ...]:
        """The Debian packages that it adds, if it sets `system-packages`."""
        return tuple(re.findall(r"[^\s,;]+", self.value)) if self.option == _PACKAGES else ()

    @property
    def typed_value(self) -> OptionValue:
        """Return the value of an option. A type after its name, as in NAME:STRING, keeps the text as it is."""
        return self.value if ":" in self.option else parse_option(self.value)

    @property
    def variable(self) -> str:
        """The variable that it sets. Of two overrides of one component and variable, only the later counts."""
        return "CMAKE_BUILD_TYPE" if self.option == "build.type" else self.option.partition(":")[0]


def read_overrides(release: Release, settings: Mapping[str, str]) -> list[Override]:
    """Parse and sort the values of --set, keeping only the last one for each component and variable."""
    latest = {}
    for setting, value in settings.items():
        override = Override.read(release, setting, value)
        latest[override.component, override.variable] = override
    return sorted(latest.values(), key=lambda override: override.setting)


def with_overrides(release: Release, settings: Mapping[str, str]) -> Release:
    """Return the release with the values of --set applied to its recipes."""
    components = dict(release.components)
    for override in read_overrides(release, settings):
        component = components[release.component(override.component).name]
        try:
            components[component.name] = replace(component, recipe=_applied(override, component.recipe))
        except ValueError as error:
            problem = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
            message = f"--set {override.setting}={override.value}: {problem.removeprefix('Value error, ')}"
            hint = "docs/reference/manifest-keys.md describes the [build] table"
            raise UsageError("bad-value", message, hint=hint) from None
    return replace(release, components=components)


def with_targets_of_tests(release: Release) -> Release:
    """Return the release in which a component whose tests alone have device code is built per target."""
    components = dict(release.components)
    for name, component in components.items():
        recipe = component.recipe
        gpu = recipe.tests.gpu if recipe.tests else None
        if gpu and not recipe.gpu:
            options = {option: value for option, value in recipe.build.options.items() if option not in gpu.variable}
            changes = {"gpu": gpu, "build": recipe.build.model_copy(update={"options": options})}
            components[name] = replace(component, recipe=recipe.model_copy(update=changes))
    return replace(release, components=components)


def _applied(override: Override, recipe: Recipe) -> Recipe:
    """Return the recipe with an override applied. It replaces whatever else of the recipe sets that variable."""

    def others(options: Mapping[str, OptionValue]) -> dict[str, OptionValue]:
        return {name: value for name, value in options.items() if name.partition(":")[0] != override.variable}

    if override.option == _PACKAGES:
        added = TypeAdapter(Names).validate_python(list(override.packages))
        return recipe.model_copy(update={"system_packages": (*recipe.system_packages, *added)})
    build = recipe.build.model_dump(by_alias=True, exclude_unset=True) | {"options": others(recipe.build.options)}
    changes: dict[str, Any] = {"build": Build.model_validate(build | _build_table_entry(override, build))}
    if recipe.tests:
        changes["tests"] = recipe.tests.model_copy(update={"options": others(recipe.tests.options)})
    return recipe.model_copy(update=changes)


def _build_table_entry(override: Override, build: dict[str, Any]) -> dict[str, Any]:
    """Return the entry of the [build] table that an override replaces, or refuse an override that fits none."""
    if override.option.startswith(_ENVIRONMENT):
        return {
            "environment": build.get("environment", {}) | {override.option.removeprefix(_ENVIRONMENT): override.value}
        }
    if _ONLY_IN_FILES.fullmatch(override.option):
        message = f"--set {override.setting}: that is a key of the recipe, which --set cannot change"
        raise UsageError(
            "unknown-key", message, hint=Hint("write it in your own manifest; ", Subcommand("init"), " starts one")
        )
    if override.option.startswith("build."):
        key = override.option.removeprefix("build.")
        if key not in _SETTABLE:
            hint = suggest(key, _SETTABLE, f"these can be set: {', '.join(_SETTABLE)}")
            raise UsageError("unknown-key", f'--set {override.setting}: unknown key "{key}"', hint=hint)
        return {key: override.value}
    if not re.fullmatch(OPTION_NAME, override.option):
        message = f'--set {override.setting}: "{override.option}" is not the name of an option'
        raise UsageError("bad-value", message, hint="write it as --set COMPONENT.OPTION=VALUE")
    return {"options": build["options"] | {override.option: override.typed_value}}
