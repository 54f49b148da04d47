"""The checks of a tree that run nothing: files, links, libraries and device code."""

import fnmatch
import os
import re
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rockbuild.build.elf import DEBUG_SUFFIX, DamagedElf, find_library, is_host_elf, is_relative, read_elf
from rockbuild.dist.offload import DamagedBundle, device_targets
from rockbuild.model.digests import digest_file
from rockbuild.model.targets import processor_of, processors_in
from rockbuild.model.toolchains import build_root_spec
from rockbuild.sources.lfs import is_lfs_pointer
from rockbuild.store.files import walk
from rockbuild.store.tree import FOLDER, Entry, Tree, resolve


@dataclass(frozen=True)
class Problem:
    component: str | None
    message: str
    details: tuple[str, ...] = ()
    log: Path | None = None


def survey(folder: Path) -> Tree:
    """What is on disk, without digests, and with an entry for every folder."""
    tree: Tree = {}
    for path, status in walk(str(folder)):
        if stat.S_ISLNK(status.st_mode):
            tree[path] = Entry("link", os.readlink(folder / path))
        else:
            tree[path] = Entry("file", size=status.st_size) if stat.S_ISREG(status.st_mode) else FOLDER
    return tree


def matching(tree: Tree, pattern: str) -> list[str]:
    """The paths, with links followed, that a recipe's path or pattern stands for."""
    names = fnmatch.filter(tree, pattern) if re.search(r"[*?[]", pattern) and pattern not in tree else [pattern]
    return [found for name in names if (found := resolve(tree, name)) and found in tree]


def altered_files(folder: Path, stack: dict[str, Any], paths: Collection[str]) -> list[str]:
    digests = stack["sha256"]
    return [
        path
        for path in sorted(paths)
        if path in digests and (folder / path).is_file() and digest_file(folder / path) != digests[path]
    ]


class Audit:
    def __init__(self, folder: Path, stack: dict[str, Any], components: Collection[str] | None = None) -> None:
        """With `components`, only their files are examined."""
        self._folder = folder
        self._tree = survey(folder)
        self._owners: dict[str, str] = stack["files"]
        self._components = {
            name: each for name, each in stack["components"].items() if components is None or name in components
        }
        self._everything = components is None
        self._libdir: str = stack["libdir"]
        self._self_contained: bool = stack["bundles-libraries"]
        self._system = {name: each["system"] for name, each in stack["components"].items() if each["system"]}
        self.paths = [path for path in self._tree if self._everything or self._owners.get(path) in self._components]
        self.dynamic_files: list[str] = []

    def problems(self) -> Iterator[Problem]:
        for path, owner in self._owners.items():
            if path not in self._tree and (self._everything or owner in self._components):
                yield Problem(owner, f"{path} is missing")
        for path in sorted(self.paths):
            entry = self._tree[path]
            check = self._link if entry.kind == "link" else self._libraries if entry.is_file else None
            yield from (Problem(self._owners.get(path), message) for message in (check(path) if check else ()))
        for name, component in self._components.items():
            yield from (Problem(name, message) for message in self._declared(component["check"], component["targets"]))

    def _link(self, path: str) -> Iterator[str]:
        found, target = resolve(self._tree, path), self._tree[path].content
        if self._owners.get(path) in self._system:
            if not (self._folder / path).exists():
                yield f"the link {path} -> {target} leads to nothing on this system"
        elif found is None:
            yield f"the link {path} -> {target} leaves the tree, or leads in a circle"
        elif found and found not in self._tree:
            yield f"the link {path} -> {target} dangles"

    def _libraries(self, path: str) -> Iterator[str]:
        if path.endswith(DEBUG_SUFFIX) or not is_host_elf(f"{self._folder}/{path}"):
            return
        try:
            elf = read_elf(self._folder / path)
        except DamagedElf as error:
            yield f"{path} is a damaged ELF file: {error}"
            return
        if elf.needed:
            self.dynamic_files.append(path)
        for entry in elf.run_path:
            if not is_relative(entry) and not any(Path(entry).is_relative_to(each) for each in self._system.values()):
                yield f'{path} has the run path "{entry}", which does not move with the tree'
        for name in elf.needed if self._self_contained else ():  # otherwise only the loader can tell
            if name not in build_root_spec().host_libraries and not find_library(self._tree, path, elf.run_path, name):
                yield f"{path} needs {name}, which it cannot find in the tree"

    def _in_libdir(self, pattern: str) -> str:
        """Recipes say lib/. With --libdir most of that moves, but not what a project puts in lib/ regardless."""
        moved = self._libdir + pattern.removeprefix("lib")
        return moved if pattern.startswith("lib/") and matching(self._tree, moved.replace("{target}", "*")) else pattern

    def _declared(self, check: dict[str, list[str]], targets: list[str]) -> Iterator[str]:
        check = {key: [self._in_libdir(pattern) for pattern in patterns] for key, patterns in check.items()}
        for pattern in dict.fromkeys(check["files"] + check["device-code"]):
            if not matching(self._tree, pattern) and pattern not in self._owners:
                yield f"{pattern} is declared in [check], but was not installed"
        for pattern in check["device-code"]:
            for path in dict.fromkeys(path for path in matching(self._tree, pattern) if self._tree[path].is_file):
                try:
                    yield from _compare(f"{path} has device code", device_targets(self._folder / path), set(targets))
                except DamagedBundle as error:
                    yield f"{path} has a damaged offload bundle: {error}"
        declared = {path for pattern in check["files"] for path in matching(self._tree, pattern)}
        for pattern in check["kernel-files"]:
            found = processors_in(self._tree, pattern)
            declared |= found.keys()
            yield from _compare(f"{pattern} has kernel files", set(found.values()), set(map(processor_of, targets)))
        for path in sorted(declared):
            if is_lfs_pointer(self._tree[path], self._folder / path):
                yield f"{path} is a Git LFS pointer, and not the file that it stands for"


def _compare(subject: str, found: set[str], expected: set[str]) -> Iterator[str]:
    faults = [
        f"{kind} {', '.join(sorted(names))}"
        for kind, names in (("missing", expected - found), ("extra", found - expected))
        if names
    ]
    if faults:
        yield f"{subject} for the wrong targets: {'; '.join(faults)}"
