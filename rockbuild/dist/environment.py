"""The variables with which a shell or a command uses a tree."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from rockbuild.model.errors import RockbuildError
from rockbuild.model.toolchains import read_data


def tree_variables(tree: Path, present: Mapping[str, str]) -> dict[str, str]:
    """Applying them twice gives the same as applying them once."""
    if not tree.is_dir():
        raise RockbuildError(
            "no-tree", f"there is no tree at {tree}", hint="run `rockbuild build`, or check --build-dir"
        )
    if os.pathsep in str(tree):
        raise RockbuildError("bad-path", f"{tree} has a colon in it, so it cannot be on PATH", hint="move the tree")
    data = read_data("environment.toml")
    variables = {name: str(tree / inner) for name, inner in data["set"].items()}
    for name, folders in data["prepend"].items():
        ours = [str(tree / inner) for inner in folders]
        others = [entry for entry in present.get(name, "").split(os.pathsep) if entry and entry not in ours]
        variables[name] = os.pathsep.join(ours + others)
    return variables


def shell_lines(variables: Mapping[str, str], shell: str) -> list[str]:
    if shell != "fish":
        return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    # fish splits a variable whose name ends in PATH at its colons by itself.
    escaped = {name: value.replace("\\", "\\\\").replace("'", "\\'") for name, value in variables.items()}
    return [f"set -gx {name} '{value}';" for name, value in escaped.items()]
