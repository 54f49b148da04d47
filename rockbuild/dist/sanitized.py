"""What a tree with sanitized components gets besides their files, and the variables with which programs run on it."""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path

from rockbuild.model.sanitizer import ANY_LINK_ORDER, NO_LEAK_CHECK, find_runtime, is_sanitized, sanitizer_rules
from rockbuild.store.store import Store
from rockbuild.store.tree import Tree


def configure_clang(store: Store, tree: Tree, owners: dict[str, str]) -> None:
    """Add the files that make Clang link the shared runtime to a sanitized tree, and to its `owners`.

    Any other tree loses them, since it may have them from the base tree of --against.
    """
    rules = sanitizer_rules()
    is_needed = is_sanitized(tree)
    for driver, triple in itertools.product(rules["drivers"], rules["triples"]):
        folder, name = os.path.split(driver)
        path = f"{folder}/{triple}-{name}.cfg"
        included = f"@{name}.cfg\n" if f"{driver}.cfg" in tree else ""
        content = (included + rules["configuration"]).encode()
        if is_needed and driver in tree:
            tree[path] = store.add_bytes(content)
            owners[path] = owners[driver]
        elif path in tree and store.read(tree[path]) == content:
            del tree[path]
            del owners[path]


def sanitizer_variables(tree: Path, present: Mapping[str, str], *, preload: bool) -> dict[str, str]:
    """Return the variables with which programs use a sanitized tree. The `present` options win against ours.

    With `preload`, they also load the runtime into a program which was not linked with it.
    """
    theirs = [option for option in present.get("ASAN_OPTIONS", "").split(":") if option]
    ours = [ANY_LINK_ORDER, NO_LEAK_CHECK] if preload else [NO_LEAK_CHECK]
    variables = {"ASAN_OPTIONS": ":".join([*(option for option in ours if option not in theirs), *theirs])}
    return variables | (_preloading(tree, present) if preload else {})


def _preloading(tree: Path, present: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that preload the runtime, in front of any other library."""
    variables = {}
    found = find_runtime(tree)
    runtime = str(tree / found) if found else sanitizer_rules()["host-runtime"]
    if " " in runtime:  # The loader would split the path, so it gets the name and the folder apart.
        folder, runtime = os.path.split(runtime)
        variables["LD_LIBRARY_PATH"] = ":".join(dict.fromkeys([*present["LD_LIBRARY_PATH"].split(":"), folder]))
    others = re.findall(r"[^ :]+", present.get("LD_PRELOAD", ""))
    return variables | {"LD_PRELOAD": ":".join(dict.fromkeys([runtime, *others]))}
