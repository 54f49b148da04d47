"""Turn folders on disk into trees in the store, and trees into folders."""

import os
import stat
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from rockbuild.store.file_status import is_settled, signature
from rockbuild.store.files import is_ours, remove_tree, walk
from rockbuild.store.objects import STORED_MTIME_NS
from rockbuild.store.snapshot import DirSnapshot, entry_at
from rockbuild.store.store import Store
from rockbuild.store.tree import FOLDER, Entry, Tree, all_folders, folders_of, normalised

FOLDER_MODE = 0o755


def scan(
    store: Store,
    folder: Path,
    *,
    keep: bool = True,
    cache_digests: bool = False,
    skip: Callable[[str], bool] | None = None,
) -> Tree:
    """Return the tree of a folder.

    With `keep`, its files are also added to the store. With `cache_digests`, the files' signatures and digests are
    saved, so that the next such scan reads only the files that have changed.
    """
    known = store.get_fact("signatures", str(folder)) if cache_digests else {}
    started = time.time_ns()
    tree: Tree = {}
    settled = {}
    for path, status in walk(str(folder), skip):
        if stat.S_ISREG(status.st_mode):
            recorded, digest = known.get(path, (None, None))
            if recorded != signature(status):
                digest = None
            tree[path] = _scan_file(store, f"{folder}/{path}", status, digest, keep)
            if is_settled(status, started):
                settled[path] = [signature(status), tree[path].content]
        elif stat.S_ISDIR(status.st_mode) or stat.S_ISLNK(status.st_mode):
            tree[path] = entry_at(f"{folder}/{path}", status)
    if cache_digests and settled != known and is_ours(store.root) and os.access(store.root, os.W_OK):
        store.put_fact("signatures", str(folder), settled)
    return normalised(tree, str(folder))


def _scan_file(store: Store, path: str, status: os.stat_result, digest: str | None, keep: bool) -> Entry:
    """Return a file's entry, and with `keep` store the file. If `digest` is known, it is read only to be stored."""
    if keep and digest is None:
        return store.add_file(path)
    entry = entry_at(path, status, digest=digest)
    if keep and not store.has(entry):
        return store.add_file(path)
    return entry


def make_folders(tree: Tree, folder: Path) -> None:
    """Create `folder`, and below it all the folders of a tree, whose mode does not depend on the umask."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(all_folders(tree)):
        if not os.path.isdir(f"{folder}/{path}"):
            os.mkdir(f"{folder}/{path}")
            os.chmod(f"{folder}/{path}", FOLDER_MODE)


def check_out(store: Store, tree: Tree, folder: Path, *, link: bool = False, times: Mapping[str, int] = {}) -> None:
    """Write a tree into a new or empty folder. Every file that is not in `times` gets one fixed time.

    With `link`, files are hard links into the store where that is possible, and `times` is ignored.
    """
    store.read_ahead(tree)
    make_folders(tree, folder)
    for path, entry in sorted(tree.items()):
        store.place(entry, f"{folder}/{path}", link=link)
        if entry.is_file and not link:
            time_ns = times.get(path, STORED_MTIME_NS)
            os.utime(f"{folder}/{path}", ns=(time_ns, time_ns))


def update(store: Store, before: Tree, after: Tree, folder: Path) -> None:
    """Turn a checkout of `before` into one of `after`. What changes gets the present time, so that ninja sees it."""
    changed = {path: entry for path, entry in after.items() if before.get(path) != entry}
    for path in (before.keys() - after.keys()) | changed.keys():
        if not any(os.path.islink(folder / parent) for parent in Path(path).parents):
            remove_tree(folder / path)
    for path in sorted(folders_of(before) - folders_of(after), reverse=True):
        remove_tree(folder / path)
    make_folders(after, folder)
    for path, entry in changed.items():
        store.place(entry, f"{folder}/{path}")


def matches(store: Store, tree: Tree, folder: Path, *, by_content: bool = True) -> bool:
    """Say whether a folder is a complete and untouched checkout of `tree`.

    Without `by_content`, files are judged by their sizes and times alone.
    """
    if not folder.is_dir():
        return False
    if not by_content and _is_linked_to_intact_files(store, tree, folder):
        return True
    store.read_ahead(tree if by_content else {})
    snapshot = DirSnapshot(folder)

    def is_same(path: str) -> bool | None:
        """Judge a path by its status, or return None if it has to be read."""
        entry = tree[path]
        status = snapshot.statuses[path]
        if stat.S_ISLNK(status.st_mode) or path in snapshot.folders:
            return None
        if not entry.is_file or (status.st_size, status.st_mtime_ns) != (entry.size, STORED_MTIME_NS):
            return False
        if not by_content:
            return True
        # Every stored file has that time, so another version of the same size would pass so far.
        if store.has(entry) and os.path.samestat(status, os.stat(store.verified_path(entry))):
            return True
        return None

    return not any(snapshot.compare(tree, is_same))


def _is_linked_to_intact_files(store: Store, tree: Tree, folder: Path) -> bool:
    """Say whether a folder holds just `tree`, and each file is a hard link to one that this run has found intact.

    Listing a folder gives the inodes, so no file's status is asked for a second time.
    """
    if folder.stat().st_dev != store.root.stat().st_dev:
        return False
    unseen = dict(tree)
    pending = [""]
    while pending:
        parent = pending.pop()
        with os.scandir(f"{folder}/{parent}") as listing:
            for found in listing:
                entry = unseen.pop(parent + found.name, FOLDER)
                if found.is_dir(follow_symlinks=False):
                    is_same = entry == FOLDER
                    pending.append(f"{parent}{found.name}/")
                elif found.is_symlink():
                    is_same = entry == Entry("link", os.readlink(found))
                else:
                    is_same = found.inode() == store.inodes.get(entry)
                if not is_same:
                    return False
    return not unseen
