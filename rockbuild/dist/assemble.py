"""Put a tree at dist/rocm atomically, reusing the files that are already right."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import SkipValidation

from rockbuild.basics.errors import UsageError
from rockbuild.dist.ownership import is_theirs, tree_written_to
from rockbuild.dist.stack import STACK_PATH, StackComponent
from rockbuild.model.folders import Folders
from rockbuild.store.backup import Backup
from rockbuild.store.file_status import Signature, signature, wait_until_settled
from rockbuild.store.files import remove_tree, swap_into_place, try_link, walk
from rockbuild.store.folders import FOLDER_MODE, make_folders
from rockbuild.store.records import load_record, save_record
from rockbuild.store.snapshot import DirSnapshot
from rockbuild.store.store import Store
from rockbuild.store.tree import FOLDER, Entry, Tree, all_folders

_STAGING = ".rockbuild-staging"
_COPIERS = 4


@dataclass
class TreeRecord:
    """The build folder's record of its dist/rocm: what was written there, and whether it has been verified."""

    format: Literal[1] = 1
    inode: int = 0
    # This has each path's entry and signature. Validating thousands would slow every edit under `develop`.
    files: dict[str, SkipValidation[tuple[Sequence[Any], Signature]]] = field(default_factory=dict)
    components: dict[str, StackComponent] = field(default_factory=dict)
    verified: bool = False
    checks: dict[str, str] = field(default_factory=dict)  # This has the digest of each smoke program that was run.
    unfinished: list[str] = field(default_factory=list)  # --keep-going went on without these components.
    settings: dict[str, Any] = field(default_factory=dict)  # These are the settings that decide a tree.

    @classmethod
    def load(cls, folders: Folders) -> "TreeRecord":
        """Return the build folder's record, or an empty one if it has none."""
        return load_record(cls, record_path(folders)) or cls()

    def save(self, folders: Folders) -> None:
        """Write the record, and return once any edit to the tree would give its file another signature."""
        save_record(record_path(folders), self)
        wait_until_settled(max((changed_ns for _, (*_, changed_ns) in self.files.values()), default=0))

    def tree(self) -> Tree:
        """Return the files and links that were written, as a tree."""
        return {path: Entry(*entry) for path, (entry, _) in self.files.items()}

    def untouched(self, snapshot: DirSnapshot) -> set[str]:
        """Return the recorded paths whose status in the snapshot is still as it was when they were written."""
        statuses = snapshot.statuses
        return {path for path, (_, was) in self.files.items() if path in statuses and was == signature(statuses[path])}

    def describes(self, snapshot: DirSnapshot) -> bool:
        """Return whether the snapshot has the recorded files and links and no others, all untouched."""
        return self.untouched(snapshot) == self.files.keys() == snapshot.statuses.keys() - snapshot.folders


def record_path(folders: Folders) -> Path:
    return folders.state / "tree.json"


def check_ownership(folders: Folders) -> None:
    """Raise an error if dist/rocm is not empty and this build folder did not make it, since it is replaced whole."""
    dist = folders.dist
    if not os.path.lexists(dist) or (not dist.is_symlink() and dist.is_dir() and not any(dist.iterdir())):
        return
    recognised = (dist / STACK_PATH).exists() or dist.lstat().st_ino == TreeRecord.load(folders).inode
    if dist.is_symlink() or not recognised or not record_path(folders).exists():
        message = f"{dist} exists, and rockbuild did not create it"
        raise UsageError("foreign-folder", message, hint="move it away, or choose another --build-dir")


def users_files(dist: Path, record: TreeRecord, snapshot: DirSnapshot | None = None) -> list[str]:
    """Return the paths that someone has added to the tree, or edited in it."""
    snapshot = snapshot or DirSnapshot(dist, unreadable_ok=True)
    unknown = sorted(snapshot.statuses.keys() - snapshot.folders - record.untouched(snapshot))
    if not unknown:
        return []
    recorded = record.tree()
    described = tree_written_to(dist)  # The record is behind stack.json if a run was killed.
    return [path for path in unknown if is_theirs(dist / path, recorded.get(path), described.get(path))]


