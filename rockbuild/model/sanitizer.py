"""Read toolchain/sanitizer.toml, and find out whether and where a tree has AddressSanitizer."""

import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rockbuild.model.toolchains import read_data


def sanitizer_rules() -> dict[str, Any]:
    return read_data("sanitizer.toml")


def is_sanitized(paths: Iterable[str]) -> bool:
    """Return whether the paths of a tree show that one of its components was built with the sanitizer."""
    markers = sanitizer_rules()["markers"] + "/"
    return any(path.startswith(markers) for path in paths)


def find_runtime(tree: Path) -> str | None:
    """Return the path of Clang's shared runtime within the tree in this folder, or None if it has none."""
    found = (path for pattern in sanitizer_rules()["runtimes"] for path in sorted(tree.glob(pattern)))
    return next((str(path.relative_to(tree)) for path in found), None)


def is_runtime(library: str) -> bool:
    """Return whether a library's file name is that of Clang's shared runtime."""
    return library in map(posixpath.basename, sanitizer_rules()["runtimes"])
