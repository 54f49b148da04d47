"""Make folders of pinned Debian packages: the sandbox's root, and a few tools to run outside it."""

import itertools
import os
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from rockbuild.basics.digests import digest_json
from rockbuild.builder.isolation.alternatives import alternative_links, recorded_calls
from rockbuild.model.buildroot_lock import LockedPackage, PackageLock, builtin_package_lock
from rockbuild.store.files import remove_tree, swap_into_place
from rockbuild.store.folders import check_out, matches
from rockbuild.store.objects import DamagedCache
from rockbuild.store.run import Run
from rockbuild.store.tree import FOLDER, Entry, Tree, normalised, resolve, with_relative_links, without

LIBRARY_FOLDER = "usr/lib/x86_64-linux-gnu"
_FORMAT = 2  # Raise this when the same packages would come to make another root.
NAMESPACES = ("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--die-with-parent")
_MERGED_INTO_USR = ("bin", "lib", "lib64", "sbin")
_MOUNT_POINTS = ("dev", "opt/rocm", "proc", "rockbuild", "sys", "tmp")
_UNUSED = ("usr/share/doc", "usr/share/info", "usr/share/locale", "usr/share/man")
_ACCOUNTS = {"etc/passwd": b"builder:x:1000:1000::/rockbuild/home:/bin/sh\n", "etc/group": b"builder:x:1000:\n"}


def in_usr(tree: Tree) -> Tree:
    """Return a package's files with /bin, /lib and the like moved into /usr, and links in their place."""
    moved: Tree = {}
    for path, entry in tree.items():
        is_merged = path.partition("/")[0] in _MERGED_INTO_USR
        moved[f"usr/{path}" if is_merged else path] = entry
    links = {name: Entry("link", f"usr/{name}") for name in _MERGED_INTO_USR}
    return with_relative_links(moved | links)


class Library(NamedTuple):
    """A system library that can be bundled into the tree."""

    prefix: str  # Its name in the tree starts with this, so that no library of the user's machine has the same.
    entry: Entry
    licences: Tree  # Their paths are relative to share/.


class PackageFetcher(Protocol):
    """What a build root needs of the fetcher of sources."""

    def packages(self, packages: Sequence[LockedPackage]) -> dict[str, Tree]:
        """Return the files of each package, by its name."""

    def postinst_scripts(self, packages: Sequence[LockedPackage]) -> dict[str, str]:
        """Return the text of each package's postinst script, by the package's name."""


