"""Where a command runs: the sandbox with its fixed paths, or the host with a scrubbed environment."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rockbuild.builder.isolation.buildroot import BuildRoots
from rockbuild.builder.isolation.namespaces import ISOLATION
from rockbuild.builder.tools import BuildTools
from rockbuild.model.settings import DEFAULT_EPOCH, Settings
from rockbuild.planner.steps import PREFIX
from rockbuild.store.files import empty_folder

INSIDE = "/rockbuild"
_SANDBOX_PATH = "/usr/bin:/usr/sbin"
_PLACES = {"prefix": PREFIX, "tmp": "/tmp"}
# The host has a network. A proxy with a scheme that no client knows makes each fail before it connects.
_NO_NETWORK = {f"{kind}_proxy": "offline://rockbuild" for kind in ("http", "https", "ftp", "all")}


@dataclass(frozen=True)
class Room:
    """Named folders, and the paths under which a command sees them."""

    folders: Mapping[str, Path]
    entry: tuple[str, ...] = ()  # the bubblewrap command; empty on the host
    root: Path | None = None
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def sandboxed(self) -> bool:
        return bool(self.entry)

    def path(self, name: str) -> str:
        return fixed_path(name) if self.sandboxed else str(self.folders[name])

    def command(self, words: Sequence[str], *, folder: str, interactive: bool = False) -> list[str]:
        if not self.sandboxed:
            return list(words)
        # As process 1 the command is waited for, so its CPU time and memory reach us; a shell needs an init, though.
        return [*self.entry, *([] if interactive else ["--as-pid-1"]), "--chdir", self.path(folder), "--", *words]

    def outside(self, text: str) -> str:
        """Text with the sandbox's paths replaced by the real ones."""
        for name in ("source", "build", "install") if self.sandboxed else ():
            if name in self.folders:
                text = text.replace(fixed_path(name), str(self.folders[name]))
        return text


def fixed_path(name: str) -> str:
    return _PLACES.get(name, f"{INSIDE}/{name}")


def make_room(
    settings: Settings,
    roots: BuildRoots,
    tools: BuildTools,
    *,
    packages: tuple[str, ...] | None,
    scratch: Path,
    writable: Mapping[str, Path],
    readable: Mapping[str, Path],
    gpu: bool,
) -> Room:
    """A sandbox on a root of `packages`, or without them the host. `scratch` gets its home, tmp and tools folders."""
    writable = {**writable, **{name: empty_folder(scratch / name) for name in ("home", "tmp")}}
    readable = {**readable, "tools": empty_folder(scratch / "tools")}
    entry: list[str] = []
    root = None if packages is None else roots.folder(packages)
    if root:
        readable |= {"cmake": tools.cmake.parent.parent, "ninja": tools.ninja}
        entry = [*roots.bubblewrap(), *ISOLATION, "--hostname", "rockbuild"]
        entry += ["--ro-bind", str(root), "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", INSIDE]
        for option, folders in (("--bind", writable), ("--ro-bind", readable)):
            entry += [word for name, path in folders.items() for word in (option, str(path), fixed_path(name))]
        if gpu:
            entry += ["--ro-bind", "/sys", "/sys"]
            entry += [
                word for path in glob.glob("/dev/kfd") + glob.glob("/dev/dri") for word in ("--dev-bind", path, path)
            ]
    room = Room({**writable, **readable}, tuple(entry), root)

    programs = readable["tools"] / "bin"
    programs.mkdir()
    for name in ("cmake", "ctest"):
        os.symlink(f"{fixed_path('cmake')}/bin/{name}" if entry else tools.cmake.with_name(name), programs / name)
    os.symlink(fixed_path("ninja") if entry else tools.ninja, programs / "ninja")

    room.environment.update(
        {
            "PATH": f"{room.path('tools')}/bin:{_SANDBOX_PATH if entry else settings.host_path}",
            "HOME": room.path("home"),
            "TMPDIR": room.path("tmp"),
            "LC_ALL": "C.UTF-8",
            "TZ": "UTC",
            "SOURCE_DATE_EPOCH": str(DEFAULT_EPOCH),
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PIP_NO_INDEX": "1",
            "GIT_ALLOW_PROTOCOL": "file",
            "GIT_CONFIG_NOSYSTEM": "1",
            # Or a build would find the repository that the build folder happens to lie in.
            "GIT_CEILING_DIRECTORIES": INSIDE if entry else str(scratch),
            **({} if entry else _NO_NETWORK),
        }
    )
    return room
