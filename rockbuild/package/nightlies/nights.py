"""Hand a night from one stage to the next, through a hidden folder of the storage.

The resolve stage opens a night with its lockfile. Each family's job stages its files in a folder of its own, and then
writes its report. So a job that is killed, or runs twice at once, spoils nothing.
"""

import os
from collections.abc import Collection
from dataclasses import replace

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.package.nightlies.records import FAILED_SUFFIX, STATE_FOLDER, Family, JobReport, Night
from rockbuild.package.nightlies.repository import NightlyRepository
from rockbuild.package.nightlies.storage import Storage, read_record, record_bytes

_FOLDER = f"{STATE_FOLDER}/open"
_LAST_RESOLVED = f"{STATE_FOLDER}/last-resolved"


class OpenNights:
    """The nights that jobs may still build. Each reserves its version and the names of its nightlies."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def all(self) -> list[Night]:
        """Return the open nights, newest first."""
        ids = self.storage.children(_FOLDER)
        nights = (read_record(self.storage, f"{_FOLDER}/{id}/plan.json", Night) for id in ids)
        return sorted(filter(None, nights), key=lambda night: night.order, reverse=True)

    def find(self, id: str | None) -> Night:
        """Return the night with this ID, or for None the one that was resolved last."""
        nights = self.all()
        wanted = (self.storage.read(_LAST_RESOLVED) or b"").decode(errors="replace") if id is None else id
        for night in nights:
            if night.id == wanted:
                return night
        hint: str = Hint(Subcommand("nightly --stage resolve"), " must run first, with the same --output")
        if id:
            hint = suggest(id, [night.id for night in nights], hint)
        what = "no nightly" if id is None else f'no nightly "{id}"'
        raise UsageError("no-night", f"{what} has been resolved in {self.storage.address('')}", hint=hint)

    def mark_as_last(self, night: Night) -> None:
        """Make this the night of the stages that name none. Versions do not tell which night was resolved last."""
        self.storage.write(_LAST_RESOLVED, night.id.encode())

    def open(self, wanted: Night, lockfile: bytes | None) -> Night:
        """Give a night a free version and its folders, and store it. The caller holds the storage's lock.

        `wanted` has the first version to try, and as its ID a digest of what it builds. A second night on one day is a
        post-release of the first, since what is published never changes. An equal night of which nothing good is
        published yet is opened again.
        """
        repository = NightlyRepository(self.storage)
        open_nights = self.all()
        others = [night for night in open_nights if not night.id.endswith(wanted.id)]
        owners = {nightly.name: nightly.label for nightly in repository.all()}
        owners |= {family.folder: family.label for night in others for family in night.families}
        version = self._free_version(wanted, owners)
        id = f"{version}-{wanted.id}"
        for night in open_nights:
            if night.id == id:
                return night
        families = [replace(each, folder=_folder_for(each, version, repository, owners)) for each in wanted.families]
        night = replace(wanted, id=id, version=version, families=families)
        if lockfile:
            self.storage.write(self.lockfile_name(night), lockfile)
        self.storage.write(f"{_FOLDER}/{id}/plan.json", record_bytes(night))
        return night

    def _free_version(self, wanted: Night, owners: dict[str, str]) -> str:
        """Return the first version that none of a night's families has yet. `owners` has the family of each name."""
        labels = {family.label for family in wanted.families}

        def is_taken(name: str) -> bool:
            return owners[name] in labels if name in owners else self.storage.exists(name)

        version = wanted.version
        post_release = 0
        while is_taken(version) or any(is_taken(f"{version}-{label}") for label in labels):
            post_release += 1
            version = f"{wanted.version}.post{post_release}"
        return version

    def close(self, id: str) -> None:
        """Remove a night with its reports, and all that it has staged and not published."""
        self.storage.delete(f"{_FOLDER}/{id}/plan.json")
        self.storage.discard(f"{_FOLDER}/{id}")

    def expire(self, labels: Collection[str], oldest_kept_date: str) -> None:
        """Close the old nights that have one of these families."""
        for night in self.all():
            if night.date < oldest_kept_date and any(family.label in labels for family in night.families):
                self.close(night.id)

    def lockfile_name(self, night: Night) -> str:
        return f"{_FOLDER}/{night.id}/night.lock"

    def new_staging_name(self, night: Night, family: Family) -> str:
        return f"{_FOLDER}/{night.id}/{family.label}-{os.urandom(8).hex()}"

    def save_report(self, night: Night, family: Family, report: JobReport) -> None:
        self.storage.write(_report_name(night, family, good=report.is_good), record_bytes(report))

    def withdraw(self, night: Night, family: Family, report: JobReport) -> None:
        """Remove a family's good report and its files, so that they do not hide the result of a new job."""
        with self.storage.locked():  # A publisher may be moving the files.
            self.storage.delete(_report_name(night, family, good=True))
            if report.staged:
                self.storage.discard(report.staged)

    def report(self, night: Night, family: Family) -> JobReport | None:
        """Return what a family's jobs have reported. A good report outranks a failed one, whichever came first."""
        good = read_record(self.storage, _report_name(night, family, good=True), JobReport)
        return good or read_record(self.storage, _report_name(night, family, good=False), JobReport)

    def is_staged(self, report: JobReport) -> bool:
        """Return whether all files of a report's nightly are waiting to be published."""
        return bool(report.files) and self.storage.files(report.staged) == report.files


def _report_name(night: Night, family: Family, *, good: bool) -> str:
    return f"{_FOLDER}/{night.id}/{family.label}{'' if good else FAILED_SUFFIX}.json"


def _folder_for(family: Family, version: str, repository: NightlyRepository, owners: dict[str, str]) -> str:
    """Return the name of a family's nightly. `owners` has the label of the family to which each name belongs.

    The name ends in the targets, unless they came from --targets and are the first that were published here.
    """
    of_others = {name for name, label in owners.items() if label != family.label}
    latest = repository.behind_link("latest")
    is_first = latest.label == family.label if latest else not of_others
    if is_first and not family.name and of_others.isdisjoint([version, version + FAILED_SUFFIX]):
        return version
    return f"{version}-{family.label}"
