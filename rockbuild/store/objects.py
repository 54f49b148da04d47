"""Store files and the listings of trees by their digests. Each stored file is called an object."""

import contextlib
import hashlib
import itertools
import os
import stat
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rockbuild.basics.digests import digest_bytes, digest_file, is_digest
from rockbuild.basics.errors import RockbuildError
from rockbuild.store import tree as trees
from rockbuild.store.file_status import is_settled
from rockbuild.store.files import copy_file, try_link
from rockbuild.store.snapshot import entry_at
from rockbuild.store.tree import Entry, Tree

# Every stored file carries this time, so one that was written to since shows without being read.
STORED_MTIME_NS = 946_684_800 * 10**9
_READERS = 8
_CHUNK = 1 << 20
_Version = tuple[str, int, int]  # These are a stored file's digest, inode and change time.
_verified_versions: set[_Version] = set()
_decoded_trees: dict[str, Tree] = {}
_MOST_DECODED_ENTRIES = 100_000  # They take about 30 MB.


class DamagedCache(RockbuildError):
    """A stored file no longer had its digest. It has been removed, so the next attempt makes it again."""

    def __init__(self) -> None:
        super().__init__(
            "store-damaged", "a file in the cache was damaged, and is removed", hint="run the same command again"
        )


def discard_damaged(path: Path) -> None:
    """Remove a damaged file from the cache."""
    os.utime(path)  # The new time also marks its hard links in build roots and work folders as changed.
    path.unlink()


def _settled_version(path: str, entry: Entry) -> _Version | None:
    """Return what identifies a stored file until it is next written to, or None if it is absent or too new to tell."""
    now_ns = time.time_ns()
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (entry.content, status.st_ino, status.st_ctime_ns) if is_settled(status, now_ns) else None


def _decoded(digest: str, listing: bytes) -> Tree:
    """Return the tree of a listing that has this digest. A build asks for each several times, so some are kept."""
    tree = _decoded_trees.get(digest)
    if tree is None:
        tree = trees.decode(listing)
        if sum(map(len, list(_decoded_trees.values()))) > _MOST_DECODED_ENTRIES:
            _decoded_trees.clear()
        _decoded_trees[digest] = tree
    return dict(tree)


def _read_chunks(read: Callable[[int], bytes], size: int) -> Iterator[bytes]:
    """Yield chunks from `read` until it has no more, or has given `size` bytes."""
    while chunk := read(min(_CHUNK, size)):
        size -= len(chunk)
        yield chunk


def _link_or_copy(stored: str, path: str, mode: int) -> None:
    """Make a hard link to a stored file or, where that is impossible, a copy with the same time."""
    linked = try_link(stored, path)
    if not linked:
        copy_file(stored, path, mode)
        os.utime(path, ns=(STORED_MTIME_NS, STORED_MTIME_NS))


