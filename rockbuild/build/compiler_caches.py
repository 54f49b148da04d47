"""Setting up ccache for ordinary compiles and the launcher for HIP ones."""

import json
import re
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from rockbuild.build import host, shadowing
from rockbuild.build.context import Context
from rockbuild.build.room import Room
from rockbuild.build.tools import LAUNCHER
from rockbuild.model.digests import digest_json
from rockbuild.model.errors import RockbuildError
from rockbuild.model.events import Notice
from rockbuild.plan.steps import Step

_CCACHE_LIMIT = "50G"
_STATISTICS = "cache-statistics"


def cache_folders(context: Context) -> dict[str, Path]:
    folders = {name: context.store.root / name for name in ("ccache", "device-code")}
    for folder in folders.values():
        folder.mkdir(exist_ok=True)
    return folders


def _ccache(context: Context) -> list[str]:
    if context.sandboxed:
        return ["/usr/bin/ccache"]
    if found := shutil.which("ccache", path=context.settings.host_path):
        return [found]
    if not context.settings.compiler_cache:
        return []
    try:
        return context.roots.command("ccache", "ccache")
    except RockbuildError as error:
        context.notify_once(Notice(f"building without ccache: {error}", "install the host's ccache", warning=True))
        return []


def install_launcher(context: Context, step: Step, room: Room) -> list[str]:
    """The command that CMake puts before each compiler. It is the same with the caches off, and so is its output."""
    ccache = _ccache(context)
    tools = room.folders["tools"]
    if not step.toolchain.offload:
        # CMake would hand a $ in the command to the shell, so the command goes into a script.
        if len(ccache) > 1:
            (tools / "ccache").write_text(f'#!/bin/sh\nexec {shlex.join(ccache)} "$@"\n')
            (tools / "ccache").chmod(0o755)
            return [f"{room.path('tools')}/ccache"]
        return ccache
    shutil.copytree(LAUNCHER, tools / "launcher", ignore=shutil.ignore_patterns("__pycache__"))
    room.environment["ROCKBUILD_CCACHE"] = json.dumps(ccache)
    python = "/usr/bin/python3" if room.sandboxed else sys.executable
    return [python, "-I", "-S", f"-Xpycache_prefix={room.path('tmp')}/pycache", f"{room.path('tools')}/launcher/run.py"]


def compiler_identity(context: Context, step: Step, dependencies: Mapping[str, str]) -> str:
    if any(re.fullmatch(r"CMAKE_\w+_COMPILER", name) for name in step.declared_options):  # it may be any dependency's
        return digest_json([context.system_digest(step.system_packages), sorted(dependencies.values())])
    holders = [name for name in step.toolchain.needs[:1] if name in dependencies]
    # The compiler is that of the system, or of the toolchain's first component, or else somewhere in a borrowed tree.
    compiler = [dependencies[name] for name in holders] or (
        sorted(dependencies.values()) if step.toolchain.needs else []
    )
    return digest_json([context.system_digest(()), compiler])


def cache_environment(context: Context, step: Step, room: Room, dependencies: Mapping[str, str]) -> dict[str, str]:
    """ccache stays off until `ccache_namespace` turns it on."""
    identity = compiler_identity(context, step, dependencies)
    statistics = f"{room.path('tmp')}/{_STATISTICS}"
    return {
        "ROCKBUILD_COMPONENT": step.name,
        "ROCKBUILD_COMPILER_IDENTITY": identity,
        "ROCKBUILD_DEVICE_CACHE": room.path("device-code") if context.settings.compiler_cache else "",
        "ROCKBUILD_CACHE_STATISTICS": statistics,
        "CCACHE_DISABLE": "1",
        "CCACHE_DIR": room.path("ccache"),
        "CCACHE_CONFIGPATH": "/dev/null",
        "CCACHE_TEMPDIR": room.path("tmp"),
        "CCACHE_MAXSIZE": _CCACHE_LIMIT,
        "CCACHE_COMPILERCHECK": f"string:{identity}",
        "CCACHE_STATSLOG": statistics,
        "CCACHE_NOINODECACHE": "1",
        # Every file is new, having just been checked out, and nothing edits one while it is compiled.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
    }


def ccache_namespace(
    context: Context, step: Step, room: Room, mounted: str, generated: Iterable[str]
) -> dict[str, str]:
    """ccache's mode and namespace. Call it after configuring, so that generated headers count."""
    project = [shadowing.survey(room.folders[name], name) for name in ("source", "build")]
    system = [str(room.root / "usr/include")] if room.root else host.include_folders()
    given = [
        _surveyed(context, context.system_digest(step.system_packages), Path(f), f"system{n}")
        for n, f in enumerate(system)
    ]
    for folder in sorted(room.folders["prefix"].glob("include")) + sorted(room.folders["prefix"].glob("lib/*/include")):
        given.append(_surveyed(context, mounted, folder, str(folder.relative_to(room.folders["prefix"]))))
    if any(each.embeds_files for each in project):
        return {"CCACHE_NODIRECT": "1"}  # ccache then sees the directive in preprocessed text, and declines
    return {"CCACHE_DEPEND": "1", "CCACHE_NAMESPACE": shadowing.namespace(project, given, generated)}


def _surveyed(context: Context, digest: str, folder: Path, label: str) -> shadowing.Survey:
    known = context.store.recall("headers", [digest, label])
    if not known:
        known = asdict(shadowing.survey(folder, label))
        context.store.remember("headers", [digest, label], known)
    return shadowing.Survey(**known)


def _logged(room: Room) -> list[str]:
    path = room.folders["tmp"] / _STATISTICS
    return path.read_text(errors="replace").splitlines() if path.exists() else []


def pieces_used(room: Room) -> dict[str, list[str]]:
    """The entries of the device-code cache that the build made or found, for each target and for the host."""
    pieces: dict[str, list[str]] = {}
    for words in (line.split() for line in _logged(room) if line.startswith("entry ")):
        pieces.setdefault(words[1], []).append(words[-1])
    return pieces


def cache_statistics(room: Room) -> dict[str, int]:
    """Counts such as "hit ccache" and "miss gfx942", from the log that ccache and the launcher share."""
    names = {"direct_cache_hit": "hit ccache", "preprocessed_cache_hit": "hit ccache", "cache_miss": "miss ccache"}
    lines = _logged(room)
    return dict(Counter(names.get(line, line) for line in lines if line in names or line.startswith(("hit ", "miss "))))
