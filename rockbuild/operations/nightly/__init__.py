"""Build the newest commits of the branches that a manifest tracks, and publish the result, for `nightly`.

There are three stages, which hand a night on through the output: `resolve.py`, `job.py` for each family, and
`publish.py`. This module runs one of them, or all three.
"""

import contextlib
import socket
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rockbuild.basics.errors import RockbuildError, UsageError, suggest
from rockbuild.basics.processes import Supervisor
from rockbuild.config.locks import make_lockfile, settings_for_lock
from rockbuild.engine.session import Session, holding_build_folder, opened
from rockbuild.model.events import Listener
from rockbuild.model.settings import Settings
from rockbuild.model.targets import parse_targets
from rockbuild.operations.bisect import secret_overrides
from rockbuild.operations.nightly.families import build_families
from rockbuild.operations.nightly.locks import stored_lockfile
from rockbuild.operations.nightly.options import NightlyOptions, NightlyReport
from rockbuild.operations.nightly.publish import Publisher, check_output
from rockbuild.operations.nightly.resolve import Resolver
from rockbuild.package.nightlies.nights import OpenNights
from rockbuild.package.nightlies.package_indexes import require_programs
from rockbuild.package.nightlies.records import Family, Night, family_label
from rockbuild.package.nightlies.storage import Storage, open_storage
from rockbuild.package.nightlies.tools import GpgKey
from rockbuild.planner.plan import load_project, profile_members
from rockbuild.store.files import claim_folder


def run_nightly(settings: Settings, options: NightlyOptions, listener: Listener) -> NightlyReport:
    """Run the stage that the options name, or all three.

    A family that fails is an error in the report, and is not raised. Its logs are published in place of packages.
    """
    require_sandbox = settings.require_sandbox or not settings.host
    settings = replace(settings, develop={}, against=None, require_sandbox=require_sandbox)
    storage = open_storage(options.output, settings, listener)
    if options.stage == "build":
        return _build_stage(settings, options, storage, listener)
    with contextlib.closing(Supervisor()) as supervisor:
        key = GpgKey(supervisor, options.gpg_key) if options.gpg_key is not None else None
        publisher = Publisher(storage, supervisor, key, options.keep_days)
        if options.stage == "publish":
            night = OpenNights(storage).find(options.night)
            report = NightlyReport.of(night, night.families)
            publisher.check(night.families, night.formats)
            publisher.publish(report)
            return report
        resolver = Resolver(settings, options, storage)
        if options.stage == "resolve":
            check_output(storage, resolver.families, has_key=True)
            with _holding(settings, listener), opened(resolver.project, listener, writing=True) as session:
                return resolver.resolve(session)[0]
        publisher.check(resolver.families, options.formats)
        with _holding(settings, listener), opened(resolver.project, listener, writing=True) as session:
            return _all_stages(session, options, resolver, publisher)


@contextlib.contextmanager
def _holding(settings: Settings, listener: Listener) -> Iterator[None]:
    """Hold the build folder, and claim the folder in it in which nightlies are built."""
    with holding_build_folder(settings, listener):
        claim_folder(settings.build_dir / "nightly", "--build-dir")
        yield


def _all_stages(session: Session, options: NightlyOptions, resolver: Resolver, publisher: Publisher) -> NightlyReport:
    """Resolve, build and publish a night that no other command works on."""
    report, lockfile = resolver.resolve(session, owner=f"{socket.gethostname()} {session.settings.build_dir}")
    try:
        if lockfile:
            build_families(session, publisher.storage, lockfile, options.gate, report)
        publisher.publish(report)
    finally:
        # If this fails, the night is closed when it expires.
        with contextlib.suppress(RockbuildError, OSError):
            OpenNights(publisher.storage).close(report.night.id)
    return report


def _build_stage(settings: Settings, options: NightlyOptions, storage: Storage, listener: Listener) -> NightlyReport:
    """Build some families of a night that another command has resolved."""
    nights = OpenNights(storage)
    night = nights.find(options.night)
    report = NightlyReport.of(night, _chosen_families(night, options.families))
    require_programs(night.formats)
    stored = stored_lockfile(storage, nights.lockfile_name(night))
    if stored is None:
        hint = "--stage publish reports why; fix that, and run --stage resolve again"
        raise UsageError(
            "no-night", f"the nightly {night.id} has no lock file, since --stage resolve failed", hint=hint
        )
    with _holding(settings, listener):
        # The stored lock lacks its secrets, which --set gives again.
        from_lock = settings_for_lock(settings, stored, settings.build_dir / "nightly")
        from_lock = replace(from_lock, build_dir=settings.build_dir, overrides=secret_overrides(settings.overrides))
        project = load_project(from_lock)
        with opened(project, listener, writing=True) as session:
            lockfile = make_lockfile(project, profile_members(project), host=settings.host)
            build_families(session, storage, lockfile, options.gate, report)
    return report


def _chosen_families(night: Night, names: Sequence[str]) -> list[Family]:
    """Return the families of a night that these labels or lists of targets name, or all of them if none is named."""
    by_label = {family.label: family for family in night.families}
    chosen = {}
    for name in names:
        label = name if name in by_label else family_label(parse_targets(name))
        if label not in by_label:
            hint = suggest(label, by_label, f"it has {', '.join(by_label)}; --night chooses another nightly")
            raise UsageError("no-night", f"the nightly {night.id} has no family {name}", hint=hint)
        chosen[label] = by_label[label]
    return list(chosen.values()) or night.families
