"""What an ELF file needs from the loader, and whether it is whole."""

import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

from rockbuild.store.tree import Tree, resolve

DEBUG_SUFFIX = ".debug"
EXECUTABLE_STACK = "asks for an executable stack, so glibc 2.41 and later refuse to load it"
_ORIGIN = re.compile(r"\$(ORIGIN|\{ORIGIN\})(?=/|$)")
# This matches an executable or shared object for x86-64. GPU code objects and i386 runtimes are data to us.
_HOST_ELF = re.compile(rb"\x7fELF\x02\x01.{10}[\x02\x03]\x00\x3e\x00", re.S)


class DamagedElf(Exception):
    """The file starts like a host ELF file, but is too malformed to parse or for the loader to accept."""


@dataclass(frozen=True)
class Elf:
    """What an executable or shared library asks of the loader."""

    needed: tuple[str, ...] = ()
    soname: str | None = None
    run_path: tuple[str, ...] = ()
    run_path_yields: bool = False  # It is a DT_RUNPATH, which the loader searches only after LD_LIBRARY_PATH.
    versions: tuple[str, ...] = ()  # These are the symbol versions that it asks for, such as GLIBC_2.34.
    glibc: str | None = None  # This and the next are the newest symbol versions that it asks for.
    glibcxx: str | None = None
    needs_executable_stack: bool = False  # It is set only for a library.


def is_host_elf(path: str | Path) -> bool:
    """Return whether a file starts like an executable or shared library for x86-64."""
    with open(path, "rb") as stream:
        return _HOST_ELF.match(stream.read(20)) is not None


def version_key(version: str) -> list[int]:
    """Return the numbers in a version, by which versions can be compared."""
    return [int(part) for part in re.findall(r"\d+", version)]


def newest(versions: Iterable[str | None]) -> str | None:
    return max(filter(None, versions), key=version_key, default=None)


def read_elf(path: str | Path) -> Elf:
    """Return what a host ELF file asks of the loader.

    Raise `DamagedElf` if the file cannot be parsed, or has segments that the loader would refuse. It is never run.
    """
    with open(path, "rb") as stream:
        try:
            return _read(stream)
        except (ELFError, ValueError, OverflowError, AssertionError, OSError, KeyError) as error:
            raise DamagedElf(str(error)) from None


def _read(stream: IO[bytes]) -> Elf:
    file = ELFFile(stream)
    headers = [file._get_segment_header(index) for index in range(file.num_segments())]
    _check_segments(headers, os.fstat(stream.fileno()).st_size)
    sections = list(file.iter_sections())
    tags = _dynamic_tags(sections)
    needs = (section for section in sections if isinstance(section, GNUVerNeedSection))
    versions = [each.name for section in needs for _, auxiliaries in section.iter_versions() for each in auxiliaries]
    run_path = ":".join(tags["runpath"] or tags["rpath"])
    return Elf(
        needed=tuple(tags["needed"]),
        soname=next(iter(tags["soname"]), None),
        run_path=tuple(run_path.split(":")) if run_path else (),
        run_path_yields=bool(tags["runpath"]),
        versions=tuple(versions),
        glibc=newest_of("GLIBC", versions),
        glibcxx=newest_of("GLIBCXX", versions),
        needs_executable_stack=_has_executable_stack(file, headers, tags),
    )


def newest_of(library: str, versions: Iterable[str]) -> str | None:
    """Return the highest number among a library's symbol versions, such as "2.34" for GLIBC_2.34."""
    matches = (re.fullmatch(rf"{library}_([\d.]+)", name) for name in versions)
    return newest(match[1] for match in matches if match)


def above_floor(versions: Iterable[str], floor: Iterable[str]) -> list[str]:
    """Return the symbol versions, such as GLIBC_2.36, that are newer than the floor's of the same library."""
    limits = {library: version_key(number) for library, _, number in (each.rpartition("_") for each in floor)}
    parts = {name: name.rpartition("_") for name in versions}
    return [
        name
        for name, (library, _, number) in parts.items()
        if library in limits and version_key(number) > limits[library]
    ]


def defined_versions(path: str | Path) -> list[str]:
    """Return the symbol versions that a library defines."""
    with open(path, "rb") as stream:
        tables: Any = ELFFile(stream).iter_sections("SHT_GNU_verdef")
        definitions = [next(names).name for table in tables for _, names in table.iter_versions()]
    return definitions[1:]  # The first only names the file.


def _dynamic_tags(sections: list[Any]) -> dict[str, list[str]]:
    """Return the values of a file's dynamic tags "needed", "soname", "runpath" and "rpath"."""
    tags = [tag for section in sections if isinstance(section, DynamicSection) for tag in section.iter_tags()]
    names = ("needed", "soname", "runpath", "rpath")
    return {name: [getattr(tag, name) for tag in tags if tag.entry.d_tag == f"DT_{name.upper()}"] for name in names}


def _has_executable_stack(file: ELFFile, headers: list[Any], tags: dict[str, list[str]]) -> bool:
    """Return whether a file is a library that asks for an executable stack."""
    flags = {header["p_type"]: header["p_flags"] for header in headers}
    is_shared = file["e_type"] == "ET_DYN" and "PT_INTERP" not in flags
    is_library = is_shared and (tags["soname"] or tags["needed"] or not file["e_entry"])
    stack_flags = flags.get("PT_GNU_STACK", P_FLAGS.PF_X)  # Without this header, the loader makes it executable.
    return bool(is_library and stack_flags & P_FLAGS.PF_X)


def _check_segments(headers: list[Any], size: int) -> None:
    """Raise `DamagedElf` for the faults that an ELF editor can leave behind while it reports success."""
    loads = [header for header in headers if header["p_type"] == "PT_LOAD"]
    if not loads:
        raise DamagedElf("it has no loadable segment")
    for header in loads:
        if header["p_offset"] + header["p_filesz"] > size:
            raise DamagedElf("a segment runs past the end of the file")
        if (header["p_vaddr"] - header["p_offset"]) % 4096:
            raise DamagedElf("a segment's address and offset are not aligned alike")
    for header in headers:
        inside = any(0 <= header["p_vaddr"] - load["p_vaddr"] < load["p_memsz"] for load in loads)
        if header["p_type"] == "PT_DYNAMIC" and not inside:
            raise DamagedElf("its dynamic section is not loaded")


def is_relative(entry: str) -> bool:
    """Return whether an entry of a run path starts at $ORIGIN, the folder of its own file."""
    return _ORIGIN.match(entry) is not None


def find_library(tree: Tree, path: str, run_path: Iterable[str], name: str) -> str | None:
    """Return the file of a tree that the loader would find for the library `name`, from the ELF file at `path`."""
    for entry in filter(is_relative, run_path):
        found = resolve(tree, f"{posixpath.dirname(path)}/{_ORIGIN.sub('.', entry, count=1)}/{name}")
        if found in tree and tree[found].is_file:
            return found
    return None
