"""Configuring, building and installing one CMake component in its room."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.processes import Exit
from rockbuild.builder.builder import Builder
from rockbuild.builder.caches import folders as device_code
from rockbuild.builder.caches import setup as compiler_caches
from rockbuild.builder.diagnosis import Diagnosis
from rockbuild.builder.finish import debuginfo
from rockbuild.builder.finish.relocation import relocated
from rockbuild.builder.isolation.room import Room, make_room
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.pool.jobs import Lease
from rockbuild.builder.systems import cmake_commands as cmake
from rockbuild.builder.systems import compile_commands, ctest
from rockbuild.builder.tools import PROVIDER, copy_python_packages
from rockbuild.builder.work import leftovers, reuse
from rockbuild.builder.work.reads import ALWAYS_REDONE
from rockbuild.builder.work.workspace import Workspace
from rockbuild.model.events import Notice, Phase, Progress
from rockbuild.model.toolchains import tree_homes
from rockbuild.planner.keys import Document
from rockbuild.planner.steps import Step, root_packages
from rockbuild.sources.lfs import is_lfs_pointer
from rockbuild.store.files import empty_folder
from rockbuild.store.folders import scan
from rockbuild.store.store import SEALED_NS
from rockbuild.store.tree import FOLDER, Tree, subtree

_KILLED_CODES = (-9, 137)


@dataclass(frozen=True)
class Inputs:
    step: Step
    document: Document
    source: Tree  # patched
    mounted: Tree


class Compilation:
    def __init__(
        self,
        builder: Builder,
        inputs: Inputs,
        usage: Usage,
        log: IO[bytes],
        *,
        folder: Path | None = None,
        inspect: bool = False,
        gpu: bool = False,
    ) -> None:
        """With `inspect` the folder stays as it was left, and nothing is cached. `gpu` is not for a stored result."""
        self._builder = builder
        self._step = step = inputs.step
        self._usage = usage
        self._log = log
        self._key = digest_json(inputs.document)
        self._source = inputs.source
        self._mounted = inputs.mounted
        self._links = 1
        self.workspace = Workspace(
            builder.store, builder.shelf, folder or builder.settings.folders.work_of(step.name)[0]
        )
        usage.resumed = self._prepare(inputs, inspect)
        self.room = self._make_room(gpu=gpu, cached=builder.settings.compiler_cache and not inspect)
        self._launcher = compiler_caches.install_launcher(builder, step, self.room)
        if "reads" in self.room.folders:
            self.workspace.reads.install_library(builder, self.room)

    def _prepare(self, inputs: Inputs, inspect: bool) -> bool:
        """Returns whether an earlier build folder was kept."""
        builder, workspace, developed = self._builder, self.workspace, self._step.checkout is not None
        # Any difference but a developer's edits starts from nothing.
        decisive = inputs.document | {"source": None} if developed else inputs.document
        configuration = digest_json([decisive, str(workspace.folder), builder.store.trusted])
        state = workspace.state
        if state.configuration == configuration and inspect and workspace.recorded_source() == inputs.source:
            workspace.rescue_scratch()
            return True
        if state.configuration == configuration and state.configured and state.resumable:
            reason = reuse.obstacle(builder, workspace, inputs.source, inputs.mounted, developed=developed)
            if reason is None:
                workspace.rescue_scratch()
                workspace.start_work()
                return True
            builder.listener(Notice(f"{self._step.name} starts from an empty build folder: {reason}"))
        workspace.lay_out(configuration, inputs.source, inputs.mounted, link=builder.sandboxed)
        return False

    def _make_room(self, *, gpu: bool, cached: bool) -> Room:
        builder, step, workspace = self._builder, self._step, self.workspace
        folders = {"source": workspace.source, "build": workspace.build, "install": empty_folder(workspace.install)}
        if step.checkout or not builder.sandboxed:
            folders["reads"] = workspace.reads.folder
        if cached:
            folders["compiled"] = cache = device_code.folder_of(builder.store, step.name)
            if cache == device_code.imported_folder(builder.store, step.name):
                workspace.state.believed = builder.store.vouchers
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        room = make_room(
            builder.settings,
            builder.roots,
            builder.tools,
            packages=root_packages(step) if builder.sandboxed else None,
            scratch=workspace.folder,
            writable=folders,
            readable={"prefix": workspace.prefix},
            gpu=gpu,
        )
        provider = shutil.copyfile(PROVIDER, room.folders["tools"] / "provider.cmake")
        os.utime(provider, ns=(SEALED_NS, SEALED_NS))  # with a new time, ninja would run CMake again
        copy_python_packages(step, room.folders["tools"] / "python")
        room.environment.update(
            {
                "PYTHONPATH": f"{room.path('tools')}/python",
                "NINJA_STATUS": "[%f/%t] ",
                "ROCKBUILD_UNDECLARED_PACKAGES": ";".join(step.hidden_packages),
                "SOURCE_DATE_EPOCH": str(step.epoch),
                **cmake.library_environment(step, room),
                # A compiler of the system's has no configuration file that leads it to our tree.
                **(tree_homes(room.path("prefix")) if builder.settings.system else {}),
                **{name: cmake.fill(value, step, room) for name, value in step.build.environment.items()},
            }
        )
        return room

    def configure(self, lease: Lease, links: int) -> None:
        state = self.workspace.state
        self._links = links
        command = partial(cmake.configure_command, self._step, self.room, launcher=self._launcher, jobs=lease.width)
        # The number of parallel links is left out: it changes no file, so it is no reason to configure again.
        digest = digest_json(command(links=1))
        if state.configured != digest:
            self._enter("configure")
            project = self.workspace.source / self._step.build.project_dir
            if not (project / "CMakeLists.txt").exists():
                hint = "set subdir in its source or project-dir in its recipe to the folder that has one"
                raise RockbuildError("bad-source", f"the source of {self._step.name} has no CMakeLists.txt", hint=hint)
            output = self._require("configure", command(links=links), lease)
            if not state.configured:  # a later run skips checks, and so seems not to use their variables
                self._note_unused(cmake.unused_variables(output))
            self.workspace.note_configured(digest)
        if self._step.checkout:
            self.export_compile_commands()

    def _note_unused(self, variables: set[str]) -> None:
        unused = sorted(variables & self._step.declared_options)
        self._builder.history.note_unused_options(self._key, unused)
        if unused:
            hint = "check the spelling; an option of another version may be gone"
            self._builder.listener(Notice(f"{self._step.name} does not use {', '.join(unused)}", hint, warning=True))

    def build(self, lease: Lease) -> None:
        self._enter("build")
        started = time.monotonic()
        self._run_ninja(lease)
        self._usage.serial_seconds -= time.monotonic() - started
        self._usage.cache = compiler_caches.cache_statistics(self.room)
        self._usage.pieces = compiler_caches.pieces_used(self.room)

    def _run_ninja(self, lease: Lease) -> None:
        """A job that was killed, most likely for memory, is tried again with half as many beside it."""
        workspace, retried = self.workspace, False
        while True:
            with self._builder.pool.in_parallel(lease):
                width, began = lease.slots, time.time()
                command = cmake.build_command(lease.width if lease.fixed else None)
                result, diagnosis = self._run(command, lease, NINJA_STATUS="[%f/%t] (%s) ")
                width = max(width, lease.slots)
            made = workspace.redone()
            self._usage.jobs += [
                (j.output, began + j.start / 1000, began + j.end / 1000) for j in leftovers.jobs_of(made)
            ]
            can_retry = diagnosis.killed and not (lease.width == 1 and retried)
            if result.code and not (can_retry and reuse.drop_unfinished(self._builder, workspace)):
                raise self._failure("build", diagnosis)
            workspace.start_work()
            if result.code == 0:
                return
            lease.width, retried = max(1, min(width, lease.width) // 2), True
            message = f"a job of {self._step.name} was killed, most likely for lack of memory"
            self._builder.listener(Notice(f"{message}; retrying with at most {lease.width} at a time", warning=True))
            if self._step.build.jobs_variable:
                self.configure(lease, self._links)

    def leave(self) -> None:
        self.workspace.leave()
        if not self.room.sandboxed:
            self.workspace.state.host_files = self.workspace.host_files()
            self.workspace.leave()

    def install(self, lease: Lease) -> Tree:
        self._enter("install")
        places = {"DESTDIR": self.room.path("install"), "ROCKBUILD_READER": ALWAYS_REDONE}
        self._require("install", cmake.install_command(), lease, **places)
        if self._step.debug_info:
            for command in debuginfo.split_commands(self.room):
                self._require("split its debug information", command, lease, **places)
        staged = scan(self._builder.store, self.workspace.install)
        inside = self._step.prefix.lstrip("/")
        stray = [path for path, entry in staged.items() if entry != FOLDER and not path.startswith(inside + "/")]
        if stray:
            hint = "set the option that places it, or patch the project to install below CMAKE_INSTALL_PREFIX"
            message = f"{self._step.name} installs /{min(stray)}, which is outside the prefix"
            raise RockbuildError("audit", message, hint=hint)
        return relocated(self._builder.store, self._step, self.room, subtree(staged, inside), self._mounted)

    def test(self, lease: Lease, arguments: Sequence[str]) -> ctest.Suite:
        self._enter("test")
        (self.workspace.build / ctest.REPORT).unlink(missing_ok=True)
        with self._builder.pool.in_parallel(lease):
            result, diagnosis = self._run(ctest.command(lease.slots, arguments), lease, ROCKBUILD_READER=ALWAYS_REDONE)
        self.workspace.start_work()
        suite = ctest.read_report(self.workspace.build)
        if result.code and not suite.failed:
            raise self._failure("run its tests", diagnosis)
        return suite

    def export_compile_commands(self) -> None:
        compile_commands.export(self._step, self.room, self.workspace.folder / "compile_commands.json")

    def _enter(self, phase: str) -> None:
        self._usage.phases.append((phase, time.time()))
        self._builder.listener(Phase(self._step.name, phase))

    def _require(self, phase: str, command: list[str], lease: Lease, **environment: str) -> str:
        """The last lines of its output."""
        result, diagnosis = self._run(command, lease, **environment)
        if result.code:
            raise self._failure(phase, diagnosis)
        return diagnosis.ending()

    def _failure(self, phase: str, diagnosis: Diagnosis) -> RockbuildError:
        release = self._builder.project.release
        error = diagnosis.explain(self._step.name, phase, release, sandboxed=self.room.sandboxed)
        named = set(re.findall(r"[\w.+-]*\w", diagnosis.ending()))
        for path, entry in self._source.items():
            if os.path.basename(path) in named and is_lfs_pointer(entry, Path(self._builder.store.path_of(entry))):
                cure = "pin the file itself as one more source, or exclude it"
                error.hint = f"{path} is only a Git LFS pointer: {cure}. Otherwise, {error.hint}"
                break
        return error

    def shown(self, text: str) -> str:
        """Output with its paths leading to files that the user can open, a developer's own first."""
        if self._step.checkout:
            text = text.replace(self.room.path("source"), str(self._step.checkout))
        return self.room.outside(text)

    def _run(self, command: list[str], lease: Lease, **environment: str) -> tuple[Exit, Diagnosis]:
        diagnosis = Diagnosis()

        def on_line(line: bytes) -> None:
            if counts := cmake.STARTED.match(line):
                self.workspace.note_progress(int(counts[2]), int(counts[3]))
                line = counts[1] + line[counts.end() :]
            if progress := cmake.PROGRESS.match(line) or ctest.PROGRESS.match(line):
                self._builder.listener(Progress(self._step.name, int(progress[1]), int(progress[2])))
            elif line.startswith(cmake.JOBSERVER_CHATTER):
                return
            text = self.shown(os.fsdecode(line))
            self._log.write(os.fsencode(text))
            diagnosis.feed(os.fsencode(text).decode(errors="replace"))

        sharing = {"ROCKBUILD_JOBS": str(lease.width if lease.fixed else 1), "MAKEFLAGS": lease.makeflags}
        self._log.write(os.fsencode(f"$ {shlex.join(command)}\n"))
        with self.workspace.reads.noted(self._builder, self.room, developed=self._step.checkout is not None) as noting:
            result = self._builder.supervisor.run(
                self.room.command(command, folder="build"),
                cwd=self.workspace.build,
                env=self.room.environment | noting | sharing | environment,
                on_line=on_line,
                pass_fds=lease.pipe,
                owner=self._step.name,
            )
        diagnosis.killed |= result.code in _KILLED_CODES
        self._usage.cpu_seconds += result.cpu_seconds
        self._usage.job_memory = max(self._usage.job_memory, result.peak_memory)
        return result, diagnosis
