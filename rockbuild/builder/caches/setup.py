"""Setting up the launcher that caches compiles, and reading what it did."""

import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

from rockbuild.builder.builder import Builder
from rockbuild.builder.isolation.room import Room
from rockbuild.builder.tools import LAUNCHER
from rockbuild.planner.steps import Step

_STATISTICS = "cache-statistics"


def install_launcher(builder: Builder, step: Step, room: Room) -> str:
    """The program that CMake puts before each compiler. Its output is the same with the cache off."""
    tools, words = room.folders["tools"], []
    if step.toolchain.offload or step.checkout or "compiled" in room.folders:
        shutil.copytree(LAUNCHER, tools / "launcher", ignore=shutil.ignore_patterns("__pycache__"))
        python = "/usr/bin/python3" if room.sandboxed else sys.executable
        # The build root's standard library is not compiled, and cannot be written to.
        bytecode = [f"-Xpycache_prefix={room.path('tmp')}/pycache"] if room.sandboxed else []
        words = [python, "-I", "-S", *bytecode, f"{room.path('tools')}/launcher/run.py"]
    script = tools / "launch"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', errors="surrogateescape")
    script.chmod(0o755)
    room.environment.update(
        ROCKBUILD_COMPONENT=step.name,
        ROCKBUILD_COMPILE_CACHE=room.path("compiled") if "compiled" in room.folders else "",
        ROCKBUILD_CACHE_STATISTICS=f"{room.path('tmp')}/{_STATISTICS}",
        CCACHE_DISABLE="1",  # for a project that looks for it
    )
    return f"{room.path('tools')}/launch"


def _logged(room: Room) -> list[str]:
    path: Path = room.folders["tmp"] / _STATISTICS
    return path.read_text(errors="replace").splitlines() if path.exists() else []


def pieces_used(room: Room) -> dict[str, list[str]]:
    """The entries for HIP files that the build made or found, for each target and for the host."""
    pieces: dict[str, list[str]] = {}
    for words in (line.split() for line in _logged(room) if line.startswith("entry ")):
        pieces.setdefault(words[1], []).append(words[-1])
    pieces.pop("ordinary", None)
    return pieces


def cache_statistics(room: Room) -> dict[str, int]:
    """Counts such as "hit ordinary" and "miss gfx942"."""
    return dict(Counter(line for line in _logged(room) if line.startswith(("hit ", "miss "))))
