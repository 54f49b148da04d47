"""Open an ELF file with pyelftools, and parse only the sections that are asked for."""

import struct
from collections.abc import Iterator
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_SH_TYPE_BASE

DYNAMIC_ENTRY = struct.Struct("<qQ")  # It is an Elf64_Dyn: a tag and a value.
SH_TYPE = 4  # This is the offset of the type in a section's header.


class ElfFile(ELFFile):
    """An ELF file. Its base class parses every section, hash tables too, even to find those of one type."""

    def section_numbers(self, kind: str) -> Iterator[int]:
        """Yield the number of each section of a type, such as "SHT_DYNSYM"."""
        wanted = struct.pack("<I" if self.little_endian else ">I", ENUM_SH_TYPE_BASE[kind])
        for number in range(self.num_sections()):
            self.stream.seek(self["e_shoff"] + number * self["e_shentsize"] + SH_TYPE)
            if self.stream.read(len(wanted)) == wanted:
                yield number

    def has_section_of_type(self, kind: str) -> bool:
        return next(self.section_numbers(kind), None) is not None

    def sections(self, kind: str) -> Iterator[Any]:
        """Yield each section of a type."""
        return map(self.get_section, self.section_numbers(kind))

    def first_section(self, kind: str) -> Any:
        """Return the first section of a type, or None if the file has none."""
        return next(self.sections(kind), None)

    def section_headers(self) -> list[Any]:
        return [self._get_section_header(number) for number in range(self.num_sections())]
