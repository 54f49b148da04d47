"""Check a tree for `verify`, and with --record write down in a verification file which pins passed."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import tomlkit

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.basics.units import MIB
from rockbuild.dist.kernels import GpuRequest
from rockbuild.dist.stack import Stack, read_stack
from rockbuild.dist.verify import Verdict, verify_tree
from rockbuild.engine.as_built import require_as_flagged
from rockbuild.engine.cache_status import plan_execution
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import TREE, Listener, Notice, Phase
from rockbuild.model.proofs import VerificationRecord, read_verification_file
from rockbuild.model.release import Release
from rockbuild.model.settings import Settings
from rockbuild.model.tomlfile import read_toml
from rockbuild.planner.plan import load_project, make_plan
from rockbuild.planner.proofs import pin_digest
from rockbuild.planner.steps import Step
from rockbuild.store.files import write_atomically

_NEW_FILE = "# Written by `rockbuild verify --record`. Only [unproven] is typed in.\nformat = 1\n"


def verify(
    settings: Settings,
    folder: Path,
    names: Sequence[str],
    listener: Listener,
    record: Path | None = None,
) -> Verdict:
    """Check the named components of the tree in `folder`, or all of it.

    If every check passes and `record` names a verification file, enter the components in that file.
    """
    gpu = GpuRequest.of(settings) if settings.gpu else None
    project = load_project(settings)
    stack = read_stack(folder)
    if folder == settings.dist:
        require_as_flagged(settings)
    elif settings.origin and "targets" in settings.origin.flags and list(project.targets) != stack.targets:
        message = f"{folder} was built for {', '.join(stack.targets) or 'no GPU target'}, not for {settings.targets}"
        raise UsageError(
            "stale-tree", message, hint="drop --targets: a tree is checked for the targets that it was built for"
        )
    only = _components_to_check(project.release, stack, names, folder)
    with opened(project, listener, holding=True) as session:
        listener(Phase(TREE, "verify"))
        verdict = verify_tree(session.builder, folder, only=only or None, gpu=gpu)
        if record and verdict.ok:
            _update_verification_file(session, stack, only, record, verdict)
        return verdict


def _components_to_check(release: Release, stack: Stack, names: Sequence[str], folder: Path) -> list[str]:
    """Return the components to check, or an empty list for the whole tree."""
    only = [name if name in stack.components else release.component(name).name for name in names]
    for name in only:
        if name not in stack.components:
            hint = Hint("build it with ", Subcommand(f"build {name}"))
            raise RockbuildError("no-tree", f"{folder} does not hold {name}", hint=hint)
    if not only and stack.against:  # The base tree's files are not ours to vouch for.
        return [name for name, component in stack.components.items() if not component.borrowed]
    return only


def _update_verification_file(
    session: Session, stack: Stack, names: Collection[str], path: Path, verdict: Verdict
) -> None:
    """Write a record for each named component, or for all in the tree. What the file says of others stays."""
    if stack.against:
        raise UsageError(
            "usage",
            "--record does not accept a build with --against, since parts of it come from another ROCm",
            hint="build without it",
        )
    before = read_verification_file(path)  # This refuses any other kind of file.
    document: Any = tomlkit.parse(read_toml(path).text if path.exists() else _NEW_FILE)
    in_tree = stack.components
    steps = make_plan(session.project, list(names or in_tree)).steps
    statuses = plan_execution(session, steps, {}).statuses
    for name, step in steps.items():
        key = statuses[name].key
        is_stale = name in in_tree and (in_tree[name].key, in_tree[name].check) != (key, step.recipe.check)
        if statuses[name].result is None or is_stale:
            hint = Hint("run ", Subcommand("build"), " with the same settings first")
            raise RockbuildError(
                "no-proof", f"the tree does not hold the version of {name} that the manifest pins now", hint=hint
            )
        was_checked = name in in_tree and (not names or name in names)
        if was_checked and step.is_pinned:
            _refuse_unused_options(session, step, str(key))
            earlier_records = before.prebuilt if step.prebuilt else before.built
            record = _make_record(session, step, verdict, earlier_records.get(name))
            _put_record(document, session.project.release, step, record)
    write_atomically(path.resolve(), tomlkit.dumps(document).rstrip().encode() + b"\n")


def _refuse_unused_options(session: Session, step: Step, key: str) -> None:
    unused = session.builder.history.unused_options(key)
    if unused is None and step.compiles:
        session.listener(Notice(f"{step.name} was built elsewhere, so it may have unused options", warning=True))
    if unused:
        message = f"CMake reported that {step.name} does not use {', '.join(unused)}"
        raise RockbuildError("unused-option", message, hint="correct its recipe, and build it again")


def _put_record(document: Any, release: Release, step: Step, record: VerificationRecord) -> None:
    """Put a record into the TOML document. A component that was built from source also leaves [unproven]."""
    entry = tomlkit.item(record.model_dump(by_alias=True, exclude_defaults=True))
    entry.add(tomlkit.nl())
    section = "prebuilt" if step.prebuilt else "built"
    if section not in document:
        document[section] = tomlkit.table(is_super_table=True)
    document[section][step.name] = entry
    if step.prebuilt:
        return
    for spelling in list(document.get("unproven", ())):
        if release.lookup(spelling) == step.name:
            del document["unproven"][spelling]


def _make_record(
    session: Session, step: Step, verdict: Verdict, earlier: VerificationRecord | None
) -> VerificationRecord:
    """Return a component's new record, merged with its earlier one if that is for the same pin.

    Checks that passed on other GPUs still hold, and so does the measured cost if the targets are the same.
    """
    pin = pin_digest(step, session.project.lock)
    day = datetime.now(UTC).date()
    if not earlier or earlier.pin != pin:
        earlier = VerificationRecord(pin=pin, day=day)
    fields: dict[str, Any] = {"pin": pin, "day": day, "targets": step.targets, "loaded": step.name in verdict.loaded}
    passed = [check for check in verdict.kernels.passed if check.component == step.name]
    for device in ("simulated", "hardware"):
        passed_now = {check.target for check in passed if check.device == device}
        fields[device] = sorted(passed_now.union(getattr(earlier, device)))
    fields["host"] = step.compiles and session.on_host
    measured = session.builder.history.measured(step) if step.compiles else None
    if measured:
        fields["cpu-seconds"] = round(measured.cpu_seconds)
        fields["serial-seconds"] = round(measured.serial_seconds)
        fields["job-mib"] = round(max(measured.job_memory, measured.link_memory) / MIB)
    elif earlier.targets == step.targets:
        fields["cpu-seconds"] = earlier.cpu_seconds
        fields["serial-seconds"] = earlier.serial_seconds
        fields["job-mib"] = earlier.job_mib
    return VerificationRecord.model_validate(fields)