class BuildRoots:
    """The build roots in the cache, which are folders made of the package lock's Debian packages.

    Methods identify a root by `names`, the packages that are asked for. It also holds all that those depend on.
    """

    def __init__(self, run: Run, lock: PackageLock, fetcher: PackageFetcher) -> None:
        self._run = run
        self.store = run.store
        self.lock = lock
        self._fetcher = fetcher
        self._digests: dict[tuple[str, ...], str] = {}
        self._unpacked: dict[tuple[str, ...], dict[str, Tree]] = {}
        self._checking: dict[str, threading.Lock] = {}  # One thread checks a root, and the others wait for it.
        # These three hold digests of roots.
        self._checked: set[str] = set()
        self._in_use: set[str] = set()  # `unchecked_folder` has handed these out.
        self._mended_in_use: set[str] = set()

    def digest(self, names: tuple[str, ...]) -> str:
        """Return the digest that stands for a root in a key. It comes from the package lock, with no download."""
        if names not in self._digests:
            checksums = [package.sha256 for package in self.lock.closure(names)]
            self._digests[names] = digest_json([_FORMAT, checksums])
        return self._digests[names]

    def packages(self, names: tuple[str, ...]) -> dict[str, Tree]:
        """Return the files of each package of a root, by the package's name. They are fetched if need be."""
        if names not in self._unpacked:
            trees = self._fetcher.packages(self.lock.closure(names))
            self._unpacked[names] = {name: in_usr(tree) for name, tree in trees.items()}
        return self._unpacked[names]

    def folder(self, names: tuple[str, ...]) -> Path:
        """Make or check the folder of a root, and return it. Mount it read-only, since its files are the cache's.

        Raise `DamagedCache` if it had to be mended after `unchecked_folder` had handed it out.
        """
        digest = self.digest(names)
        folder = self._path(names)
        with self._checking.setdefault(digest, threading.Lock()):
            if digest not in self._checked:
                recorded = self.store.get_fact("roots", digest).get("tree")
                tree = self.store.listing(recorded) if recorded else None
                if tree is None or not matches(self.store, tree, folder):
                    if digest in self._in_use:
                        self._mended_in_use.add(digest)
                    self._create(self._tree(names), digest, folder)
                self._checked.add(digest)
        if digest in self._mended_in_use:
            raise DamagedCache
        return folder

    def _path(self, names: tuple[str, ...]) -> Path:
        return self.store.root / "roots" / self.digest(names)[:32]

    def unchecked_folder(self, names: tuple[str, ...]) -> Path:
        """Return the folder of a root without checking its files, or make it if it is absent.

        Nothing that is built on it may be kept before `folder` has checked it.
        """
        path = self._path(names)
        if not path.is_dir():
            return self.folder(names)
        self._in_use.add(self.digest(names))
        return path

    def command(self, package: str, program: str) -> list[str]:
        """Return the command that runs a pinned program on any host, with its own loader and libraries."""
        root = self.folder((package,))
        libraries = root / LIBRARY_FOLDER
        loader = [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", "$ORIGIN/../lib/x86_64-linux-gnu"]
        return [*loader, str(root / "usr/bin" / program)]

    def bubblewrap(self) -> list[str]:
        """Return the command of the host's bubblewrap, or else of the one that rockbuild itself pins.

        It makes the sandbox, so it never comes from somebody else's package lock.
        """
        if found := shutil.which("bwrap"):
            return [found]
        roots = self
        if self.lock is not builtin_package_lock():
            roots = BuildRoots(self._run, builtin_package_lock(), self._fetcher)
        return roots.command("bubblewrap", "bwrap")

    def sandbox_command(self, root: Path) -> list[str]:
        """Return the start of a command that runs with the folder `root` as a read-only /, and without a network."""
        return [*self.bubblewrap(), *NAMESPACES, "--ro-bind", str(root), "/"]

    def library(self, names: tuple[str, ...], name: str, root: Path | None = None) -> Library | None:
        """Return the shared library `name` of a root's packages, with its package's licence, or None if none has it.

        It is looked for in the usual library folder, then where that path leads in the root's folder `root`, and then
        anywhere in /usr/lib. The last two find a library that update-alternatives chooses, in a folder of its own.
        """
        packages = self.packages(names)
        usual = f"{LIBRARY_FOLDER}/{name}"
        candidates = [usual]
        if root:
            candidates.append(os.path.relpath((root / usual).resolve(), root.resolve()))
        candidates += [path for files in packages.values() for path in files if path.endswith("/" + name)]
        for path, (package, files) in itertools.product(candidates, packages.items()):
            found = resolve(files, path)
            if found in files and path.startswith("usr/lib/"):
                licence = files.get(f"usr/share/doc/{package}/copyright")
                texts = {f"doc/{package}/copyright": licence} if licence and licence.is_file else {}
                return Library("librocm_pinned_", files[found], texts)
        return None

    def _create(self, tree: Tree, root_digest: str, folder: Path) -> None:
        """Replace a root's folder by the tree, unless another process just has. Record the tree for later checks.

        `root_digest` comes from the package lock and names the root. It is not the digest of its files.
        """
        with self.store.locked(f"root-{root_digest}", self._run.supervisor.check), self.store.scratch() as scratch:
            if not matches(self.store, tree, folder):
                check_out(self.store, tree, scratch / "root", link=True)
                os.makedirs(folder.parent, exist_ok=True)
                swap_into_place(scratch / "root", folder)
                remove_tree(scratch / "root")  # The swap has left the damaged root here, if there was one.
            tree_digest = self.store.add_tree(tree)
            self.store.put_fact("roots", root_digest, {"tree": tree_digest})

    def _tree(self, names: tuple[str, ...]) -> Tree:
        """Return the files of a root: its packages', the mount points, a user account and the alternatives' links."""
        tree: Tree = dict.fromkeys(_MOUNT_POINTS, FOLDER)
        for package in self.packages(names).values():
            tree |= package
        for path, content in _ACCOUNTS.items():
            tree[path] = self.store.add_bytes(content)
        tree = normalised(without(tree, _UNUSED), "the build root")
        if "usr/bin/bash" not in tree:  # The root of a single tool has no shell to run postinst scripts.
            return tree
        scripts = self._fetcher.postinst_scripts(self.lock.closure(names))
        scripts = {name: text for name, text in scripts.items() if "update-alternatives" in text}
        with self.store.scratch() as root, self.store.scratch() as scratch:
            check_out(self.store, tree, root, link=True)
            calls = recorded_calls(self._run.supervisor, self.sandbox_command(root), scripts, scratch)
        return normalised(tree | alternative_links(calls, tree), "the build root")
