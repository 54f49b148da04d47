"""The edits to an ELF file that patchelf cannot make. Each is made in place, and moves nothing."""

import os
import struct
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.enums import ENUM_D_TAG_COMMON, ENUM_SH_TYPE_BASE

from rockbuild.builder.finish.elf_file import DYNAMIC_ENTRY, SH_TYPE, ElfFile

_VERNEED = struct.Struct("<HHIII")  # It is an Elf64_Verneed: a library of which versions are needed.
_VERNAUX = struct.Struct("<IHHII")  # It is an Elf64_Vernaux: one of those versions.
_SH_INFO = 44  # This is an offset in an Elf64_Shdr.
_UNVERSIONED = 1
_VERSION_NUMBER = 0x7FFF


def clear_versions(path: Path, symbols: Collection[int]) -> None:
    """Let the imports of these numbers take any version, and stop asking for the versions that only they used."""
    with open(path, "r+b") as stream:
        file = ElfFile(stream)
        table = file.first_section("SHT_GNU_versym")
        versions = [number & _VERSION_NUMBER for (number,) in struct.iter_unpack("<H", table.data())]
        still_used = {version for symbol, version in enumerate(versions) if symbol not in symbols}
        _drop_needed_versions(stream, file, {versions[symbol] for symbol in symbols} - still_used)
        for symbol in symbols:
            os.pwrite(stream.fileno(), struct.pack("<H", _UNVERSIONED), table["sh_offset"] + 2 * symbol)


def _drop_needed_versions(stream: IO[bytes], file: ElfFile, unwanted: set[int]) -> None:
    """Write the table of needed versions anew, without these versions and the libraries that are left with none."""
    index, table = _numbered_section(file, "SHT_GNU_verneed")
    libraries = []
    for library, versions in table.iter_versions():
        if kept := [each for each in versions if each["vna_other"] not in unwanted]:
            libraries.append((library["vn_file"], kept))
    if not libraries:
        _drop_version_tables(stream, file)
        return
    data = b""
    for name, kept in libraries:
        to_next = 0 if kept is libraries[-1][1] else _VERNEED.size + len(kept) * _VERNAUX.size
        data += _VERNEED.pack(1, len(kept), name, _VERNEED.size, to_next)
        for each in kept:
            to_next = 0 if each is kept[-1] else _VERNAUX.size
            data += _VERNAUX.pack(each["vna_hash"], each["vna_flags"], each["vna_other"], each["vna_name"], to_next)
    os.pwrite(stream.fileno(), data.ljust(table["sh_size"], b"\0"), table["sh_offset"])
    _set_section_field(stream, file, index, _SH_INFO, len(libraries))
    for offset, _ in _dynamic_entries(file, "DT_VERNEEDNUM"):
        os.pwrite(stream.fileno(), DYNAMIC_ENTRY.pack(ENUM_D_TAG_COMMON["DT_VERNEEDNUM"], len(libraries)), offset)


def _drop_version_tables(stream: IO[bytes], file: ElfFile) -> None:
    """Take away the version tables of a file that needs no version, since the loader refuses empty ones."""
    tags = ["DT_VERNEED", "DT_VERNEEDNUM"]
    kinds = ["SHT_GNU_verneed"]
    if not _dynamic_entries(file, "DT_VERDEF"):
        tags.append("DT_VERSYM")
        kinds.append("SHT_GNU_versym")
    unwanted = {ENUM_D_TAG_COMMON[tag] for tag in tags}
    _, dynamic = _numbered_section(file, "SHT_DYNAMIC")
    kept = b"".join(
        DYNAMIC_ENTRY.pack(*entry) for entry in DYNAMIC_ENTRY.iter_unpack(dynamic.data()) if entry[0] not in unwanted
    )
    os.pwrite(stream.fileno(), kept.ljust(dynamic["sh_size"], b"\0"), dynamic["sh_offset"])
    for index, _ in [_numbered_section(file, kind) for kind in kinds]:
        _set_section_field(stream, file, index, SH_TYPE, ENUM_SH_TYPE_BASE["SHT_PROGBITS"])


def put_run_path_first(path: Path) -> None:
    """Turn a file's DT_RUNPATH into a DT_RPATH, which the loader searches before LD_LIBRARY_PATH."""
    with open(path, "r+b") as stream:
        file = ElfFile(stream)
        for _, value in _dynamic_entries(file, "DT_RUNPATH"):
            # A DT_RPATH that stood beside it had no effect, and must not get one now.
            for offset, _ in _dynamic_entries(file, "DT_RUNPATH", "DT_RPATH"):
                os.pwrite(stream.fileno(), DYNAMIC_ENTRY.pack(ENUM_D_TAG_COMMON["DT_RPATH"], value), offset)


def drop_abandoned_segments(path: Path) -> None:
    """Blank the header of each loadable segment that no longer holds a section or the program headers.

    patchelf leaves one behind when it moves a table for the second time. GNU strip 2.40 gives such a segment a wrong
    offset, and the loader then refuses the file.
    """
    with open(path, "r+b") as stream:
        file = ElfFile(stream)
        addresses = [each["sh_addr"] for each in file.section_headers() if each["sh_flags"] & SH_FLAGS.SHF_ALLOC]
        headers = [file._get_segment_header(index) for index in range(file.num_segments())]
        for index, header in enumerate(headers):
            holds_section = any(0 <= address - header["p_vaddr"] < header["p_memsz"] for address in addresses)
            holds_headers = 0 <= file["e_phoff"] - header["p_offset"] < header["p_filesz"]
            if header["p_type"] == "PT_LOAD" and not holds_section and not holds_headers:
                os.pwrite(stream.fileno(), bytes(file["e_phentsize"]), file["e_phoff"] + index * file["e_phentsize"])


def _numbered_section(file: ElfFile, kind: str) -> tuple[int, Any]:
    number = next(file.section_numbers(kind))
    return number, file.get_section(number)


def _set_section_field(stream: IO[bytes], file: ElfFile, index: int, field: int, value: int) -> None:
    os.pwrite(stream.fileno(), struct.pack("<I", value), file["e_shoff"] + index * file["e_shentsize"] + field)


def _dynamic_entries(file: ElfFile, *tags: str) -> list[tuple[int, int]]:
    """Return the file offset and the value of each entry of the dynamic section that has one of these tags."""
    wanted = {ENUM_D_TAG_COMMON[tag] for tag in tags}
    entries = []
    for section in file.sections("SHT_DYNAMIC"):
        for index, (tag, value) in enumerate(DYNAMIC_ENTRY.iter_unpack(section.data())):
            if not tag:  # What follows the end of the table is padding.
                break
            if tag in wanted:
                entries.append((section["sh_offset"] + index * DYNAMIC_ENTRY.size, value))
    return entries
