"""`fetch --bundle`: one file from which a build needs no network."""

import contextlib
import io
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from rockbuild.basics.digests import digest_file
from rockbuild.basics.errors import UsageError
from rockbuild.config.locks import LockDocument, lock_document, lock_text, sources_of
from rockbuild.engine.inputs import packages_to_fetch
from rockbuild.engine.session import Session, opened
from rockbuild.model.bundle import LOCK_MEMBER, file_member, is_bundle
from rockbuild.model.events import Listener
from rockbuild.model.settings import DEFAULT_EPOCH, Settings
from rockbuild.package.formats.tar import write_tree
from rockbuild.planner.plan import load_project, make_plan, profile_members
from rockbuild.planner.steps import Step
from rockbuild.sources.origins import package_file
from rockbuild.store.files import replacing


def check_destination(settings: Settings, path: Path) -> None:
    if path.exists() and not is_bundle(path):
        raise UsageError("exists", f"{path} exists, and is not a bundle", hint="choose another name")
    if settings.develop or settings.against:
        message = "a bundle holds pinned sources, and this folder uses `develop` or --against"
        raise UsageError("usage", message, hint="stop those, or choose another --build-dir")


def write_bundle(settings: Settings, names: Sequence[str], path: Path, listener: Listener) -> None:
    project = load_project(settings)
    plan = make_plan(project, names, strict=False)
    document = lock_document(project, plan.named or profile_members(project), host=settings.host)
    with opened(project, listener, writing=True) as session, contextlib.ExitStack() as stack:
        scratch = stack.enter_context(session.store.scratch())
        files = {package_file(each) for step in plan.steps.values() for each in packages_to_fetch(session, step)}
        files.update(file for step in plan.steps.values() for file in session.fetcher.remote_files(step))
        session.fetcher.downloader.fetch(list(files))
        members = {file_member(file.sha256): session.fetcher.downloader.path_of(file) for file in files}
        for step in plan.steps.values():
            members |= _archive_local_folders(session, step, document, scratch)
            for source in (each for each in step.sources if each.git):
                session.fetcher.read_commit(source, keep_packs=scratch)
        members |= {str(pack.relative_to(scratch)): pack for pack in scratch.glob("git/*")}

        with replacing(path) as temporary, tarfile.open(temporary, "w") as archive:
            _add(archive, LOCK_MEMBER, io.BytesIO(lock_text(document)))
            for name in sorted(members):
                with members[name].open("rb") as stream:
                    _add(archive, name, stream)


def _archive_local_folders(session: Session, step: Step, document: LockDocument, scratch: Path) -> dict[str, Path]:
    """The other machine has no such folder, so the lock gets an archive in its place."""
    members: dict[str, Path] = {}
    folders = {source.path for source in step.sources if source.path}
    for source in (each for each in sources_of(document["components"][step.name]) if each.get("path") in folders):
        tree = session.fetcher.local(step, Path(source.pop("path")))
        archive = scratch / f"{step.name}-{len(members)}.tar"
        with archive.open("wb") as stream:
            write_tree(stream, tree, lambda _, entry: session.store.sound(entry), "source", DEFAULT_EPOCH)
        source.update(url=[f"bundle://local/{archive.name}"], sha256=digest_file(archive), strip=True)
        members[file_member(source["sha256"])] = archive
    return members


def _add(archive: tarfile.TarFile, name: str, stream: IO[bytes]) -> None:
    info = tarfile.TarInfo(name)
    info.size, info.mtime = stream.seek(0, io.SEEK_END), DEFAULT_EPOCH
    stream.seek(0)
    archive.addfile(info, stream)
