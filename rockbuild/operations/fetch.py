"""Get sources into the cache for `fetch`, and write them to an offline bundle for a machine with no network."""

import io
import os
import tarfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import IO

from rockbuild.basics.digests import digest_file
from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.config.locks import Lockfile, make_lockfile
from rockbuild.engine.inputs import FETCHERS, packages_to_fetch, patched_source
from rockbuild.engine.session import Session, opened
from rockbuild.model.bundle import LOCK_MEMBER, file_member, is_bundle
from rockbuild.model.events import Listener
from rockbuild.model.settings import DEFAULT_EPOCH, Settings
from rockbuild.package.formats.tar import write_tree
from rockbuild.planner.plan import load_project, make_plan, profile_members
from rockbuild.planner.steps import Step
from rockbuild.sources.kinds import kind_of
from rockbuild.sources.origins import package_file
from rockbuild.sources.source_cache import SourceCache
from rockbuild.store.files import replacing

# This maps each component to its error, or to None if all went well.
Failures = dict[str, RockbuildError | None]


def fetch(settings: Settings, names: Sequence[str], listener: Listener) -> Failures:
    """Fetch everything that `build --offline` with the same settings needs."""
    project = load_project(settings)
    steps = make_plan(project, names, strict=False).steps
    with opened(project, listener) as session:
        return fetch_each(session, {name: partial(_fetch_step, session, step) for name, step in steps.items()})


def _fetch_step(session: Session, step: Step) -> None:
    """Fetch and patch a step's source, and fetch the Debian packages that it needs."""
    patched_source(session, step)
    session.fetcher.packages(packages_to_fetch(session, step))
    session.fetcher.postinst_scripts(session.builder.requested_isolation.packages_with_scripts(step))


def fetch_each(session: Session, tasks: Mapping[str, Callable[[], object]]) -> Failures:
    """Run a task for each component, several at a time. One that fails does not stop the others."""

    def attempt(name: str) -> RockbuildError | None:
        try:
            tasks[name]()
        except RockbuildError as error:
            return error.about(name)
        return None

    session.store.open_for_writing()
    pool = ThreadPoolExecutor(FETCHERS)
    try:
        errors = list(pool.map(attempt, tasks))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # An interrupted run must not wait for the downloads.
    return dict(zip(tasks, errors, strict=True))


def check_destination(settings: Settings, path: Path) -> None:
    """Refuse to write a bundle over another kind of file, or from a build folder that does not use its pins."""
    if path.exists() and not is_bundle(path):
        raise UsageError("exists", f"{path} exists, and is not a bundle", hint="choose another name")
    if settings.develop or settings.against:
        message = "a bundle holds only the manifest's own sources, but this build folder uses `develop` or --against"
        raise UsageError("usage", message, hint="stop those, or choose another --build-dir")


def write_bundle(settings: Settings, names: Sequence[str], path: Path, listener: Listener) -> None:
    """Write an offline bundle: a lockfile, and every download and git pack that building from it needs."""
    project = load_project(settings)
    plan = make_plan(project, names, strict=False)
    lockfile = make_lockfile(project, plan.named or profile_members(project), host=settings.host)
    with opened(project, listener, writing=True) as session, session.store.scratch() as scratch:
        source_cache = session.fetcher.source_cache
        downloads = {package_file(each) for step in plan.steps.values() for each in packages_to_fetch(session, step)}
        for step in plan.steps.values():
            for source in step.sources:
                downloads.update(kind_of(source).files(source, project.lock))
                kind_of(source).pack(source, source_cache, scratch)
            lockfile = _archive_local_folders(source_cache, step, lockfile, scratch)
        source_cache.downloader.fetch(list(downloads))
        members = {file_member(file.sha256): source_cache.downloader.path_of(file) for file in downloads}
        members |= {str(packed.relative_to(scratch)): packed for packed in scratch.glob("*/*")}

        with replacing(path) as temporary, tarfile.open(temporary, "w") as archive:
            _add_member(archive, LOCK_MEMBER, io.BytesIO(lockfile.without_secrets().toml()))
            for name in sorted(members):
                with members[name].open("rb") as stream:
                    _add_member(archive, name, stream)


def _archive_local_folders(source_cache: SourceCache, step: Step, lockfile: Lockfile, scratch: Path) -> Lockfile:
    """Archive a step's local source folders into `scratch`, since the other machine does not have them.

    Return a lockfile that pins the archives in their place.
    """
    sources = enumerate(lockfile.components[step.name].all_sources)
    local = [(index, source) for index, source in sources if source.path and Path(source.path) in step.local_folders]
    for number, (index, source) in enumerate(local):
        tree = kind_of(source).fetch(source, step, source_cache, keep=True)
        archive = scratch / f"{step.name}-{number}.tar"
        with archive.open("wb") as stream:
            write_tree(stream, tree, lambda _, entry: source_cache.store.verified_path(entry), "source", DEFAULT_EPOCH)
        sha256 = digest_file(archive)
        url = f"bundle://local/{archive.name}"
        os.renames(archive, scratch / file_member(sha256))
        lockfile = lockfile.with_source(step.name, index, path=None, url=(url,), sha256=sha256, strip=True)
    return lockfile


def _add_member(archive: tarfile.TarFile, name: str, stream: IO[bytes]) -> None:
    stream.seek(0, io.SEEK_END)
    info = tarfile.TarInfo(name)
    info.size = stream.tell()
    info.mtime = DEFAULT_EPOCH
    stream.seek(0)
    archive.addfile(info, stream)
