"""Run one step, from its inputs to a recorded result."""

import contextlib
import glob
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from rockbuild.basics.errors import RockbuildError
from rockbuild.builder import installs
from rockbuild.builder.builder import Builder
from rockbuild.builder.context import BuildContext
from rockbuild.builder.diagnosis import Diagnosis
from rockbuild.builder.finish import debuginfo
from rockbuild.builder.finish.declared import unmet_declarations
from rockbuild.builder.finish.licences import with_licence
from rockbuild.builder.finish.relocation import relocated, with_libraries_by_name
from rockbuild.builder.finish.scripts import with_portable_scripts
from rockbuild.builder.finish.system_libraries import LibraryBundler
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.pool.monitor import Peaks
from rockbuild.builder.reads import ALWAYS_REDONE
from rockbuild.builder.step_run import Inputs, StepRun, started
from rockbuild.builder.systems import BuildSystem, configure_project, detected, set_up_system, system_of, work_dir_at
from rockbuild.builder.work_state import WorkState
from rockbuild.model.events import Notice
from rockbuild.model.targets import processor_of, processors_in
from rockbuild.planner.action import COPY, SYSTEM_COMPONENT, Action
from rockbuild.planner.steps import Step
from rockbuild.store.folders import scan
from rockbuild.store.store import Result, Store
from rockbuild.store.tree import FOLDER, Entry, Tree, folders_of, nested, normalised, subtree, without


def run_step(builder: Builder, inputs: Inputs, usage: Usage, priority: float) -> Result:
    """Make a step's result, store it, and return it.

    `usage` receives the measurements. A step with a higher `priority` gets the job pool's slots first.
    The work folder is kept only after a failure, or under `develop`.
    """
    action = inputs.action
    system = detected(action.system, action.build.project_dir, inputs.source) if action.compiles else None
    takes_tokens = system is None or system.TRAITS.takes_tokens
    developed = bool(action.checkout)
    with started(builder, inputs, usage, priority, takes_tokens=takes_tokens, prepares_later=developed) as step_run:
        if not action.compiles:
            result = _copy(step_run)
            _record(step_run, result)
            return result
        if kept := installs.get(step_run):
            result = _finish_again(step_run, kept, f"only the install rules or checks of {step_run.name} have changed")
            _record(step_run, result)
            return result
        work_dir = work_dir_at(builder.store, builder.backup, builder.options.folders.work_of(action.component))
        context = BuildContext(step_run, work_dir)
        if developed and system and not system.TRAITS.resumes and (kept := installs.get_despite_edits(context)):
            result = _finish_again(step_run, kept, f"the last build of {step_run.name} used none of the changed files")
        else:
            result = _compile(context)
        _record(step_run, result)
    if not developed:
        work_dir.remove()
    return result


def _copy(step_run: StepRun) -> Result:
    """Return the result of a step whose source is installed as it comes."""
    source = step_run.inputs.source
    step_run.log.write(f"{step_run.name} needs no compiling: {len(source)} files are copied\n".encode())
    installed = nested(source, step_run.action.install.dir) if step_run.action.system == COPY else source
    return _finish(step_run, installed)


def _finish_again(step_run: StepRun, kept: installs.Installed, reason: str) -> Result:
    """Return the result of applying today's install rules and checks to what an earlier run installed."""
    step_run.log.write(f"{reason}: nothing is compiled\n".encode())
    step_run.usage.resumed = True
    raw = kept.result
    installs.put(step_run, raw, kept.lacks)
    result = _finish(step_run, step_run.builder.store.tree(raw.tree))
    return replace(result, host_files=raw.host_files, believed=raw.believed)


def _compile(context: BuildContext) -> Result:
    """Configure, build and install a step, and return its result."""
    with built(context), ThreadPoolExecutor(1) as pool:
        state = context.work_dir.state
        installed, removed_early = _install(context)
        # Finishing mostly waits for patchelf, and stores no result. So the search for edits can go on meanwhile.
        finishing = pool.submit(_finish, context, installed, state if context.action.checkout else None)
        context.require_unedited()
        state.resumable = False  # If the checks below fail, the jobs' outputs are wrong and must not be resumed.
        context.close()
        tree = context.builder.store.add_tree(installed)
        raw = Result("", tree, {}, host_files=state.host_files, believed=state.believed)
        installs.put(context, raw, removed_early)
        result = finishing.result()
        state.resumable = True
        state.succeeded = True
    return replace(result, host_files=state.host_files, believed=state.believed)


