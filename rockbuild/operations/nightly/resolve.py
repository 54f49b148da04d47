"""The first stage of a night: resolve the branches into one lock, and build what is the same for all families."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace

from rockbuild.basics.digests import digest_json
from rockbuild.config.locks import Lockfile, make_lockfile, settings_for_lock
from rockbuild.engine.session import Session
from rockbuild.model.events import Notice
from rockbuild.model.outcome import Outcome
from rockbuild.model.settings import Settings
from rockbuild.operations.build import build
from rockbuild.operations.nightly.job import FamilyJob, recording_errors
from rockbuild.operations.nightly.locks import lockfile_for
from rockbuild.operations.nightly.options import NightlyOptions, NightlyReport
from rockbuild.operations.package import refuse_misplaced_options
from rockbuild.package.nightlies.nights import OpenNights
from rockbuild.package.nightlies.records import Family, Night, family_label
from rockbuild.package.nightlies.storage import Storage
from rockbuild.package.versions import safe_version
from rockbuild.planner.plan import Plan, load_project, make_plan, profile_members
from rockbuild.sources.repositories import GitClient


class Resolver:
    """Plans every family when it is made, so that a wrong command line is refused before anything is written."""

    def __init__(self, settings: Settings, options: NightlyOptions, storage: Storage) -> None:
        refuse_misplaced_options(options.formats, options.packaging)
        self._options = options
        self._storage = storage
        self._plans: dict[str, Plan] = {}
        self.families: list[Family] = []
        named = {name: replace(settings, targets=name) for name in options.families}
        for name, family_settings in (named or {"": settings}).items():
            project = load_project(family_settings)
            label = family_label(project.targets)
            if label not in self._plans:
                plan = self._plans[label] = make_plan(project, options.names)
                members = project.graph.to_run(plan.named or profile_members(project))
                self.families.append(Family(name, list(project.targets), sorted(members)))
        self.project = self._plans[self.families[0].label].project

    def resolve(self, session: Session, owner: str = "") -> tuple[NightlyReport, Lockfile | None]:
        """Open the night, and return its report and the lockfile that its families are to be built from.

        If this stage fails, every family gets that failure as its report, and no lockfile is returned. `owner` is
        given by a command that runs all stages, so that it shares its night with no other.
        """
        outcome = Outcome(session.settings.build_dir / "nightly")
        lockfile = None
        with recording_errors(outcome.errors):
            lockfile = self._lockfile(session)
        night = self._open_night(lockfile, owner)
        report = NightlyReport.of(night, night.families)
        # A single family that is built right here gains nothing from a build of its own for these.
        if lockfile and (len(night.families) > 1 or not owner):
            with recording_errors(outcome.errors):
                outcome = report.shared = self._build_shared(session, lockfile)
        if outcome.ok:
            return report, lockfile
        report.errors += outcome.errors
        for result in report.families.values():
            FamilyJob(session, self._storage, night, result, ()).fail(outcome, lockfile)
        return report, None

    def _lockfile(self, session: Session) -> Lockfile:
        """Return the night's lockfile. It has no GPU targets, and the newest commit of each tracked branch."""
        steps = {name: step for plan in self._plans.values() for name, step in plan.steps.items()}
        if local := [name for name, step in steps.items() if step.local_folders]:
            session.listener(
                Notice(
                    f"the nightly's lock file cannot record the source of {', '.join(local)}, "
                    "since that is a local folder",
                    warning=True,
                )
            )
        members = {name for family in self.families for name in family.members}
        lockfile = lockfile_for(make_lockfile(self.project, members, host=session.settings.host), (), members)
        return _resolve_branches(session.fetcher.repositories, lockfile, steps, self.project.release.is_lock)

    def _open_night(self, lockfile: Lockfile | None, owner: str) -> Night:
        options = self._options
        date = f"{options.today:%Y%m%d}"
        version = f"{safe_version(self.project.release.version)}a{date}"
        formats = sorted(set(options.formats))
        public = lockfile and lockfile.without_secrets()
        asked = [public and public.as_tables(), [*map(vars, self.families)], formats, vars(options.packaging), owner]
        wanted = Night(digest_json(asked)[:8], version, date, self.families, formats, options.packaging)
        nights = OpenNights(self._storage)
        with self._storage.locked():
            if not owner:
                night = nights.open(wanted, public.toml() if public else None)
                nights.mark_as_last(night)
                return night
            # An earlier run of this command may have been killed. What it staged may be out of date.
            for night in nights.all():
                if night.id.endswith(wanted.id):
                    nights.close(night.id)
            return nights.open(wanted, None)

    def _build_shared(self, session: Session, lockfile: Lockfile) -> Outcome:
        """Build the components that have the same key in every family, with no GPU targets."""
        settings = session.settings
        folder = settings.build_dir / "nightly/shared"
        neutral = make_plan(load_project(replace(settings, targets=None)), self._options.names, strict=False)
        names = _shared_components(neutral, list(self._plans.values()))
        if not names:
            return Outcome(folder)
        if self._options.stage and not settings.push:
            message = "without --push, each other machine builds the components that all families share again"
            session.listener(Notice(message, "add --remote-cache URL --push", warning=True))
        shared = settings_for_lock(settings, lockfile_for(lockfile, (), names), folder)
        shared = replace(shared, keep_going=True, verify=True, gpu=False, launcher=None)
        return build(shared, [], dependents=False, listener=session.listener)


def _shared_components(neutral: Plan, plans: Sequence[Plan]) -> list[str]:
    """Return the components to ask for, so that all steps of the `neutral` plan that every plan shares are built."""
    shared: set[str] = set()
    for name, step in neutral.steps.items():
        others = [plan.steps.get(name) for plan in plans]
        is_alike = all(each and (each.mounts, each.options) == (step.mounts, step.options) for each in others)
        if is_alike and not step.recipe.gpu and shared.issuperset(step.mounts):
            shared.add(name)
    # What only serves to build another shared component stays out of the tree, as it does for the families.
    mounted = {mount for name in shared for mount in neutral.steps[name].mounts}
    return sorted(name for name in shared if name in neutral.members or name not in mounted)


def _resolve_branches(git: GitClient, lockfile: Lockfile, names: Collection[str], is_lock: bool) -> Lockfile:
    """Move each source that tracks a branch to its newest commit. If the release is a lockfile, its commits stay."""
    newest_commit = functools.cache(git.resolve)  # Components that share a branch must get the same commit.
    for name in names:
        for index, source in enumerate(lockfile.components[name].all_sources):
            if source.branch and not (source.commit and is_lock):
                commit = newest_commit(source.git, f"refs/heads/{source.branch}")
                lockfile = lockfile.with_source(name, index, commit=commit)
    return lockfile