class ObjectStore:
    """An object store is the content-addressed part of the cache. An object appears in it whole or not at all."""

    def __init__(self, root: Path) -> None:
        self._objects = str(root / "objects")
        self._temporary = root / "tmp"
        self._complete_trees: set[str] = set()
        self._verified: set[Entry] = set()
        self.inodes: dict[Entry, int | None] = {}  # This has the inode of each file that `has` last found intact.

    def path_of(self, entry: Entry) -> str:
        """Return where a file is or would be stored. Use `verified_path` to read it."""
        suffix = "x" if entry.kind == "executable" else ""  # Hard links share their mode, so each mode needs a copy.
        return f"{self._objects}/{entry.content[:2]}/{entry.content[2:]}{suffix}"

    def has(self, entry: Entry) -> bool:
        """Say whether a file is stored with the right size, time and mode. It is not read."""
        try:
            status = os.lstat(self.path_of(entry))
        except FileNotFoundError:
            return False
        found = (status.st_size, status.st_mtime_ns, stat.S_IMODE(status.st_mode))
        is_intact = found == (entry.size, STORED_MTIME_NS, entry.mode)
        self.inodes[entry] = status.st_ino if is_intact else None
        return is_intact

    def verified_path(self, entry: Entry) -> str:
        """Return the path of a stored file that is about to be used, or raise DamagedCache.

        The file is checked against its digest once in each process, since disks damage files unnoticed. A later run
        in that process, as under `build --watch`, reads it again only if its status has changed.
        """
        path = self.path_of(entry)
        if entry not in self._verified:
            version = _settled_version(path, entry)
            if version not in _verified_versions:
                was_damaged = self.evict_if_damaged(entry)
                if was_damaged:
                    raise DamagedCache
                if version:
                    _verified_versions.add(version)
            self._verified.add(entry)
        return path

    def read_ahead(self, tree: Tree) -> None:
        """Verify a tree's large files in parallel, which `verified_path` would otherwise do one by one."""
        large = {entry for entry in tree.values() if entry.is_file and entry.size > _CHUNK} - self._verified
        largest_first = sorted(filter(self.has, large), key=lambda entry: -entry.size)
        with ThreadPoolExecutor(_READERS) as pool:
            list(pool.map(self.verified_path, largest_first))  # Taking the answers raises any error.

    def read(self, entry: Entry) -> bytes:
        return Path(self.verified_path(entry)).read_bytes()

    def evict_if_damaged(self, entry: Entry) -> bool:
        """Read a stored file in full, and remove it if it no longer has its digest. Return whether it was removed."""
        path = Path(self.path_of(entry))
        if not is_digest(entry.content) or not path.exists() or digest_file(path) == entry.content:
            return False
        discard_damaged(path)
        self._complete_trees.clear()
        return True

    def add_bytes(self, data: bytes, *, executable: bool = False) -> Entry:
        entry = Entry("executable" if executable else "file", digest_bytes(data), len(data))
        if not self.has(entry):
            with self._new_file() as path:
                with open(path, "wb") as stream:
                    stream.write(data)
                self._commit(path, entry)
        return entry

    def add_stream(self, read: Callable[[int], bytes], *, executable: bool = False, size: int = sys.maxsize) -> Entry:
        """Store the bytes that `read` gives as one file, and return its entry. No more than `size` bytes are read."""
        chunks = _read_chunks(read, size)
        first = next(chunks, b"")
        second = next(chunks, b"")
        if not second:  # A small file is hashed in memory, and is not written if the store has it.
            return self.add_bytes(first, executable=executable)
        digest = hashlib.sha256()
        with self._new_file() as path:
            with open(path, "wb") as stream:
                for chunk in itertools.chain([first, second], chunks):
                    digest.update(chunk)
                    stream.write(chunk)
                entry = Entry("executable" if executable else "file", digest.hexdigest(), stream.tell())
            if not self.has(entry):
                self._commit(path, entry)
        return entry

    def add_file(self, path: str | Path) -> Entry:
        with open(path, "rb") as stream:
            executable = bool(os.fstat(stream.fileno()).st_mode & stat.S_IXUSR)
            return self.add_stream(stream.read, executable=executable)

    def move_in(self, path: Path) -> Entry:
        """Store a file of one of the store's scratch folders by moving it, which spares a copy."""
        entry = entry_at(path)
        if not self.has(entry):
            self._commit(str(path), entry)
        return entry

    @contextlib.contextmanager
    def _new_file(self) -> Iterator[str]:
        """Yield a temporary path, and afterwards remove the file unless it was committed."""
        path = f"{self._temporary}/{uuid.uuid4().hex}"
        try:
            yield path
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)

    def _commit(self, temporary: str, entry: Entry) -> None:
        """Give a finished temporary file its mode and the fixed time, and move it into the store."""
        os.chmod(temporary, entry.mode)
        os.utime(temporary, ns=(STORED_MTIME_NS, STORED_MTIME_NS))
        final = self.path_of(entry)
        self._verified.add(entry)
        try:
            os.replace(temporary, final)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(final), exist_ok=True)
            os.replace(temporary, final)

    def place(self, entry: Entry, path: str, *, link: bool = False) -> None:
        """Create the file or symbolic link of an entry at `path`.

        With `link`, a file is a hard link into the store if possible. That is only for places that nothing writes to.
        """
        if entry.kind == "link":
            os.symlink(entry.content, path)
        elif entry.is_file:
            stored = self.verified_path(entry)
            if link:
                _link_or_copy(stored, path, entry.mode)
            else:
                copy_file(stored, path, entry.mode)

    def add_tree(self, tree: Tree) -> str:
        """Store a tree's listing, and return its digest. Its files are not added."""
        return self.add_bytes(trees.encode(tree)).content

    def listing(self, digest: str) -> Tree | None:
        """Return a tree whether or not its files are still here, or None if its listing is absent or damaged."""
        try:
            data = Path(self.path_of(Entry("file", digest))).read_bytes()
        except FileNotFoundError:
            return None
        if digest_bytes(data) != digest:
            self.evict_if_damaged(Entry("file", digest))
            return None
        return _decoded(digest, data)

    def has_tree(self, digest: str) -> bool:
        """Say whether the store holds a tree's listing and all its files."""
        if digest not in self._complete_trees:
            tree = self.listing(digest)
            if tree is None or not all(self.has(entry) for entry in tree.values() if entry.is_file):
                return False
            self._complete_trees.add(digest)
        return True

    def tree(self, digest: str) -> Tree:
        """Return a tree that must be in the store, and raise an error if its listing is gone."""
        tree = self.listing(digest)
        if tree is None:
            raise RockbuildError(
                "store-damaged",
                f"a list of files, {digest[:12]}, vanished from the cache",
                hint="run the same command again",
            )
        return tree
