"""This module downloads files by their checksums.

It tries the local cache, a bundle, the remote cache, mirrors, apt, the pin's own URLs, and then Debian's snapshots.
"""

import contextlib
import itertools
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rockbuild.basics.digests import digest_file
from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.basics.timers import every
from rockbuild.basics.urls import Unavailable, is_local, public_url, without_credentials
from rockbuild.model.bundle import file_member, member_of
from rockbuild.model.events import Notice, Transfer
from rockbuild.sources.apt import Apt, apt_is_usable
from rockbuild.sources.origins import FetchPolicy, PinnedFile
from rockbuild.sources.transfer import LONG_PATIENCE, SHORT_PATIENCE, UrlReader
from rockbuild.store.remote import RemoteCache
from rockbuild.store.run import Run

_CONNECTIONS = 6
_PROGRESS_SECONDS = 0.3

# This holds the files that are still missing. For each, it says which places were tried and why they failed.
Missing = dict[PinnedFile, dict[str, Unavailable]]


class ChecksumMismatch(Unavailable):
    """A place gave a file, but not the one that is pinned."""


class Downloader:
    """Downloads files into the store's `downloads` folder.

    Each `_try_` method asks one kind of place for the missing files. It removes from `missing` those that arrive, and
    notes there why the others did not.
    """

    def __init__(self, run: Run, policy: FetchPolicy, remote_cache: RemoteCache | None) -> None:
        self._store = run.store
        self._supervisor = run.supervisor
        self._listener = run.listener
        self._policy = policy
        self._remote_cache = remote_cache
        self._apt = Apt(run.store, run.supervisor)
        self._url_reader = UrlReader(run.supervisor, policy.snapshot_url)
        self._announced_servers: set[str] = set()
        self._connections = threading.Semaphore(_CONNECTIONS)

    def path_of(self, file: PinnedFile) -> Path:
        """Return where a file is once it has been fetched."""
        return self._store.root / "downloads" / file.sha256

    def fetch(self, files: Sequence[PinnedFile]) -> None:
        """Download those of the files that are absent or damaged, or raise an error that lists what was tried."""
        (self._store.root / "downloads").mkdir(exist_ok=True)
        missing: Missing = {file: {} for file in files if not self._is_present(file)}

        def mirror_urls(file: PinnedFile) -> list[str]:
            return [url for mirror in self._policy.mirrors for url in file.mirror_urls(mirror)]

        def upstream_urls(file: PinnedFile) -> list[str]:
            return file.upstream_urls(self._policy.snapshot_url)

        def urls_that_may_recover(file: PinnedFile) -> list[str]:
            return [url for url, error in missing[file].items() if error.transient]

        self._try_bundle(missing)
        self._try_remote_cache(missing)
        self._try_urls(missing, mirror_urls, SHORT_PATIENCE)
        if missing and not self._policy.offline and apt_is_usable():
            self._try_apt(missing)
        self._try_urls(missing, upstream_urls, SHORT_PATIENCE)
        self._try_urls(missing, urls_that_may_recover, LONG_PATIENCE)
        if missing:
            raise _download_error(missing, offline=self._policy.offline)

    def fetch_unpinned(self, url: str) -> str:
        """Download a file whose checksum is not known yet, and return that checksum."""
        shown = public_url(url)
        if self._policy.offline and not is_local(url):
            raise RockbuildError("offline", f"cannot download {shown} with --offline", hint="drop --offline")
        with self._store.scratch() as folder:
            try:
                self._url_reader.download(url, folder / "file", LONG_PATIENCE, lambda done, total: None)
            except Unavailable as error:
                raise RockbuildError("download", f"cannot download {shown}: {error}", hint="check the URL") from None
            file = PinnedFile(digest_file(folder / "file"), (url,))
            self.path_of(file).parent.mkdir(exist_ok=True)
            self._accept(file, folder / "file")
        return file.sha256

    def _is_present(self, file: PinnedFile) -> bool:
        path = self.path_of(file)
        return path.exists() and digest_file(path) == file.sha256

    def _try_bundle(self, missing: Missing) -> None:
        bundle = self._policy.bundle
        if not bundle:
            return
        for file in list(missing):
            with member_of(bundle, file_member(file.sha256)) as member, self._store.scratch() as folder:
                if member is None:
                    missing[file][str(bundle)] = Unavailable("it does not hold the file")
                    continue
                with (folder / "file").open("wb") as copy:
                    shutil.copyfileobj(member, copy)
                if digest_file(folder / "file") == file.sha256:
                    (folder / "file").replace(self.path_of(file))
                    del missing[file]
                else:
                    missing[file][str(bundle)] = ChecksumMismatch("wrong checksum")

    def _try_remote_cache(self, missing: Missing) -> None:
        remote_cache = self._remote_cache
        if not remote_cache:
            return

        def try_file(file: PinnedFile) -> None:
            with self._store.scratch() as folder:
                arrived = remote_cache.get_file(file.sha256, folder / "file")
                if arrived:
                    (folder / "file").replace(self.path_of(file))
                    del missing[file]

        _in_parallel(try_file, list(missing))

    def _try_urls(self, missing: Missing, urls_of: Callable[[PinnedFile], list[str]], patience: float) -> None:
        def try_file(file: PinnedFile) -> None:
            urls = [url for url in urls_of(file) if is_local(url) or not self._policy.offline]
            if not urls:
                return
            with self._connections, self._store.locked(f"download-{file.sha256}", self._supervisor.check):
                # Another thread or process may have fetched it while this one waited.
                if self._is_present(file):
                    del missing[file]
                    return
                for url in urls:
                    if url in missing[file] and patience == LONG_PATIENCE:
                        self._announce_wait(url, missing[file][url])
                    try:
                        self._download(file, url, patience)
                    except Unavailable as error:
                        missing[file][url] = error
                        self._listener(Transfer(file.name, 0, None, finished=True))
                    else:
                        del missing[file]
                        return

        _in_parallel(try_file, list(missing))

    def _download(self, file: PinnedFile, url: str, patience: float) -> None:
        """Download a file from one URL, continuing any earlier attempt. Raise Unavailable if that fails."""
        partial = self.path_of(file).with_suffix(".partial")

        def report(done: int, total: int | None) -> None:
            self._listener(Transfer(file.name, done, total))

        # Bytes left by an earlier attempt may be another server's, so a mismatch then earns one fresh start.
        is_resuming = partial.exists() and partial.stat().st_size > 0
        for _ in range(2 if is_resuming else 1):
            self._url_reader.download(url, partial, patience, report)
            checksum = digest_file(partial)
            if checksum == file.sha256:
                self._accept(file, partial)
                return
            partial.unlink()
        raise ChecksumMismatch(f"wrong checksum: its SHA-256 is {checksum}")

    def _announce_wait(self, url: str, error: Unavailable) -> None:
        """Tell the user that a failing server is being waited for, once for each server."""
        server = "/".join(public_url(url).split("/")[:3])
        if server not in self._announced_servers:
            self._announced_servers.add(server)
            minutes = LONG_PATIENCE / 60
            self._listener(Notice(f"{server} is failing ({error}); trying again for up to {minutes:.0f} minutes"))

    def _accept(self, file: PinnedFile, verified: Path) -> None:
        """Move a verified download to its place, and report that it has finished."""
        size = verified.stat().st_size
        verified.replace(self.path_of(file))
        self._listener(Transfer(file.name, size, size, finished=True))

    def _try_apt(self, missing: Missing) -> None:
        def index_of(file: PinnedFile) -> tuple[str, bool]:
            assert file.debian
            return file.debian.suite, file.debian.is_binary

        from_debian = sorted((file for file in missing if file.debian), key=index_of)
        for (suite, binary), files in itertools.groupby(from_debian, key=index_of):
            self._try_apt_index(missing, list(files), suite, binary)

    def _try_apt_index(self, missing: Missing, files: list[PinnedFile], suite: str, binary: bool) -> None:
        """Ask apt in one call for files that are all binary packages, or all sources, of one suite."""
        versions = [f"{file.debian.package}={file.debian.version}" for file in files if file.debian]
        label = files[0].name if len(files) == 1 else f"{len(files)} packages of {suite} ({files[0].name}, ...)"
        total_size = sum(file.size or 0 for file in files) or None
        with self._store.scratch() as folder:
            with self._reporting_growth(folder, label, total_size):
                try:
                    problem = self._apt.download(suite, binary, versions, folder)
                except Unavailable as error:
                    problem = str(error)
            delivered = {digest_file(path): path for path in folder.iterdir() if path.is_file()}
            for file in files:
                if file.sha256 in delivered:
                    delivered[file.sha256].replace(self.path_of(file))
                    del missing[file]
                else:
                    missing[file]["apt"] = Unavailable(without_credentials(problem))

    @contextlib.contextmanager
    def _reporting_growth(self, folder: Path, label: str, total: int | None) -> Iterator[None]:
        """Report a folder's size as the progress of a download, because apt reports only to a terminal."""

        def size() -> int:
            return sum(path.stat().st_size for path in folder.iterdir())

        def report() -> None:
            with contextlib.suppress(FileNotFoundError):
                self._listener(Transfer(label, size(), total))

        try:
            with every(_PROGRESS_SECONDS, report):
                yield
        finally:
            self._listener(Transfer(label, size(), total, finished=True))


