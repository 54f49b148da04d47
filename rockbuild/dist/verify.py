"""Run all checks of a tree, and gather their results into one verdict."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.builder import Builder
from rockbuild.dist.audit import Audit, Problem
from rockbuild.dist.kernels import GpuRequest, KernelChecks, KernelResults
from rockbuild.dist.passed_scripts import PassedScripts
from rockbuild.dist.smoke import Smoke
from rockbuild.dist.stack import Stack, read_stack
from rockbuild.store.snapshot import DirSnapshot

_PROBLEMS_SHOWN = 20
_GENERAL_HINT = Hint(
    "if the tree was edited, ", Subcommand("build"), " restores it; otherwise correct the recipe or patch the project"
)


@dataclass(frozen=True)
class Verdict:
    """The result of verifying a tree: its problems, and how far the checks went."""

    problems: list[Problem]
    files: int  # This many paths were audited.
    smoke: list[str]  # These smoke programs ran.
    loaded: Collection[str] = ()  # The loader or a smoke program has loaded something of these components.
    kernels: KernelResults = field(default_factory=KernelResults)

    @property
    def ok(self) -> bool:
        return not self.problems and not self.kernels.problems

    def summary(self) -> str:
        """Say in one line what was checked."""
        smoke = [f"smoke programs passed: {', '.join(self.smoke)}"] if self.smoke else []
        return "; ".join([f"{self.files} files audited", *smoke, self.kernels.summary()])

    def errors(self) -> list[RockbuildError]:
        """Return an error for each of the first problems. The last one counts the rest, and has a general hint."""
        problems = self.problems + self.kernels.problems
        shown = problems[:_PROBLEMS_SHOWN]
        errors = []
        for problem in shown:
            hint = problem.hint or None
            details = list(problem.details)
            if problem is shown[-1]:
                hint = hint or _GENERAL_HINT
                if len(problems) > len(shown):
                    details.append(f"and {len(problems) - len(shown)} more")
            message = f"{problem.component}: {problem.message}" if problem.component else problem.message
            components = [problem.component] if problem.component else []
            errors.append(
                RockbuildError("verify", message, hint=hint, details=details, log=problem.log, components=components)
            )
        return errors


def verify_tree(
    builder: Builder,
    folder: Path,
    *,
    only: Collection[str] | None = None,
    run_programs: bool = True,
    to_compare: Collection[str] | None = None,
    gpu: GpuRequest | None = None,
    passed: PassedScripts | None = None,
) -> Verdict:
    """Audit the tree in a folder, load its ELF files, and run its smoke programs and any requested GPU checks.

    `only` limits this to some components. If `to_compare` is given, only those paths have their bytes compared with
    stack.json, since the others are known to be right. The loader and the GPU checks run only if nothing has failed.
    With `passed`, a smoke script that has passed with the same inputs does not run again.
    """
    stack = read_stack(folder)
    smoke = Smoke(builder, folder, stack, passed)
    programs = _smoke_programs(stack, only) if run_programs else {}
    with builder.run.threads(builder.run.jobs + 1) as pool:
        running = []
        for name, component in programs.items():
            running.append(pool.submit(smoke.run_program, component, name))
        snapshot = DirSnapshot(folder)
        audit = Audit(snapshot, stack, only)
        problems = list(audit.problems())
        problems += _alterations(snapshot, stack, audit.paths if to_compare is None else to_compare)
        if run_programs and audit.dynamic_files and not problems:
            running.append(pool.submit(smoke.load_files, audit.dynamic_files))
        for future in running:
            if problem := future.result():
                problems.append(problem)
    loaded = {*programs.values(), *(stack.files.get(path, "") for path in audit.dynamic_files)}
    kernels = KernelResults()
    if gpu and not problems:
        with TemporaryDirectory(prefix="gpu-", dir=builder.options.folders.state) as scratch:
            kernels = KernelChecks(smoke, gpu, Path(scratch)).run(programs)
    return Verdict(problems, len(audit.paths), list(programs), loaded, kernels)


def _smoke_programs(stack: Stack, only: Collection[str] | None) -> dict[str, str]:
    """Map the smoke programs of the components in `only`, or of all, to their components."""
    chosen = [name for name in stack.components if only is None or name in only]
    return {program: name for name in chosen for program in stack.components[name].check.smoke}


def _alterations(snapshot: DirSnapshot, stack: Stack, paths: Collection[str]) -> list[Problem]:
    """Return a problem for each of these paths that is no longer as stack.json describes it."""
    built = stack.tree(snapshot.folder)
    altered = snapshot.compare({path: built[path] for path in paths if path in built}).altered
    return [Problem(stack.files.get(path), f"{path} {fault}") for path, fault in altered.items()]
