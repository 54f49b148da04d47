"""Copy the tree to its prefix for `install`, below DESTDIR if there is one, as `make install` would."""

import contextlib
import os
import time
from dataclasses import replace
from pathlib import Path

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.dist.ownership import is_theirs, tree_written_to
from rockbuild.dist.stack import STACK_PATH, read_stack
from rockbuild.engine.session import opened
from rockbuild.model.events import Listener, Notice
from rockbuild.model.settings import DEFAULT_EPOCH, Settings
from rockbuild.operations.shippable import shippable_tree
from rockbuild.package.inputs import PackageInput, PackageOptions
from rockbuild.planner.plan import load_project
from rockbuild.planner.steps import PREFIX
from rockbuild.store.files import replacing, walk
from rockbuild.store.folders import make_folders
from rockbuild.store.snapshot import entry_at
from rockbuild.store.tree import FOLDER, Entry, Tree, folders_of


def install(settings: Settings, destdir: Path | None, allow_develop: bool, listener: Listener) -> tuple[Path, int]:
    """Install the tree, and return the folder that it went to and the number of its files.

    Only the unedited files of an earlier install are replaced or removed.
    """
    root = _destination(settings, destdir)
    with opened(load_project(settings), listener, holding=True) as session:
        shipped = shippable_tree(session, PackageOptions(allow_develop=allow_develop))
        if shipped.epoch == DEFAULT_EPOCH:  # A user's make must see that a file is newer than what it built from it.
            shipped = replace(shipped, epoch=int(time.time()))
        earlier = tree_written_to(root)
        stale = _stale_files(root, earlier, shipped.tree, listener)
        wanted = shipped.tree | dict.fromkeys(folders_of(shipped.tree), FOLDER)
        _refuse_conflicts(root, wanted, earlier, stale)
        _remove_stale(root, wanted, earlier, stale)
        _copy(shipped, root)
    return root, len(shipped.tree)


def _destination(settings: Settings, destdir: Path | None) -> Path:
    """Return the folder to install into. Fail if there is no tree, or if the user has named no place for it."""
    built_for = read_stack(settings.dist).prefix
    prefix = settings.prefix or built_for
    if not prefix and not destdir:
        raise UsageError("usage", "install needs a destination", hint="give --prefix DIR, or --destdir DIR")
    root = (destdir or Path("/")) / (prefix or PREFIX).lstrip("/")
    hint = "choose another --prefix or --destdir"
    if root.resolve().is_relative_to(settings.dist):
        raise UsageError("bad-path", f"{root} is inside the tree", hint=hint)
    if root.is_symlink() and root.readlink().parent.name == "alternatives":
        raise UsageError("bad-path", f"{root} leads to files that a package manager installed", hint=hint)
    for path in (root, *root.parents):
        if os.path.lexists(path) and not path.is_dir():
            raise UsageError("bad-path", f"cannot install into {root}, since {path} is not a folder", hint=hint)
    return root


def _stale_files(root: Path, earlier: Tree, tree: Tree, listener: Listener) -> set[str]:
    """Return the files of the earlier install that the tree no longer has, except those that the user has edited."""
    dropped = {
        path
        for path, entry in earlier.items()
        if entry != FOLDER and tree.get(path, FOLDER) == FOLDER and os.path.lexists(root / path)
    }
    edited = {path for path in dropped if is_theirs(root / path, earlier[path])}
    if edited:
        message = (
            f"these files are no longer part of ROCm, but were edited, so they are kept: {', '.join(sorted(edited))}"
        )
        listener(Notice(message, warning=True))
    return dropped - edited


def _refuse_conflicts(root: Path, wanted: Tree, earlier: Tree, stale: set[str]) -> None:
    conflicts = [
        str(root / path) for path in sorted(wanted) if _is_in_the_way(root, path, wanted[path], earlier, stale)
    ]
    if conflicts:
        message = (
            f"{root} holds files that the install would overwrite, and that were edited or did not come from rockbuild"
        )
        hint = "move them away, or choose another --destdir or --prefix"
        raise RockbuildError("exists", message, hint=hint, details=conflicts[:10])


def _is_in_the_way(root: Path, path: str, entry: Entry, earlier: Tree, stale: set[str]) -> bool:
    """Return whether installing `entry` at `path` would destroy something that is not ours."""
    existing = root / path
    if not os.path.lexists(existing):
        return False
    if not stale.isdisjoint({path, *folders_of([path])}):  # It is removed first, or a link above it is.
        return False
    if entry == FOLDER:
        return not existing.is_dir()
    if existing.is_dir() and not existing.is_symlink():
        contents = {f"{path}/{inner}" for inner, _ in walk(str(existing))} | {path}
        return bool(contents - stale - folders_of(earlier))
    return is_theirs(existing, entry, earlier.get(path))


def _remove_stale(root: Path, wanted: Tree, earlier: Tree, stale: set[str]) -> None:
    """Remove the stale files, and the earlier install's folders that are no longer wanted."""
    unwanted_folders = {path for path in folders_of(earlier) | earlier.keys() if wanted.get(path) != FOLDER}
    for path in sorted(stale | unwanted_folders, reverse=True):
        with contextlib.suppress(OSError):  # A folder stays if it holds anything.
            if path in stale:
                (root / path).unlink()
            else:
                (root / path).rmdir()


def _copy(shipped: PackageInput, root: Path) -> None:
    for folder in reversed([root, *root.parents]):
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o755)
    make_folders(shipped.tree, root)
    # The list of files goes last, so that after an interruption it still says which of the old ones were ours.
    for path in sorted(shipped.tree, key=lambda path: path == STACK_PATH):
        if shipped.tree[path] != FOLDER and not _is_installed(root / path, shipped.tree[path]):
            with replacing(root / path) as temporary:
                shipped.copy(path, temporary)


def _is_installed(path: Path, entry: Entry) -> bool:
    """Return whether a path already holds an entry. It then keeps its time, and nothing is rebuilt on its account."""
    return os.path.lexists(path) and entry_at(path) == entry