def _has_just_these_folders(snapshot: DirSnapshot, tree: Tree) -> bool:
    """Return whether the snapshot has exactly the tree's folders, each with the standard permissions."""
    return snapshot.folders == all_folders(tree) and all(
        os.stat(f"{snapshot.folder}/{path}").st_mode & 0o777 == FOLDER_MODE for path in ("", *snapshot.folders)
    )


def _place(store: Store, entry: Entry, copy: str, replaced: Path) -> None:
    """Write the file that will take the place of `replaced`. A Python module is dated at least a second after that.

    Python takes bytecode for current if its source has the same size, and the same time in whole seconds.
    """
    store.place(entry, copy)
    if entry.is_file and replaced.suffix == ".py" and replaced.is_file():
        seconds = max(os.stat(copy).st_mtime, replaced.stat().st_mtime + 1)
        os.utime(copy, (seconds, seconds))


def _stage(store: Store, tree: Tree, dist: Path, intact: set[str], staging: Path) -> set[str]:
    """Write the tree into `staging`, and return the paths that had to be copied from the store.

    The files in `intact` are right in `dist` already, and are hard-linked from there where that works.
    """
    make_folders(tree, staging)
    staging.chmod(FOLDER_MODE)
    linked = set()
    for path in intact:
        if tree[path].is_file:
            is_linked = try_link(f"{dist}/{path}", f"{staging}/{path}")
            if is_linked:
                linked.add(path)
    # The paths are dealt out by size, so that each thread copies about as much.
    fresh = sorted((path for path in tree.keys() - linked if tree[path] != FOLDER), key=lambda path: -tree[path].size)

    def copy(share: int) -> None:
        for path in fresh[share::_COPIERS]:
            _place(store, tree[path], f"{staging}/{path}", dist / path)

    with ThreadPoolExecutor(_COPIERS) as pool:
        list(pool.map(copy, range(_COPIERS)))  # Reading the results raises a thread's error.
    return set(fresh)


def _replace_in_place(store: Store, tree: Tree, dist: Path, paths: set[str], staging: Path) -> None:
    """Replace these paths of `dist`, each atomically. stack.json goes first, so that no kill leaves a file unowned."""
    staging.mkdir()
    copies = {path: f"{staging}/{at}" for at, path in enumerate(sorted(paths, key=lambda path: path != STACK_PATH))}
    for path, copy in copies.items():
        _place(store, tree[path], copy, dist / path)
    for path, copy in copies.items():
        os.replace(copy, dist / path)


def assemble(store: Store, backup: Backup, folders: Folders, tree: Tree, record: TreeRecord) -> set[str] | None:
    """Make dist/rocm hold exactly this tree, and set aside any files that a user has put there.

    Return the paths that were written anew, or None if the tree was already in place and untouched. This updates
    `record`, and the caller must save it.
    """
    dist = folders.dist
    staging = dist.with_name(_STAGING)
    snapshot = DirSnapshot(dist, unreadable_ok=True)
    wanted = {path for path, entry in tree.items() if entry != FOLDER}
    untouched = record.untouched(snapshot)
    intact = {path for path in untouched if tree.get(path) == tuple(record.files[path][0])}
    present = snapshot.statuses.keys() - snapshot.folders
    stale = wanted - intact
    has_same_layout = untouched == wanted == present and _has_just_these_folders(snapshot, tree)
    if has_same_layout and not stale:
        return None

    record.verified = False
    record.save(folders)  # This marks dist/rocm as ours before it exists.
    remove_tree(staging)
    try:
        if has_same_layout and len(stale - {STACK_PATH}) <= 1:
            # A change to a single file is atomic without a whole new folder.
            _replace_in_place(store, tree, dist, stale, staging)
            fresh = stale
            statuses = snapshot.statuses | {path: os.lstat(dist / path) for path in stale}
        else:
            theirs = users_files(dist, record, snapshot)
            fresh = _stage(store, tree, dist, intact, staging)
            backup.move_aside(dist, theirs)
            swap_into_place(staging, dist)
            remove_tree(staging)
            # The statuses are read only now, since removing the old tree moved every hard-linked file's change time.
            statuses = dict(walk(str(dist)))
    finally:
        remove_tree(staging)

    record.files = {path: (tree[path], signature(statuses[path])) for path in wanted}
    record.inode = dist.lstat().st_ino
    return fresh
