"""Read toolchain/sanitizer.toml, and find out whether and where a tree has AddressSanitizer."""

import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rockbuild.model.toolchains import read_data

# Compilers, interpreters and the GPU runtime all leave memory to the end of the process.
NO_LEAK_CHECK = "detect_leaks=0"
# The runtime insists on being the first library, though it only needs to come before the C library.
ANY_LINK_ORDER = "verify_asan_link_order=0"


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


def symbolizer_variables(folder: Path, prefix: str) -> dict[str, str]:
    """Return the variable that gives reports their files and lines, for the tree in `folder` when used at `prefix`."""
    symbolizer = sanitizer_rules()["symbolizer"]
    return {"ASAN_SYMBOLIZER_PATH": f"{prefix}/{symbolizer}"} if (folder / symbolizer).exists() else {}


def check_variables(folder: Path, prefix: str) -> dict[str, str]:
    """Return the variables for a check or test, which may load sanitized libraries without being sanitized itself."""
    return {"ASAN_OPTIONS": f"{ANY_LINK_ORDER}:{NO_LEAK_CHECK}", **symbolizer_variables(folder, prefix)}
