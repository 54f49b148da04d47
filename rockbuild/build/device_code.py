"""Moving the launcher's cached pieces between its folder and trees, which can travel."""

import re
from collections.abc import Iterable
from pathlib import Path

from rockbuild.store.files import replacing
from rockbuild.store.store import Store

_ENTRY = re.compile(r"[0-9a-f]{2}/[0-9a-f]{62}/[0-9a-f]{64}")


def folder_of(store: Store) -> Path:
    return store.root / "device-code"


def export_pieces(store: Store, entries: Iterable[str]) -> str:
    """The digest of a tree of these entries. A build wrote the list, so it is not taken on trust."""
    paths = {name: folder_of(store) / name for name in entries if _ENTRY.fullmatch(name)}
    ours = {
        name: path
        for name, path in paths.items()
        if path.is_file() and path.resolve() == folder_of(store).resolve() / name
    }
    return store.add_tree({name: store.add_file(path) for name, path in ours.items()})


def import_pieces(store: Store, digest: str) -> None:
    for name, entry in store.tree(digest).items():
        if _ENTRY.fullmatch(name) and entry.is_file and not (folder_of(store) / name).exists():
            with replacing(folder_of(store) / name) as temporary:
                store.place(entry, str(temporary))
