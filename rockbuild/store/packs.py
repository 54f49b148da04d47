"""A tree as one compressed stream: the length of its listing, the listing, then each distinct file in order."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO

from rockbuild.basics.digests import digest_bytes, is_digest
from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.units import GIB
from rockbuild.basics.zstd import zstd
from rockbuild.store import tree as trees
from rockbuild.store.store import Store
from rockbuild.store.tree import FOLDER, Entry, Tree

_MAX_LISTING = GIB
_CHUNK = 1 << 20


class DamagedPack(Exception):
    """The bytes are not those of the tree that was asked for."""


def _files(tree: Tree) -> list[Entry]:
    return list(dict.fromkeys(entry for _, entry in sorted(tree.items()) if entry.is_file))


def write_pack(store: Store, digest: str, path: Path, check_cancelled: Callable[[], None]) -> None:
    """Each file is checked on its way out, so that a rotten one is not passed on."""
    tree = store.tree(digest)
    listing = trees.encode(tree)
    with zstd.open(path, "wb", level=3) as pack:
        pack.write(len(listing).to_bytes(8, "little") + listing)
        for entry in _files(tree):
            check_cancelled()
            found = hashlib.sha256()
            with open(store.path_of(entry), "rb") as stream:
                while chunk := stream.read(_CHUNK):
                    found.update(chunk)
                    pack.write(chunk)
            if found.hexdigest() != entry.content:
                store.evict_if_damaged(entry)
                raise DamagedPack("a file of it is damaged in the local cache")


def read_pack(store: Store, digest: str, stream: IO[bytes], on_progress: Callable[[int, int], None]) -> None:
    """Files enter the store under the digests that they really have, and the tree only once all were right."""
    try:
        with zstd.open(stream) as pack:
            length = int.from_bytes(pack.read(8), "little")
            listing = pack.read(length) if length < _MAX_LISTING else b""
            if digest_bytes(listing) != digest:
                raise DamagedPack("its list of files has the wrong digest")
            files = _files(tree := _checked(listing))
            done, total = 0, sum(entry.size for entry in files)
            for entry in files:
                if store.add_stream(pack.read, executable=entry.kind == "executable", size=entry.size) != entry:
                    raise DamagedPack("a file in it has the wrong digest")
                on_progress(done := done + entry.size, total)
    except (zstd.ZstdError, EOFError) as error:
        raise DamagedPack(str(error)) from None
    store.add_tree(tree)


def _checked(listing: bytes) -> Tree:
    """The digest says only that this is the listing that some record named, not that it is harmless."""
    try:
        tree = trees.decode(listing)
        if all(map(_is_sound, tree.values())) and trees.encode(trees.normalised(tree, "it")) == listing:
            return tree
    except RockbuildError as error:
        raise DamagedPack(error.message) from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise DamagedPack("its list of files is malformed")


def _is_sound(entry: Entry) -> bool:
    if entry.is_file:
        return is_digest(entry.content) and type(entry.size) is int and entry.size >= 0
    return entry == FOLDER or (entry.kind == "link" and bool(re.fullmatch(r"[^\0]+", entry.content)))
