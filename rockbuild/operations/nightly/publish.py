"""The last stage of a night: publish what the families' jobs have staged, and remove what has expired.

Each step can be repeated, so a publisher that was killed is put right by the next.
"""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.processes import Supervisor
from rockbuild.operations.nightly.job import recording_errors
from rockbuild.operations.nightly.options import FamilyResult, NightlyReport
from rockbuild.operations.package import update_checksums
from rockbuild.package.nightlies.index import Entry, refuse_foreign_index, write_index
from rockbuild.package.nightlies.install_folder import InstallFolder
from rockbuild.package.nightlies.nights import OpenNights
from rockbuild.package.nightlies.package_indexes import require_programs
from rockbuild.package.nightlies.records import FAILED_SUFFIX, RECORD, REPORT, Family, Night, Nightly
from rockbuild.package.nightlies.repository import NightlyRepository, refuse_foreign_links
from rockbuild.package.nightlies.storage import Storage, record_bytes
from rockbuild.package.nightlies.tools import GpgKey

_NO_REPORT = "its build job did not report: it was killed, has not started, or is still running"


def check_output(storage: Storage, families: Sequence[Family], *, has_key: bool) -> None:
    """Fail if publishing these families would replace someone else's file, or take a signature away.

    It needs no lock, since a publisher's own files never look like a stranger's.
    """
    refuse_foreign_index(storage)
    refuse_foreign_links(storage, [family.label for family in families])
    for family in families:
        InstallFolder(storage, family.label).check(has_key=has_key)


@dataclass(frozen=True)
class Publisher:
    """Publishes nights to one storage."""

    storage: Storage
    supervisor: Supervisor
    key: GpgKey | None
    keep_days: int

    def check(self, families: Sequence[Family], formats: Collection[str]) -> None:
        """Fail now if this machine could not publish these families."""
        require_programs(formats)
        if self.key:
            self.key.check()
            folders = (InstallFolder(self.storage, family.label) for family in families)
            if {"deb", "rpm"}.isdisjoint(formats) and not any(each.has_signable_repository() for each in folders):
                message = "--gpg-key signs apt and dnf repositories, and this nightly has neither debs nor rpms"
                raise UsageError(
                    "usage", message, hint="drop --gpg-key, or make the nightly with --format deb or --format rpm"
                )
        self._check_output(families)

    def _check_output(self, families: Sequence[Family]) -> None:
        """Fail if publishing would replace someone else's file, or break the signatures that subscribers check."""
        check_output(self.storage, families, has_key=self.key is not None)
        if self.key:
            for family in families:
                InstallFolder(self.storage, family.label).refuse_another_key(self.key)

    def _oldest_kept_date(self, night: Night) -> str:
        """Return the date before which nightlies expire. A night that is dated in the future counts as today's."""
        today = datetime.datetime.now(datetime.UTC).date()
        newest_day = min(datetime.datetime.strptime(night.date, "%Y%m%d").date(), today)
        return f"{newest_day - datetime.timedelta(self.keep_days - 1):%Y%m%d}"

    def publish(self, report: NightlyReport) -> None:
        """Publish the report's night, and enter in the report what became of each family."""
        night = report.night
        oldest_kept_date = self._oldest_kept_date(night)
        with self.storage.locked():
            self._check_output(night.families)
            repository = NightlyRepository(self.storage)
            for result in report.families.values():
                with recording_errors(report.errors):
                    self._add_family(repository, report, result)
                with recording_errors(report.errors):
                    report.expired += self._offer_family(repository, result, oldest_kept_date)

            def is_kept(entry: Entry) -> bool:
                is_superseded = entry.date < oldest_kept_date or entry.version == night.version
                return not (entry.family in report.families and is_superseded)

            unchanged = [
                Entry(label, night.date, night.version, "unchanged", f"the same as {result.previous}")
                for label, result in report.families.items()
                if result.result == "unchanged"
            ]
            write_index(repository, unchanged, is_kept)
            # Nothing refers to the expired nightlies any more.
            for name in report.expired:
                repository.remove(name)
            OpenNights(self.storage).expire(report.families, oldest_kept_date)

    def _add_family(self, repository: NightlyRepository, report: NightlyReport, result: FamilyResult) -> None:
        """Move what a family's job has staged into view. If there is nothing, publish that the job is missing."""
        nights = OpenNights(self.storage)
        family = result.family
        was_failure_shown = result.result in ("failed", "missing")
        result.result = "missing"
        job = nights.report(report.night, family)
        nightly = repository.get(family.folder)
        if job:
            result.previous = job.previous
        if job and not nightly:
            if job.nightly is None:
                result.result = "unchanged"
                return
            if nights.is_staged(job):
                repository.add(job.nightly, job.staged)
            nightly = repository.get(job.nightly.name)
        if job and job.staged:
            self.storage.discard(job.staged)
        nightly = nightly or self._add_missing(repository, report.night, family)
        result.folder = self.storage.address(nightly.name)
        result.lock = f"{result.folder}/{nightly.lock}" if nightly.lock else None
        if nightly.ok:
            result.result = "published"
            result.is_latest = repository.good(family.label)[0] == nightly
            return
        result.result = "failed" if nightly.reported else "missing"
        if not was_failure_shown:
            hint = (
                f"its report is in {result.folder}; run --stage build for this family again, and then --stage publish"
            )
            report.errors.append(RockbuildError("family", f"{family.label}: {nightly.summary}", hint=hint))

    def _add_missing(self, repository: NightlyRepository, night: Night, family: Family) -> Nightly:
        name = family.folder + FAILED_SUFFIX
        nightly = Nightly(
            name, night.date, False, family.targets, "", "", "", summary=_NO_REPORT, family=family.name, reported=False
        )
        staged = OpenNights(self.storage).new_staging_name(night, family)
        with self.storage.filling(staged) as folder:
            (folder / REPORT).write_text(f"{family.label}: {_NO_REPORT}\n")
            update_checksums(folder, [REPORT])
            (folder / RECORD).write_bytes(record_bytes(nightly))
        repository.add(nightly, staged)
        return nightly

    def _offer_family(self, repository: NightlyRepository, result: FamilyResult, oldest_kept_date: str) -> list[str]:
        """Bring a family's links and repositories up to date, and return the nightlies that they no longer offer."""
        label = result.family.label
        repository.update_links(label)
        result.links = repository.link_names(label) if repository.good(label) else []
        expired = [] if result.result == "unchanged" else repository.take_out_expired(label, oldest_kept_date)
        InstallFolder(self.storage, label).update(repository, self.supervisor, self.key)
        return expired
