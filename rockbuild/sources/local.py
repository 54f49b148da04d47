"""This module decides what counts as source in a user's folder. The folder is only ever read."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from rockbuild.basics.errors import UsageError
from rockbuild.model.folders import Folders

_IGNORED_NAMES = frozenset({".git", ".hg", ".svn", "__pycache__", ".vscode", ".idea", ".zed", ".DS_Store"})
_EDITOR_FILES = re.compile(r"(^|/)(\.cache/clangd|\.[^/]+\.(sw[n-px]|kate-swp)|\.#[^/]+|#[^/]+#|[^/]+~)$")
# These are the indexes of clangd, ccls, cscope and GNU Global. Deeper in a source, such a name may be a test's input.
_INDEXES = re.compile(r"\.cache|\.clangd|\.ccls-cache|compile_commands\.json|cscope(\.in|\.po)?\.out|G(R?TAGS|PATH)")
_GENERATED_FOLDER_MARKERS = ("CMakeCache.txt", "CACHEDIR.TAG", ".rockbuild")


def refuse_managed_folder(folders: Folders, folder: Path) -> None:
    """Raise an error if a source folder lies inside a folder that rockbuild overwrites."""
    nested_builds = [folders.build / name for name in ("bisect", "nightly", "repro")]
    stores = folders.cache.glob("store-*")
    for managed in (folders.work, folders.logs, folders.state, folders.dist, *stores, *nested_builds):
        if folder.resolve().is_relative_to(managed.resolve()):
            message = f"the source {folder} is inside {managed}, which rockbuild overwrites"
            raise UsageError("bad-path", message, hint="move it elsewhere")


def ignore_filter(folder: str, folders: Folders) -> Callable[[str], bool]:
    """Return a function that tells whether a path, relative to `folder`, is not source.

    It ignores version control, editors' files, build folders and caches. Ours may lie inside the source too.
    """
    managed = {str(path) for path in (folders.build, folders.cache, folders.dist.parent, folders.state)}
    folder = os.path.realpath(folder)

    def is_ignored(path: str) -> bool:
        full = f"{folder}/{path}"
        if path.rpartition("/")[2] in _IGNORED_NAMES or full in managed or _EDITOR_FILES.search(path):
            return True
        if _INDEXES.fullmatch(path):
            return True
        is_folder = os.access(f"{full}/", os.F_OK)  # This is asked of every file, and is quicker than os.path.isdir.
        return is_folder and any(os.access(f"{full}/{marker}", os.F_OK) for marker in _GENERATED_FOLDER_MARKERS)

    return is_ignored
