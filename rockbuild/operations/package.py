"""Write the tree in each package format for `package`, with its lockfile, SBOM, provenance and checksums."""

import importlib
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rockbuild.basics.digests import digest_bytes, digest_file
from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.isolation.host import HOST_LIBRARY_PREFIX
from rockbuild.config.locks import Lockfile, saved_lock
from rockbuild.dist.ownership import is_theirs
from rockbuild.dist.stack import read_stack
from rockbuild.engine.session import Session, opened
from rockbuild.model.buildroot_lock import LOCK_NAME, read_package_lock
from rockbuild.model.events import TREE, Listener, Notice, Phase
from rockbuild.model.settings import DEFAULT_EPOCH, Settings
from rockbuild.operations.shippable import shippable_tree
from rockbuild.package.formats import FORMATS, Format
from rockbuild.package.inputs import PackageInput, PackageOptions
from rockbuild.package.modulefiles import modulefiles
from rockbuild.package.provenance import provenance
from rockbuild.package.sanitizers import sanitizer_of
from rockbuild.package.sbom import sbom
from rockbuild.package.versions import nightly_day, release_time
from rockbuild.planner.plan import load_project
from rockbuild.sources.local import ignore_filter
from rockbuild.store.files import json_bytes, read_json, walk, write_atomically
from rockbuild.store.snapshot import entry_at
from rockbuild.store.tree import Entry

CHECKSUMS = "SHA256SUMS"
_CHECKSUM_LINE = re.compile(r"(?P<digest>[0-9a-f]{64})  (?P<name>.+)")


