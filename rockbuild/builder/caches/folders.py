"""The launcher's cache folders, and moving their pieces to and from trees, which can travel."""

import re
from collections.abc import Iterable
from pathlib import Path

from rockbuild.basics.digests import digest_json
from rockbuild.store.files import replacing
from rockbuild.store.store import Store

_ENTRY = re.compile(r"[0-9a-f]{2}/[0-9a-f]{62}/[0-9a-f]{64}")


def imported_folder(store: Store, component: str) -> Path:
    """Pieces from other machines are kept apart by whose word they were taken on."""
    return store.root / "compiled" / f"{component}@{digest_json(store.vouchers)[:16]}"


def folder_of(store: Store, component: str) -> Path:
    """Each component has its own, so that no step can plant objects for another."""
    imported = imported_folder(store, component)
    return imported if imported.exists() else store.root / "compiled" / component


def export_pieces(store: Store, component: str, entries: Iterable[str]) -> str:
    """The digest of a tree of these entries. A build wrote the list, so it is not taken on trust."""
    folder = folder_of(store, component).resolve()
    paths = {name: folder / name for name in entries if _ENTRY.fullmatch(name)}
    return store.add_tree({name: store.add_file(p) for name, p in paths.items() if p.is_file() and p.resolve() == p})


def import_pieces(store: Store, component: str, digest: str) -> None:
    folder = imported_folder(store, component).resolve()
    for name, entry in store.tree(digest).items():
        path = folder / name
        if _ENTRY.fullmatch(name) and entry.is_file and not path.exists() and path.resolve() == path:
            with replacing(path) as temporary:
                store.place(entry, str(temporary))
