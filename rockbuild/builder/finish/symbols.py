"""Giving a bundled library's symbols private names, so that they never meet those of the host's copy.

A name's prefix is chosen to leave its GNU hash as it was, so no table has to be sorted or built again.
"""

import os
import struct
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from elftools.elf.hash import GNUHashTable

from rockbuild.builder.finish.elf_file import ElfFile

_SYMBOL = struct.Struct("<IBxHQ8x")  # It reads st_name, st_info, st_shndx and st_value of an Elf64_Sym.
_RELOCATION = struct.Struct("<QI12x")  # It reads the address and the type of an Elf64_Rela.
_SHN_UNDEF = 0
_SHN_ABS = 0xFFF1
_STB_LOCAL = 0
_R_X86_64_COPY = 5


class Import(NamedTuple):
    """A symbol that a file takes from a library. Only a symbol with a version tells from which."""

    name: str
    library: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class Symbols:
    """A file's dynamic symbols, by their numbers."""

    exported: dict[int, str]
    imported: dict[int, Import]
    has_gnu_hash: bool

    def taken_from(self, libraries: Collection[str], names: Collection[str]) -> dict[int, str]:
        """Return the imports that have one of these names, unless their version belongs to some other library."""
        return {
            number: name
            for number, (name, library, _) in self.imported.items()
            if name in names and (library is None or library in libraries)
        }


def read_symbols(path: str | Path) -> Symbols:
    """Return the dynamic symbols that an ELF file exports and imports."""
    exported = {}
    imported = {}
    with open(path, "rb") as stream:
        file = ElfFile(stream)
        table = file.first_section("SHT_DYNSYM")
        strings = table.stringtable.data()
        versions = _versions_by_symbol(file)
        copied = _copied_addresses(file)
        for number, (offset, info, section, address) in enumerate(_SYMBOL.iter_unpack(table.data())):
            binding = info >> 4
            if binding == _STB_LOCAL or section == _SHN_ABS:
                continue
            name = os.fsdecode(strings[offset : strings.index(0, offset)])
            if section == _SHN_UNDEF or address in copied:
                imported[number] = Import(name, *versions.get(number, ()))
            else:
                exported[number] = name
        return Symbols(exported, imported, has_gnu_hash=file.has_section_of_type("SHT_GNU_HASH"))


def _versions_by_symbol(file: ElfFile) -> dict[int, tuple[str, ...]]:
    """Return, for each symbol's number, the library and the version that the file needs of it, if any."""
    needs = file.first_section("SHT_GNU_verneed")
    if needs is None:
        return {}
    needed = {each["vna_other"]: (library.name, each.name) for library, own in needs.iter_versions() for each in own}
    versions = struct.iter_unpack("<H", file.first_section("SHT_GNU_versym").data())
    return {number: needed.get(version & 0x7FFF, ()) for number, (version,) in enumerate(versions)}


def _copied_addresses(file: ElfFile) -> set[int]:
    """Return where a program holds copies of its libraries' variables. It defines these, yet they are imports."""
    tables = (section.data() for section in file.sections("SHT_RELA"))
    return {address for table in tables for address, kind in _RELOCATION.iter_unpack(table) if kind == _R_X86_64_COPY}


@cache
def neutral_prefix(stem: str) -> str:
    """Return a prefix that leaves any name's GNU hash unchanged. It is the stem, eight letters and an underscore.

    Symbols can then be renamed without a new hash table.
    """
    # The hash reads a name as a number in base 33, modulo 2**32. The prefix must hash as the empty string does.
    gap = GNUHashTable.gnu_hash("") - GNUHashTable.gnu_hash(f"{stem}aaaaaaaa_")
    number = gap * pow(33, -1, 2**32) % 2**32  # This divides by 33, since the underscore follows the letters.
    while True:
        digits = [number // 33**place % 33 for place in reversed(range(8))]
        if max(digits) < 26:
            letters = "".join(chr(ord("a") + digit) for digit in digits)
            return f"{stem}{letters}_"
        number += 2**32


def as_one_string(names: Mapping[int, str]) -> bytes:
    """Join symbols' new names with spaces, so that patchelf can add them all to a string table as one string."""
    return os.fsencode(" ".join(names.values()))


def rename(path: Path, names: Mapping[int, str]) -> None:
    """Give the dynamic symbols of these numbers their new names, in place.

    The file's string table must already hold `as_one_string(names)`, which is cut into the names.
    """
    text = as_one_string(names)
    with open(path, "r+b") as stream:
        table = ElfFile(stream).first_section("SHT_DYNSYM")
        offset = table.stringtable.data().rindex(text + b"\0")
        os.pwrite(stream.fileno(), text.replace(b" ", b"\0"), table.stringtable["sh_offset"] + offset)
        for number, name in names.items():
            os.pwrite(stream.fileno(), struct.pack("<I", offset), table["sh_offset"] + number * _SYMBOL.size)
            offset += len(os.fsencode(name)) + 1
