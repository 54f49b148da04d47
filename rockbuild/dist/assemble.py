"""Putting a tree at dist/rocm in one step, reusing the files that are already right."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rockbuild.basics.errors import UsageError
from rockbuild.dist.ownership import is_theirs, tree_written_to
from rockbuild.dist.stack import STACK_PATH
from rockbuild.model.settings import Settings
from rockbuild.store.file_status import signature, wait_until_settled
from rockbuild.store.files import read_json, remove_tree, swap_into_place, try_link, walk, write_json
from rockbuild.store.folders import FOLDER_MODE, make_folders
from rockbuild.store.shelf import Shelf
from rockbuild.store.store import Store
from rockbuild.store.tree import FOLDER, Entry, Tree, folders_of

RECORD_FORMAT = 1
_STAGING = ".rockbuild-staging"
_COPIERS = 4


@dataclass
class TreeRecord:
    """What the build folder remembers of its dist/rocm."""

    format: int = RECORD_FORMAT
    inode: int = 0
    files: dict[str, list[Any]] = field(default_factory=dict)  # path: [entry, signature]
    components: dict[str, dict[str, Any]] = field(default_factory=dict)  # as in stack.json
    verified: bool = False
    unfinished: list[str] = field(default_factory=list)  # what --keep-going went on without
    settings: dict[str, Any] = field(default_factory=dict)  # those that decide a tree

    @classmethod
    def load(cls, settings: Settings) -> "TreeRecord":
        try:
            return cls(**read_json(record_path(settings)))
        except TypeError:
            return cls()

    def save(self, settings: Settings) -> None:
        write_json(record_path(settings), vars(self))


def record_path(settings: Settings) -> Path:
    return settings.folders.state / "tree.json"


def check_ownership(settings: Settings) -> None:
    """dist/rocm is replaced whole, so it had better be one that this build folder made."""
    dist = settings.dist
    if not os.path.lexists(dist) or (not dist.is_symlink() and dist.is_dir() and not any(dist.iterdir())):
        return
    recognised = (dist / STACK_PATH).exists() or dist.lstat().st_ino == TreeRecord.load(settings).inode
    if dist.is_symlink() or not recognised or not record_path(settings).exists():
        message = f"{dist} exists, and rockbuild did not create it"
        raise UsageError("foreign-folder", message, hint="move it away, or choose another --build-dir")


def _is_untouched_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and status.st_mode & 0o777 == FOLDER_MODE


def users_files(dist: Path, record: TreeRecord) -> list[str]:
    """What someone has added to the tree, or edited in it."""
    recorded = {path: Entry(*entry) for path, (entry, _) in record.files.items()}
    unknown = [
        path
        for path, status in walk(str(dist), unreadable_ok=True)
        if not stat.S_ISDIR(status.st_mode) and record.files.get(path, [None, None])[1] != signature(status)
    ]
    described = tree_written_to(dist) if unknown else {}  # the record is behind if a run was killed
    return [path for path in unknown if is_theirs(dist / path, recorded.get(path), described.get(path))]


def assemble(store: Store, shelf: Shelf, settings: Settings, tree: Tree, record: TreeRecord) -> set[str] | None:
    """Returns the paths that were written anew, or None if the tree was already in place and untouched."""
    dist = settings.dist
    present = dict(walk(str(dist), unreadable_ok=True)) if dist.is_dir() else {}
    intact = {
        path
        for path, (entry, recorded) in record.files.items()
        if path in present and tree.get(path) == Entry(*entry) and recorded == signature(present[path])
    }
    wanted = {path for path, entry in tree.items() if entry != FOLDER}
    folders = {path for path, status in present.items() if _is_untouched_folder(status)}
    is_whole = intact == wanted == present.keys() - folders and folders == folders_of(tree) | (tree.keys() - wanted)
    if is_whole and _is_untouched_folder(dist.stat()):
        return None

    record.verified = False
    record.save(settings)  # marks dist/rocm as ours before it exists
    staging = dist.with_name(_STAGING)
    remove_tree(staging)
    try:
        theirs = users_files(dist, record)
        make_folders(tree, staging)
        staging.chmod(FOLDER_MODE)
        linked = {path for path in intact if tree[path].is_file and try_link(f"{dist}/{path}", f"{staging}/{path}")}
        fresh = sorted(wanted - linked, key=lambda path: -tree[path].size)

        def copy(share: int) -> None:
            for path in fresh[share::_COPIERS]:
                store.place(tree[path], f"{staging}/{path}")

        with ThreadPoolExecutor(_COPIERS) as pool:
            list(pool.map(copy, range(_COPIERS)))
        shelf.take(dist, theirs)
        swap_into_place(staging, dist)
    finally:
        remove_tree(staging)

    # Only now, since unlinking the old tree moved the change time of every shared file.
    statuses = {path: status for path, status in walk(str(dist)) if path in wanted}
    wait_until_settled(max(status.st_ctime_ns for status in statuses.values()))
    record.files = {path: [tree[path], signature(status)] for path, status in statuses.items()}
    record.inode = dist.lstat().st_ino
    return set(fresh)
