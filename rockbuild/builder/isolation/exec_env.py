"""Define an execution environment: named folders, the paths under which a command sees them, and clean variables."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from rockbuild.planner.steps import PREFIX
from rockbuild.store.files import empty_folder

INSIDE = "/rockbuild"
_PLACES = {"prefix": PREFIX, "tmp": "/tmp"}
_END_OF_NAME = r"(?![\w-]|\.\w)"  # A full stop may end a sentence.


class Launch(NamedTuple):
    """The command line and the variables of a process to start on this machine."""

    command: list[str]
    environment: dict[str, str]


class ExecEnv(ABC):
    """The environment in which a step's commands run. Each isolation mode has a subclass.

    `folders` gives the real path of each named folder, such as "source", "build", "prefix" and "tools".
    """

    python: Sequence[str]  # The interpreter for rockbuild's own scripts.
    package_source: str  # Where a user adds a missing package, in words.
    foreign_prefixes: tuple[str, ...] = ()  # Where a command could find a ROCm that is no dependency.
    machine_paths: tuple[str, ...] = ()  # What a command sees beside `folders` that no user of a result has.
    shell_variables: Mapping[str, str] = {}  # What a build that runs many shells needs.

    def __init__(self, folders: Mapping[str, Path]) -> None:
        self.folders = folders
        self.environment: dict[str, str] = {}

    @abstractmethod
    def path(self, name: str) -> str:
        """Return the path under which a command sees one of the folders."""

    @abstractmethod
    def resolved_path(self, name: str) -> str:
        """Return `path(name)` without symbolic links, as a command's getcwd would give it."""

    @abstractmethod
    def launch(
        self, words: Sequence[str], variables: Mapping[str, str], *, folder: str, interactive: bool = False
    ) -> Launch:
        """Return how to run `words` here with `variables`. The caller starts it in the real place of `folder`."""

    @abstractmethod
    def find_program(self, name: str) -> str | None:
        """Return the path under which a command finds one of the system's programs, if it is there."""

    @abstractmethod
    def implicit_library_folders(self, folders: list[str]) -> list[str]:
        """Return those of the dependencies' library folders that must be found through variables, not run paths."""

    @abstractmethod
    def preload_path(self, library: IO[bytes], name: str) -> str:
        """Return the path for LD_PRELOAD of an open library, which has this name in the tools folder."""

    @abstractmethod
    def unrecorded_reads(self, own_folders: list[str], *, developed: bool) -> list[str]:
        """Return the folders in which a read need not be recorded, since the key stands for them.

        `own_folders` are those of `folders` of which that is true.
        """

    @abstractmethod
    def unrecorded_lookups(self) -> list[str]:
        """Return the folders in which looking for a file need not be recorded."""

    def sysroot_flags(self) -> list[str]:
        """Return the flags that lead a compiler outside this environment to the system headers inside it."""
        return []

    def private_libraries(self) -> list[Path]:
        """Return the system's shared libraries that a command sees here, and that one outside does not."""
        return []

    def system_folders(self) -> dict[str, str]:
        """Return the real place of the system's headers and programs, where a command sees them elsewhere."""
        return {}

    def prefix_maps(self, *names: str) -> dict[str, str]:
        """Map each of these folders' paths, as a command sees it, to its path in the sandbox, where the two differ."""
        return {self.path(name): fixed_path(name) for name in names if self.path(name) != fixed_path(name)}

    def to_real_paths(self, *names: str, source: Path | None = None, system: bool = False) -> Callable[[str], str]:
        """Return a function that replaces these folders' paths in a text by their real places on this machine.

        `source` stands in for the source folder, as a developer's checkout does. `system` adds `system_folders`.
        """
        places = {self.path(name): str(self.folders[name]) for name in names}
        if source:
            places[self.path("source")] = str(source)
        if system:
            places |= self.system_folders()
        pattern = re.compile(f"(?:{'|'.join(map(re.escape, places))}){_END_OF_NAME}")
        return lambda text: pattern.sub(lambda match: places[match[0]], text)

    def set_up(self, cmake: Path, ninja: Path, search_path: str) -> None:
        """Put cmake and ninja first on the search path, and set the variables that every command gets."""
        programs = empty_folder(self.folders["tools"] / "bin")
        for name, program in {"cmake": cmake, "ctest": cmake.with_name("ctest"), "ninja": ninja}.items():
            os.symlink(program, programs / name)
        self.environment.update(
            PATH=f"{self.path('tools')}/bin:{search_path}",
            HOME=self.path("home"),
            TMPDIR=self.path("tmp"),
            LC_ALL="C.UTF-8",
            TZ="UTC",
            PYTHONHASHSEED="0",
            PYTHONDONTWRITEBYTECODE="1",
            PIP_NO_INDEX="1",
            GIT_ALLOW_PROTOCOL="file",
            GIT_CONFIG_NOSYSTEM="1",
            # Without this, a build would find the repository that the build folder happens to lie in.
            GIT_CEILING_DIRECTORIES=os.path.dirname(self.path("home")),
        )


def fixed_path(name: str) -> str:
    """Return the path of a named folder in the sandbox."""
    return _PLACES.get(name, f"{INSIDE}/{name}")


def scratch_folders(scratch: Path, *names: str) -> dict[str, Path]:
    """Make an empty folder of each name in `scratch`, and return their paths by name."""
    folders = {name: scratch / name for name in names}
    for folder in folders.values():
        empty_folder(folder)
    return folders