@contextlib.contextmanager
def built(context: BuildContext) -> Iterator[None]:
    """Configure and build a step, and keep its work folder open meanwhile.

    If a job is killed, the build is tried again with half as many jobs at a time. It fails once a retry with the
    least number that the recipe allows is killed too.
    """
    system = system_of(context)
    lease = context.lease
    least_jobs = context.inputs.step.build.least_jobs
    for attempt in itertools.count():
        resumes = context.open(system.resume_blocker)
        is_retry = attempt > 0
        if resumes and not is_retry:
            context.usage.resumed = True
        with contextlib.closing(context):
            diagnosis, width = _attempt(context, system)
            if not diagnosis.failed:
                yield
                return
            if not diagnosis.killed or (is_retry and lease.width == least_jobs):
                raise context.failure("build", diagnosis)
        lease.width = max(least_jobs, min(width, lease.width) // 2)
        message = f"a job of {context.name} was killed, most likely for lack of memory"
        context.builder.run.listener(Notice(f"{message}; retrying with at most {lease.width} at a time", warning=True))


def _attempt(context: BuildContext, system: BuildSystem) -> tuple[Diagnosis, int]:
    """Configure and build once. Return how that went, and how many jobs it had at a time."""
    set_up_system(context, system)
    context.work_dir.state.builds_a_copy = context.builds_a_copy
    with _preparing_meanwhile(context):
        configure_project(context, system)
        context.enter("build")
        with context.builder.pool.in_parallel(context.lease):
            width = context.lease.slots
            began = time.monotonic()
            diagnosis = system.build(context)
            if not diagnosis.failed:
                context.work_dir.checkpoint()
            # `_record` adds the step's whole time, which leaves the time outside this parallel phase.
            context.usage.serial_seconds -= time.monotonic() - began
            return diagnosis, max(width, context.lease.slots)


@contextlib.contextmanager
def _preparing_meanwhile(context: BuildContext) -> Iterator[None]:
    """Check the build root of a step under `develop` while it builds. Any other step's has been checked already.

    Reading a build root takes as long as compiling a developer's edit, and then a core is free.
    """
    if not context.action.checkout:
        yield
        return

    def prepare() -> None:
        context.builder.isolation.prepare(context.action.system_packages)
        context.builder.isolation.preload_for_bundling(context.action.system_packages)

    with ThreadPoolExecutor(1) as pool:
        preparing = pool.submit(prepare)
        try:
            yield
        finally:
            error = preparing.exception()  # This waits for the check.
            if error:
                context.work_dir.state.resumable = False
            context.work_dir.save()
            preparing.result()


def _install(context: BuildContext) -> tuple[Tree, list[str]]:
    """Run the project's install command, and return the files that it installed.

    Also return the `install.remove` patterns that had to be applied early for the audit to pass.
    """
    system = system_of(context)
    context.enter("install")
    variables = {"DESTDIR": context.exec_env.path("install"), "ROCKBUILD_READER": ALWAYS_REDONE}
    context.require("install", system.install_command(context), **variables)
    if context.action.build.debug_info:
        for command in debuginfo.split_commands(context.exec_env):
            context.require("split its debug information", command, **variables)
    staged = scan(context.builder.store, context.work_dir.install)
    if not system.TRAITS.applies_destdir:
        _require_staged_files(context, staged)
    remove = list(context.action.install.remove)
    try:
        return _audited(context, staged, []), []
    except RockbuildError as error:
        if error.reason != "audit" or not remove:
            raise
        return _audited(context, staged, remove), remove


def _require_staged_files(context: BuildContext, staged: Tree) -> None:
    """Refuse an install that left no file in DESTDIR."""
    if all(entry == FOLDER for entry in staged.values()):
        hint = "have its install rules put DESTDIR before each path"
        raise RockbuildError("bad-source", f"{context.name} installed nothing below DESTDIR", hint=hint)


def _audited(context: BuildContext, staged: Tree, remove: list[str]) -> Tree:
    """Return the files that were `staged` in DESTDIR, relative to the prefix and made relocatable.

    What matches a pattern of `remove` is dropped first. A pattern is relative to the prefix unless it starts with a
    slash. Raise an "audit" error if a file lies outside the prefix, or cannot be made relocatable.
    """
    action = context.action
    store = context.builder.store
    prefix = action.prefix.lstrip("/")
    patterns = [each[1:] if each[0] == "/" else f"{glob.escape(prefix)}/{each}" for each in remove]
    staged = without(staged, patterns)
    outside = [path for path, entry in staged.items() if entry != FOLDER and not path.startswith(prefix + "/")]
    if outside:
        first = min(outside)
        hint = f'set the option that places it, or leave it out with install.remove = ["/{first}"]'
        raise RockbuildError("audit", f"{context.name} installs /{first}, which is outside the prefix", hint=hint)
    installed = with_portable_scripts(store, action, context.exec_env, subtree(staged, prefix))
    return relocated(store, action, context.exec_env, installed, context.inputs.mounted)


def _finish(step_run: StepRun, installed: Tree, state: WorkState | None = None) -> Result:
    """Apply the install rules, bundle system libraries and check the files. Return the result, not yet recorded.

    The `state` of a developer's work folder keeps the edited ELF files from one run to the next.
    """
    action = step_run.action
    builder = step_run.builder
    step_run.enter("finish")
    if action.system != SYSTEM_COMPONENT:
        installed = with_licence(action, step_run.inputs.source, installed)
        installed = with_libraries_by_name(builder.store, _with_install_rules(builder.store, action, installed))
    bundler = LibraryBundler(builder, action, step_run.inputs.mounted, installed, state.edited_files if state else {})
    with builder.pool.in_parallel(step_run.lease):
        tree, glibc = bundler.finish(step_run.lease.slots)
    if state:
        state.edited_files = bundler.edited_files
    step = step_run.inputs.step
    _require_declared(builder.store, step, step_run.inputs.mounted | tree)
    labels = {patch.digest: patch.name for patch in step.patches}
    tree_digest = builder.store.add_tree(tree)
    return Result(action.key, tree_digest, dict(action.json), glibc, labels)


def _require_declared(store: Store, step: Step, files: Tree) -> None:
    """Refuse a step's files, with those of its dependencies, if they lack what its [check] table declares."""
    whole = files | dict.fromkeys(folders_of(files), FOLDER)
    check = step.recipe.check.model_dump(by_alias=True)

    def place(path: str) -> Path:
        return Path(store.verified_path(whole[path]))

    if unmet := list(unmet_declarations(whole, place, check, step.targets, step.libdir)):
        hint = "correct the recipe, or patch the project"
        raise RockbuildError("verify", f"{step.name}: {unmet[0]}", hint=hint, details=unmet[1:])


def _with_install_rules(store: Store, action: Action, installed: Tree) -> Tree:
    """Return the installed files after the recipe's install rules have been applied.

    The rules remove files, drop per-target files of processors that the step is not built for, and add links and files.
    """
    install = action.install
    tree = without(installed, install.remove)
    processors = set(map(processor_of, action.targets))
    patterns = list(install.per_target)
    if action.compiles:
        # A recipe's patterns say lib/, but a compiled step may have been told to use another library folder.
        patterns += [action.libdir + each.removeprefix("lib") for each in install.per_target if each.startswith("lib/")]
    for pattern in dict.fromkeys(patterns):
        others = {path for path, processor in processors_in(tree, pattern).items() if processor not in processors}
        tree = without(tree, map(glob.escape, others))
    tree |= {path: Entry("link", target) for path, target in install.links.items()}
    for path, content in install.files.items():
        tree[path] = store.add_bytes(content, executable=content.startswith(b"#!"))
    return normalised(tree, f"what {action.component} installs")


def _record(step_run: StepRun, result: Result) -> None:
    """Store a result, complete the step's measurements, and add them to the history."""
    builder = step_run.builder
    step = step_run.inputs.step
    usage = step_run.usage
    builder.store.record(result)
    usage.seconds = time.time() - usage.started
    usage.serial_seconds += usage.seconds
    # The kernel's peak is exact, but may be a compile's or a link's. Sampling tells the two apart, but can miss a short
    # peak. So the kernel's goes to whichever was sampled higher.
    kernel_peak = usage.job_memory
    sampled = builder.monitor.peaks.get(step.name, Peaks())
    if sampled.link > sampled.job:
        usage.job_memory = sampled.job
        usage.link_memory = max(sampled.link, kernel_peak)
    else:
        usage.job_memory = max(sampled.job, kernel_peak)
        usage.link_memory = sampled.link
    usage.total_memory = max(sampled.total, usage.job_memory, usage.link_memory)
    builder.history.learn(step, usage)
