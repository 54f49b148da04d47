"""What counts as source in a user's folder. The folder is only ever read."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from rockbuild.basics.errors import UsageError
from rockbuild.model.settings import Settings

_NOT_SOURCE = frozenset({".git", ".hg", ".svn", "__pycache__"})
_EDITORS_FILES = re.compile(r"(^|/)(\.cache/clangd|\.[^/]+\.sw[op]|\.#[^/]+)$")
_GENERATED_MARKS = ("CMakeCache.txt", "CACHEDIR.TAG", ".rockbuild")


def refuse_own_place(settings: Settings, folder: Path) -> None:
    inner = (settings.build_dir / name for name in ("bisect", "nightly", "repro"))
    for ours in (
        settings.folders.work,
        settings.folders.logs,
        settings.folders.state,
        settings.dist,
        *settings.cache_dir.glob("store-*"),
        *inner,
    ):
        if folder.resolve().is_relative_to(ours.resolve()):
            message = f"the source {folder} is inside {ours}, which rockbuild overwrites"
            raise UsageError("bad-path", message, hint="move it elsewhere")


def not_source(folder: str, settings: Settings) -> Callable[[str], bool]:
    """Leaves out version control, build folders and caches, ours included, which may lie inside the source."""
    ours = {
        str(path) for path in (settings.build_dir, settings.cache_dir, settings.dist.parent, settings.folders.state)
    }
    folder = os.path.realpath(folder)

    def skip(path: str) -> bool:
        full = f"{folder}/{path}"
        if path.rpartition("/")[2] in _NOT_SOURCE or full in ours or _EDITORS_FILES.search(path):
            return True
        return os.path.isdir(full) and any(os.path.exists(f"{full}/{mark}") for mark in _GENERATED_MARKS)

    return skip
