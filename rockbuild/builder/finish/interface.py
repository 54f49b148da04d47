"""Digest the interface of a shared library, which is what a linker takes from it."""

import struct
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_D_TAG_COMMON

from rockbuild.basics.digests import digest_bytes, digest_json
from rockbuild.builder.finish.elf import is_host_elf
from rockbuild.builder.finish.elf_file import DYNAMIC_ENTRY

_SYMBOL = struct.Struct("<IBBHQQ")  # It is an Elf64_Sym: name, type, visibility, section, address and size.
_TYPE_MASK = 0xF
_STT_FUNC = 2
_WHOLE_SECTIONS = (".dynstr", ".gnu.version", ".gnu.version_d", ".gnu.version_r")
_TAG_NAMES = ("DT_NEEDED", "DT_SONAME", "DT_RPATH", "DT_RUNPATH", "DT_FLAGS", "DT_FLAGS_1")
_TAGS = {ENUM_D_TAG_COMMON[name] for name in _TAG_NAMES}


def interface_digest(path: Path) -> str | None:
    """Return a digest of a library's symbols, versions, name and needs, or None if the file is no shared library.

    The digest leaves out the code, and the address and size of each function, since only the loader uses those.
    """
    if not is_host_elf(path):
        return None
    with path.open("rb") as stream:
        try:
            return _digest(ELFFile(stream))
        except (ELFError, struct.error, ValueError, OverflowError, AssertionError, OSError, KeyError):
            return None


def _digest(file: ELFFile) -> str | None:
    if file["e_type"] != "ET_DYN":
        return None
    sections = {section.name: section for section in file.iter_sections()}
    tables = {name: digest_bytes(sections[name].data()) for name in _WHOLE_SECTIONS if name in sections}
    tags = [entry for entry in DYNAMIC_ENTRY.iter_unpack(sections[".dynamic"].data()) if entry[0] in _TAGS]
    symbols = []
    for name, kind, visibility, section, address, size in _SYMBOL.iter_unpack(sections[".dynsym"].data()):
        # A linker may copy a variable into the program, and then goes by its address and size.
        place = None if kind & _TYPE_MASK == _STT_FUNC else (address, size)
        symbols.append((name, kind, visibility, section, place))
    return digest_json([file.e_ident_raw.hex(), file["e_flags"], list(sections), tables, tags, symbols])
