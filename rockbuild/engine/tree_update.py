"""Bringing dist/rocm in line with a run's results, and checking it."""

from dataclasses import replace

from rockbuild.config.locks import lock_document, save_lock
from rockbuild.dist.assemble import TreeRecord, assemble
from rockbuild.dist.verify import verify_tree
from rockbuild.engine.against import Borrowed
from rockbuild.engine.as_built import variant_of
from rockbuild.engine.scheduler import Tally
from rockbuild.engine.session import Session
from rockbuild.engine.tree_contents import choose_components, compose
from rockbuild.model.events import TREE, Finished, Phase
from rockbuild.model.outcome import Outcome
from rockbuild.planner.plan import Plan


def update_tree(
    session: Session, plan: Plan, progress: Tally, borrowed: Borrowed | None, record: TreeRecord, outcome: Outcome
) -> None:
    settings = session.settings
    components = choose_components(session, plan, progress.results, record.components)
    if not outcome.ok and (not components or record.components.keys() - components.keys()):
        return  # a failed build never takes a component out of a working tree

    session.listener(Phase(TREE, "assemble"))
    differing = {
        name for name, each in components.items() if each["output"] != record.components.get(name, {}).get("output")
    }
    before, was_verified = replace(record), record.verified
    written = assemble(session.store, session.builder.shelf, settings, compose(session, components, borrowed), record)
    outcome.out_of_date = [name for name, each in components.items() if each["out-of-date"]]
    record.components = components
    record.unfinished, record.settings = sorted(plan.members - components.keys()), variant_of(session.project)
    save_lock(settings.folders, lock_document(session.project, components, host=not session.builder.isolation.sealed))
    try:
        if settings.verify and not record.verified:
            session.listener(Phase(TREE, "verify"))
            # A developer's edit gets a quick audit of its own files; `rockbuild verify` does the rest.
            quick = (
                bool(plan.named) and differing <= settings.develop.keys() and set(plan.named) <= settings.develop.keys()
            )
            verdict = verify_tree(
                session.builder,
                settings.dist,
                only=plan.named if quick and was_verified else components if borrowed else None,
                run_programs=not (quick and was_verified),
                unproven=written if was_verified else None,
            )
            record.verified = not verdict.problems
            outcome.verified = verdict.summary() if record.verified else None
            outcome.errors += verdict.errors()
            for problem in reversed(verdict.problems):
                if problem.component in outcome.components:
                    # It is no result until it has passed once.
                    if problem.component in progress.results and (problem.component in differing or not was_verified):
                        session.store.withdraw(progress.results[problem.component].key)
                    failed = replace(outcome.components[problem.component], status="failed", reason=problem.message)
                    outcome.components[problem.component] = failed
    finally:
        if written is not None or record != before:
            record.save(settings)
        session.listener(Finished(TREE, "built" if outcome.ok else "failed", ""))
