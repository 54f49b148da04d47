"""Implement the sandbox, which is bubblewrap on a build root, with fixed paths and no network."""

import glob
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import IO

from rockbuild.basics.units import MIB
from rockbuild.builder.isolation.buildroot import LIBRARY_FOLDER, BuildRoots, Library
from rockbuild.builder.isolation.exec_env import INSIDE, ExecEnv, Launch, fixed_path, scratch_folders
from rockbuild.builder.options import MachineOptions
from rockbuild.builder.reads import Use
from rockbuild.builder.tools import BuildTools, pinned_tools
from rockbuild.model.buildroot_lock import LockedPackage, builtin_package_lock
from rockbuild.model.options import OptionValue
from rockbuild.model.toolchains import build_root_spec
from rockbuild.planner.action import Action
from rockbuild.planner.steps import Step, root_packages

_KEYED = ("/bin", "/etc", "/lib", "/lib64", "/usr")  # The digest of the build root stands for these.
_BUILD_ROOT_SIZE = 600 * MIB
# This shell is process 1 of the sandbox. It adopts the processes that jobs leave behind, which the command would
# otherwise seem to have started.
# bubblewrap has an init too, but does not wait for it, so the command's CPU time and memory would not reach us.
_INIT = ("/bin/sh", "-c", '(exec "$@"); exit', "sh")


class SandboxEnv(ExecEnv):
    """An environment in which commands see fixed paths, a build root, and none of this machine's files."""

    # The root's standard library is not compiled. The reads folder lasts from one of a developer's builds to the next.
    python = ("/usr/bin/python3", f"-Xpycache_prefix={fixed_path('reads')}/pycache")
    package_source = "its system-packages"
    shell_variables = MappingProxyType({"LC_ALL": "C"})  # The root has no other locale, and each bash would say so.

    def __init__(self, folders: Mapping[str, Path], sandbox_command: Sequence[str], root: Path) -> None:
        """Describe a sandbox on the build root `root`. `sandbox_command` is the start of a command that runs in it."""
        super().__init__(folders)
        self._sandbox_command = sandbox_command
        self._root = root

    def path(self, name: str) -> str:
        return fixed_path(name)

    def resolved_path(self, name: str) -> str:
        return fixed_path(name)

    def launch(
        self, words: Sequence[str], variables: Mapping[str, str], *, folder: str, interactive: bool = False
    ) -> Launch:
        command = [*self._sandbox_command, "--chdir", self.path(folder)]
        inherited = {}
        for name, value in variables.items():
            # The loader's variables name paths of the sandbox, so they must not apply to bubblewrap itself.
            if name.startswith("LD_"):
                command += ["--setenv", name, value]
            else:
                inherited[name] = value
        start = ["--"] if interactive else ["--as-pid-1", "--", *_INIT]
        return Launch([*command, *start, *words], inherited)

    def find_program(self, name: str) -> str | None:
        is_there = shutil.which(f"{self._root}/usr/bin/{name}")
        return f"/usr/bin/{name}" if is_there else None

    def implicit_library_folders(self, folders: list[str]) -> list[str]:
        return []

    def preload_path(self, library: IO[bytes], name: str) -> str:
        return f"{self.path('tools')}/{name}"

    def unrecorded_reads(self, own_folders: list[str], *, developed: bool) -> list[str]:
        # Unless its source is being edited, the key stands for all that a step can read.
        return [*_KEYED, *own_folders] if developed else ["/"]

    def unrecorded_lookups(self) -> list[str]:
        return ["/"]

    def sysroot_flags(self) -> list[str]:
        return [f"--sysroot={self._root}"]

    def private_libraries(self) -> list[Path]:
        return list(self._root.glob(f"{LIBRARY_FOLDER}/lib*.so.*"))

    def system_folders(self) -> dict[str, str]:
        return {f"/usr/{name}": f"{self._root}/usr/{name}" for name in ("include", "bin")}


