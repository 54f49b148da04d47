"""How a folder differs from the tree that its stack.json describes, and so what in it is someone else's."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rockbuild.basics.digests import digest_bytes, digest_file
from rockbuild.basics.errors import RockbuildError
from rockbuild.dist.stack import STACK_PATH, VERSION_PATH, read_stack
from rockbuild.store.tree import FOLDER, Entry, Tree


def entry_at(path: Path) -> Entry:
    status = path.lstat()
    if stat.S_ISREG(status.st_mode):
        return Entry("executable" if status.st_mode & stat.S_IXUSR else "file", digest_file(path), status.st_size)
    return Entry("link", os.readlink(path)) if stat.S_ISLNK(status.st_mode) else FOLDER


def described_tree(folder: Path, stack: dict[str, Any]) -> Tree:
    """Without sizes. Where a stack.json lists no links and modes, they are taken as they are."""
    links, executables = stack.get("links"), stack.get("executables")
    if links is None or executables is None:
        links = {path: os.readlink(folder / path) for path in stack["files"] if (folder / path).is_symlink()}
        executables = [path for path in stack["sha256"] if os.access(folder / path, os.X_OK)]
    tree = {VERSION_PATH: Entry("file", digest_bytes(f"{stack['version']}\n".encode()))}
    tree |= dict.fromkeys(stack["files"], FOLDER) | {path: Entry("link", target) for path, target in links.items()}
    tree |= {path: Entry("file", digest) for path, digest in stack["sha256"].items()}
    return tree | {path: Entry("executable", tree[path].content) for path in executables if path in tree}


def alterations(folder: Path, tree: Tree, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each of the paths that is in both, but not the same, with what is wrong."""
    for path in sorted(path for path in paths if path in tree and os.path.lexists(folder / path)):
        found, built = entry_at(folder / path), tree[path]
        if found.content != built.content or found.is_file != built.is_file:
            yield path, f"no longer leads to {built.content}" if built.kind == "link" else "differs from what was built"
        elif found.kind != built.kind:
            yield path, f"has {'lost' if found.kind == 'file' else 'gained'} the execute bit"


def tree_written_to(folder: Path) -> Tree:
    """What a build or an install put in the folder, as far as that can be told."""
    try:
        return described_tree(folder, read_stack(folder)) | {STACK_PATH: entry_at(folder / STACK_PATH)}
    except RockbuildError:
        return {}


def is_theirs(path: Path, *ours: Entry | None) -> bool:
    """Whether removing it would lose something. Python leaves compiled files beside any script that is run."""
    found = entry_at(path)
    is_ours = any(each and each.content == found.content for each in ours)
    return found != FOLDER and not is_ours and not (path.parent.name == "__pycache__" and path.suffix == ".pyc")
