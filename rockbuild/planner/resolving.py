"""Resolve a component under the settings into a step."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.model.buildroot_lock import PackageLock
from rockbuild.model.component import Component
from rockbuild.model.data import TOOLCHAIN
from rockbuild.model.manifest import Prebuilt
from rockbuild.model.options import OptionValue, cmake_text
from rockbuild.model.release import DataFile, Release
from rockbuild.model.schema import Recipe, Tests
from rockbuild.model.settings import Settings
from rockbuild.model.source import Source
from rockbuild.model.tomlfile import display_path
from rockbuild.model.toolchains import read_data, toolchain
from rockbuild.planner.action import untyped
from rockbuild.planner.host_flags import split_flags
from rockbuild.planner.overrides import read_overrides
from rockbuild.planner.steps import PREFIX, Step

# rockbuild adds values of its own to these variables, and finds them by their names without types.
_EXTENDED = re.compile(r"CMAKE_(PREFIX_PATH|\w+_FLAGS)")


def resolve_step(
    release: Release,
    component: Component,
    settings: Settings,
    lock: PackageLock,
    *,
    targets: tuple[str, ...],
    needs: tuple[str, ...],
    mounts: tuple[str, ...],
    switches: Mapping[str, bool],
    inherited_packages: tuple[str, ...],
    from_source: bool,
) -> Step:
    """Combine a component's pin, its recipe and the settings into a step, and read the files that it names.

    The caller has already taken the keyword arguments from the dependency graph. `switches` are the CMake variables
    of optional dependencies, and `inherited_packages` are the Debian packages that the base tree of --against needs.
    """
    name = component.name
    pin = component.pin
    recipe = component.recipe
    system_prefix = settings.system.get(name)
    checkout = Path(settings.develop[name]) if name in settings.develop and not system_prefix else None
    if from_source and not pin.source:
        message = f"{release.name} has no source for {name}, only prebuilt binaries"
        raise UsageError(
            "no-source", message, where=component.where("prebuilt"), hint="pin a source in your own manifest"
        )
    prebuilt = None if from_source or checkout else pin.prebuilt
    tests = recipe.tests if settings.with_tests else None
    _check_set_packages(release, component, settings, lock)
    packages = _system_packages(component, lock, prebuilt, tests)
    options = _options(recipe, tests, switches, settings.libdir, settings.system.values())
    options |= _target_options(component, options, targets)
    options |= _against_stripping(recipe, settings, options)

    sources = (prebuilt or pin).source
    return Step(
        _as_developed(component, checkout),
        sources=sources,
        source_files=_source_files(release, component, sources),
        patches=() if prebuilt or checkout else _patches(release, component),
        prebuilt=prebuilt is not None or system_prefix is not None,
        checkout=checkout,
        targets=targets,
        needs=needs,
        mounts=mounts,
        system_packages=tuple(sorted({*packages, *inherited_packages})),
        options=options,
        added_files=_added_files(release, component),
        test_script=_test_script(release, component, tests),
        hidden_packages=() if settings.against else _hidden_packages(release, {name, *mounts}),
        debug_info=settings.debug_info,
        epoch=settings.effective_epoch,
        prefix=settings.prefix or PREFIX,
        libdir=settings.libdir,
        host_flags=split_flags(settings.host_flags),
        bundles_libraries=settings.copies_system_libraries,
        system_prefix=system_prefix,
        system_prefixes=tuple(dict.fromkeys(settings.system.values())),
    )


def _as_developed(component: Component, checkout: Path | None) -> Component:
    """Return the component, without `check.libraries` if it has a checkout. That is true of its pinned source alone."""
    if checkout is None:
        return component
    check = component.recipe.check.model_copy(update={"libraries": ()})
    return replace(component, recipe=component.recipe.model_copy(update={"check": check}))


def _check_set_packages(release: Release, component: Component, settings: Settings, lock: PackageLock) -> None:
    """Refuse a Debian package that --set adds to the component and the build-root lock does not hold."""
    for each in read_overrides(release, settings.overrides):
        if each.component == component.name:
            _check_locked(component, lock, f"--set {each.setting}", each.packages)


def _system_packages(
    component: Component, lock: PackageLock, prebuilt: Prebuilt | None, tests: Tests | None
) -> Sequence[str]:
    """Return the Debian packages that a step needs. Refuse any of them, or of its sources, that is not locked."""
    to_compile = component.recipe.system_packages + (tests.system_packages if tests else ())
    packages = prebuilt.system_packages if prebuilt else to_compile
    _check_locked(component, lock, "prebuilt" if prebuilt else "system-packages", packages)
    for source in (prebuilt or component.pin).source:
        _check_locked(component, lock, "source", source.packages)
    return packages


def _options(
    recipe: Recipe, tests: Tests | None, switches: Mapping[str, bool], libdir: str, prefixes: Iterable[str]
) -> dict[str, OptionValue]:
    """Merge the options of the toolchain, the recipe, its tests and the switches, of which the later wins.

    CMAKE_PREFIX_PATH is joined instead: the recipe's value, then the toolchain's, then the `prefixes` of --system.
    """
    of_toolchain = toolchain(recipe.build.toolchain).options
    options: dict[str, OptionValue] = {"CMAKE_BUILD_TYPE": recipe.build.type, **of_toolchain}
    searched = [of_toolchain["CMAKE_PREFIX_PATH"], *dict.fromkeys(prefixes)]
    if libdir != "lib":
        other_libdir = read_data("toolchains.toml")["other-libdir"]
        options |= {name: value.replace("{libdir}", libdir) for name, value in other_libdir["options"].items()}
        searched.insert(1, other_libdir["search"].replace("{libdir}", libdir))
    del options["CMAKE_PREFIX_PATH"]

    test_options = tests.options if tests else {}
    for written, value in [*recipe.build.options.items(), *test_options.items(), *switches.items()]:
        # NAME:TYPE and NAME are one variable, so an earlier setting goes however it was spelt.
        bare = untyped(written)
        options = {name: kept for name, kept in options.items() if untyped(name) != bare}
        spelling = bare if _EXTENDED.fullmatch(bare) else _target_variables(recipe).get(bare, written)
        options[spelling] = value
    searched.insert(0, cmake_text(options.get("CMAKE_PREFIX_PATH", "")))
    return options | {"CMAKE_PREFIX_PATH": ";".join(filter(None, searched))}


def _against_stripping(recipe: Recipe, settings: Settings, others: Collection[str]) -> dict[str, str]:
    """Return the option that keeps wanted debug information, which some projects strip as they link a Release build."""
    is_wanted = recipe.build.asan or settings.debug_info
    return {"CMAKE_STRIP": "/bin/true"} if is_wanted and "CMAKE_STRIP" not in map(untyped, others) else {}


def _target_variables(recipe: Recipe) -> dict[str, str]:
    """Return the variables that receive the GPU targets, as the recipe spells them, by their names without types."""
    if not recipe.gpu:
        return {}
    return {untyped(variable): variable for variable in recipe.gpu.variable}


def _target_options(component: Component, others: Collection[str], targets: tuple[str, ...]) -> dict[str, str]:
    """Return the options that pass the GPU targets. Refuse a recipe, or one of the `others`, that conflicts."""
    recipe = component.recipe
    receivers = _target_variables(recipe)
    taken = [variable for variable in receivers.values() if variable in others]
    if taken:
        message = f"{component.name} sets {taken[0]}, which receives the GPU targets"
        raise UsageError("bad-value", message, hint="choose targets with --targets, and remove the option")
    if recipe.build.jobs_variable and untyped(recipe.build.jobs_variable) in receivers:
        message = f"{recipe.build.jobs_variable} cannot receive both the GPU targets and the number of jobs"
        raise UsageError("bad-value", message, where=component.where("build", "jobs-variable"), hint="correct one")
    if recipe.install.per_target and not recipe.gpu:
        message = f"{component.name} has install.per-target, but no targets"
        raise UsageError("bad-value", message, where=component.where("install"), hint="give it a [gpu] table")
    return dict.fromkeys(receivers.values(), ";".join(targets))


def _patches(release: Release, component: Component) -> tuple[DataFile, ...]:
    """Read the patches of the component's pin, in their order."""
    numbered = enumerate(component.pin.patches)
    return tuple(_read(release, component, "patches", name, ("patches", at)) for at, name in numbered)


