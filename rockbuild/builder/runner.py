"""Running one step from its inputs to a recorded result."""

import contextlib
import glob
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.units import format_size
from rockbuild.builder.builder import Builder
from rockbuild.builder.finish.declared import unmet_declarations
from rockbuild.builder.finish.system_libraries import Bundler
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.pool.jobs import Lease
from rockbuild.builder.pool.monitor import Peaks
from rockbuild.builder.systems.cmake import Compilation, Inputs
from rockbuild.model.events import Notice, Phase
from rockbuild.model.targets import processor_of, processors_in
from rockbuild.planner.steps import Step, root_packages
from rockbuild.store.store import Result, Store
from rockbuild.store.tree import FOLDER, Entry, Tree, folders_of, nested, normalised, without


@contextlib.contextmanager
def open_log(path: Path) -> Iterator[IO[bytes]]:
    """A fresh log, which any error raised meanwhile is written to and points at."""
    with path.open("wb", buffering=0) as log:
        try:
            yield log
        except RockbuildError as error:
            error.log = path
            with contextlib.suppress(OSError):
                log.write(f"rockbuild: {error}\n".encode(errors="replace"))
            raise


def lease_for(builder: Builder, step: Step, priority: float) -> tuple[Lease, int]:
    """What the step asks of the job pool, and how many links it may run at once."""
    budget = builder.pool.budget()
    job, link = builder.history.job_memory(step), builder.history.link_memory(step)
    if step.compiles and max(job, link) > budget:
        message = f"one job of {step.name} needs about {format_size(max(job, link))} of memory"
        builder.run.notify_once(
            Notice(f"{message}, and {format_size(budget)} is available; it runs alone", warning=True)
        )
    # Links that outgrow a compile get up to half the budget set aside, and a ninja pool keeps them within it.
    links = max(1, min(builder.run.jobs, budget // 2 // link)) if link > job else builder.run.jobs
    reserve = links * max(0, link - job)
    takes_tokens = step.build.jobserver and not step.build.jobs_variable
    fixed = step.compiles and not (takes_tokens and builder.tools.obeys_jobserver)
    width = max(1, min(builder.run.jobs, (budget - reserve) // job)) if fixed else builder.run.jobs
    return Lease(step.name, priority, job, width, fixed=fixed, link_reserve=reserve), links


def run_step(builder: Builder, inputs: Inputs, usage: Usage, priority: float) -> Result:
    step = inputs.step
    if step.compiles and builder.sandboxed:
        builder.listener(Phase(step.name, "build root"))
        builder.roots.folder(root_packages(step))  # before taking a slot, since it may wait for downloads
    lease, links = lease_for(builder, step, priority)
    builder.listener(Phase(step.name, "queued"))
    with builder.pool.holding(lease), open_log(builder.settings.folders.log(step.name)) as log:
        usage.started = time.time()
        usage.phases.append(("prepare", usage.started))
        builder.listener(Phase(step.name, "prepare"))
        if step.compiles:
            return _compile(builder, inputs, Compilation(builder, inputs, usage, log), usage, lease, links)
        log.write(f"{step.name} is installed as it comes: {len(inputs.source)} files\n".encode())
        installed = inputs.source if step.prebuilt else nested(inputs.source, step.build.install_dir)
        return _record(builder, step, _finish(builder, inputs, installed, usage, lease), usage)


def _compile(
    builder: Builder, inputs: Inputs, compilation: Compilation, usage: Usage, lease: Lease, links: int
) -> Result:
    state = compilation.workspace.state
    try:
        compilation.configure(lease, links)
        compilation.build(lease)
        installed = compilation.install(lease)
        state.resumable = False  # if it fails its checks, its jobs' outputs are what is wrong
        result = _finish(builder, inputs, installed, usage, lease)
        state.resumable = state.succeeded = True
    finally:
        compilation.leave()
    result = _record(builder, inputs.step, replace(result, host_files=state.host_files, believed=state.believed), usage)
    if not inputs.step.checkout:
        compilation.workspace.remove()
    return result


def _finish(builder: Builder, inputs: Inputs, installed: Tree, usage: Usage, lease: Lease) -> Result:
    step = inputs.step
    usage.phases.append(("finish", time.time()))
    builder.listener(Phase(step.name, "finish"))
    with builder.pool.in_parallel(lease):
        bundler = Bundler(builder, step, inputs.mounted)
        tree, glibc = bundler.finish(_with_recipe_edits(builder, step, installed), lease.slots)
    require_declared(builder.store, step, inputs.mounted | tree)
    labels = {patch.digest: patch.name for patch in step.patches}
    return Result(digest_json(inputs.document), builder.store.add_tree(tree), dict(inputs.document), glibc, labels)


def require_declared(store: Store, step: Step, tree: Tree) -> None:
    """`tree` holds what the step installs, and its dependencies."""
    check = step.recipe.check.model_dump(by_alias=True)
    whole = tree | dict.fromkeys(folders_of(tree), FOLDER)
    if unmet := list(unmet_declarations(whole, lambda p: Path(store.sound(tree[p])), check, step.targets, step.libdir)):
        hint = "correct the recipe, or patch the project"
        raise RockbuildError("verify", f"{step.name}: {unmet[0]}", hint=hint, details=unmet[1:])


def _with_recipe_edits(builder: Builder, step: Step, installed: Tree) -> Tree:
    if step.system:
        return installed
    install = step.recipe.install
    tree = without(installed, install.remove)
    processors = set(map(processor_of, step.targets))
    in_libdir = [step.libdir + each.removeprefix("lib") for each in install.per_target if each.startswith("lib/")]
    for pattern in dict.fromkeys([*install.per_target, *(in_libdir if step.compiles else ())]):
        others = {path for path, processor in processors_in(tree, pattern).items() if processor not in processors}
        tree = without(tree, [glob.escape(path) for path in others])
    for path, file in step.added_files.items():
        tree[path] = builder.store.add_bytes(file.content, executable=file.content.startswith(b"#!"))
    tree |= {path: Entry("link", target) for path, target in install.links.items()}
    return normalised(tree, f"what {step.name} installs")


def _record(builder: Builder, step: Step, result: Result, usage: Usage) -> Result:
    builder.store.record(result)
    usage.seconds = time.time() - usage.started
    usage.serial_seconds += usage.seconds
    peaks = builder.monitor.peaks.get(step.name, Peaks())
    # The kernel's figure is exact but covers links too. Sampling tells the two apart, but can miss a short peak.
    if peaks.link > peaks.job:
        usage.job_memory, usage.link_memory = peaks.job, max(peaks.link, usage.job_memory)
    else:
        usage.link_memory = peaks.link
    usage.total_memory = max(peaks.total, usage.job_memory, usage.link_memory)
    builder.history.learn(step, usage)
    return result
