"""From a step's pins to its source tree, doing each download and each unpacking once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.processes import Supervisor
from rockbuild.model.buildroot_lock import Lock, LockedPackage
from rockbuild.model.events import Listener
from rockbuild.model.schema import Source
from rockbuild.model.settings import Settings
from rockbuild.planner.steps import Step
from rockbuild.sources import archives
from rockbuild.sources.downloader import Downloader
from rockbuild.sources.layout import shaped
from rockbuild.sources.local import not_source, refuse_own_place
from rockbuild.sources.origins import RemoteFile, archive_file, package_file
from rockbuild.sources.repositories import Remote
from rockbuild.sources.system import stand_in
from rockbuild.store.folders import scan
from rockbuild.store.remote import SharedCache
from rockbuild.store.store import ANYONE, Store
from rockbuild.store.tree import Tree, normalised, tree_digest


def local_folders(step: Step) -> list[Path]:
    return [step.checkout] if step.checkout else [Path(source.path) for source in step.sources if source.path]


class Fetcher:
    def __init__(
        self,
        store: Store,
        lock: Lock,
        settings: Settings,
        supervisor: Supervisor,
        listener: Listener,
        shared: SharedCache | None,
        *,
        cores: int,
    ) -> None:
        self._store = store
        self._shared = shared
        self._lock = lock
        self._settings = settings
        self._supervisor = supervisor
        self.downloader = Downloader(store, settings, supervisor, listener, shared)
        self._unpackers = min(cores, 8)
        self._unpacking = threading.Semaphore(self._unpackers)
        self._claims: dict[object, Future[str]] = {}
        self._claims_lock = threading.Lock()

    def known_digest(self, step: Step) -> str | None:
        """The digest of the step's unpatched source, if it can be told without fetching."""
        if step.system:
            return tree_digest(stand_in(step))
        if not local_folders(step):
            return self._recalled("sources", self._identity(step)) or self._shared_digest(step)
        if step.checkout or all(source.path for source in step.sources):
            return tree_digest(self.assemble(step, keep=False))
        if all(source.path or self._is_unpacked(source) for source in step.sources):
            return tree_digest(self.assemble(step, keep=False))
        return None

    def source(self, step: Step) -> str:
        """The digest of the step's unpatched source, with all its files in the store."""
        if step.system or local_folders(step):
            return self._store.add_tree(self.assemble(step))
        return self._tree_once(
            "sources", self._identity(step), lambda: self.assemble(step), lambda: self._shared_tree(step)
        )

    def _shared_digest(self, step: Step) -> str | None:
        record = self._shared and self._shared.record("sources", digest_json(self._identity(step)))
        return record["tree"] if record else None

    def _shared_tree(self, step: Step) -> Tree | None:
        digest = self._shared_digest(step) if step.compiles else None
        arrived = digest and self._shared and self._shared.get_tree(digest, f"the source of {step.name}")
        return self._store.tree(digest) if digest and arrived else None

    def note_digest(self, step: Step, digest: str) -> None:
        """So that a result from the remote cache is found again without it."""
        if not step.system and not local_folders(step) and not self._recalled("sources", self._identity(step)):
            self._store.remember("sources", self._identity(step), {"tree": digest, "believed": self._store.vouchers})

    def share(self, step: Step, digest: str) -> None:
        """What is not compiled has its files in its result, so only its digest goes."""
        if self._shared and not local_folders(step) and (not step.compiles or self._shared.put_tree(digest)):
            self._shared.put_record("sources", digest_json(self._identity(step)), {"tree": digest})

    def packages(self, packages: Sequence[LockedPackage]) -> dict[str, Tree]:
        digests = self._archives([package_file(package) for package in packages])
        return {package.name: self._store.tree(digest) for package, digest in zip(packages, digests, strict=True)}

    def remote_files(self, step: Step) -> list[RemoteFile]:
        return [] if step.checkout else [file for source in step.sources for file in self._files_of(source)]

    def assemble(self, step: Step, *, keep: bool = True) -> Tree:
        """Without `keep`, local files are hashed but not stored."""
        if step.system:
            return stand_in(step)
        if step.checkout:
            return self.local(step, step.checkout, keep=keep)
        tree: Tree = {}
        for source in step.sources:
            if source.git and not source.commit:
                message = f'{step.name} tracks the branch "{source.branch}", and has no commit'
                hint = f"`rockbuild nightly` builds its newest commit, and `rockbuild pin {step.name} REF` fixes one"
                raise UsageError("missing-key", message, where=step.component.where("source"), hint=hint)
            fetched = self.local(step, Path(source.path), keep=keep) if source.path else self._remote(source)
            tree |= shaped(fetched, source)
        return normalised(tree, f"the source of {step.name}")

    def _identity(self, step: Step) -> object:
        """What decides the tree; where the files come from does not."""
        shape = {"commit", "submodules", "strip", "subdir", "exclude", "layout", "into"}
        return [
            [[file.sha256 for file in self._files_of(source)], source.model_dump(include=shape)]
            for source in step.sources
        ]

    def _files_of(self, source: Source) -> list[RemoteFile]:
        if source.sha256:
            return [archive_file(source)]
        return [package_file(self._lock.packages[name]) for name in source.packages]

    def _is_unpacked(self, source: Source) -> bool:
        if source.git:
            return self._stored("commits", (source.commit, source.submodules)) is not None
        return all(self._stored("archives", file.sha256) for file in self._files_of(source))

    def local(self, step: Step, folder: Path, *, keep: bool = True) -> Tree:
        if not folder.is_dir():
            where = None if step.checkout else step.component.where("source")
            hint = "a path counts from the folder of the manifest that names it"
            if step.checkout:
                hint = f"restore it, or run `rockbuild develop --stop {step.name}`"
            raise UsageError(
                "missing-file", f"the source of {step.name}, {folder}, is no folder", where=where, hint=hint
            )
        refuse_own_place(self._settings, folder)
        return scan(self._store, folder, keep=keep, remember=True, skip=not_source(str(folder), self._settings))

    def _remote(self, source: Source) -> Tree:
        if source.git:
            return self._store.tree(
                self._tree_once("commits", (source.commit, source.submodules), lambda: self.read_commit(source))
            )
        files = self._files_of(source)
        tree: Tree = {}
        for digest in self._archives(files):
            tree |= self._store.tree(digest)
        is_package = source.packages or self._store.recall("archives", source.sha256).get("deb")
        return archives.without_top_folder(tree) if source.strip and not is_package else tree

    def read_commit(self, source: Source, *, keep_packs: Path | None = None) -> Tree:
        assert source.git and source.commit
        remote = Remote(self._store, self._supervisor, self._settings, keep_packs)
        return remote.fetch_commit(source.git, source.commit, submodules=source.submodules)

    def _recalled(self, kind: str, subject: object) -> str | None:
        """Only a whole source can have come from a remote cache, and one that does not say may have."""
        fact = self._store.recall(kind, subject)
        return fact.get("tree") if kind != "sources" or self._store.believes(fact.get("believed", ANYONE)) else None

    def _stored(self, kind: str, subject: object) -> str | None:
        digest = self._recalled(kind, subject)
        return digest if digest and self._store.has_tree(digest) else None

    def _claim(self, subject: object) -> tuple[Future[str], bool]:
        """The future for `subject`, and whether the caller is the one who must complete it."""
        with self._claims_lock:
            first = subject not in self._claims
            return self._claims.setdefault(subject, Future()), first

    def _tree_once(
        self, kind: str, subject: object, make: Callable[[], Tree], take: Callable[[], Tree | None] = lambda: None
    ) -> str:
        """`take` gets it from the remote cache."""
        future, first = self._claim((kind, repr(subject)))
        if first:
            try:
                digest = self._stored(kind, subject)
                if digest is None:
                    digest = self._store.add_tree((taken := take()) or make())
                    self._store.remember(
                        kind, subject, {"tree": digest, "believed": self._store.vouchers if taken else []}
                    )
                future.set_result(digest)
            except BaseException as error:
                future.set_exception(error)
        return future.result()

    def _archives(self, files: Sequence[RemoteFile]) -> list[str]:
        """Tree digests of archives. They are downloaded together, since apt is much quicker with one call."""
        claims = {file: self._claim(file.sha256) for file in files}
        ours = {file: future for file, (future, first) in claims.items() if first}
        try:
            for file, future in ours.items():
                if digest := self._stored("archives", file.sha256):
                    future.set_result(digest)
            absent = sorted((file for file in ours if not ours[file].done()), key=lambda file: -(file.size or 0))
            if absent:
                self.downloader.fetch(absent)
                with ThreadPoolExecutor(self._unpackers) as pool:
                    for file, digest in zip(absent, pool.map(self._unpack, absent), strict=True):
                        ours[file].set_result(digest)
        except BaseException as error:
            for future in ours.values():
                if not future.done():
                    future.set_exception(error)
        return [claims[file][0].result() for file in files]

    def _unpack(self, file: RemoteFile) -> str:
        path = self.downloader.path_of(file)
        with self._unpacking:
            tree = archives.unpack(self._store, path, file.name, self._supervisor.check)
        if not tree:
            raise RockbuildError(
                "bad-archive", f"{file.name} is empty", hint="check that this is the archive you meant"
            )
        digest = self._store.add_tree(tree)
        self._store.remember("archives", file.sha256, {"tree": digest, "deb": archives.is_deb(path)})
        return digest