def package(
    settings: Settings, format_names: Sequence[str], options: PackageOptions, output: Path, listener: Listener
) -> list[Path]:
    """Package the build folder's tree into `output`, and return the files written.

    They appear only once all are complete, and other files in `output` stay.
    """
    if output.resolve().is_relative_to(settings.dist):
        raise UsageError("bad-path", f"--output {output} is inside the tree", hint="choose another folder")
    refuse_misplaced_options(format_names, options)
    _warn_of_idle_options(format_names, options, listener)
    formats: dict[str, Format] = {name: importlib.import_module(FORMATS[name]) for name in format_names}
    # These two fail early if there is no tree, or if the list of checksums is someone else's.
    read_stack(settings.dist)
    _read_checksums(output)
    with opened(load_project(settings), listener, holding=True) as session:
        shipped = shippable_tree(session, options, formats.values())
        shipped = _named_for_sanitizer(shipped)
        shipped = replace(shipped, epoch=_packaged_time(session, shipped))
        if any(HOST_LIBRARY_PREFIX in path for path in shipped.tree):
            message = "the tree bundles libraries of this host, and has neither their licence texts nor their versions"
            listener(Notice(message, "build in the sandbox, or with --system-libraries", warning=True))
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".rockbuild-", dir=output) as temporary:
            staging = Path(temporary).resolve()
            names = _write_all(session, shipped, formats, staging, output)
            _refuse_foreign_files(output, staging, names)
            _refuse_changing_shared_packages(shipped, output, staging, names)
            for name in names:
                (output / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(output / name)
        update_checksums(output, names)
    return [output / name for name in [*names, CHECKSUMS]]


def refuse_misplaced_options(format_names: Sequence[str], options: PackageOptions) -> None:
    """Fail if an option does not apply to the formats that are asked for."""
    if options.split and "tar" not in format_names:
        raise UsageError(
            "usage", "--split applies only to tarballs, and --format does not include tar", hint="add --format tar"
        )
    if options.contents != "all" and not {"tar", "oci"}.issuperset(format_names):
        hint = "package the other formats without it; debs and rpms have metapackages for this"
        raise UsageError("usage", "--contents applies only to tarballs and images", hint=hint)


def _warn_of_idle_options(format_names: Sequence[str], options: PackageOptions, listener: Listener) -> None:
    """Warn of options that change none of these formats. They are accepted, since every provenance repeats them."""
    for name, users in (("compression", ("tar", "deb")), ("revision", ("deb", "rpm"))):
        if getattr(options, name) != getattr(PackageOptions, name) and set(users).isdisjoint(format_names):
            listener(Notice(f"--{name} has no effect: it applies only to {' and '.join(users)}", warning=True))


def _named_for_sanitizer(shipped: PackageInput) -> PackageInput:
    """Put the tree's sanitizer into the name of its packages, if it has one, so that none replaces an ordinary one."""
    sanitizer = sanitizer_of(shipped)
    name = shipped.options.name
    if sanitizer and sanitizer not in name.split("-"):
        name = f"{name}-{sanitizer}"
    return replace(shipped, sanitizer=sanitizer, options=replace(shipped.options, name=name))


def _packaged_time(session: Session, shipped: PackageInput) -> int:
    """Return the time that packaged files get: SOURCE_DATE_EPOCH if one was chosen, or else that of the release.

    A nightly also follows local folders, which change within a day, so it is as new as their newest file.
    """
    if shipped.epoch != DEFAULT_EPOCH:
        return shipped.epoch
    lockfile = _lockfile(session)
    times = [release_time(shipped.version, lockfile.date)]
    if nightly_day(shipped.version):
        pins = [pin for name, pin in lockfile.components.items() if name in shipped.components]
        for folder in filter(os.path.isdir, [source.path for pin in pins for source in pin.source if source.path]):
            files = walk(folder, ignore_filter(folder, session.folders))
            times += [int(status.st_mtime) for _, status in files if stat.S_ISREG(status.st_mode)]
    return max(times)


def _lockfile(session: Session) -> Lockfile:
    """Return the lockfile of the build folder's tree."""
    lockfile = saved_lock(session.folders)
    if not lockfile:
        hint = Hint("run ", Subcommand("build"), " again")
        raise RockbuildError("no-tree", "the lock file of the ROCm tree is missing from the build folder", hint=hint)
    return lockfile


def _write_all(
    session: Session, shipped: PackageInput, formats: Mapping[str, Format], staging: Path, output: Path
) -> list[str]:
    """Write the packages and the documents that describe them into `staging`, and return their names."""
    lockfile = _lockfile(session)
    lockfile_name = f"{shipped.stem}.lock"
    lockfile_content = lockfile.without_secrets().toml()
    package_lock = read_package_lock(staging / lockfile_name, lockfile.files[f"toolchain/{LOCK_NAME}"])
    documents = {
        lockfile_name: lockfile_content,
        f"{shipped.stem}.cdx.json": json_bytes(sbom(shipped, package_lock), indent=1),
        **modulefiles(shipped, output),
    }
    package_names: list[str] = []
    contents = "" if shipped.options.contents == "all" else f"-{shipped.options.contents}"
    for format_name, package_format in formats.items():
        session.listener(Phase(TREE, f"package as {format_name}"))
        written = package_format.write(session.run, shipped, staging)
        digests = {path.name: digest_file(path) for path in written}
        statement = provenance(shipped, format_name, digests, (lockfile_name, digest_bytes(lockfile_content)))
        documents[f"{shipped.stem}.{format_name}{contents}.provenance.json"] = json_bytes(statement, indent=1)
        package_names.extend(digests)
    for name, content in documents.items():
        write_atomically(staging / name, content)
    return [*package_names, *sorted(documents)]


def _refuse_foreign_files(output: Path, staging: Path, names: Sequence[str]) -> None:
    """Refuse to replace a file, unless an earlier `package` wrote it or the new one has the same content."""
    checksums = _read_checksums(output)
    for name in names:
        if not os.path.lexists(output / name):
            continue
        as_listed = Entry("file", checksums.get(name, "?"))
        if is_theirs(output / name, as_listed, entry_at(staging / name)):
            message = f"{output / name} exists, and is not as rockbuild wrote it, so it is not replaced"
            raise UsageError("exists", message, hint="move it away, or choose another --output or --name")


def _refuse_changing_shared_packages(shipped: PackageInput, output: Path, staging: Path, names: Sequence[str]) -> None:
    """Refuse to change a package that belongs to other targets too, since their provenance has its digest."""
    checksums = _read_checksums(output)
    own_provenance = re.compile(rf"{re.escape(shipped.stem)}\.[\w-]+\.provenance\.json")
    for path in output.glob("*.provenance.json"):
        if own_provenance.fullmatch(path.name):
            continue
        described = {subject.get("name") for subject in read_json(path).get("subject", ())}
        for name in sorted(described.intersection(names)):
            if (output / name).exists() and checksums.get(name) != digest_file(staging / name):
                hint = "choose another --output, --name or --revision"
                raise UsageError("exists", f"{output / name} was made for other targets", hint=hint)


def _read_checksums(folder: Path) -> dict[str, str]:
    """Return the digest of each file that the folder's SHA256SUMS names. Refuse a list in another form."""
    path = folder / CHECKSUMS
    if not path.exists():
        return {}
    digests = {}
    for line in os.fsdecode(path.read_bytes()).splitlines():
        match = _CHECKSUM_LINE.fullmatch(line)
        if not match:
            hint = "move it, or choose another --output"
            raise UsageError("exists", f"{path} is not as rockbuild writes it", hint=hint)
        digests[match["name"]] = match["digest"]
    return digests


def update_checksums(folder: Path, names: Iterable[str]) -> None:
    """Enter the named files in the folder's SHA256SUMS.

    The lines of other files stay while those exist, so that one folder can collect several formats.
    """
    digests = {name: digest for name, digest in _read_checksums(folder).items() if (folder / name).is_file()}
    digests |= {name: digest_file(folder / name) for name in names}
    text = "".join(f"{digests[name]}  {name}\n" for name in sorted(digests))
    write_atomically(folder / CHECKSUMS, os.fsencode(text))
