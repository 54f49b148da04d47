"""What counts as source in a user's folder. The folder is only ever read."""

import os
from collections.abc import Callable

from rockbuild.model.settings import Settings

_NOT_SOURCE = frozenset({".git", ".hg", ".svn", "__pycache__"})
_GENERATED_MARKS = ("CMakeCache.txt", "CACHEDIR.TAG", ".rockbuild")


def not_source(folder: str, settings: Settings) -> Callable[[str], bool]:
    """Leaves out version control, build folders and caches, ours included, which may lie inside the source."""
    ours = {str(path) for path in (settings.build_dir, settings.cache_dir, settings.dist.parent, settings.state_dir)}
    folder = os.path.realpath(folder)

    def skip(path: str) -> bool:
        full = f"{folder}/{path}"
        if path.rpartition("/")[2] in _NOT_SOURCE or full in ours or path.endswith(".cache/clangd"):
            return True
        return os.path.isdir(full) and any(os.path.exists(f"{full}/{mark}") for mark in _GENERATED_MARKS)

    return skip
