"""The second stage of a night: build one family from the lock, and stage its packages or the logs of its failure."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import RockbuildError, UsageError, from_os_error
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.config.locks import Lockfile, settings_for_lock
from rockbuild.config.privacy import redactor_for
from rockbuild.engine.cache_status import action_for
from rockbuild.engine.session import Session
from rockbuild.model.events import Listener, Notice
from rockbuild.model.folders import Folders
from rockbuild.model.outcome import Outcome
from rockbuild.model.settings import Settings
from rockbuild.operations.build import build
from rockbuild.operations.gate import run_against_tree
from rockbuild.operations.nightly.changes import changes_since
from rockbuild.operations.nightly.locks import lockfile_for
from rockbuild.operations.nightly.options import FamilyResult
from rockbuild.operations.package import package, update_checksums
from rockbuild.package.junit import junit_report
from rockbuild.package.nightlies.nights import OpenNights
from rockbuild.package.nightlies.package_indexes import describe_packages
from rockbuild.package.nightlies.records import CHANGES, FAILED_SUFFIX, RECORD, REPORT, JobReport, Night, Nightly
from rockbuild.package.nightlies.repository import NightlyRepository
from rockbuild.package.nightlies.storage import Storage, record_bytes
from rockbuild.planner.plan import Plan, load_project, make_plan
from rockbuild.store.files import empty_folder

_GATE_LINES_SHOWN = 12


@contextlib.contextmanager
def recording_errors(errors: list[RockbuildError]) -> Iterator[None]:
    """Add an error of the block to a list, so that it is published and does not hold other families back."""
    try:
        yield
    except RockbuildError as error:
        errors.append(error)
    except OSError as error:
        errors.append(from_os_error(error))


class FamilyJob:
    """One family's nightly in the making. It keeps what is known so far, so that it can report after any failure."""

    def __init__(
        self, session: Session, storage: Storage, night: Night, result: FamilyResult, gate: Sequence[str]
    ) -> None:
        self._session = session
        self._storage = storage
        self._nights = OpenNights(storage)
        self._night = night
        self._result = result
        self._family = family = result.family
        self._gate = gate
        checks = [list(gate), session.settings.gpu, session.settings.launcher]
        self._checks = digest_json(checks) if any(checks) else ""
        self._build_dir = session.settings.build_dir / "nightly" / (family.label if family.name else "")
        good = NightlyRepository(storage).good(family.label)
        self._is_published = any(nightly.name == family.folder for nightly in good)
        self._previous = next((nightly for nightly in good if nightly.order < night.order), None)
        self._outcome = Outcome(Folders(self._build_dir, session.settings.cache_dir).dist)
        self._lockfile: Lockfile | None = None
        self._steps = family.members
        self._gate_log: Path | None = None
        # These become the digests `request` and `shape` of the Nightly.
        self._request = ""
        self._shape = ""
        result.previous = self._previous.name if self._previous else None

    @property
    def _keys(self) -> dict[str, str | None]:
        return {name: component.key for name, component in self._outcome.components.items()}

    def run(self, lockfile: Lockfile, jobs: int, listener: Listener) -> None:
        """Build the family from the night's lockfile and leave its report, unless an earlier job has succeeded."""
        earlier = self._nights.report(self._night, self._family)
        if self._is_done(earlier):
            listener(Notice(f"{self._family.folder} has been built already"))
            self._result.result = "built"
            return
        if earlier and earlier.is_good:
            self._nights.withdraw(self._night, self._family, earlier)
        self._lockfile = lockfile_for(lockfile, self._family.targets, self._family.members)
        build_settings = None
        errors: list[RockbuildError] = []
        with recording_errors(errors):
            build_settings = self._build(self._lockfile, jobs, listener)
        self._outcome.errors += errors
        self._result.outcome = self._outcome
        if self._outcome.ok and build_settings is None:
            self._nights.save_report(self._night, self._family, JobReport(self._result.previous))
            self._result.result = "unchanged"
        else:
            self._stage(build_settings)

    def _is_done(self, earlier: JobReport | None) -> bool:
        """Return whether an earlier job has built the family, and has passed the checks that this one asks for."""
        good = earlier if earlier and earlier.is_good else None
        is_checked = self._checks in ("", good and good.checks)
        if self._is_published and not is_checked:
            self._result.result = "published"
            self._result.folder = self._storage.address(self._family.folder)
            message = f"{self._family.folder} was published without this test command or these GPU checks"
            raise UsageError("usage", message, hint="run --stage resolve again, and then give them to --stage build")
        return self._is_published or bool(good and is_checked and self._nights.is_staged(good))

    def fail(self, outcome: Outcome, lockfile: Lockfile | None) -> None:
        """Leave a failure of the resolve stage as the family's report."""
        self._outcome = self._result.outcome = outcome
        self._lockfile = lockfile and lockfile_for(lockfile, self._family.targets, self._family.members)
        self._stage(None)

    def _build(self, lockfile: Lockfile, jobs: int, listener: Listener) -> Settings | None:
        """Build and run the gate. Return the build's settings, or None if it would repeat the last good nightly."""
        settings = self._session.settings
        build_settings = settings_for_lock(settings, lockfile, self._build_dir)
        build_settings = replace(build_settings, keep_going=True, verify=True, jobs=jobs)
        plan = make_plan(load_project(build_settings))
        self._steps = list(plan.steps)
        self._compute_digests(lockfile, plan)
        # The request's digest does not see edits to local folders or to the host's files, and a push is work to do.
        is_pinned = self._keys_hold_all_inputs and not any(step.local_folders for step in plan.steps.values())
        must_build = settings.push or not is_pinned
        if not must_build and self._previous and self._previous.request == self._request:
            return None
        self._outcome = build(build_settings, [], dependents=False, listener=listener)
        if self._built_the_same_again():
            return None
        if self._outcome.ok and self._gate:
            self._run_gate(build_settings)
        return build_settings

    def _compute_digests(self, lockfile: Lockfile, plan: Plan) -> None:
        """Set the digests by which this nightly is compared with the previous one."""
        settings = self._session.settings
        # The actions are incomplete before building, but they bring in the tools, and with --host the host's files.
        actions = [action_for(self._session, step, None, {}).json for step in plan.steps.values()]
        asked = [vars(self._night.packaging), self._night.formats, list(self._gate), settings.gpu, settings.launcher]
        self._request = digest_json([lockfile.without_secrets().as_tables(), asked, actions])
        self._shape = digest_json([lockfile.version, self._family.targets, self._family.members, asked])

    def _built_the_same_again(self) -> bool:
        """Return whether the build gave the previous nightly's results, although a commit may have moved.

        That is common, since most commits to a shared git repository touch none of the folders that are built.
        """
        previous = self._previous
        if not previous or previous.shape != self._shape or not self._outcome.ok:
            return False
        # With --host, a step is built again under the same key if a file of the host has changed.
        built_anything = any(component.status == "built" for component in self._outcome.components.values())
        return previous.keys == self._keys and (self._keys_hold_all_inputs or not built_anything)

    @property
    def _keys_hold_all_inputs(self) -> bool:
        return self._session.builder.requested_isolation.key_holds_all_inputs

    def _run_gate(self, build_settings: Settings) -> None:
        """Run the user's gate against the new tree, and raise an error if it fails."""
        log = self._gate_log = build_settings.folders.log("gate")
        code = run_against_tree(self._session.run.supervisor, build_settings, self._gate, log)
        if code:
            last_lines = log.read_text(errors="replace").splitlines()[-_GATE_LINES_SHOWN:]
            hint = Hint(
                "the gate is your command after --; run it again with ",
                Subcommand("run", after_dashes=shlex.join(self._gate)),
            )
            error = RockbuildError("gate", f"the gate ended with status {code}", hint=hint, details=last_lines, log=log)
            error.of_build = (build_settings.build_dir, build_settings.manifest)
            raise error

    def _stage(self, build_settings: Settings | None) -> None:
        """Put the nightly's files into the storage, out of sight, and then report them to the publish stage."""
        staged = self._nights.new_staging_name(self._night, self._family)
        with self._storage.filling(staged) as folder:
            if build_settings and self._outcome.ok:
                with recording_errors(self._outcome.errors):
                    self._write_packages(build_settings, folder)
            if not self._outcome.ok:
                empty_folder(folder)
            nightly = self._write_documents(folder)
            files = _files_below(folder)
        report = JobReport(self._result.previous, nightly, staged, files, self._checks)
        self._nights.save_report(self._night, self._family, report)
        self._result.result = "built" if nightly.ok else "failed"

    def _write_packages(self, build_settings: Settings, folder: Path) -> None:
        night = self._night
        packaging = replace(night.packaging, version=night.version)
        package(replace(build_settings, verify=False), night.formats, packaging, folder, self._session.listener)
        describe_packages(self._session.run.supervisor, folder, self._family.folder)

    def _write_documents(self, folder: Path) -> Nightly:
        """Add the reports, the checksums and the record to the nightly's files, and return the record."""
        outcome = self._outcome
        night = self._night
        redact = redactor_for(self._session.settings, self._gate).redact
        texts = {REPORT: _report_text(outcome)}
        for log in (self._gate_log, *(error.log for error in outcome.errors)):
            if log and log.exists():
                texts[log.name] = log.read_text(errors="replace")
        if self._lockfile:
            git = self._session.fetcher.repositories
            texts[CHANGES] = changes_since(git, self._storage, self._previous, self._lockfile, self._steps)
            if not outcome.ok:  # A good nightly gets its lockfile from `package`.
                lockfile_path = folder / f"{night.packaging.name}-{night.version}.lock"
                lockfile_path.write_bytes(self._lockfile.without_secrets().toml())
        for name, text in texts.items():
            (folder / name).write_text(redact(text), encoding="utf-8", errors="replace")
        (folder / "junit.xml").write_bytes(junit_report(night.version, outcome, redact))
        locks = [path.name for path in folder.glob("*.lock")]
        metadata = [f"metadata/{path}" for path in _files_below(folder / "metadata")]
        update_checksums(folder, [*texts, "junit.xml", *locks, *metadata])
        nightly = Nightly(
            name=self._family.folder + ("" if outcome.ok else FAILED_SUFFIX),
            date=night.date,
            ok=outcome.ok,
            targets=self._family.targets,
            lock=locks[0] if locks else "",
            request=self._request,
            shape=self._shape,
            keys=self._keys,
            summary=redact(_summary(outcome, self._previous, self._keys)),
            family=self._family.name,
        )
        (folder / RECORD).write_bytes(record_bytes(nightly))
        return nightly


def _files_below(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def _report_text(outcome: Outcome) -> str:
    """Return the log of a nightly: its errors, what became of each component, and what was checked."""
    lines = []
    for error in outcome.errors:
        lines += [str(error), *error.details, ""]
    for name, component in outcome.components.items():
        time_taken = f" in {component.seconds:.0f} s" if component.seconds else ""
        lines.append(f"{name}: {component.status}{time_taken} ({component.reason})")
    if outcome.verified:
        lines += ["", outcome.verified]
    return "\n".join([*lines, ""])


def _summary(outcome: Outcome, previous: Nightly | None, keys: dict[str, str | None]) -> str:
    """Return the line that describes a nightly on the index page."""
    if not outcome.ok:
        return str(outcome.errors[0])
    changed = [name for name in keys if previous and previous.keys.get(name) != keys[name]]
    built = f"changed: {', '.join(changed)}" if changed else f"{len(keys)} components"
    return f"{built}; {outcome.verified}" if outcome.verified else built
