"""Making a component's ELF files load from any folder: relative run paths, and system libraries brought along."""

import fnmatch
import posixpath
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rockbuild.basics.digests import digest_json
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
from rockbuild.builder.finish.imports import ImportChanges, import_changes
from rockbuild.builder.finish.patchelf import Edit
from rockbuild.builder.finish.symbols import Import, neutral_prefix, read_symbols
from rockbuild.builder.host_system import unusual_folders_with
from rockbuild.model.sanitizer import is_runtime, is_sanitized
from rockbuild.model.toolchains import build_root_spec, read_data
from rockbuild.planner.action import Action
from rockbuild.planner.steps import PREFIX
from rockbuild.store.tree import Entry, Tree, resolve

SYSDEPS = "lib/rocm_sysdeps"


class _BundledLibrary(NamedTuple):
    """A system library that has been copied into the tree."""

    needed: tuple[str, ...]
    private_names: dict[str, str]  # It has the new name of each symbol, by the old one.


class _Linkage(NamedTuple):
    """How an ELF file is to find its libraries."""

    renamed: dict[str, str]  # It has the new name of each bundled library that the file needs, by the old one.
    run_path: tuple[str, ...]
    imports: ImportChanges


class LibraryBundler:
    """Gives a step's ELF files relative run paths, and copies the system libraries that they need into its tree.

    Each copy gets a private file name and private symbols, so that a program can also load the host's own.
    """

    def __init__(
        self, builder: Builder, action: Action, mounted: Tree, installed: Tree, earlier: Mapping[str, Entry]
    ) -> None:
        """Prepare to work on the files `installed`, which may also load the dependencies' libraries in `mounted`.

        `earlier` are the `edited_files` of an earlier run, which are not edited again.
        """
        self._earlier = earlier
        self.edited_files: dict[str, Entry] = {}  # The keys are digests of a file and its edit.
        self._builder = builder
        self._store = builder.store
        self._action = action
        self._tree = dict(installed)
        # A dependency's bundled libraries are not used: a build-only one's would be absent from the finished tree.
        self._visible = {path: entry for path, entry in mounted.items() if not path.startswith(SYSDEPS + "/")}
        self._visible.update(installed)
        # Of several libraries with one name, the last wins: the step's own, and then the one with the shortest path.
        libraries = (path for path in self._visible if ".so" in path)
        ranked = sorted(libraries, key=lambda path: (path in installed, -len(path), path))
        self._library_folders = {posixpath.basename(path): posixpath.dirname(path) for path in ranked}
        self._has_sanitized_dependency = is_sanitized(mounted)
        self._needed_by_library: dict[str, tuple[str, ...]] = {}  # The keys are names of libraries in the tree.
        self._bundled: dict[str, _BundledLibrary] = {}  # The keys are the system's names for them.
        self._system_names: dict[str, str] = {}  # The keys are the bundled libraries' paths in the tree.
        self._elves: dict[Entry, Elf] = {}  # These files have been read.
        self._pending = [
            path
            for path, entry in sorted(installed.items())
            if entry.is_file and not path.endswith(DEBUG_SUFFIX) and is_host_elf(self._store.verified_path(entry))
        ]

    def finish(self, workers: int) -> tuple[Tree, str | None]:
        """Return the tree with its libraries bundled and its ELF files edited, and the newest glibc that they need.

        `workers` is how many files are edited at a time.
        """
        elves = {}
        linkages = {}
        while self._pending:  # A library that is bundled joins this list, since it may need others.
            self._builder.run.supervisor.check()
            path = self._pending.pop()
            elf = self._read(path, self._tree[path])
            if elf.needs_executable_stack:
                hint = 'give its assembly files a .note.GNU-stack section, or add link-flags = ["-Wl,-z,noexecstack"]'
                raise RockbuildError("audit", f"{path} of {self._action.component} {EXECUTABLE_STACK}", hint=hint)
            elves[path] = elf
            linkages[path] = self._provide_libraries(path, elf)
        with ThreadPoolExecutor(workers) as pool:
            entries = pool.map(lambda path: self._edited(path, elves[path], linkages[path]), elves)
            edited = dict(zip(elves, entries, strict=True))
        for path, linkage in linkages.items():
            if linkage.imports.unversioned:  # It may need an older glibc now.
                elves[path] = self._read(path, edited[path])
        return self._tree | edited, newest(elf.glibc for elf in elves.values())

    def _provide_libraries(self, path: str, elf: Elf) -> _Linkage:
        """Find each library that a file needs, bundling it if need be, and return how the file is to find them."""
        relative = (_relative_entry(entry, path, self._action.prefix) for entry in elf.run_path)
        run_path = [entry for entry in relative if entry]
        renamed = {}
        imports = self._import_changes(path, elf)
        if self._has_sanitized_dependency and not elf.soname:  # In a program, the sanitizer's runtime must come first.
            imports.added += [name for name in self._loaded_by(elf) if is_runtime(name) and name not in elf.needed]
        for name in [*elf.needed, *imports.added]:
            if name in imports.dropped or name in build_root_spec().host_libraries:
                continue
            if find_library(self._visible, path, run_path, name):
                continue
            if name in self._library_folders:
                run_path.append(_origin_path(self._library_folders[name], path))
            elif self._action.install.bundle_libraries:
                renamed[name] = self._bundle(name, path)
                run_path.append(_origin_path(f"{SYSDEPS}/lib", path))
            else:
                run_path += unusual_folders_with(name, self._action.system_prefixes, self._action.libdir)
        return _Linkage(renamed, tuple(dict.fromkeys(run_path)), imports)

    def _loaded_by(self, elf: Elf) -> list[str]:
        """Return the names of the libraries that a file needs, and of all that those in the tree need in turn."""
        names = list(elf.needed)
        for name in names:  # The list grows meanwhile.
            if name in self._library_folders and name not in self._needed_by_library:
                path = resolve(self._visible, f"{self._library_folders[name]}/{name}")
                entry = self._visible.get(path or "")
                if entry and entry.is_file and is_host_elf(self._store.verified_path(entry)):
                    self._needed_by_library[name] = self._read(name, entry).needed
            names += [each for each in self._needed_by_library.get(name, ()) if each not in names]
        return names

    def _import_changes(self, path: str, elf: Elf) -> ImportChanges:
        """Return what is to change in a file's imports. Refuse to drop a library of which some would be left."""
        file = self._store.verified_path(self._tree[path])
        changes = import_changes(file, elf, self._action.install.drop_libraries, self._can_bundle_pinned)
        if changes.dropped:
            for number, symbol in read_symbols(file).imported.items():
                if symbol.library in changes.dropped and number not in changes.replaced:
                    message = f"{path} of {self._action.component} needs {symbol.name} of {symbol.library}"
                    hint = "add a pattern for it to install.drop-libraries, or keep that library"
                    raise RockbuildError(
                        "audit", f"{message}, which the recipe's install.drop-libraries removes", hint=hint
                    )
        return changes

    def _can_bundle_pinned(self, name: str) -> bool:
        """Return whether the step's Debian packages hold a library. What was linked on the host is for that host."""
        isolation = self._builder.isolation
        is_pinned = isolation.pinned_runtimes or not self._action.compiles
        return bool(is_pinned and self._action.install.bundle_libraries and isolation.library(self._action, name))

    def _bundle(self, name: str, needed_by: str) -> str:
        """Copy a system library and its licences into the tree, unless it is there, and return its private name."""
        library = self._builder.isolation.library(self._action, name)
        if library is None:
            subject = f"{needed_by} of {self._action.component}"
            message = f"{subject} needs {name}, which neither it, its dependencies nor the system provide"
            hint = "install the library with the component, or add its provider to depends or system-packages"
            raise RockbuildError("audit", message, hint=hint)
        private_name = library.prefix + name.removeprefix("lib")
        path = f"{SYSDEPS}/lib/{private_name}"
        if path in self._tree:
            return private_name
        entry = self._silenced(name, library.entry._replace(kind="file"))
        self._tree[path] = entry
        elf = self._read(path, entry)
        needed = (*elf.needed, *self._import_changes(path, elf).added)
        self._bundled[name] = _BundledLibrary(needed, self._choose_private_names(entry, library.prefix))
        for inner, licence in library.licences.items():
            self._tree[f"{SYSDEPS}/share/{inner}"] = licence
        self._system_names[path] = name
        self._pending.append(path)
        return private_name

    def _choose_private_names(self, entry: Entry, file_prefix: str) -> dict[str, str]:
        """Return a new name for each symbol that a library exports, except those that bundling.toml keeps public."""
        prefix = neutral_prefix(file_prefix.removeprefix("lib"))
        names = set(read_symbols(self._store.verified_path(entry)).exported.values())
        for pattern in read_data("bundling.toml")["public-symbols"]:
            names.difference_update(fnmatch.filter(names, pattern))
        return {name: prefix + name for name in names}

    def _silenced(self, name: str, entry: Entry) -> Entry:
        """Return a library in which the message that bundling.toml lists for it, if any, is an empty string."""
        message = read_data("bundling.toml")["silenced"].get(name)
        if message is None:
            return entry
        text = message.encode() + b"\0"
        return self._store.add_bytes(self._store.read(entry).replace(b"\0" + text, b"\0\0" + text[1:]))

    def _private_names(self, libraries: Iterable[str]) -> dict[str, str]:
        """Return the new names of the symbols of these bundled libraries, and of all that they need in turn."""
        reached = list(libraries)
        for name in reached:  # The list grows meanwhile.
            reached += [each for each in self._bundled[name].needed if each in self._bundled and each not in reached]
        return {old: new for name in reached for old, new in self._bundled[name].private_names.items()}

    def _symbols_to_rename(self, path: str, libraries: Iterable[str], imports: ImportChanges) -> dict[int, str]:
        """Return the new name, by its number, of each symbol that a file imports from these bundled libraries.

        If the file is itself a bundled library, its exports are renamed too.
        """
        private_names = self._private_names(libraries)
        if not private_names:
            return {}
        symbols = read_symbols(self._store.verified_path(self._tree[path]))
        # An import that loses its version no longer belongs to the library that had that version.
        symbols.imported.update({number: Import(symbols.imported[number].name) for number in imports.unversioned})
        names = symbols.taken_from(self._bundled, private_names)
        if path in self._system_names:
            names |= {number: name for number, name in symbols.exported.items() if name in private_names}
        if names and not symbols.has_gnu_hash:
            message = f"{path} of {self._action.component} has no GNU hash table, so its symbols cannot be made private"
            raise RockbuildError("audit", message, hint="link it with --hash-style=gnu, or pass --system-libraries")
        return {number: private_names[name] for number, name in names.items()}

    def _read(self, path: str, entry: Entry) -> Elf:
        try:
            if entry not in self._elves:
                self._elves[entry] = read_elf(self._store.verified_path(entry))
            return self._elves[entry]
        except DamagedElf as error:
            hint = "look for a command of its build that edits the file after linking"
            message = f"{self._action.component} installs a damaged ELF file, {path}: {error}"
            raise RockbuildError("audit", message, hint=hint) from None

    def _edit_for(self, path: str, elf: Elf, linkage: _Linkage) -> Edit:
        """Return all that is to change in an ELF file of the tree."""
        if path in self._system_names:
            soname = posixpath.basename(path)
            symbols = self._symbols_to_rename(path, [self._system_names[path]], linkage.imports)
        else:
            soname = None
            symbols = self._symbols_to_rename(path, linkage.renamed, linkage.imports)
        return Edit(
            soname=soname,
            run_path=linkage.run_path,
            renamed={name: new for name, new in linkage.renamed.items() if name in elf.needed},
            added=tuple(linkage.renamed.get(name, name) for name in linkage.imports.added),
            dropped=tuple(linkage.imports.dropped),
            symbols=symbols | linkage.imports.replaced,
            unversioned=frozenset(linkage.imports.unversioned),
        )

    def _edited(self, path: str, elf: Elf, linkage: _Linkage) -> Entry:
        """Return an ELF file of the tree with its new linkage and symbols, after checking that the edits took."""
        edit = self._edit_for(path, elf, linkage)
        if edit.leaves_alone(elf):
            return self._tree[path]
        subject = f"{path} of {self._action.component}"
        digest = digest_json([self._tree[path], repr(edit)])
        edited = self._earlier.get(digest)
        if edited is None or not self._store.has(edited):
            with self._store.scratch() as scratch:
                self._store.place(self._tree[path], f"{scratch}/file")
                edit.apply(elf, scratch / "file", partial(self._patchelf, subject, scratch))
                edited = self._store.move_in(scratch / "file")
        if not edit.took(elf, self._read(path, edited)):
            raise RockbuildError("audit", f"patchelf did not make the edits asked of it in {subject}")
        self.edited_files[digest] = edited
        return edited

    def _patchelf(self, subject: str, folder: Path, arguments: list[str]) -> None:
        """Run patchelf in a folder. `subject` names the file in an error."""
        patchelf = self._builder.isolation.tool(self._action, "patchelf", folder)
        result = self._builder.run.supervisor.run([*patchelf, *arguments], cwd=folder, env={})
        if result.code:
            raise RockbuildError("audit", f"patchelf failed on {subject}", details=result.output.splitlines())


def _relative_entry(entry: str, path: str, prefix: str) -> str | None:
    """Return an entry of a file's run path in a form that moves with the tree, or None if it leads out of the tree."""
    for top in (prefix, PREFIX):
        if (entry + "/").startswith(top + "/"):
            return _origin_path(entry[len(top) + 1 :], path)
    return entry if is_relative(entry) else None


def _origin_path(folder: str, path: str) -> str:
    """Return the run path entry that leads from the file at `path` to a folder of the same tree."""
    return f"$ORIGIN/{posixpath.relpath('/' + folder, posixpath.dirname('/' + path))}".removesuffix("/.")
