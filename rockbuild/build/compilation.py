"""Configuring, building and installing one CMake component in its room."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from rockbuild.build import cmake, compile_commands, compiler_caches, ctest, debuginfo
from rockbuild.build.context import Context
from rockbuild.build.diagnosis import Diagnosis
from rockbuild.build.history import Usage
from rockbuild.build.jobs import Lease
from rockbuild.build.relocation import relocated
from rockbuild.build.room import Room, make_room
from rockbuild.build.tools import PROVIDER, copy_python_packages
from rockbuild.build.workspace import Workspace
from rockbuild.model.digests import digest_json
from rockbuild.model.errors import RockbuildError
from rockbuild.model.events import Notice, Phase, Progress
from rockbuild.model.processes import Exit
from rockbuild.model.toolchains import tree_homes
from rockbuild.plan.keys import Document
from rockbuild.plan.steps import Step, root_packages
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
        context: Context,
        inputs: Inputs,
        usage: Usage,
        log: IO[bytes],
        *,
        folder: Path | None = None,
        inspect: bool = False,
        gpu: bool = False,
    ) -> None:
        """With `inspect`, a build folder whose configure failed is kept. `gpu` is only for what is never cached."""
        self._context = context
        self._step = step = inputs.step
        self._usage = usage
        self._log = log
        self._key = digest_json(inputs.document)
        self._source = inputs.source
        self._mounted = inputs.mounted
        self._links = 1
        self._dependencies: Mapping[str, str] = inputs.document["dependencies"]
        self.workspace = Workspace(context.store, step, folder or context.settings.work_folders(step.name)[0])
        usage.resumed = self.workspace.prepare(
            inputs.document, inputs.source, inputs.mounted, keep_unconfigured=inspect
        )
        self.room = self._make_room(gpu)
        self._launcher = compiler_caches.install_launcher(context, step, self.room)
        self.room.environment.update(compiler_caches.cache_environment(context, step, self.room, self._dependencies))

    def _make_room(self, gpu: bool) -> Room:
        context, step, workspace = self._context, self._step, self.workspace
        folders = {"source": workspace.source, "build": workspace.build, "install": workspace.install}
        room = make_room(
            context.settings,
            context.roots,
            context.tools,
            packages=root_packages(step) if context.sandboxed else None,
            scratch=workspace.folder,
            writable=folders | compiler_caches.cache_folders(context),
            readable={"prefix": workspace.prefix},
            gpu=gpu,
        )
        provider = shutil.copyfile(PROVIDER, room.folders["tools"] / "provider.cmake")
        os.utime(provider, ns=(SEALED_NS, SEALED_NS))  # with a new time, ninja would run CMake again
        copy_python_packages(step, room.folders["tools"] / "python")
        components = context.project.release.components
        others = () if context.settings.against else components.keys() - {step.name, *step.mounts}
        undeclared = sorted(package for name in others for package in components[name].recipe.cmake_packages)
        room.environment.update(
            {
                "PYTHONPATH": f"{room.path('tools')}/python",
                "NINJA_STATUS": "[%f/%t] ",
                "ROCKBUILD_UNDECLARED_PACKAGES": ";".join(undeclared),
                "SOURCE_DATE_EPOCH": str(step.epoch),
                **cmake.library_environment(step, room),
                # A compiler of the system's has no configuration file that leads it to our tree.
                **(tree_homes(room.path("prefix")) if context.settings.system else {}),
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
            self._warn_of_outward_links()
            output = self._require("configure", command(links=links), lease)
            if not state.configured:  # a later run skips checks, and so seems not to use their variables
                self._note_unused(cmake.unused_variables(output))
            state.configured = digest
            self.workspace.save()
        if self._step.checkout:
            self.export_compile_commands()
        self._enable_ccache()

    def _warn_of_outward_links(self) -> None:
        """In the sandbox they lead nowhere. On the host the build can read through them, unseen by its key."""
        links = [path for path, entry in self._source.items() if entry.kind == "link" and entry.content.startswith("/")]
        if links and not self.room.sandboxed:
            message = f"{min(links)} in the source of {self._step.name} is an absolute link; edits behind it go unseen"
            hint = "if the build reads it, pin what it leads to as one more source, with `into`"
            self._context.listener(Notice(message, hint, warning=True))

    def _note_unused(self, variables: set[str]) -> None:
        unused = sorted(variables & self._step.declared_options)
        self._context.history.note_unused_options(self._key, unused)
        if unused:
            hint = "check the spelling; an option of another version may be gone"
            self._context.listener(Notice(f"{self._step.name} does not use {', '.join(unused)}", hint, warning=True))

    def _enable_ccache(self) -> None:
        state = self.workspace.state
        if not self._context.settings.compiler_cache:
            return
        if state.ccache is None:
            listing = self._context.supervisor.run(
                self.room.command(["ninja", "-t", "targets", "all"], folder="build"),
                cwd=self.workspace.build,
                env=self.room.environment,
            )
            rules = (line.rpartition(": ") for line in listing.output.splitlines())
            generated = [path for path, _, rule in rules if rule == "CUSTOM_COMMAND" and not path.startswith("/")]
            mounted = digest_json(self._dependencies)
            state.ccache = compiler_caches.ccache_namespace(self._context, self._step, self.room, mounted, generated)
            self.workspace.save()
        self.room.environment.pop("CCACHE_DISABLE", None)
        self.room.environment.update(state.ccache)

    def build(self, lease: Lease) -> None:
        """A job that was killed, most likely for memory, is tried again with half as many beside it."""
        self._enter("build")
        started = time.monotonic()
        retried = False
        while True:
            with self._context.pool.in_parallel(lease):
                width = lease.slots
                result, diagnosis = self._run(cmake.build_command(lease.width if lease.fixed else None), lease)
                width = max(width, lease.slots)
            if result.code == 0:
                break
            if not diagnosis.killed or (lease.width == 1 and retried):
                raise self._failure("build", diagnosis)
            lease.width, retried = max(1, min(width, lease.width) // 2), True
            message = f"a job of {self._step.name} was killed, most likely for lack of memory"
            self._context.listener(Notice(f"{message}; retrying with at most {lease.width} at a time", warning=True))
            if self._step.build.jobs_variable:
                self.configure(lease, self._links)
        self._usage.serial_seconds -= time.monotonic() - started
        self._usage.cache = compiler_caches.cache_statistics(self.room)
        self._usage.pieces = compiler_caches.pieces_used(self.room)

    def install(self, lease: Lease) -> Tree:
        self._enter("install")
        empty_folder(self.workspace.install)
        self._require("install", cmake.install_command(), lease, DESTDIR=self.room.path("install"))
        if self._step.debug_info:
            for command in debuginfo.split_commands(self.room):
                self._require("split its debug information", command, lease)
        staged = scan(self._context.store, self.workspace.install)
        inside = self._step.prefix.lstrip("/")
        stray = [path for path, entry in staged.items() if entry != FOLDER and not path.startswith(inside + "/")]
        if stray:
            hint = "set the option that places it, or patch the project to install below CMAKE_INSTALL_PREFIX"
            message = f"{self._step.name} installs /{min(stray)}, which is outside the prefix"
            raise RockbuildError("audit", message, hint=hint)
        return relocated(self._context.store, self._step, self.room, subtree(staged, inside), self._mounted)

    def test(self, lease: Lease, arguments: Sequence[str]) -> ctest.Suite:
        self._enter("test")
        (self.workspace.build / ctest.REPORT).unlink(missing_ok=True)
        with self._context.pool.in_parallel(lease):
            result, diagnosis = self._run(ctest.command(lease.slots, arguments), lease)
        suite = ctest.read_report(self.workspace.build)
        if result.code and not suite.failed:
            raise self._failure("run its tests", diagnosis)
        return suite

    def finished_jobs(self) -> list[tuple[str, float, float]]:
        started = dict(self._usage.phases)["build"]
        return [(name, started + start, started + end) for name, start, end in cmake.ninja_jobs(self.workspace.build)]

    def export_compile_commands(self) -> None:
        compile_commands.export(self._step, self.room, self.workspace.folder / "compile_commands.json")

    def _enter(self, phase: str) -> None:
        self._usage.phases.append((phase, time.time()))
        self._context.listener(Phase(self._step.name, phase))

    def _require(self, phase: str, command: list[str], lease: Lease, **environment: str) -> str:
        """The last lines of its output."""
        result, diagnosis = self._run(command, lease, **environment)
        if result.code:
            raise self._failure(phase, diagnosis)
        return diagnosis.ending()

    def _failure(self, phase: str, diagnosis: Diagnosis) -> RockbuildError:
        release = self._context.project.release
        error = diagnosis.explain(self._step.name, phase, release, sandboxed=self.room.sandboxed)
        named = set(re.findall(r"[\w.+-]*\w", diagnosis.ending()))
        for path, entry in self._source.items():
            if os.path.basename(path) in named and is_lfs_pointer(entry, Path(self._context.store.path_of(entry))):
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
            if progress := cmake.PROGRESS.match(line) or ctest.PROGRESS.match(line):
                self._context.listener(Progress(self._step.name, int(progress[1]), int(progress[2])))
            elif line.startswith(cmake.JOBSERVER_CHATTER):
                return
            text = self.shown(os.fsdecode(line))
            self._log.write(os.fsencode(text))
            diagnosis.feed(os.fsencode(text).decode(errors="replace"))

        sharing = {"ROCKBUILD_JOBS": str(lease.width if lease.fixed else 1), "MAKEFLAGS": lease.makeflags}
        self._log.write(os.fsencode(f"$ {shlex.join(command)}\n"))
        result = self._context.supervisor.run(
            self.room.command(command, folder="build"),
            cwd=self.workspace.build,
            env=self.room.environment | sharing | environment,
            on_line=on_line,
            pass_fds=lease.pipe,
            owner=self._step.name,
        )
        diagnosis.killed |= result.code in _KILLED_CODES
        self._usage.cpu_seconds += result.cpu_seconds
        self._usage.job_memory = max(self._usage.job_memory, result.peak_memory)
        return result, diagnosis
