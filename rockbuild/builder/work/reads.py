"""Learning which files a build really reads, by way of toolchain/reads.c.

Without a sandbox any file of the host may be an input. Under `develop`, an edit matters to whatever read that file.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rockbuild.basics.digests import digest_file
from rockbuild.basics.errors import RockbuildError
from rockbuild.builder.builder import Builder
from rockbuild.builder.isolation import host_system as host
from rockbuild.builder.isolation.room import Room
from rockbuild.model.data import TOOLCHAIN
from rockbuild.store.host_files import LISTED, LOOKED_FOR
from rockbuild.store.tree import Entry

ALWAYS_REDONE = "(again)"  # the reader in a phase that every run repeats
_SOURCE = TOOLCHAIN / "reads.c"
_LINKER = re.compile(r"(.*-)?(ld(\.\w+)?|lld|mold|ar|ranlib|collect2|lto1|lto-wrapper)")
_SUFFIXES = {"r": "", "!": "", "l": LISTED, "?": LOOKED_FOR}


class Use(NamedTuple):
    reader: str  # the output of a compile, or the name of another program
    kind: str  # as reads.c has them
    path: str


@dataclass(frozen=True)
class Reads:
    """The list that a work folder keeps, from its first configure on."""

    folder: Path

    def uses(self) -> list[Use]:
        words = (self.folder / "list").read_bytes().split(b"\0") if (self.folder / "list").exists() else []
        pairs = (map(os.fsdecode, pair) for pair in set(zip(words[::2], words[1::2], strict=False)))
        return [Use(reader, rest[:1], rest[1:]) for reader, rest in pairs]

    def host_subjects(self, uses: Collection[Use]) -> set[str]:
        """What was used outside the work folder, and was not written by the build itself."""
        written = {use.path for use in uses if use.kind == "w"}
        ours = Path(os.path.realpath(self.folder.parent))
        places = {path: Path(os.path.realpath(path)) for path in {use.path for use in uses} - written}
        outside = {
            path for path, real in places.items() if not (real.is_relative_to(ours) or ours.is_relative_to(real))
        }
        return {use.path + _SUFFIXES[use.kind] for use in uses if use.path in outside}

    def install_library(self, builder: Builder, room: Room) -> None:
        library, subject = room.folders["tools"] / "reads.so", [digest_file(_SOURCE), builder.system_digest(())]
        self.folder.mkdir(exist_ok=True)
        (self.folder / "list").touch()
        with builder.store.locked("reads-library", builder.supervisor.check):
            fields = builder.store.recall("reads-library", subject)
            if not fields or not builder.store.has(Entry(**fields)):
                fields = builder.store.add_file(_compiled(builder, room))._asdict()
                builder.store.remember("reads-library", subject, fields)
        builder.store.place(Entry(**fields), str(library))

    @contextlib.contextmanager
    def noted(self, builder: Builder, room: Room, *, developed: bool) -> Iterator[dict[str, str]]:
        """The variables with which a command adds to the list, if the room has one."""
        if "reads" not in room.folders:
            yield {}
            return
        ours = [room.path(name) for name in room.folders if not (developed and name in ("source", "build"))]
        if room.sandboxed:
            skipped, unlooked = [*ours, "/bin", "/etc", "/lib", "/lib64", "/usr"], ["/"]
        else:  # cmake, ninja and the names of the system's headers are in the key
            cmake = builder.tools.cmake
            ours += map(str, (cmake if builder.settings.host_cmake else cmake.parent.parent, builder.tools.ninja))
            skipped = [*ours, *map(os.path.realpath, ours)]
            unlooked = [str(self.folder.parent), *host.include_folders(), "/usr/lib/gcc"]
        others = room.environment.get("LD_PRELOAD", "")
        with open(room.folders["tools"] / "reads.so", "rb") as library:
            # The loader splits the variable at spaces, which the host's path may have.
            on_host = f"/proc/{os.getpid()}/fd/{library.fileno()}"
            yield {
                "LD_PRELOAD": f"{room.path('tools') + '/reads.so' if room.sandboxed else on_host} {others}".strip(),
                "ASAN_OPTIONS": f"verify_asan_link_order=0:{room.environment.get('ASAN_OPTIONS', '')}",
                "ROCKBUILD_READS": f"{room.path('reads')}/list",
                "ROCKBUILD_READS_SKIP": ":".join(dict.fromkeys([*skipped, "/dev", "/proc", "/sys"])),
                "ROCKBUILD_READS_SKIP_LOOKS": ":".join(unlooked),
            }


def is_linker(reader: str) -> bool:
    return _LINKER.fullmatch(reader) is not None


def _compiled(builder: Builder, room: Room) -> Path:
    shutil.copyfile(_SOURCE, room.folders["tmp"] / "reads.c")
    command = room.command(["gcc", "-shared", "-fPIC", "-o", "reads.so", "reads.c", "-ldl"], folder="tmp")
    result = builder.supervisor.run(command, cwd=room.folders["tmp"], env=room.environment)
    if result.code:
        message, hint = "gcc cannot compile a small C library", "`rockbuild doctor` lists what this host lacks"
        raise RockbuildError("missing-tool", message, hint=hint, details=result.output.splitlines()[:10])
    return room.folders["tmp"] / "reads.so"
