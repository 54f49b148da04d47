"""Making a component's ELF files load from any folder: relative run paths, and system libraries brought along."""

import operator
import os
import posixpath
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

from rockbuild.basics.errors import RockbuildError
from rockbuild.builder.builder import Builder
from rockbuild.builder.finish.elf import (
    DEBUG_SUFFIX,
    EXECUTABLE_STACK,
    DamagedElf,
    Elf,
    find_library,
    is_host_elf,
    is_relative,
    newest,
    read_elf,
)
from rockbuild.builder.isolation import host_system as host
from rockbuild.builder.isolation.buildroot import LIBRARY_FOLDER
from rockbuild.builder.isolation.namespaces import ISOLATION
from rockbuild.model.toolchains import build_root_spec
from rockbuild.planner.steps import PREFIX, Step, root_packages
from rockbuild.store.tree import Entry, Tree, resolve

SYSDEPS = "lib/rocm_sysdeps"
HOST_LIBRARY_PREFIX = "librocm_hostdeps_"


class Bundler:
    def __init__(self, builder: Builder, step: Step, mounted: Tree) -> None:
        self._builder = builder
        self._store = builder.store
        self._step = step
        self._from_host = step.compiles and not builder.sandboxed
        # Bundled libraries are not borrowed: a build-only dependency's would be absent from the finished tree.
        self._mounted = {path: entry for path, entry in mounted.items() if not path.startswith(SYSDEPS + "/")}

    def finish(self, installed: Tree, workers: int) -> tuple[Tree, str | None]:
        """The tree with its ELF files settled, and the newest glibc that they need."""
        tree = dict(installed)
        visible = self._mounted | installed
        folders: dict[str, str] = {}
        for path in sorted(visible, key=lambda path: (path in installed, -len(path), path)):
            if ".so" in path:
                folders[posixpath.basename(path)] = posixpath.dirname(path)

        pending: dict[str, str | None] = {
            path: None
            for path, entry in sorted(tree.items())
            if entry.is_file and not path.endswith(DEBUG_SUFFIX) and is_host_elf(self._store.sound(entry))
        }
        floors = []
        edits = {}
        while pending:
            self._builder.supervisor.check()
            path, soname = pending.popitem()
            elf = self._read(path, tree[path])
            if elf.needs_executable_stack:
                hint = 'give its assembly files a .note.GNU-stack section, or add link-flags = ["-Wl,-z,noexecstack"]'
                raise RockbuildError("audit", f"{path} of {self._step.name} {EXECUTABLE_STACK}", hint=hint)
            floors.append(elf.glibc)
            prefix = self._step.configured_prefix
            run_path = [moved for entry in elf.run_path if (moved := _relative(entry, path, prefix))]
            renamed = {}
            for name in elf.needed:
                if name in build_root_spec().host_libraries or find_library(visible, path, run_path, name):
                    continue
                folder = folders.get(name)
                if folder is None and not self._step.bundles_libraries:
                    run_path += host.unusual_folders_with(name, self._builder.settings)
                    continue
                if folder is None:
                    folder, renamed[name] = f"{SYSDEPS}/lib", self._private_name(name)
                    if (bundled := f"{folder}/{renamed[name]}") not in tree:
                        tree[bundled], licences = self._system_library(name, path)
                        tree |= licences
                        pending[bundled] = renamed[name]
                run_path.append(_origin_path(folder, path))
            edits[path] = partial(self._edited, path, tree[path], elf, soname, renamed, tuple(dict.fromkeys(run_path)))
        with ThreadPoolExecutor(workers) as pool:
            tree |= zip(edits, pool.map(operator.call, edits.values()), strict=True)
        return tree, newest(floors)

    def _read(self, path: str, entry: Entry) -> Elf:
        try:
            return read_elf(self._store.sound(entry))
        except DamagedElf as error:
            hint = "look for a step of its build that edits the file after linking"
            message = f"{self._step.name} installs a damaged ELF file, {path}: {error}"
            raise RockbuildError("audit", message, hint=hint) from None

    def _private_name(self, name: str) -> str:
        # The host's copy of a library and the pinned one may both be in a tree, and they differ.
        return (HOST_LIBRARY_PREFIX if self._from_host else "librocm_sysdeps_") + name.removeprefix("lib")

    @cached_property
    def _packages(self) -> dict[str, Tree]:
        return self._builder.roots.packages(
            root_packages(self._step) if self._step.compiles else self._step.system_packages
        )

    def _system_library(self, name: str, user: str) -> tuple[Entry, Tree]:
        """The library, and its licence text where a pinned package has one."""
        if self._from_host:
            for path in (os.path.join(folder, name) for folder in host.library_folders()):
                if os.path.isfile(path) and is_host_elf(path):
                    return self._store.add_file(path)._replace(kind="file"), {}
        else:
            for package, files in self._packages.items():
                found = resolve(files, f"{LIBRARY_FOLDER}/{name}")
                if found and found in files:
                    licence = files.get(f"usr/share/doc/{package}/copyright")
                    texts = {f"{SYSDEPS}/share/doc/{package}/copyright": licence} if licence and licence.is_file else {}
                    return files[found]._replace(kind="file"), texts
        raise RockbuildError(
            "audit",
            f"{user} of {self._step.name} needs {name}, which neither it, its dependencies nor the system provide",
            hint="install the library with the component, or add its provider to depends or system-packages",
        )

    def _patchelf(self, folder: Path) -> list[str]:
        """The command, to be run in `folder`. A lock pins this program too, so it stays inside the sandbox."""
        roots = self._builder.roots
        if self._builder.sandboxed:
            mounts = ["--ro-bind", str(roots.folder(("patchelf",))), "/", "--bind", str(folder), "/tmp"]
            return [*roots.bubblewrap(), *ISOLATION, *mounts, "--chdir", "/tmp", "/usr/bin/patchelf"]
        own = shutil.which("patchelf", path=self._builder.settings.host_path) if self._from_host else None
        return [own] if own else roots.command("patchelf", "patchelf")

    def _edited(
        self, path: str, entry: Entry, elf: Elf, soname: str | None, renamed: dict[str, str], run_path: tuple[str, ...]
    ) -> Entry:
        # One kind of edit to a call: patchelf has damaged files when given several.
        edits = [["--set-soname", soname]] if soname else []
        if renamed:
            edits.append([word for pair in renamed.items() for word in ("--replace-needed", *pair)])
        if run_path != elf.run_path:
            edits.append(["--set-rpath", ":".join(run_path)] if run_path else ["--remove-rpath"])
        if not edits:
            return entry
        with self._store.scratch() as scratch:
            self._store.place(entry, f"{scratch}/file")
            for arguments in edits:
                result = self._builder.supervisor.run(
                    [*self._patchelf(scratch), *arguments, "file"], cwd=scratch, env={}
                )
                if result.code:
                    message = f"patchelf failed on {path} of {self._step.name}"
                    raise RockbuildError("audit", message, details=result.output.splitlines())
            edited = self._store.add_file(scratch / "file")
        after = self._read(path, edited)
        expected = ({renamed.get(name, name) for name in elf.needed}, soname or elf.soname, run_path, elf.glibc)
        if (set(after.needed), after.soname, after.run_path, after.glibc) != expected:
            raise RockbuildError("audit", f"patchelf did not make the edits asked of it in {path} of {self._step.name}")
        return edited


def _relative(entry: str, path: str, prefix: str) -> str | None:
    """A run path entry that moves with the tree, or None for one that leads out of it."""
    for top in (prefix, PREFIX):
        if (entry + "/").startswith(top + "/"):
            return _origin_path(entry[len(top) + 1 :], path)
    return entry if is_relative(entry) else None


def _origin_path(folder: str, path: str) -> str:
    return f"$ORIGIN/{posixpath.relpath('/' + folder, posixpath.dirname('/' + path))}".removesuffix("/.")
