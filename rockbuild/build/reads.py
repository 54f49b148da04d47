"""Learning which files a build really reads, by way of toolchain/reads.c.

Without a sandbox any file of the host may be an input. Under `develop`, an edit matters to whatever read that file.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from rockbuild.build.context import Context
from rockbuild.build.room import Room
from rockbuild.model.data import TOOLCHAIN
from rockbuild.model.digests import digest_file
from rockbuild.model.errors import RockbuildError
from rockbuild.store.tree import Entry

ALWAYS_REDONE = "again"  # the reader in a phase that every run repeats
_SOURCE = TOOLCHAIN / "reads.c"
_WRITER = b">"
_ANY_FILE = "/"


@dataclass(frozen=True)
class Reads:
    """The list that a work folder keeps, from its first configure on."""

    folder: Path

    def _records(self) -> list[tuple[bytes, bytes]]:
        words = (self.folder / "list").read_bytes().split(b"\0") if (self.folder / "list").exists() else []
        return list(zip(words[::2], words[1::2], strict=False))

    def readers_of(self, paths: Collection[str]) -> set[str]:
        """The outputs of the compiles that read any of them, and "" if something else did."""
        wanted = set(map(os.fsencode, [*paths, _ANY_FILE]))
        return {os.fsdecode(reader) for reader, path in self._records() if path in wanted} - {ALWAYS_REDONE}

    def host_files(self) -> list[str]:
        """What the build read outside its work folder, and did not write itself."""
        records = self._records()
        paths = {path for _, path in records} - {path for reader, path in records if reader == _WRITER}
        inside = os.path.realpath(self.folder.parent) + "/"
        return sorted(path for path in map(os.fsdecode, paths) if not os.path.realpath(path).startswith(inside))

    def install_library(self, context: Context, room: Room) -> None:
        library, subject = room.folders["tools"] / "reads.so", [digest_file(_SOURCE), context.system_digest(())]
        self.folder.mkdir(exist_ok=True)
        (self.folder / "list").touch()
        with context.store.locked("reads-library", context.supervisor.check):
            fields = context.store.recall("reads-library", subject)
            if not fields or not context.store.has(Entry(**fields)):
                fields = context.store.add_file(_compiled(context, room))._asdict()
                context.store.remember("reads-library", subject, fields)
        context.store.place(Entry(**fields), str(library))

    @contextlib.contextmanager
    def noted(self, context: Context, room: Room, *, of_source: bool) -> Iterator[dict[str, str]]:
        """The variables with which a command adds to the list, if the room has one."""
        if "reads" not in room.folders:
            yield {}
            return
        ours = [room.path(name) for name in room.folders if name != "source" or not of_source]
        if room.sandboxed:
            skipped = [*ours, *map("/{}".format, ("bin", "etc", "lib", "lib64", "usr"))]
        else:  # cmake and ninja are in the key by their versions
            cmake = context.tools.cmake
            ours += map(str, (cmake, context.tools.ninja, *cmake.parent.parent.glob("share/cmake-*")))
            skipped = [*ours, *map(os.path.realpath, ours)]
        with open(room.folders["tools"] / "reads.so", "rb") as library:
            # The loader splits the variable at spaces, which the host's path may have.
            on_host = f"/proc/{os.getpid()}/fd/{library.fileno()}"
            yield {
                "LD_PRELOAD": f"{room.path('tools')}/reads.so" if room.sandboxed else on_host,
                "ASAN_OPTIONS": "verify_asan_link_order=0",
                "ROCKBUILD_READS": f"{room.path('reads')}/list",
                "ROCKBUILD_READS_SKIP": ":".join(dict.fromkeys([*skipped, "/dev", "/proc", "/sys"])),
            }


def _compiled(context: Context, room: Room) -> Path:
    shutil.copyfile(_SOURCE, room.folders["tmp"] / "reads.c")
    command = room.command(["gcc", "-shared", "-fPIC", "-o", "reads.so", "reads.c", "-ldl"], folder="tmp")
    result = context.supervisor.run(command, cwd=room.folders["tmp"], env=room.environment)
    if result.code:
        message, hint = "gcc cannot compile a small C library", "`rockbuild doctor` lists what this host lacks"
        raise RockbuildError("missing-tool", message, hint=hint, details=result.output.splitlines()[:10])
    return room.folders["tmp"] / "reads.so"
