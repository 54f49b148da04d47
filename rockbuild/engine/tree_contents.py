"""Decide which components go into dist/rocm, and merge their files into one tree."""

from collections.abc import Mapping

from rockbuild.dist.sanitized import configure_clang
from rockbuild.dist.stack import StackComponent, describe, stack_files
from rockbuild.engine.against import BaseTree
from rockbuild.engine.cache_status import BASE_TREE, plan_execution
from rockbuild.engine.inputs import combined
from rockbuild.engine.session import Session
from rockbuild.planner.plan import Plan, make_plan
from rockbuild.store.store import Result
from rockbuild.store.tree import Tree, all_folders, resolve, without


def choose_components(
    session: Session, plan: Plan, results: Mapping[str, Result], before: Mapping[str, StackComponent]
) -> tuple[dict[str, StackComponent], list[str]]:
    """Return the components that dist/rocm is to hold, in build order, and the names of those too outdated to stay.

    These are the plan's members that have a result. A build of named components also keeps those that were in the tree
    `before`, as far as they are still good.
    """
    project = plan.project
    chosen = {name: describe(project, plan.steps[name], results[name]) for name in plan.members if name in results}
    others = [name for name in before if name in project.release.components and name not in chosen]
    outdated = []
    if plan.named and others and not project.settings.against:
        chosen |= _still_good(session, plan, results, {name: before[name] for name in others})
        outdated = [name for name in others if name not in chosen]
    return {name: chosen[name] for name in project.graph.order if name in chosen}, outdated


def _still_good(
    session: Session, plan: Plan, results: Mapping[str, Result], others: Mapping[str, StackComponent]
) -> dict[str, StackComponent]:
    """Return which of the tree's other components may stay, with what they need to run.

    One stays if the cache has its current result. A developed component, or one that is built on it, may also stay
    with its old files, marked as out of date. Neither stays without all that it needs to run.
    """
    project = plan.project
    plan_of_others = make_plan(project, list(others), strict=False)
    current = _current_results(session, plan, plan_of_others, results)
    may_lag = project.graph.dependents(project.settings.develop.keys() & project.release.components.keys())

    kept: dict[str, StackComponent] = {}
    for name, step in plan_of_others.steps.items():
        if name not in plan_of_others.members:
            continue
        if name in current:
            kept[name] = describe(project, step, current[name])
        elif name in may_lag and name in others and session.store.has_tree(others[name].output):
            kept[name] = others[name].model_copy(update={"out_of_date": True})
    return {name: each for name, each in kept.items() if project.graph.to_run([name]) <= kept.keys()}


def _current_results(
    session: Session, plan: Plan, other_plan: Plan, results: Mapping[str, Result]
) -> dict[str, Result]:
    """Return this run's results and the cached ones of the other plan, if their files are in the local store."""
    steps = {name: step for name, step in other_plan.steps.items() if name not in plan.steps}
    statuses = plan_execution(session, steps, {name: result.tree for name, result in results.items()}).statuses
    current = {name: each.result for name, each in statuses.items() if each.result} | dict(results)
    return {name: result for name, result in current.items() if session.store.has_tree(result.tree)}


def compose(session: Session, components: dict[str, StackComponent], base_tree: BaseTree | None) -> Tree:
    """Merge the components' files over any base tree, and add stack.json and the version file."""
    outputs = {name: each.output for name, each in components.items()}
    if base_tree:
        outputs[BASE_TREE] = base_tree.digest
    tree, owners = combined(session.store, outputs)
    if base_tree:
        # The files that are left of the base tree keep the owners that its own stack.json gave them.
        components = {**base_tree.components, **components}
        for path, owner in base_tree.owners.items():
            if owners.get(path) == BASE_TREE and owner in base_tree.components:
                owners[path] = owner
    for name, component in components.items():
        if component.left_out:
            tree = _without_extras(tree, {path for path, owner in owners.items() if owner == name}, component.left_out)
    owners = {path: owner for path, owner in owners.items() if path in tree}
    configure_clang(session.store, tree, owners)
    return tree | stack_files(session.store, session.project, session.builder.isolation.name, components, tree, owners)


def _without_extras(tree: Tree, own: set[str], patterns: list[str]) -> Tree:
    """Leave out those of a component's `own` paths that match a pattern, and the links that lead only to them."""
    unwanted = own - without(tree, patterns).keys()
    rest = {path: entry for path, entry in tree.items() if path not in unwanted}
    gone = unwanted | (all_folders(tree) - all_folders(rest))
    return {path: entry for path, entry in rest.items() if entry.kind != "link" or resolve(tree, path) not in gone}
