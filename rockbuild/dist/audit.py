"""Audit a tree without running anything: check its files, links, libraries and device code."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from rockbuild.builder.finish.declared import unmet_declarations
from rockbuild.builder.finish.elf import (
    DEBUG_SUFFIX,
    EXECUTABLE_STACK,
    DamagedElf,
    above_floor,
    find_library,
    is_host_elf,
    is_relative,
    read_elf,
)
from rockbuild.dist.stack import Stack
from rockbuild.model.toolchains import build_root_spec
from rockbuild.store.snapshot import DirSnapshot
from rockbuild.store.tree import resolve


@dataclass(frozen=True)
class Problem:
    """One fault that a check found in a tree. `component` is None if no single component is to blame."""

    component: str | None
    message: str
    details: tuple[str, ...] = ()
    log: Path | None = None
    hint: str | None = None


class Audit:
    """An audit of a tree against its stack.json.

    `paths` are the paths that it examines. Iterating over `problems()` fills `dynamic_files` with the ELF files that
    need shared libraries.
    """

    def __init__(self, snapshot: DirSnapshot, stack: Stack, components: Collection[str] | None = None) -> None:
        """Prepare to examine the files of these components, or with None the whole tree."""
        self._folder = snapshot.folder
        self._tree = snapshot.outline()
        self._stack = stack
        self._owners = stack.files
        self._components = {
            name: each for name, each in stack.components.items() if components is None or name in components
        }
        self._everything = components is None
        self._system_prefixes = {name: each.system for name, each in stack.components.items() if each.system}
        self.paths = [path for path in self._tree if self._everything or self._owners.get(path) in self._components]
        self.dynamic_files: list[str] = []

    def problems(self) -> Iterator[Problem]:
        """Yield the missing files, the faulty links and ELF files, and what recipes' [check] tables declare in vain."""
        for path, owner in self._owners.items():
            if path not in self._tree and (self._everything or owner in self._components):
                yield Problem(owner, f"{path} is missing")
        for path in sorted(self.paths):
            entry = self._tree[path]
            if entry.kind == "link":
                faults = self._link_faults(path)
            elif entry.is_file:
                faults = self._elf_faults(path)
            else:
                continue
            yield from (Problem(self._owners.get(path), message) for message in faults)
        for name, component in self._components.items():
            declared = component.check.model_dump(by_alias=True)
            unmet = unmet_declarations(
                self._tree, self._folder.joinpath, declared, component.targets, self._stack.libdir
            )
            yield from (Problem(name, message) for message in unmet)

    def _link_faults(self, path: str) -> Iterator[str]:
        """Yield a message if a link leads to nothing. Only a component of --system may link out of the tree."""
        found = resolve(self._tree, path)
        target = self._tree[path].content
        if self._owners.get(path) in self._system_prefixes:
            if not (self._folder / path).exists():
                yield f"the link {path} -> {target} leads to nothing on this system"
        elif found is None:
            yield f"the link {path} -> {target} leaves the tree, or leads in a circle"
        elif found and found not in self._tree:
            yield f"the link {path} -> {target} dangles"

    def _elf_faults(self, path: str) -> Iterator[str]:
        """Yield a message for each fault of an ELF file, and add it to `dynamic_files` if it needs libraries."""
        if path.endswith(DEBUG_SUFFIX) or not is_host_elf(f"{self._folder}/{path}"):
            return
        try:
            elf = read_elf(self._folder / path)
        except DamagedElf as error:
            yield f"{path} is a damaged ELF file: {error}"
            return
        if elf.needs_executable_stack:
            yield f"{path} {EXECUTABLE_STACK}"
        if newer := above_floor(elf.versions, self._stack.floor):
            yield (
                f"{path} needs {', '.join(newer)}, which is newer than the "
                "manifest allows (`floor = []` in the manifest lifts that limit)"
            )
        if elf.needed:
            self.dynamic_files.append(path)
        for entry in elf.run_path:
            is_of_host = any(Path(entry).is_relative_to(prefix) for prefix in self._system_prefixes.values())
            if not is_relative(entry) and not is_of_host:
                yield f'{path} has the run path "{entry}", which does not move with the tree'
        if not self._stack.bundles_libraries:
            return  # The libraries may be the host's, so only the loader can tell whether they are found.
        for name in elf.needed:
            if name not in build_root_spec().host_libraries and not find_library(self._tree, path, elf.run_path, name):
                yield f"{path} needs {name}, which it cannot find in the tree"
