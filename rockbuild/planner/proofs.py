"""Tell whether a step's pin has ever been built and checked, from the verification file beside a manifest."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.model.buildroot_lock import PackageLock
from rockbuild.model.events import Notice
from rockbuild.model.proofs import VerificationRecord, read_verification_file, verification_file_path
from rockbuild.model.release import Release
from rockbuild.planner.steps import Step

_ORIGINS = {"url", "debian", "git", "branch"}  # Where a file comes from does not change it.


@dataclass(frozen=True)
class VerificationStatus:
    """Whether a component has been built and checked with the pin that it has now."""

    record: VerificationRecord | None
    evidence: str | None = None  # This says why there is no record, if a build was tried.


def pin_digest(step: Step, lock: PackageLock) -> str:
    """Return a digest of a step's sources and patches, by which a verification record names what was built."""
    sources = [source.model_dump(mode="json", exclude=_ORIGINS, exclude_defaults=True) for source in step.sources]
    packages = [lock.packages[name].sha256 for source in step.sources for name in source.packages]
    return digest_json([sources, packages, [file.digest for file in step.source_files + step.patches]])


def verification_statuses(release: Release, lock: PackageLock, steps: Iterable[Step]) -> dict[str, VerificationStatus]:
    """Return the status of each pinned step, going by the nearest manifest that has a verification file.

    A step that a still nearer manifest pins anew is left out, since it is the affair of that manifest's author.
    """
    nearer: set[Path] = set()
    for manifest in release.files:
        path = verification_file_path(manifest.path)
        if path.is_file():
            break
        nearer.add(manifest.path)
    else:
        return {}

    verified = read_verification_file(path)
    attempts = {release.lookup(spelling): evidence for spelling, evidence in verified.unproven.items()}
    statuses = {}
    for step in steps:
        if not step.is_pinned or _is_pinned_in(step, nearer):
            continue
        records = verified.prebuilt if step.prebuilt else verified.built
        record = records.get(step.name)
        if record is not None and record.pin == pin_digest(step, lock):
            statuses[step.name] = VerificationStatus(record)
        else:
            statuses[step.name] = VerificationStatus(None, attempts.get(step.name))
    return statuses


def _is_pinned_in(step: Step, manifests: set[Path]) -> bool:
    """Return whether one of these manifests gives the step's source, patches or prebuilt form."""
    return any(
        file.path in manifests and file.has("components", name, key)
        for file, name in step.component.pin_files
        for key in ("source", "patches", "prebuilt")
    )


def timed_records(release: Release) -> dict[str, VerificationRecord]:
    """Return the record of each component that was timed when it was built from source, whatever its pin is now."""
    records: dict[str, VerificationRecord] = {}
    for manifest in reversed(release.files):  # The nearest manifest comes last, and so wins.
        try:
            verified = read_verification_file(verification_file_path(manifest.path))
        except UsageError:  # `unverified_notices` reports a damaged file.
            return {}
        records |= {name: record for name, record in verified.built.items() if record.cpu_seconds is not None}
    return records


def unverified_notices(release: Release, lock: PackageLock, steps: Iterable[Step]) -> list[Notice]:
    """Return a warning that names the steps whose pins were never built and checked, if there are any."""
    try:
        statuses = verification_statuses(release, lock, steps)
    except UsageError as error:  # The verification file only informs, so a damaged one stops no build.
        return [Notice(str(error), error.hint, warning=True)]
    unverified = [name for name, status in statuses.items() if status.record is None]
    if not unverified:
        return []
    message = (
        "these components were never built and checked at their present version, "
        f"so they may fail: {', '.join(unverified)}"
    )
    return [Notice(message, Hint(Subcommand("list"), " shows how far each component was tested"), warning=True)]
