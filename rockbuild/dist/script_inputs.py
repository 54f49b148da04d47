"""Record which files of a tree a smoke script uses in the sandbox.

The preloaded library toolchain/reads.c lists what programs open and look at. It cannot see a library that is loaded
and unloaded again, so the dynamic loader writes a log too.
"""

import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from rockbuild.builder.isolation.exec_env import ExecEnv, fixed_path
from rockbuild.builder.reads import READ, UNTRACED, Use, uses_in
from rockbuild.dist.stack import STACK_PATH
from rockbuild.store.tree import Tree, resolve

_TREE = fixed_path("moved") + "/"
_LINKERS = {"ld", "ld.bfd", "ld.gold", "ld.lld"}
_AMDCLANG = {"amdclang", "amdclang++", "rocm_agent_enumerator"}  # All these use toolchain/amdclang/tree.cpp.
# The build root and rockbuild's tools are pinned, so their files need no record.
_PINNED = ("/bin", "/etc", "/lib", "/lib64", "/usr", *map(fixed_path, ("tools", "cmake", "ninja")))
_LOADER_LOG = "loader"
_LOADER_LINE = re.compile(r"(?m)\t(?:  trying file=|calling init: )(.+)$")
_LOADED_BY_NAME = re.compile(r"(?m)\tfile=(/.*?) \[\d+\];")


class ScriptInputs(NamedTuple):
    """The files of a tree that a script used, by their paths in the tree."""

    files: set[str]
    used_in_part: set[str]  # The loader did not load these, and only programs that need just a part opened them.


def recording_variables(exec_env: ExecEnv, preloaded: str) -> dict[str, str]:
    """Return the variables that make a script record its uses in the folder "reads".

    `preloaded` is the value that LD_PRELOAD would have otherwise.
    """
    (exec_env.folders["reads"] / "list").touch()
    reads = exec_env.path("reads")
    return {
        "LD_PRELOAD": f"{preloaded} {exec_env.path('tools')}/reads.so".strip(),
        "LD_DEBUG": "libs,files",
        "LD_DEBUG_OUTPUT": f"{reads}/{_LOADER_LOG}",
        "ROCKBUILD_READS": f"{reads}/list",
        "ROCKBUILD_READS_SKIP": ":".join([*_PINNED, "/proc", "/sys"]),
        "ROCKBUILD_READS_SKIP_LOOKS": "",
        "ROCKBUILD_READS_CHANGES": "",
        "ROCKBUILD_READS_PROTECT": "",
        "ROCKBUILD_READS_OWN": "",
    }


def recorded_inputs(reads: Path, tree: Tree) -> ScriptInputs | None:
    """Return what a script used of a tree, or None if the records in the folder `reads` may be incomplete."""
    uses = uses_in(reads)
    loaded = _loader_paths(reads)
    if not uses or not loaded or any(use.kind == UNTRACED for use in uses):
        return None
    # The loader does not say where a link leads, so any other path might have led into the tree.
    if not all(path.startswith((_TREE, *(f"{folder}/" for folder in _PINNED))) for path in loaded):
        return None
    read = [use for use in uses if use.kind == READ]
    in_part = _files_at({use.path for use in read if _needs_only_a_part(use)}, tree)
    in_full = _files_at({use.path for use in read if not _needs_only_a_part(use)} | loaded, tree)
    return ScriptInputs(_files_at({use.path for use in uses} | loaded, tree), in_part - in_full)


def _needs_only_a_part(use: Use) -> bool:
    """Return whether a linker read a file, or toolchain/amdclang/tree.cpp read the targets from stack.json."""
    return use.reader in (_AMDCLANG if use.path.endswith("/" + STACK_PATH) else _LINKERS)


def _loader_paths(reads: Path) -> set[str]:
    """Return each path at which the loader loaded or sought a library. It writes one log for each process."""
    paths: set[str] = set()
    for log in reads.glob(f"{_LOADER_LOG}.*"):
        text = os.fsdecode(log.read_bytes())
        paths.update(_LOADER_LINE.findall(text), _LOADED_BY_NAME.findall(text))
    return paths


def _files_at(paths: set[str], tree: Tree) -> set[str]:
    """Return the tree's files to which these paths of the sandbox lead."""
    found = set()
    for path in paths:
        for spelling in {path, posixpath.normpath(path)}:
            if spelling.startswith(_TREE):
                found.add(resolve(tree, spelling.removeprefix(_TREE)) or "")
    return {path for path in found if path in tree and tree[path].is_file}
