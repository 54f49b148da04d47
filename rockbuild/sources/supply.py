"""What every kind of source draws on: trees that are each made once, and archives as trees."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rockbuild.basics.errors import RockbuildError
from rockbuild.model.buildroot_lock import Lock
from rockbuild.model.folders import Folders
from rockbuild.sources import archives
from rockbuild.sources.downloader import Downloader
from rockbuild.sources.origins import Access, RemoteFile
from rockbuild.store.remote import SharedCache
from rockbuild.store.run import Run
from rockbuild.store.store import ANYONE
from rockbuild.store.tree import Tree

Subject = TypeVar("Subject")


class Supply:
    def __init__(self, run: Run, lock: Lock, folders: Folders, access: Access, shared: SharedCache | None) -> None:
        self.run, self.store, self.lock, self.folders, self.access = run, run.store, lock, folders, access
        self.downloader = Downloader(run, access, shared)
        self._unpackers = min(run.jobs, 8)
        self._unpacking = threading.Semaphore(self._unpackers)
        self._making: dict[tuple[str, str], threading.Lock] = {}

    def recalled(self, topic: str, subject: object) -> str | None:
        """Only a whole source can have come from a remote cache, and one that does not say may have."""
        fact = self.store.recall(topic, subject)
        return fact.get("tree") if topic != "sources" or self.store.believes(fact.get("believed", ANYONE)) else None

    def stored(self, topic: str, subject: object) -> str | None:
        digest = self.recalled(topic, subject)
        return digest if digest and self.store.has_tree(digest) else None

    def keep(self, topic: str, subject: object, tree: Tree, **facts: object) -> str:
        digest = self.store.add_tree(tree)
        self.store.remember(topic, subject, {"tree": digest, **facts})
        return digest

    def once(
        self, topic: str, subjects: Sequence[Subject], make: Callable[[list[Subject]], Iterable[str]]
    ) -> list[str]:
        """The digest of each subject's tree. `make` must `keep` those that the store lacks."""
        with contextlib.ExitStack() as held:
            for name in sorted(set(map(repr, subjects))):  # in one order, or two threads could wait for each other
                held.enter_context(self._making.setdefault((topic, name), threading.Lock()))
            found = [self.stored(topic, subject) for subject in subjects]
            absent = [subject for subject, digest in zip(subjects, found, strict=True) if not digest]
            made = iter(list(make(absent)) if absent else ())
            return [digest or next(made) for digest in found]

    def unpacked(self, files: Sequence[RemoteFile]) -> list[Tree]:
        """They are downloaded together, since apt is much quicker with one call."""
        largest_first = {file.sha256: file for file in sorted(files, key=lambda file: -(file.size or 0))}

        def unpack(checksums: list[str]) -> Iterator[str]:
            absent = [largest_first[checksum] for checksum in checksums]
            self.downloader.fetch(absent)
            with ThreadPoolExecutor(self._unpackers) as pool:
                yield from pool.map(self._unpack, absent)

        digests = dict(zip(largest_first, self.once("archives", list(largest_first), unpack), strict=True))
        return [self.store.tree(digests[file.sha256]) for file in files]

    def _unpack(self, file: RemoteFile) -> str:
        path = self.downloader.path_of(file)
        with self._unpacking:
            tree = archives.unpack(self.store, path, file.name, self.run.supervisor.check)
        if not tree:
            hint = "check that this is the archive you meant"
            raise RockbuildError("bad-archive", f"{file.name} is empty", hint=hint)
        return self.keep("archives", file.sha256, tree, deb=archives.is_deb(path))
