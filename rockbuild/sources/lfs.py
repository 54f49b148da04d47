"""Git LFS pointers: the short texts that archives and plain clones hold in place of large files."""

from pathlib import Path

from rockbuild.store.tree import Entry

_START = b"version https://git-lfs.github.com/spec/"
_LARGEST = 1024  # by the specification


def is_lfs_pointer(entry: Entry, path: Path) -> bool:
    return entry.is_file and entry.size < _LARGEST and path.read_bytes().startswith(_START)
