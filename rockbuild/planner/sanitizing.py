"""Apply --asan and `build.asan` to recipes, so that all sanitized components share one runtime of AddressSanitizer."""

from collections.abc import Iterable
from dataclasses import replace

from rockbuild.basics.errors import UsageError
from rockbuild.model.component import Component
from rockbuild.model.release import Release
from rockbuild.model.sanitizer import sanitizer_rules
from rockbuild.model.schema import Build, Recipe
from rockbuild.model.settings import Settings
from rockbuild.model.toolchains import toolchain
from rockbuild.planner.action import untyped
from rockbuild.planner.steps import Step

_COMPILER_OPTIONS = ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER")


def with_sanitizer(release: Release, settings: Settings) -> Release:
    """Return the release in which the recipe of each sanitized component says all that follows from that."""
    components = dict(release.components)
    clang = release.lookup(sanitizer_rules()["component"])
    sanitized = [each for each in components.values() if _is_sanitized(each, settings)]
    if settings.asan and not sanitized:
        message = f"--asan can have no effect, since this build compiles no component of {release.name}'s runtime"
        raise UsageError("usage", message, hint="pass --no-asan, and name a component: --set NAME.build.asan=true")
    for component in sanitized:
        recipe = _with_marker(_with_flags(component.recipe), component.name)
        if clang:  # A release without Clang has only GCC's runtime.
            _refuse_other_runtime(component, clang, settings)
            recipe = _with_clang(recipe, clang)
        components[component.name] = replace(component, recipe=recipe)
    return replace(release, components=components)


def refuse_borrowed_runtime(settings: Settings, steps: Iterable[Step]) -> None:
    """Refuse --asan if --against supplies all that it would apply to."""
    if settings.asan and settings.against and not any(step.build.asan for step in steps):
        message = f"--asan can have no effect, since the runtime comes from {settings.against}"
        raise UsageError("usage", message, hint="name the runtime's components too, or pass --no-asan")


def _is_sanitized(component: Component, settings: Settings) -> bool:
    """Return whether a component gets the sanitizer. Its own `build.asan`, true or false, wins against --asan."""
    recipe = component.recipe
    is_prebuilt = component.pin.prebuilt and component.name not in (*settings.from_source, *settings.develop)
    if is_prebuilt or recipe.build.system == "copy":
        return False
    return recipe.build.asan if "asan" in recipe.build.model_fields_set else settings.asan and recipe.runtime


def _with_flags(recipe: Recipe) -> Recipe:
    """Return the recipe with its `asan-flags`, and with the line tables from which a report takes files and lines."""
    build = recipe.build
    line_tables = () if _has_debug_info(build) else ("-g1",)
    changes = {"asan": True, "host_flags": (*line_tables, *build.asan_flags, *build.host_flags)}
    return recipe.model_copy(update={"build": build.model_copy(update=changes)})


def _with_marker(recipe: Recipe, name: str) -> Recipe:
    """Return the recipe with one more installed file, by which any tree that has the component is known."""
    rules = sanitizer_rules()
    files = recipe.install.files | {f"{rules['markers']}/{name}": rules["marker"]}
    return recipe.model_copy(update={"install": recipe.install.model_copy(update={"files": files})})


def _has_debug_info(build: Build) -> bool:
    return build.type in ("Debug", "RelWithDebInfo") or any(flag.startswith("-g") for flag in build.flags)


def _with_clang(recipe: Recipe, clang: str) -> Recipe:
    """Return the recipe compiled by the tree's Clang, and depending at run time on the component that holds it."""
    rules = sanitizer_rules()
    build = recipe.build
    if not toolchain(build.toolchain).needs:
        link_flags = (*rules["stand-in-link-flags"], *build.link_flags)
        build = build.model_copy(update={"toolchain": rules["toolchain"], "link_flags": link_flags})
    return recipe.model_copy(update={"build": build, "depends": tuple(dict.fromkeys([*recipe.depends, clang]))})


def _refuse_other_runtime(component: Component, clang: str, settings: Settings) -> None:
    """Refuse a component that the tree's own Clang cannot compile, since it would bring a second runtime."""
    name = component.name
    without = f"build it without the sanitizer, with --set {name}.build.asan=false"
    refusal = f"{name} cannot be built with AddressSanitizer"
    if name == clang:
        raise UsageError("usage", f"{refusal}, since it holds the sanitizer's runtime", hint=without)
    if clang in settings.system:
        message = f"{refusal}, since --system takes {clang}, and with it the sanitizer's runtime, out of the tree"
        raise UsageError("usage", message, hint=f"pass --no-system {clang}, or {without}")
    build = component.recipe.build
    for option, value in (build.sandbox_options | build.options).items():
        if untyped(option) in _COMPILER_OPTIONS and not str(value).startswith("{prefix}/"):
            message = f"{refusal} by {value}, since the tree's one sanitizer runtime is that of its own Clang"
            raise UsageError("usage", message, hint=f"leave {untyped(option)} unset, or {without}")
