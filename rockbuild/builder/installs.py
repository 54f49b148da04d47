"""Keep what a step installed as it was before its install rules, so that changing those rules compiles nothing."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from rockbuild.basics.digests import digest_json
from rockbuild.builder.context import BuildContext
from rockbuild.builder.reads import LOOKS_LIST
from rockbuild.builder.source_readers import changed_paths, is_any_change_used
from rockbuild.builder.step_run import StepRun
from rockbuild.builder.systems import is_mark
from rockbuild.planner.action import compile_key
from rockbuild.store.records import as_record
from rockbuild.store.store import Result
from rockbuild.store.tree import tree_digest

KIND = "installed"


@dataclass(frozen=True)
class Installed:
    """The record of what a step installed. It is stored under the action's compile key."""

    result: Result  # Its tree holds the files before the install rules were applied.
    lacks: list[str]  # The patterns of `install.remove` that were applied even so, since the audit needed them.
    finishing: str  # A digest of the install rules and checks that were last applied to it.


def _finishing_digest(step_run: StepRun) -> str:
    """Return a digest of a step's install rules, its [check] table and the files of its smoke programs."""
    release = step_run.builder.release
    check = step_run.inputs.step.recipe.check
    smoke_digests = []
    for program in check.smoke:
        for name in release.names_beside(f"toolchain/smoke/{program}/run.sh"):
            file = release.read(name)
            smoke_digests.append(file.digest if file else None)
    return digest_json([step_run.action.json["install"], check.model_dump(), smoke_digests])


def put(step_run: StepRun, result: Result, removed_early: list[str]) -> None:
    """Record what a step installed. `removed_early` are the `install.remove` patterns that were applied to it."""
    installed = Installed(result, removed_early, _finishing_digest(step_run))
    step_run.builder.store.put_fact(KIND, compile_key(step_run.action.json), asdict(installed))


def get(step_run: StepRun) -> Installed | None:
    """Return what the step installed earlier, if only its install rules or checks have changed since."""
    kept = None if step_run.action.checkout else _usable(step_run, step_run.action.json)
    if kept and kept.finishing == _finishing_digest(step_run):
        # Nothing has changed, so the step runs because its result was wrong, lost or cleaned. It must compile.
        return None
    return kept


def get_despite_edits(context: BuildContext) -> Installed | None:
    """Return what a developed step installed from its work folder, if nothing there used the files edited since.

    This serves the build systems that cannot resume. It leaves the work folder as it is.
    """
    work_dir = context.work_dir
    before = work_dir.recorded_source()
    after = context.inputs.source
    has_record_of_uses = work_dir.state.succeeded and (work_dir.reads / LOOKS_LIST).exists()
    if not (context.fits_work_dir and has_record_of_uses) or before is None or before == after:
        return None
    if any(map(is_mark, changed_paths(before, after))):  # rockbuild reads these itself, which is not recorded.
        return None
    if is_any_change_used(work_dir, map(context.recorded_path, ("source", "build")), before, after):
        return None
    return _usable(context, {**context.action.json, "source": tree_digest(before)})


def _usable(step_run: StepRun, action_json: Mapping[str, Any]) -> Installed | None:
    """Return what was installed for an action, if its files are all here and this step may use them."""
    store = step_run.builder.store
    kept = as_record(Installed, store.get_fact(KIND, compile_key(action_json)))
    if not kept:
        return None
    if set(kept.lacks) - set(step_run.action.install.remove):
        # Files that the recipe now wants were removed before the record was made.
        return None
    if not store.trusts(kept.result.believed) or store.changed_host_files(kept.result):
        return None
    return kept if store.has_tree(kept.result.tree) else None
