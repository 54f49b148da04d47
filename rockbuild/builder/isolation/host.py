"""Implement --host, in which this machine's compilers, headers and libraries stand for the build root."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO

from rockbuild.basics.errors import UsageError
from rockbuild.builder.finish.elf import is_host_elf
from rockbuild.builder.host_system import absent_cxx_library, fingerprint, include_folders, library_folders
from rockbuild.builder.isolation.buildroot import BuildRoots, Library
from rockbuild.builder.isolation.exec_env import ExecEnv, Launch, scratch_folders
from rockbuild.builder.options import MachineOptions
from rockbuild.builder.reads import Use, uses_in
from rockbuild.builder.tools import BuildTools, host_tools, pinned_tools
from rockbuild.model.buildroot_lock import LockedPackage
from rockbuild.model.options import OptionValue
from rockbuild.model.toolchains import read_data
from rockbuild.planner.action import Action
from rockbuild.planner.keys import data_digest
from rockbuild.planner.steps import PREFIX, Step

# This differs from the pinned libraries' prefix, since a tree may hold both copies of one library.
HOST_LIBRARY_PREFIX = "librocm_host_"
# CMake reads ; as a list, PATH and run paths split at :, ninja and the shell read the rest.
_AWKWARD = re.compile(r"[;:$#\"\\|`\[\]=\x00-\x1f]")
# The host has a network. A proxy with a scheme that no client knows makes each fail before it connects.
_NO_NETWORK = {f"{kind}_proxy": "offline://rockbuild" for kind in ("http", "https", "ftp", "all")}


class HostEnv(ExecEnv):
    """An environment in which commands see this machine as it is, with clean variables."""

    python = (sys.executable,)
    package_source = "this host"
    foreign_prefixes = (PREFIX,)
    machine_paths = (sys.executable,)

    def __init__(self, folders: Mapping[str, Path], keyed: Sequence[str]) -> None:
        """Describe the environment. `keyed` are the paths of the tools for which a key already stands."""
        super().__init__(folders)
        self._keyed = keyed
        self.environment.update(_NO_NETWORK)

    def path(self, name: str) -> str:
        return str(self.folders[name])

    def resolved_path(self, name: str) -> str:
        return os.path.realpath(self.folders[name])

    def launch(
        self, words: Sequence[str], variables: Mapping[str, str], *, folder: str, interactive: bool = False
    ) -> Launch:
        return Launch(list(words), dict(variables))

    def find_program(self, name: str) -> str | None:
        return shutil.which(name, path=self.environment["PATH"])

    def implicit_library_folders(self, folders: list[str]) -> list[str]:
        # They lie in the build folder, whose path in a run path would change the bytes.
        return folders

    def preload_path(self, library: IO[bytes], name: str) -> str:
        # The loader would split the file's own path at its spaces.
        return f"/proc/{os.getpid()}/fd/{library.fileno()}"

    def unrecorded_reads(self, own_folders: list[str], *, developed: bool) -> list[str]:
        folders = [*self._keyed, *own_folders]
        return folders + [os.path.realpath(folder) for folder in folders]

    def unrecorded_lookups(self) -> list[str]:
        work_folder = self.folders["reads"].parent
        # The key has the names in the compiler's folders.
        return [str(work_folder), os.path.realpath(work_folder), *include_folders(), "/usr/lib/gcc"]


class Host:
    """The isolation mode in which steps use this machine's own compilers, headers and libraries."""

    name = "host"
    description = "the host's compilers, no sandbox"
    protects_dependencies = False
    key_holds_all_inputs = False
    compiles_alike_everywhere = False

    def __init__(self, options: MachineOptions, roots: BuildRoots) -> None:
        self._options = options
        self._roots = roots

    @property
    def tools(self) -> BuildTools:
        return host_tools(self._options.host_path) if self._options.host_cmake else pinned_tools()

    @property
    def pinned_runtimes(self) -> Mapping[str, str]:
        return {}

    @cached_property
    def host_digest(self) -> str:
        return fingerprint(self._options.host_path, self._options.system_prefixes)

    def system_digest(self, packages: tuple[str, ...]) -> str:
        return self.host_digest

    def tool_digests(self, packages: tuple[str, ...]) -> dict[str, str]:
        return self.tools.versions | {"host": self.host_digest, "host-tools.toml": data_digest("host-tools.toml")}

    def sandbox_options(self, step: Step) -> Mapping[str, OptionValue]:
        return {}

    def packages_to_fetch(self, step: Step, needs_run_path_edits: Callable[[], bool]) -> list[LockedPackage]:
        # Run paths to system libraries and to a compiler's libraries are edited in, and the host may lack patchelf.
        needs_patchelf = step.system_packages or (step.compiles and (step.toolchain.needs or needs_run_path_edits()))
        if not needs_patchelf:
            return []
        libraries = () if step.compiles else step.system_packages  # A compiled step uses the host's own.
        return list(self._roots.lock.closure([*libraries, "patchelf"]))

    def packages_with_scripts(self, step: Step) -> list[LockedPackage]:
        return []

    def preflight(self, compiled: Sequence[Step]) -> list[str]:
        """Refuse folders whose paths would break CMake or ninja, and return the Debian packages that the host lacks."""
        for option, path in (
            ("--build-dir", self._options.folders.build),
            ("--cache-dir", self._options.folders.cache),
        ):
            if awkward := _AWKWARD.search(str(path)):
                message = f"without a sandbox, CMake and ninja cannot work under {path}, which has {awkward[0]!r} in it"
                raise UsageError("bad-path", message, hint=f"choose another {option}")
        wanted = [*read_data("host-tools.toml")["base"], *(name for step in compiled for name in step.own_packages)]
        uses_clang = any(step.toolchain.needs or step.recipe.check.smoke for step in compiled)
        cxx_package = absent_cxx_library() if uses_clang else None
        missing = [name for name in wanted if not self._is_installed(name)]
        if cxx_package:
            missing.append(cxx_package)
        return missing

    def _is_installed(self, package: str) -> bool:
        """Return whether the host has the header or program that host-tools.toml names for a Debian package.

        A package that the table lacks is taken to be installed if it is a library or dpkg knows it. For any other, a
        program of its name must be on the search path.
        """
        is_library = package.startswith(("lib", "python3-")) or package.endswith("-dev")
        is_known_to_dpkg = any(os.path.exists(f"/var/lib/dpkg/info/{package}{end}.list") for end in ("", ":amd64"))
        guess = {} if is_library or is_known_to_dpkg else {"program": package}
        row = read_data("host-tools.toml")["packages"].get(package, guess)
        if "header" in row:
            return any(os.path.exists(f"{folder}/{row['header']}") for folder in include_folders())
        return "program" not in row or shutil.which(row["program"], path=self._options.host_path) is not None

    def disk_space_to_prepare(self) -> int:
        return 0

    def prepare(self, packages: tuple[str, ...]) -> None:
        pass

    def preload_for_bundling(self, packages: tuple[str, ...]) -> None:
        pass

    def exec_env(
        self,
        packages: tuple[str, ...],
        scratch: Path,
        writable: Mapping[str, Path],
        readable: Mapping[str, Path],
        gpu: bool,
    ) -> ExecEnv:
        cmake = self.tools.cmake
        ninja = self.tools.ninja
        # The key has the digest of the host's cmake program, or the version of the whole pinned installation.
        keyed = [str(cmake if self._options.host_cmake else cmake.parent.parent), str(ninja)]
        emptied = scratch_folders(scratch, "home", "tmp", "tools")
        exec_env = HostEnv({**writable, **readable, **emptied}, keyed)
        exec_env.set_up(cmake, ninja, self._options.host_path)
        return exec_env

    def resolved_path(self, name: str, folder: Path) -> str:
        return os.path.realpath(folder)

    def host_uses(self, reads_folder: Path) -> list[Use]:
        return uses_in(reads_folder)

    def provided_packages(self, packages: tuple[str, ...]) -> tuple[str, ...]:
        return ()

    def how_to_provide(self, component: str, package: str | None) -> str:
        return f"install {package or 'it'} on this host"

    def tool(self, action: Action, name: str, folder: Path) -> list[str]:
        """Return the command of the host's program for a compiled step, if it has one, or else of the pinned one."""
        own = action.compiles and shutil.which(name, path=self._options.host_path)
        return [own] if own else self._roots.command(name, name)

    def library(self, action: Action, name: str) -> Library | None:
        """Add the host's library of this name to the store, and return it."""
        if not action.compiles:  # Nothing of the host is in its key, so it gets the pinned library.
            return self._roots.library(action.system_packages, name)
        for folder in library_folders():
            path = os.path.join(folder, name)
            if os.path.isfile(path) and is_host_elf(path):
                entry = self._roots.store.add_file(path)
                return Library(HOST_LIBRARY_PREFIX, entry, {})
        return None