def _in_parallel(action: Callable[[PinnedFile], None], files: list[PinnedFile]) -> None:
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        list(pool.map(action, files))  # Reading the results raises the first error.


def _download_error(missing: Missing, *, offline: bool) -> RockbuildError:
    """Return the error for the missing files. It explains the first of them, and counts the others."""
    file, errors = next(iter(missing.items()))
    details = [f"{public_url(place)}: {error}" for place, error in errors.items()]
    name = file.name + (f" and {len(missing) - 1} more" if len(missing) > 1 else "")
    if any(isinstance(error, ChecksumMismatch) for error in errors.values()):
        hint = "if the file was meant to change, update sha256 in the manifest; otherwise do not trust that server"
        message = f"{name} does not have the pinned SHA-256 checksum {file.sha256}"
        return RockbuildError("checksum", message, hint=hint, details=details)
    if offline:
        hint = Hint("run ", Subcommand("fetch"), " with a network first, or give a folder that has it as --mirror")
        message = f"{name} is not in the cache, and --offline is set"
        return RockbuildError("offline", message, hint=hint, details=details)
    hint = "check the network and any proxy, or give a --mirror that has the file"
    if file.debian:
        hint = (
            "any Debian mirror that still has this version will do: add --mirror https://MIRROR/debian, which "
            "the build folder remembers. Finished downloads are kept"
        )
    return RockbuildError("download", f"cannot download {name}", hint=hint, details=details)
