"""Make the environment variables with which a shell or a command uses a tree."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.dist.sanitized import sanitizer_variables
from rockbuild.dist.stack import STACK_PATH, read_stack
from rockbuild.model import toolchains
from rockbuild.model.sanitizer import is_sanitized, sanitizer_rules, symbolizer_variables

# Compilers search this folder last. Named in a variable, it comes before the C++ library's headers, and breaks them.
_SYSTEM_HEADERS = "/usr/include"


def tree_variables(tree: Path, present: Mapping[str, str], *, for_command: bool = False) -> dict[str, str]:
    """Return the variables that make a tree usable, with its folders in front of the `present` search paths.

    Applying them twice gives the same as applying them once. `for_command` says that they are for one command. Only
    then is a sanitized tree's runtime preloaded, which in a shell would slow down every program.
    """
    if not tree.is_dir():
        raise RockbuildError(
            "no-tree",
            f"there is no built ROCm tree at {tree}",
            hint=Hint("if you built it elsewhere, name that folder with --build-dir; or run ", Subcommand("build")),
        )
    if os.pathsep in str(tree):
        raise RockbuildError("bad-path", f"{tree} has a colon in it, so it cannot be on PATH", hint="move the tree")
    stack = read_stack(tree) if (tree / STACK_PATH).exists() else None
    libdir = stack.libdir if stack else "lib"
    variables = single_paths(tree, str(tree), libdir)
    for name, ours in search_paths(tree, str(tree), libdir).items():
        others = [entry for entry in present.get(name, "").split(os.pathsep) if entry and entry not in ours]
        variables[name] = os.pathsep.join(ours + others)
    if stack and is_sanitized(stack.files):
        variables |= sanitizer_variables(tree, {**present, **variables}, preload=for_command)
    return variables


def single_paths(folder: Path, prefix: str, libdir: str) -> dict[str, str]:
    """Return the variables that each name one path, for the tree in `folder` when it is used at `prefix`."""
    variables = toolchains.tree_variables(prefix)
    for name, template in toolchains.read_data("environment.toml")["set"].items():
        inner = template.format(libdir=libdir)
        if (folder / inner).exists():
            final_slash = "/" if inner.endswith("/") else ""
            variables[name] = os.path.normpath(f"{prefix}/{inner}") + final_slash
    if (folder / sanitizer_rules()["markers"]).is_dir():
        variables |= symbolizer_variables(folder, prefix)
    return variables


def search_paths(folder: Path, prefix: str, libdir: str) -> dict[str, list[str]]:
    """Return the folders that go in front of each search path, for the tree in `folder` when it is used at `prefix`."""
    data = toolchains.read_data("environment.toml")
    paths = dict(data["prepend"])
    for name, entries in data["prepend-if-there"].items():
        if (folder / entries[0]).is_dir():
            paths[name] = entries
    if libdir != "lib":
        for name, entries in data["other-libdir"].items():
            paths[name] = [f"{libdir}/{inner}" for inner in entries] + paths.get(name, [])
    placed = {name: [os.path.normpath(f"{prefix}/{inner}") for inner in entries] for name, entries in paths.items()}
    return {name: entries for name, entries in placed.items() if entries != [_SYSTEM_HEADERS]}


def shell_lines(variables: Mapping[str, str], shell: str) -> list[str]:
    """Return the commands that export these variables, in fish or else in a POSIX shell."""
    if shell != "fish":
        return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    # fish splits a variable whose name ends in PATH at its colons by itself.
    escaped = {name: value.replace("\\", "\\\\").replace("'", "\\'") for name, value in variables.items()}
    return [f"set -gx {name} '{value}';" for name, value in escaped.items()]
