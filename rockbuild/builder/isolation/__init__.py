"""Decide where commands run. A mode is a module with an `Isolation` and an `ExecEnv`, and an entry in `MODES`.

Whatever differs between the modes is a member of one of those two classes, so other code need not ask which is in use.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.builder.isolation.buildroot import BuildRoots, Library
from rockbuild.builder.isolation.exec_env import ExecEnv
from rockbuild.builder.isolation.host import Host
from rockbuild.builder.isolation.sandbox import Sandbox
from rockbuild.builder.isolation.sandbox_probe import sandbox_blocker
from rockbuild.builder.options import MachineOptions
from rockbuild.builder.reads import Use
from rockbuild.builder.tools import BuildTools
from rockbuild.model.buildroot_lock import LockedPackage
from rockbuild.model.events import Notice
from rockbuild.model.options import OptionValue
from rockbuild.planner.action import Action
from rockbuild.planner.steps import Step
from rockbuild.store.run import Run


class Isolation(Protocol):
    """A way to give steps their compilers, headers and libraries. `packages` are always a step's system packages."""

    name: str
    description: str  # As `doctor` prints it.
    protects_dependencies: bool  # A command cannot write to them, so they may be hard links into the cache.
    key_holds_all_inputs: bool  # If not, a step may be built again under the same key when a file of the host changes.
    compiles_alike_everywhere: bool  # No path of this machine enters a compile.

    @property
    def tools(self) -> BuildTools:
        """The cmake and ninja that steps get."""

    @property
    def pinned_runtimes(self) -> Mapping[str, str]:
        """The versions of GLIBC and GLIBCXX that steps get, where they are not this machine's own."""

    @property
    def host_digest(self) -> str | None:
        """A digest of the files of this machine that steps can find, or None if they can find none."""

    def system_digest(self, packages: tuple[str, ...]) -> str:
        """Return a digest that stands for the compilers, headers and libraries that a step gets."""

    def tool_digests(self, packages: tuple[str, ...]) -> dict[str, str]:
        """Return what this mode adds to the tools of a compiled step's action."""

    def sandbox_options(self, step: Step) -> Mapping[str, OptionValue]:
        """Return those of a step's sandbox-options that apply in this mode."""

    def packages_to_fetch(self, step: Step, needs_run_path_edits: Callable[[], bool]) -> list[LockedPackage]:
        """Return the Debian packages that must be downloaded to build a step, with all that they depend on.

        `needs_run_path_edits` asks the step's build system. It fetches the source, so it is called only if need be.
        """

    def packages_with_scripts(self, step: Step) -> list[LockedPackage]:
        """Return those of the packages to fetch whose postinst scripts are needed too."""

    def preflight(self, compiled: Sequence[Step]) -> list[str]:
        """Refuse what cannot work, and return the Debian packages that this machine must install first."""

    def disk_space_to_prepare(self) -> int:
        """Estimate how many bytes of the cache `prepare` will take."""

    def prepare(self, packages: tuple[str, ...]) -> None:
        """Make or check the files that an execution environment is built on.

        Nothing that a command makes counts before this has returned. It may run beside the commands, and then raises
        `DamagedCache` if they were given a damaged file.
        """

    def preload_for_bundling(self, packages: tuple[str, ...]) -> None:
        """Load what `library` and `tool` will need, while a core is free. Leaving it out only costs time."""

    def exec_env(
        self,
        packages: tuple[str, ...],
        scratch: Path,
        writable: Mapping[str, Path],
        readable: Mapping[str, Path],
        gpu: bool,
    ) -> ExecEnv:
        """Make an execution environment with these named folders.

        Its home, tmp and tools folders are made empty in `scratch`. `gpu` lets its commands use the machine's GPUs.
        """

    def resolved_path(self, name: str, folder: Path) -> str:
        """Return what `ExecEnv.resolved_path` will give for a folder, before there is an environment."""

    def host_uses(self, reads_folder: Path) -> list[Use]:
        """Return those of a work folder's recorded uses that may be of this machine's own files."""

    def provided_packages(self, packages: tuple[str, ...]) -> tuple[str, ...]:
        """Return the packages that a step is sure to have."""

    def how_to_provide(self, component: str, package: str | None) -> str:
        """Say how a user gives a component a Debian package. None stands for one whose name is not known."""

    def tool(self, action: Action, name: str, folder: Path) -> list[str]:
        """Return the command of one of the build root's `tools`, to be run in `folder` on files of a step."""

    def library(self, action: Action, name: str) -> Library | None:
        """Return the system library of this name that a step linked."""


MODES: dict[str, Callable[[MachineOptions, BuildRoots], Isolation]] = {Sandbox.name: Sandbox, Host.name: Host}


def choose_mode(options: MachineOptions, run: Run) -> str:
    """Return the mode that was asked for, or the host's with a warning if this machine cannot make a sandbox."""
    if options.mode == Host.name:
        if options.require_sandbox:
            raise UsageError("usage", "--require-sandbox contradicts --host", hint="drop one, or add --sandbox")
        return Host.name
    blocker = sandbox_blocker(run.supervisor)
    if blocker is None:
        return Sandbox.name
    if options.require_sandbox:
        raise RockbuildError(
            "no-sandbox", f"the build sandbox cannot start on this machine: {blocker.cause}", hint=blocker.hint
        )
    message = (
        f"the build sandbox cannot start on this machine ({blocker.cause}); using the host's compilers, as with --host"
    )
    run.listener(Notice(message, blocker.hint, warning=True))
    return Host.name
