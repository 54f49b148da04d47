"""Building with CMake and ninja, and testing with ctest. A recipe's options are CMake's cache variables."""

import os
import re
import shutil
import time
from dataclasses import replace
from functools import partial

from rockbuild.basics.digests import digest_json
from rockbuild.builder.context import BuildContext
from rockbuild.builder.diagnosis import Diagnosis
from rockbuild.builder.reads import CONFIGURING
from rockbuild.builder.systems.cmake import commands, compile_commands, ctest
from rockbuild.builder.systems.cmake.edits import apply_edits
from rockbuild.builder.systems.cmake.listings import Doubts, configures_differently
from rockbuild.builder.systems.cmake.ninja import STATUS, NinjaFolder
from rockbuild.builder.systems.cmake.reruns import update_snapshot, written_into_source
from rockbuild.builder.systems.traits import Traits
from rockbuild.model.data import TOOLCHAIN
from rockbuild.store.objects import STORED_MTIME_NS

TRAITS = Traits(
    marks=("CMakeLists.txt",),
    resumes=True,
    applies_destdir=True,
    selects_tests=True,
    needs_run_path_edits=False,
    own_files=("CMakeFiles/", r"\.ninja_"),
    configurers=("cmake", CONFIGURING),
)


def resume_blocker(context: BuildContext) -> str | None:
    """Remove what unfinished jobs wrote and apply a developer's edits, or return why a new work folder is needed."""
    folder = NinjaFolder(context)
    if not (context.work_dir.build / "build.ninja").exists():
        return "some files of its last build are missing"
    is_restored = folder.drop_unfinished()
    if not is_restored:
        return "an interrupted command of its last build changed files that cannot be restored"
    folder.checkpoint_log()
    return apply_edits(context, folder)


def set_up(context: BuildContext) -> None:
    """Install the dependency provider, which hides undeclared packages, and export the compile commands, if any."""
    provider = shutil.copyfile(TOOLCHAIN / "provider.cmake", context.exec_env.folders["tools"] / "provider.cmake")
    os.utime(provider, ns=(STORED_MTIME_NS, STORED_MTIME_NS))  # With a new time, ninja would run CMake again.
    hidden = ";".join(context.action.build.hidden_packages)
    context.exec_env.environment.update(NINJA_STATUS="[%f/%t] ", ROCKBUILD_UNDECLARED_PACKAGES=hidden)
    compile_commands.export(context)


def configure(context: BuildContext) -> None:
    """Run CMake, unless the same command has already configured this work folder."""
    action = context.action
    state = context.work_dir.state
    command = partial(
        commands.configure_command,
        action,
        context.exec_env,
        context.env_flags,
        launcher=context.compiler_launcher,
        jobs=context.lease.width,
        includes=ctest.install_script(context),
    )
    doubts = Doubts.load(context.work_dir)
    if doubts.about_configuring:
        context.enter("configure")
        if configures_differently(context, command(links=context.lease.links)):
            _start_anew(context, f"{CONFIGURING} depends on {doubts.path}")
            return
        replace(doubts, about_configuring=False).save(context.work_dir)
    # The number of parallel links is left out: it changes no file, so it is no reason to configure again.
    digest = digest_json(command(links=1))
    if state.configured != digest:
        if state.configured:  # The caller announces only the first time.
            context.enter("configure")
        reader = {"ROCKBUILD_READER": CONFIGURING} if action.checkout else {}
        output = context.require("configure", command(links=context.lease.links), **reader)
        if not state.configured:  # A later run skips checks, and so seems not to use their variables.
            context.note_unused(sorted(commands.unused_variables(output) & action.declared_options))
        context.work_dir.note_configured(digest)
        compile_commands.export(context)


def dry_run(context: BuildContext) -> list[str]:
    """Have ninja plan the build, and return the URLs that the project's ExternalProject calls would download."""
    context.require("plan its build", ["ninja", "-n", "--quiet"])
    urls = set()
    # ExternalProject writes these while configuring, and runs them as part of the build.
    for pattern in ("download-*.cmake", "*-gitclone.cmake"):
        for script in context.work_dir.build.rglob(pattern):
            without_comments = re.sub(r"(?m)^\s*#.*", "", script.read_text(errors="replace"))
            urls.update(re.findall(r"\b(?:https?|git|ssh|ftp)://[^\s\"')\]]+", without_comments))
    return sorted(urls)


def build(context: BuildContext) -> Diagnosis:
    """Run ninja. Under `develop`, undo its jobs and build again if the result may differ from a clean build's.

    It builds again at most once: undoing the jobs also removes the snapshot, so the next one has none to differ from.
    A new work folder has neither that nor doubts.
    """
    folder = NinjaFolder(context)
    context.work_dir.checkpoint()
    diagnosis = _run_ninja(context, folder)
    doubts = Doubts.load(context.work_dir)
    if doubts.about_jobs:
        is_as_before = not diagnosis.failed and folder.snapshot.exists() and update_snapshot(context, folder) is None
        if not is_as_before:
            _start_anew(context, f"a build command may depend on {doubts.path}")
            context.enter("build")
            return build(context)
        Doubts().save(context.work_dir)
    if diagnosis.failed:
        return diagnosis
    wrongly_changed_path = None
    if context.action.checkout:
        wrongly_changed_path = update_snapshot(context, folder)
    folder.checkpoint_log()
    if wrongly_changed_path is None:
        return diagnosis
    context.work_dir.checkpoint()
    _undo_jobs(context, folder, wrongly_changed_path)
    return build(context)


def _run_ninja(context: BuildContext, folder: NinjaFolder) -> Diagnosis:
    """Run ninja once, and record when each of its jobs began and ended."""
    command = ["ninja"]
    if context.lease.fixed:  # Any -j makes ninja ignore the jobserver.
        command.append(f"-j{context.lease.width}")
    if context.tests.goals:
        command += ["--", *context.tests.goals]
    began = time.time()
    diagnosis = context.run(command, folder.record_progress, NINJA_STATUS=STATUS)
    for job in folder.jobs():
        context.usage.jobs.append((job.output, began + job.start / 1000, began + job.end / 1000))
    return diagnosis


def _undo_jobs(context: BuildContext, folder: NinjaFolder, changed: str) -> None:
    """Remove what the jobs have made, because a job that ran again changed the file `changed`.

    The objects are kept if that is safe. Otherwise the work folder is laid out and configured anew.
    """
    reason = f"a build command that ran again changed {changed}"
    if not written_into_source(context.work_dir, context.inputs.source):
        is_restored = folder.keep_only_objects(context.work_dir.now())
        if is_restored:
            context.log.write(os.fsencode(f"{reason}, so all build commands except the compiles run again\n"))
            return
    _start_anew(context, reason)
    context.enter("build")


def _start_anew(context: BuildContext, reason: str) -> None:
    """Lay the work folder out anew in the middle of a run, and configure it."""
    context.require_unedited()
    context.work_dir.state.succeeded = True  # What the jobs wrote into the source is not to be set aside.
    context.open(lambda _: reason)
    set_up(context)
    context.enter("configure")
    configure(context)


def install_command(context: BuildContext) -> list[str]:
    return ["cmake", "--install", "."]


test = ctest.test