class Sandbox:
    """The isolation mode in which steps run under bubblewrap, on a root of pinned Debian packages."""

    name = "sandbox"
    description = "sandbox, with pinned compilers"
    protects_dependencies = True
    key_holds_all_inputs = True
    compiles_alike_everywhere = True
    host_digest = None

    def __init__(self, options: MachineOptions, roots: BuildRoots) -> None:
        self._roots = roots
        self._base = build_root_spec().base

    @property
    def tools(self) -> BuildTools:
        return pinned_tools()

    @property
    def pinned_runtimes(self) -> Mapping[str, str]:
        return {"GLIBC": build_root_spec().glibc, "GLIBCXX": build_root_spec().glibcxx}

    def system_digest(self, packages: tuple[str, ...]) -> str:
        return self._roots.digest(self._base + packages)

    def tool_digests(self, packages: tuple[str, ...]) -> dict[str, str]:
        return self.tools.versions | {"build-root": self.system_digest(packages)}

    def sandbox_options(self, step: Step) -> Mapping[str, OptionValue]:
        return step.sandbox_options

    def packages_to_fetch(self, step: Step, needs_run_path_edits: Callable[[], bool]) -> list[LockedPackage]:
        return self._packages_of_sandbox(step)

    def _packages_of_sandbox(self, step: Step) -> list[LockedPackage]:
        build_root = self._roots.lock.closure([*root_packages(step), "patchelf"])
        sandbox = builtin_package_lock().closure(["bubblewrap"])
        return list(dict.fromkeys([*build_root, *sandbox]))

    def packages_with_scripts(self, step: Step) -> list[LockedPackage]:
        return self._packages_of_sandbox(step) if step.compiles else []

    def preflight(self, compiled: Sequence[Step]) -> list[str]:
        return []

    def disk_space_to_prepare(self) -> int:
        return 0 if (self._roots.store.root / "roots").exists() else _BUILD_ROOT_SIZE

    def prepare(self, packages: tuple[str, ...]) -> None:
        self._roots.folder(self._base + packages)

    def preload_for_bundling(self, packages: tuple[str, ...]) -> None:
        self._roots.packages(self._base + packages)
        self._roots.folder(("patchelf",))

    def exec_env(
        self,
        packages: tuple[str, ...],
        scratch: Path,
        writable: Mapping[str, Path],
        readable: Mapping[str, Path],
        gpu: bool,
    ) -> ExecEnv:
        """Make a sandbox that mounts each folder at its fixed path, beside the pinned cmake and ninja."""
        root = self._roots.unchecked_folder(self._base + packages)
        programs = {"cmake": self.tools.cmake.parents[1], "ninja": self.tools.ninja}
        home_and_tmp = scratch_folders(scratch, "home", "tmp")
        tools = scratch_folders(scratch, "tools")
        writable = {**writable, **home_and_tmp}
        readable = {**readable, **tools, **programs}
        command = [*self._roots.sandbox_command(root), "--hostname", "rockbuild"]
        command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", INSIDE]
        for option, folders in (("--bind", writable), ("--ro-bind", readable)):
            for name, path in folders.items():
                command += [option, str(path), fixed_path(name)]
        if gpu:
            command += ["--ro-bind", "/sys", "/sys"]
            for device in glob.glob("/dev/kfd") + glob.glob("/dev/dri"):
                command += ["--dev-bind", device, device]
        exec_env = SandboxEnv({**writable, **readable}, command, root)
        exec_env.set_up(Path(fixed_path("cmake"), "bin/cmake"), Path(fixed_path("ninja")), "/usr/bin:/usr/sbin")
        return exec_env

    def resolved_path(self, name: str, folder: Path) -> str:
        return fixed_path(name)

    def host_uses(self, reads_folder: Path) -> list[Use]:
        return []

    def provided_packages(self, packages: tuple[str, ...]) -> tuple[str, ...]:
        return packages

    def how_to_provide(self, component: str, package: str | None) -> str:
        option = f"--set {component}.system-packages={package or 'DEBIAN-PACKAGE'}"
        return f"add {option}, or add that package to `system-packages` in the recipe"

    def tool(self, action: Action, name: str, folder: Path) -> list[str]:
        # Somebody's package lock may pin this program, so it runs only inside a sandbox.
        root = self._roots.folder((name,))
        return [
            *self._roots.sandbox_command(root),
            "--bind",
            str(folder),
            "/tmp",
            "--chdir",
            "/tmp",
            f"/usr/bin/{name}",
        ]

    def library(self, action: Action, name: str) -> Library | None:
        if not action.compiles:  # Its action has no mode, so each mode must give the same file.
            return self._roots.library(action.system_packages, name)
        packages = self._base + action.system_packages
        return self._roots.library(packages, name, self._roots.folder(packages))