def _source_files(release: Release, component: Component, sources: Iterable[Source]) -> tuple[DataFile, ...]:
    """Read the files of those sources that are folders of toolchain/."""
    files = []
    for folder in (source.toolchain for source in sources if source.toolchain):
        names = release.names_in(f"toolchain/{folder}")
        if not names:
            message = f'{component.name} names "{folder}", but toolchain/ has no such folder with files in it'
            hint = f"expected it at {display_path(release.roots[0] / 'toolchain' / folder)}"
            raise UsageError("missing-file", message, where=component.where("source"), hint=hint)
        files += [
            _read(release, component, "toolchain", name.removeprefix("toolchain/"), ("source",)) for name in names
        ]
    return tuple(files)


def _added_files(release: Release, component: Component) -> dict[str, DataFile]:
    """Read the files of the recipe's `install.files`, by the path at which each is installed."""
    files = component.recipe.install.files.items()
    return {path: _read(release, component, "toolchain", name, ("install", "files", path)) for path, name in files}


def _test_script(release: Release, component: Component, tests: Tests | None) -> DataFile | None:
    """Read the file that `tests.cmake` names, if there is one."""
    if tests is None or tests.cmake is None:
        return None
    return _read(release, component, "toolchain", tests.cmake, ("tests", "cmake"))


