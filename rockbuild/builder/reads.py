"""Learning which files a build really uses, by way of toolchain/reads.c.

Without a sandbox any file of the host may be an input. Under `develop`, an edit matters to whatever read that file.
The compiler launcher has its own use for the library.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from rockbuild.basics.digests import digest_file
from rockbuild.basics.errors import RockbuildError
from rockbuild.builder.host_system import include_folders
from rockbuild.builder.isolation import Isolation
from rockbuild.builder.isolation.room import Room
from rockbuild.model.data import TOOLCHAIN
from rockbuild.store.host_files import LISTED, LOOKED_FOR
from rockbuild.store.run import Run
from rockbuild.store.tree import Entry

ALWAYS_REDONE = "(again)"  # the reader in a phase that every run repeats
_SOURCE = TOOLCHAIN / "reads.c"
_SUFFIXES = {"r": "", "!": "", "l": LISTED, "?": LOOKED_FOR}


class Use(NamedTuple):
    reader: str  # the output of a compile, or the name of another program
    kind: str  # as reads.c has them
    path: str

    @property
    def by_compile(self) -> bool:
        return self.reader.startswith("/")


def uses_in(folder: Path) -> list[Use]:
    """From a work folder's first configure on."""
    words = (folder / "list").read_bytes().split(b"\0") if (folder / "list").exists() else []
    pairs = (map(os.fsdecode, pair) for pair in set(zip(words[::2], words[1::2], strict=False)))
    return [Use(reader, rest[:1], rest[1:]) for reader, rest in pairs]


def host_subjects(uses: Collection[Use], work_folder: Path) -> set[str]:
    """What was used outside the work folder, and was not written by the build itself."""
    written, ours = {use.path for use in uses if use.kind == "w"}, work_folder.resolve()
    places = {path: Path(os.path.realpath(path)) for path in {use.path for use in uses} - written}
    outside = {path for path, real in places.items() if not (real.is_relative_to(ours) or ours.is_relative_to(real))}
    return {use.path + _SUFFIXES[use.kind] for use in uses if use.path in outside}


def install_library(run: Run, room: Room, isolation: Isolation, packages: tuple[str, ...]) -> None:
    subject, tmp = [digest_file(_SOURCE), isolation.system_digest(())], room.folders["tmp"]
    with run.store.locked("reads-library", run.supervisor.check):
        fields = run.store.recall("reads-library", subject)
        if not fields or not run.store.has(Entry(**fields)):
            isolation.prepare(packages)
            shutil.copyfile(_SOURCE, tmp / "reads.c")
            command = room.command(["gcc", "-shared", "-fPIC", "-o", "reads.so", "reads.c", "-ldl"], folder="tmp")
            if (result := run.supervisor.run(command, cwd=tmp, env=room.environment)).code:
                message, hint = "gcc cannot compile a small C library", "`rockbuild doctor` lists what this host lacks"
                raise RockbuildError("missing-tool", message, hint=hint, details=result.output.splitlines()[:10])
            run.store.remember("reads-library", subject, fields := run.store.add_file(tmp / "reads.so")._asdict())
    run.store.place(Entry(**fields), str(room.folders["tools"] / "reads.so"))


@contextlib.contextmanager
def noted(room: Room, *, developed: bool) -> Iterator[dict[str, str]]:
    """The variables with which a command adds to the list, if the room has one."""
    if "reads" not in room.folders:
        yield {}
        return
    (room.folders["reads"] / "list").touch()
    skipped = [
        *room.keyed,
        *(room.path(name) for name in room.folders if not (developed and name in ("source", "build"))),
    ]
    with open(room.folders["tools"] / "reads.so", "rb") as stream:
        library, unlooked = f"{room.path('tools')}/reads.so", ["/"]
        if not room.sealed:
            library = f"/proc/{os.getpid()}/fd/{stream.fileno()}"  # the loader would split a path at its spaces
            skipped += [os.path.realpath(folder) for folder in skipped]
            unlooked = [
                str(room.folders["reads"].parent),
                *include_folders(),
                "/usr/lib/gcc",
            ]  # the key has their names
        yield {
            "LD_PRELOAD": f"{library} {room.environment.get('LD_PRELOAD', '')}".strip(),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{room.environment.get('ASAN_OPTIONS', '')}",
            "ROCKBUILD_READS": f"{room.path('reads')}/list",
            "ROCKBUILD_READS_SKIP": ":".join(dict.fromkeys([*skipped, "/proc", "/sys"])),
            "ROCKBUILD_READS_SKIP_LOOKS": ":".join(unlooked),
        }
