"""Configure every component against an installed ROCm, and compile nothing, for `plan --rehearse`."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.builder.context import UNUSED_HINT, BuildContext
from rockbuild.builder.finish.declared import matching
from rockbuild.builder.hints import download_hint
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.step_run import Inputs, started
from rockbuild.builder.systems import configure_project, set_up_system, system_of, work_dir_at
from rockbuild.dist.stack import STACK_PATH, Stack, parse_stack
from rockbuild.engine.against import read_other_tree
from rockbuild.engine.cache_status import action_for
from rockbuild.engine.inputs import patched_source
from rockbuild.engine.preflight import check_tools
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import Finished, Listener
from rockbuild.model.outcome import ComponentOutcome, Outcome
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import load_project, make_plan
from rockbuild.planner.steps import Step, packages_of_base_tree
from rockbuild.store.tree import Tree, nested, normalised


def rehearse(settings: Settings, names: Sequence[str], listener: Listener) -> Outcome:
    """Configure the named components, or all, to find in minutes the errors that a build would meet after hours.

    Each takes its dependencies from the tree of --against, so none waits for another.
    """
    if settings.against is None:
        hint = "add --against /opt/rocm, or another tree or tarball of the same version"
        raise UsageError("usage", "--rehearse takes each component's dependencies from an installed ROCm", hint=hint)
    plan = make_plan(load_project(replace(settings, against=None)), names)
    began = time.time()
    steps = [step for name, step in plan.steps.items() if step.compiles and name in (plan.named or plan.steps)]
    outcome = Outcome(settings.against)
    with opened(plan.project, listener, holding=True) as session:
        check_tools(session.builder.isolation, steps)
        base_tree = read_other_tree(session, settings.against)
        stack = None
        if STACK_PATH in base_tree:
            stack = parse_stack(session.store.read(base_tree[STACK_PATH]), settings.against)
            del base_tree[STACK_PATH]
        rehearsal = _Rehearsal(session, plan.steps, base_tree, stack)
        with session.run.threads(session.run.jobs + 1) as pool:
            for step, errors in zip(steps, pool.map(rehearsal.check, steps), strict=True):
                if errors:
                    outcome.components[step.name] = ComponentOutcome("failed", errors[0].message, step.targets)
                else:
                    outcome.components[step.name] = ComponentOutcome("pending", "configured", step.targets)
                outcome.errors += errors
    outcome.components |= {name: ComponentOutcome("skipped", reason) for name, reason in plan.skipped.items()}
    outcome.seconds = round(time.time() - began, 2)
    return outcome


@dataclass(frozen=True)
class _Rehearsal:
    """The plan's steps, and the installed ROCm against which they are configured."""

    session: Session
    steps: dict[str, Step]
    base_tree: Tree
    stack: Stack | None  # Only a base tree that rockbuild made has one.

    def check(self, step: Step) -> list[RockbuildError]:
        """Configure one step, announce that it has finished, and return its errors."""
        try:
            errors = self._find_errors(step)
        except RockbuildError as error:
            errors = [error.about(step.name)]
        self.session.listener(Finished(step.name, "failed" if errors else "skipped", "configured, and not compiled"))
        return errors

    def _find_errors(self, step: Step) -> list[RockbuildError]:
        """Configure a step, and return errors for the options that it ignores and the downloads that it would try."""
        name = step.name
        inputs = self._inputs(step)
        downloads = self._configure(inputs)
        log = self.session.folders.log(f"{name}.rehearsal")
        errors = []
        if unused := self.session.builder.history.unused_options(inputs.action.key):
            message = f"{name} does not use {', '.join(unused)}"
            errors.append(RockbuildError("unused-option", message, hint=UNUSED_HINT, log=log))
        if downloads:
            hint = download_hint(name, "")
            errors.append(RockbuildError("network", f"{name} would download", hint=hint, details=downloads, log=log))
        return errors

    def _inputs(self, step: Step) -> Inputs:
        if not (self.stack and self.stack.bundles_libraries):
            # The base tree's libraries then need their system libraries in the build root.
            packages = packages_of_base_tree(self.steps[name].component for name in step.mounts)
            step = replace(step, system_packages=tuple(sorted({*step.system_packages, *packages})))
        mounted = self._dependencies_of(step)
        source_digest, patched = patched_source(self.session, step)
        action = action_for(self.session, step, source_digest, dict.fromkeys(step.mounts, "(rehearsed)"))
        return Inputs(step, action, patched.tree, mounted, patched.last_patch)

    def _configure(self, inputs: Inputs) -> list[str]:
        """Configure a step in a scratch folder, and return what it tried to download or would while building."""
        session = self.session
        with (
            session.store.scratch() as folder,
            started(session.builder, inputs, Usage(), log=".rehearsal") as step_run,
        ):
            context = BuildContext(step_run, work_dir_at(session.store, session.builder.backup, folder), cached=False)
            build_system = system_of(context)
            context.open(build_system.resume_blocker)
            with contextlib.closing(context):
                set_up_system(context, build_system)
                configure_project(context, build_system)
                downloads = list(context.downloads)
                downloads += build_system.dry_run(context)
        return downloads

    def _dependencies_of(self, step: Step) -> Tree:
        """Return the files of the base tree that a step sees.

        If the tree says which component owns each file, the step sees only its declared dependencies.
        """
        owners = self.stack.files if self.stack else {}
        tree = {
            path: entry
            for path, entry in self.base_tree.items()
            if owners.get(path) in (None, *step.mounts) or "rocm_sysdeps/" in path
        }
        for name in step.mounts:
            needed = self.steps[name]
            if needed.build.system == "copy" and not needed.prebuilt:  # An installed ROCm need not have it.
                _, patched = patched_source(self.session, needed)
                tree = nested(patched.tree, needed.build.install_dir) | tree
                continue
            absent = [pattern for pattern in needed.recipe.check.files if not matching(tree, pattern)]
            if absent:
                message = f"{step.name} needs {needed.name}, and the ROCm that --against names has no {absent[0]}"
                raise RockbuildError("against-incomplete", message, hint=f"install {needed.name} there")
        return normalised(tree, "the tree given with --against")
