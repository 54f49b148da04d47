"""What a tree with sanitized components gets besides their files, and the variables with which programs run on it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from rockbuild.model.sanitizer import find_runtime, is_sanitized, sanitizer_rules
from rockbuild.store.store import Store
from rockbuild.store.tree import Tree

# Compilers, interpreters and the GPU runtime all leave memory to the end of the process.
_NO_LEAK_CHECK = "detect_leaks=0"
# The runtime insists on being the first library, though it only needs to come before the C library.
_ANY_LINK_ORDER = "verify_asan_link_order=0"


def configure_clang(store: Store, tree: Tree, owners: dict[str, str]) -> None:
    """Add the files that make Clang link the shared runtime to a sanitized tree, and to its `owners`.

    Any other tree loses them, since it may have them from the base tree of --against.
    """
    rules = sanitizer_rules()
    content = rules["configuration"].encode()
    is_needed = is_sanitized(tree)
    for path in rules["configurations"]:
        clang = f"{os.path.dirname(path)}/clang"
        if is_needed and clang in tree:
            tree[path] = store.add_bytes(content)
            owners[path] = owners[clang]
        elif path in tree and store.read(tree[path]) == content:
            del tree[path]
            del owners[path]


def report_variables(tree: Path, present: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that give a report its files and lines, and keep leaks out. The `present` options win."""
    variables = {"ASAN_OPTIONS": _with_option(_NO_LEAK_CHECK, present)}
    symbolizer = tree / sanitizer_rules()["symbolizer"]
    if symbolizer.exists():
        variables["ASAN_SYMBOLIZER_PATH"] = str(symbolizer)
    return variables


def preload_variables(tree: Path, present: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that load the runtime into a program which was not linked with it."""
    variables = {"ASAN_OPTIONS": _with_option(_ANY_LINK_ORDER, present)}
    found = find_runtime(tree)
    runtime = str(tree / found) if found else sanitizer_rules()["host-runtime"]
    if " " in runtime:  # The loader would split the path, so it gets the name and the folder apart.
        folder, runtime = os.path.split(runtime)
        variables["LD_LIBRARY_PATH"] = f"{present['LD_LIBRARY_PATH']}:{folder}"
    others = [each for each in re.findall(r"[^ :]+", present.get("LD_PRELOAD", "")) if each != runtime]
    return variables | {"LD_PRELOAD": ":".join([runtime, *others])}


def _with_option(option: str, present: Mapping[str, str]) -> str:
    """Return ASAN_OPTIONS with an option in front, where it is overruled by a later one, unless it is there already."""
    options = present.get("ASAN_OPTIONS", "")
    return options if option in options.split(":") else f"{option}:{options}".removesuffix(":")
