"""`verify`: examining a tree."""

from collections.abc import Sequence
from pathlib import Path

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.dist.stack import read_stack
from rockbuild.dist.verify import Verdict, verify_tree
from rockbuild.engine.as_built import require_as_flagged
from rockbuild.engine.session import opened
from rockbuild.model.events import TREE, Listener, Phase
from rockbuild.model.settings import Settings
from rockbuild.operations.verify_record import record_proofs
from rockbuild.planner.plan import load_project


def verify(
    settings: Settings, folder: Path, names: Sequence[str], listener: Listener, record: Path | None = None
) -> Verdict:
    project = load_project(settings)
    stack = read_stack(folder)
    if folder == settings.dist:
        require_as_flagged(settings)
    elif settings.origin and "targets" in settings.origin.flags and list(project.targets) != stack["targets"]:
        message = f"{folder} was built for {', '.join(stack['targets']) or 'no GPU target'}, not for {settings.targets}"
        raise UsageError("stale-tree", message, hint="drop --targets: a tree is checked for its own")
    only = [name if name in stack["components"] else project.release.component(name).name for name in names]
    if absent := [name for name in only if name not in stack["components"]]:
        raise RockbuildError("no-tree", f"{folder} does not hold {absent[0]}", hint=f"rockbuild build {absent[0]}")
    if not only and stack.get("against"):  # the other tree's files are not ours to vouch for
        only = [name for name, each in stack["components"].items() if not each["borrowed"]]
    with opened(project, listener, holding=True) as session:
        listener(Phase(TREE, "verify"))
        verdict = verify_tree(session.builder, folder, only=only or None)
        if record and not verdict.problems:
            record_proofs(session, stack, only, record)
        return verdict