def _hidden_packages(release: Release, visible: set[str]) -> tuple[str, ...]:
    """Return the CMake packages of all components but the visible ones. A step must not find these."""
    others = (each for name, each in release.components.items() if name not in visible)
    return tuple(sorted({package for each in others for package in each.recipe.cmake_packages}))


def _check_locked(component: Component, lock: PackageLock, key: str, names: tuple[str, ...]) -> None:
    """Refuse a Debian package that the build-root lock does not hold. `key` is the key or option that names it.

    A package that is locked without its dependencies serves only as a source.
    """
    for name in names:
        if name not in lock.packages:
            fault = "does not hold"
            suggestion = suggest(name, lock.packages, "")
        elif lock.packages[name].alone and key != "source":
            fault = "holds only as a source, without what it needs"
            suggestion = ""
        else:
            continue
        hint = Hint(Subcommand("lock"), " adds it")
        if lock.path.parent == TOOLCHAIN:
            hint += " to a lock of your own"
        if suggestion:
            hint = Hint(suggestion, " If not, ", hint)
        raise UsageError(
            "unlocked-package",
            f'{component.name} needs the Debian package "{name}", which the package lock {fault}',
            where=key if key.startswith("--") else component.where(key),
            hint=hint,
        )


def _read(release: Release, component: Component, folder: str, name: str, keys: tuple[str | int, ...]) -> DataFile:
    """Read a file of the release's `folder`. If it is missing, raise an error that points at the recipe's `keys`."""
    file = release.read(f"{folder}/{name}")
    if file is None:
        known = [str(each.relative_to(root / folder)) for root in release.roots for each in root.glob(f"{folder}/*/*")]
        raise UsageError(
            "missing-file",
            f'{component.name} names "{name}", which is not in {folder}/',
            where=component.where(*keys),
            hint=suggest(name, known, f"expected it at {display_path(release.roots[0] / folder / name)}"),
        )
    return file
