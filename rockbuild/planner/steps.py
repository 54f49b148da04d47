"""A step is a component resolved into all that its build depends on, except its dependencies' output."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rockbuild.model.component import Component
from rockbuild.model.options import OptionValue
from rockbuild.model.release import DataFile
from rockbuild.model.schema import Build, Recipe
from rockbuild.model.source import Source
from rockbuild.model.toolchains import Toolchain, build_root_spec, toolchain
from rockbuild.planner.action import untyped

PREFIX = "/opt/rocm"


@dataclass(frozen=True)
class Step:
    """One component of a plan, resolved under the settings.

    The part of it that decides the result becomes its `Action`. The rest is estimates, checks and places for errors.
    """

    component: Component
    sources: tuple[Source, ...]
    source_files: tuple[DataFile, ...]  # These are the files of its `toolchain` sources.
    patches: tuple[DataFile, ...]
    prebuilt: bool
    checkout: Path | None  # This is set while the component is being developed.
    targets: tuple[str, ...]
    needs: tuple[str, ...]  # These are its direct dependencies.
    mounts: tuple[str, ...]  # It sees these components: its direct dependencies, and all that they need to run.
    system_packages: tuple[str, ...]
    options: dict[str, OptionValue]  # These are the toolchain's and the declared options, still with placeholders.
    added_files: dict[str, DataFile]
    test_script: DataFile | None  # This is the file of `tests.cmake`. Only `test` uses it, and that stores no result.
    hidden_packages: tuple[str, ...]  # These are the CMake packages of components that it does not depend on.
    debug_info: bool
    epoch: int
    prefix: str  # It is told that it will be installed here.
    libdir: str
    host_flags: dict[str, list[str]]  # --env-flags read these, for C, CXX and link.
    bundles_libraries: bool
    system_prefix: str | None  # With --system, it is not built but taken from this folder of the host.
    system_prefixes: tuple[str, ...]  # These are the folders of all components that --system takes from the host.

    @property
    def name(self) -> str:
        return self.component.name

    @property
    def recipe(self) -> Recipe:
        return self.component.recipe

    @property
    def build(self) -> Build:
        return self.recipe.build

    @property
    def toolchain(self) -> Toolchain:
        return toolchain(self.build.toolchain)

    @property
    def own_packages(self) -> list[str]:
        """The Debian packages that its own recipe declares.

        This leaves out those inherited from the base tree of --against, which a host that has that tree does not need.
        """
        declared = {*self.recipe.system_packages, *(self.recipe.tests.system_packages if self.recipe.tests else ())}
        return [name for name in self.system_packages if name in declared]

    @property
    def compiles(self) -> bool:
        """Whether a build system runs, so that the files are not just copied or taken from the host."""
        return not self.prebuilt and self.build.system != "copy"

    @property
    def local_folders(self) -> list[Path]:
        """The folders of this machine that hold its source. No pin keeps these from changing."""
        return [self.checkout] if self.checkout else [Path(source.path) for source in self.sources if source.path]

    @property
    def local_source_tops(self) -> list[Path]:
        """The folders within `local_folders` that become the top of its source."""
        if self.checkout:
            return [self.checkout]
        return [Path(source.path, source.subdir) for source in self.sources if source.path]

    @property
    def is_pinned(self) -> bool:
        """Whether all of its files come from pins, and none from a folder of this machine."""
        return not self.system_prefix and not self.local_folders

    @property
    def chosen_options(self) -> set[str]:
        """The names, without types, of the options that the recipe or the user chose for every mode."""
        recipe = self.recipe
        chosen = [*self.build.options, *recipe.optional_depends.values()]
        if recipe.gpu:
            chosen += recipe.gpu.variable
        if recipe.tests:
            chosen += recipe.tests.options
        if self.build.jobs_variable:
            chosen.append(self.build.jobs_variable)
        return set(map(untyped, chosen))

    @property
    def sandbox_options(self) -> dict[str, OptionValue]:
        """The recipe's options for the sandbox, without those that somebody chose otherwise."""
        chosen = self.chosen_options
        return {name: value for name, value in self.build.sandbox_options.items() if untyped(name) not in chosen}

    def is_spread_over(self, machines: int) -> bool:
        """Return whether a cluster of this size first compiles each target on a worker of its own."""
        asked = self.recipe.gpu is not None and self.recipe.gpu.spread and self.toolchain.offload
        return asked and min(len(self.targets), machines) > 1


def packages_of_base_tree(components: Iterable[Component]) -> list[str]:
    """Return the Debian packages that these components may need, whether they were compiled or prebuilt."""
    tables = (table for each in components for table in (each.recipe, each.pin.prebuilt) if table)
    return [package for table in tables for package in table.system_packages]


def root_packages(step: Step) -> tuple[str, ...]:
    """Return the Debian packages of a step's build root: the common base and its own."""
    return build_root_spec().base + step.system_packages
