"""Measure, check and garbage-collect the local cache."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rockbuild.basics.digests import digest_file
from rockbuild.store.files import read_json, remove_tree, walk, write_json
from rockbuild.store.objects import discard_damaged
from rockbuild.store.store import Store
from rockbuild.store.tree import Entry

_LOOSE = ("downloads", "compiled")  # Each file in these folders stands alone.
_TREE_FACTS = ("sources", "archives", "commits", "tarballs", "passed-scripts")  # A fact of these kinds names a tree.
_REQUEST = "collect.json"


@dataclass(frozen=True)
class _Item:
    """An item is kept or removed as a whole. It is a loose file, or a result or fact with the tree that it names."""

    last_used: float
    path: Path
    size: int
    tree: str | None = None


def _files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield each regular file below a folder, with its status."""
    try:
        yield from ((folder / path, status) for path, status in walk(str(folder)) if stat.S_ISREG(status.st_mode))
    except FileNotFoundError:  # The folder does not exist, or a running build has just removed a temporary file.
        return


def sizes(store: Store) -> dict[str, int]:
    """Return the bytes in each part of the cache. Build roots are links to objects, and take no space of their own."""
    return {name: sum(status.st_size for _, status in _files(store.root / name)) for name in ("objects", *_LOOSE)}


def count_results(store: Store) -> int:
    return sum(1 for _ in _files(store.root / "results"))


def remove_damaged(store: Store) -> tuple[int, list[Path]]:
    """Read every object and download, and remove the damaged ones. Return how many were read, and what was removed."""
    expected = {path: path.parent.name + path.name.removesuffix("x") for path, _ in _files(store.root / "objects")}
    expected |= {path: path.name for path, _ in _files(store.root / "downloads") if not path.suffix}
    damaged = [path for path, digest in expected.items() if digest_file(path) != digest]
    for path in damaged:
        discard_damaged(path)
    return len(expected), damaged


def collect(store: Store, limit: int | None) -> int | None:
    """Remove what nothing refers to, then what was used longest ago until the rest fits. Return the bytes freed.

    While a build is using the cache nothing is removed: the request is left for the last build to end, and the answer
    is None.
    """
    with store.try_exclusive() as granted:
        if granted:  # Nothing is written first, since the disk may be full.
            return _collect_now(store, limit)
    write_json(store.root / _REQUEST, {"limit": limit})
    return collect_if_requested(store)  # That build may have ended meanwhile.


def collect_if_requested(store: Store) -> int | None:
    """Do the collection that `collect` had to put off, if no build uses the cache. Return the bytes freed, or None."""
    if not (store.root / _REQUEST).exists():
        return None
    with store.try_exclusive() as granted:
        request = read_json(store.root / _REQUEST) if granted else {}
        return _collect_now(store, request["limit"]) if request else None


def _collect_now(store: Store, limit: int | None) -> int:
    before = sum(sizes(store).values())
    _shrink(store, limit)
    (store.root / _REQUEST).unlink(missing_ok=True)
    return before - sum(sizes(store).values())


def _items(store: Store) -> Iterator[_Item]:
    for name in _LOOSE:
        for path, status in _files(store.root / name):
            yield _Item(status.st_mtime, path, status.st_size)
    for name in ("results", *(f"facts/{kind}" for kind in _TREE_FACTS)):
        for path, status in _files(store.root / name):
            yield _Item(status.st_mtime, path, 0, read_json(path).get("tree"))


def _objects_of(store: Store, item: _Item) -> set[str]:
    """Return the paths of the objects that an item needs: its tree's listing, and the files in it."""
    if not item.tree:
        return set()
    listing = store.listing(item.tree) or {}
    entries = [Entry("file", item.tree), *listing.values()]
    return {store.path_of(entry) for entry in entries if entry.is_file}


def _shrink(store: Store, limit: int | None) -> None:
    """Keep the most recently used items that fit in `limit` bytes, and remove everything else."""
    objects = {str(path): status.st_size for path, status in _files(store.root / "objects")}
    kept: set[str] = set()
    free_bytes = float("inf") if limit is None else limit
    for item in sorted(_items(store), key=lambda item: -item.last_used):
        needed = _objects_of(store, item) - kept
        cost = item.size + sum(objects.get(path, 0) for path in needed)
        if cost <= free_bytes:
            free_bytes -= cost
            kept |= needed
        elif item.path.parent.name != "sources":  # Such a fact spares a download even without its files.
            item.path.unlink()
    # Build roots would keep removed objects alive, and take a second to link again. Nothing reads the last two.
    for name in ("roots", "tmp", "locks", "ccache", "device-code"):
        remove_tree(store.root / name)
    for path in objects.keys() - kept:
        Path(path).unlink(missing_ok=True)
