"""Bring dist/rocm in line with a run's results, and verify it."""

from dataclasses import replace

from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.config.locks import make_lockfile, save_lock
from rockbuild.dist.assemble import TreeRecord, assemble
from rockbuild.dist.kernels import GpuRequest, is_among_targets
from rockbuild.dist.passed_scripts import PassedScripts
from rockbuild.dist.smoke import program_digests
from rockbuild.dist.stack import StackComponent
from rockbuild.dist.verify import Verdict, verify_tree
from rockbuild.engine.against import BaseTree
from rockbuild.engine.as_built import variant_of
from rockbuild.engine.scheduler import BuildResults
from rockbuild.engine.session import Session
from rockbuild.engine.tree_contents import choose_components, compose
from rockbuild.model.events import TREE, Finished, Notice, Phase
from rockbuild.model.outcome import Outcome
from rockbuild.planner.plan import Plan
from rockbuild.store.snapshot import DirSnapshot
from rockbuild.store.store import Store


def update_tree(
    session: Session,
    plan: Plan,
    build_results: BuildResults,
    base_tree: BaseTree | None,
    record: TreeRecord,
    outcome: Outcome,
) -> None:
    """Assemble dist/rocm from a run's results, save its lockfile, and verify it unless it has passed already.

    This updates and saves `record`, which describes the tree as it was. It adds the verification's summary and errors
    to `outcome`.
    """
    settings = session.settings
    folders = session.folders
    components, outdated = choose_components(session, plan, build_results.results, record.components)
    if not outcome.ok and _keeps_earlier_tree(session, record, components):
        return
    if outdated:
        message = f"these components are out of date, and were removed from the ROCm tree: {', '.join(outdated)}"
        session.listener(
            Notice(message, Hint(Subcommand("build"), " with no component named builds them again"), warning=True)
        )

    session.listener(Phase(TREE, "assemble"))
    checks = program_digests(session.project.release, _smoke_programs(components))
    if _has_edited_checks(record, checks):
        record.verified = False
    before = replace(record)
    tree = compose(session, components, base_tree)
    written = assemble(session.store, session.builder.backup, folders, tree, record)
    outcome.out_of_date = [name for name, each in components.items() if each.out_of_date]
    record.components = components
    record.checks = checks
    record.unfinished = sorted(plan.members - components.keys())
    record.settings = variant_of(session.project)
    save_lock(settings.folders, make_lockfile(session.project, components, host=session.on_host))
    try:
        if settings.verify and (settings.gpu or not record.verified):
            session.listener(Phase(TREE, "verify"))
            changed = _changed_since_verified(before, record)
            verdict = _verify(session, plan, record, changed, written)
            record.verified = verdict.ok
            _note_verdict(session.store, verdict, build_results, changed, outcome)
    finally:
        if written is not None or record != before:
            record.save(folders)
        session.listener(Finished(TREE, "built" if outcome.ok else "failed", ""))


def _keeps_earlier_tree(session: Session, record: TreeRecord, components: dict[str, StackComponent]) -> bool:
    """Return whether a failed build leaves the tree alone. It never takes a component out of a working tree."""
    lost = [name for name in record.components if name not in components]
    if lost:
        message = f"the build failed, so the ROCm tree is unchanged; updating it would have removed {', '.join(lost)}"
        session.listener(
            Notice(message, "the tree keeps an earlier build's files until a build succeeds", warning=True)
        )
    return bool(lost) or not components


def _smoke_programs(components: dict[str, StackComponent]) -> set[str]:
    return {program for each in components.values() for program in each.check.smoke}


def _has_edited_checks(record: TreeRecord, checks: dict[str, str]) -> bool:
    """Return whether a smoke program of the recorded tree has other files now."""
    return any(checks[name] != record.checks.get(name) for name in _smoke_programs(record.components) & checks.keys())


def _changed_since_verified(before: TreeRecord, now: TreeRecord) -> set[str] | None:
    """Return the components whose files are new, or None if the earlier tree had not passed its checks."""
    if not before.verified:
        return None
    outputs = {name: each.output for name, each in before.components.items()}
    return {name for name, each in now.components.items() if each.output != outputs.get(name)}


def _verify(
    session: Session, plan: Plan, record: TreeRecord, changed: set[str] | None, written: set[str] | None
) -> Verdict:
    """Verify as much of the tree as this build calls for.

    `changed` are the components that are new since the tree last passed, or None if it has not. `written` are the
    paths that were just written. In a tree that has passed, only those have their bytes compared.
    """
    builder = session.builder
    settings = session.settings
    if changed is not None and plan.named and not settings.gpu and {*changed, *plan.named} <= settings.develop.keys():
        # A developer's edit gets a quick audit of its own files; `rockbuild verify` does the rest.
        return verify_tree(builder, settings.dist, only=plan.named, run_programs=False, to_compare=written)
    only = record.components if settings.against else None  # The base tree is not ours to verify.
    gpu = GpuRequest.of(settings) if settings.gpu or is_among_targets(plan.project.targets) else None
    to_compare = None if changed is None else written
    # Without a sandbox a script may use any file of the host, so there every script runs.
    is_sandboxed = builder.isolation.key_holds_all_inputs
    passed = PassedScripts(session.store, settings.dist, record.tree()) if is_sandboxed else None
    verdict = verify_tree(builder, settings.dist, only=only, to_compare=to_compare, gpu=gpu, passed=passed)
    if passed and verdict.ok and record.describes(DirSnapshot(settings.dist)):
        passed.save()
    return verdict


def _note_verdict(
    store: Store, verdict: Verdict, build_results: BuildResults, changed: set[str] | None, outcome: Outcome
) -> None:
    """Put a verdict into the outcome, and mark each component that has a problem as failed.

    Its result is also withdrawn from the cache, unless the same files have passed before. `changed` are the components
    that are new since the tree last passed, or None if it has not.
    """
    outcome.verified = verdict.summary() if verdict.ok else None
    outcome.errors += verdict.errors()
    # The order is reversed so that a component's first problem ends up as its reason.
    for problem in reversed(verdict.problems + verdict.kernels.problems):
        name = problem.component
        if name in outcome.components:
            # A GPU check may fail for the machine's sake, so it costs no result.
            if problem in verdict.problems and name in build_results.results and (changed is None or name in changed):
                store.withdraw(build_results.results[name].key)
            outcome.components[name] = replace(outcome.components[name], status="failed", reason=problem.message)
