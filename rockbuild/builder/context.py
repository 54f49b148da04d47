"""Give a step that is being compiled its work folder and execution environment, and run commands there."""

import os
import re
import resource
import shlex
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder import preload
from rockbuild.builder.caches import compiled
from rockbuild.builder.checkout_places import CheckoutPlaces
from rockbuild.builder.diagnosis import Diagnosis
from rockbuild.builder.file_times import SourceTimes, source_times
from rockbuild.builder.hints import explain
from rockbuild.builder.isolation.exec_env import ExecEnv
from rockbuild.builder.reads import Use
from rockbuild.builder.step_run import StepRun
from rockbuild.builder.suite import SuiteRequest
from rockbuild.builder.tools import copy_python_packages
from rockbuild.builder.work_dir import WorkDir
from rockbuild.model.events import Notice, Progress
from rockbuild.model.sanitizer import find_runtime
from rockbuild.model.toolchains import read_data, tree_variables
from rockbuild.planner.action import Action, compile_key
from rockbuild.sources.lfs import is_lfs_pointer
from rockbuild.store.files import empty_folder

UNUSED_HINT = "check the spelling; this version of the component may no longer have the option"
_KILLED_CODES = (-9, 137)
_PROGRESS = re.compile(rb"[ \[]*(\d+)/(\d+)(?:\] | Test +#)")  # ninja prints "[3/7] ", and ctest "3/7 Test #".


def library_folders(action: Action, exec_env: ExecEnv) -> list[str]:
    """Return the folders that hold the libraries of a step's dependencies, as its commands see them."""
    folders = dict.fromkeys([action.libdir, *read_data("toolchains.toml")["common"]["library-folders"]])
    if runtime_folder := sanitizer_folder(action, exec_env):
        folders[runtime_folder] = None
    return [f"{exec_env.path('prefix')}/{folder}" for folder in folders]


def sanitizer_folder(action: Action, exec_env: ExecEnv) -> str | None:
    """Return the folder within a sanitized step's dependencies that holds the sanitizer's runtime, if one does."""
    runtime = find_runtime(exec_env.folders["prefix"]) if action.build.asan else None
    return os.path.dirname(runtime) if runtime else None


def fill(value: str, action: Action, exec_env: ExecEnv) -> str:
    """Replace placeholders such as {prefix} and {source} in a recipe's text by their values.

    Any other braces, including CMake's ${...}, are the user's text and stay.
    """
    known = {name: exec_env.path(name) for name in ("prefix", "source", "build")}
    known |= {
        "install-prefix": action.prefix,
        "targets": ";".join(action.targets),
        "search-path": exec_env.environment["PATH"],
    }
    return re.sub(r"(?<!\$)\{([a-z-]+)\}", lambda match: known.get(match[1], match[0]), value)


def _variables(action: Action, exec_env: ExecEnv) -> dict[str, str]:
    """Return the variables that a step gets whatever its build system. The recipe's own win."""
    variables = {"PYTHONPATH": f"{exec_env.path('tools')}/python", "SOURCE_DATE_EPOCH": str(action.epoch)}
    if implicit := exec_env.implicit_library_folders(library_folders(action, exec_env)):
        variables |= dict.fromkeys(("LIBRARY_PATH", "LD_LIBRARY_PATH"), ":".join(implicit))
    if action.system_prefixes:  # A compiler of the system's has no configuration file that leads it to our tree.
        variables |= tree_variables(exec_env.path("prefix"))
    return variables | {name: fill(value, action, exec_env) for name, value in action.environment.items()}


class BuildContext(StepRun):
    """A step that is being compiled, which therefore has a work folder and an execution environment.

    A build system's functions get nothing else. They read what to build from `action`, and run commands with `run`.
    """

    def __init__(
        self,
        step_run: StepRun,
        work_dir: WorkDir,
        *,
        gpu: bool = False,
        cached: bool = True,
        tests: SuiteRequest | None = None,
    ) -> None:
        """Give a step its work folder. Nothing is written before `open` is called.

        `gpu` lets its commands use the GPUs, and `cached` lets them use the compiler cache. `tests` says which of
        the component's tests to run. No result is stored of a context with `gpu` or `tests`.
        """
        super().__init__(step_run.builder, step_run.inputs, step_run.usage, step_run.lease, step_run.log)
        self.work_dir = work_dir
        self.tests = tests or SuiteRequest()
        self.downloads: list[str] = []  # The lines in which its commands told of trying to download.
        self.builds_a_copy = False  # The build system works on a copy of the source, in the build folder.
        self.takes_tokens = True  # The build system can use the jobserver.
        self.can_resume = False  # The build system can go on from what a failed run left.
        self.env_flags = self.action.build.env_flags  # Setting up leaves out those that the compiler cannot use.
        self._gpu = gpu
        self._cached = cached and self.builder.options.compiler_cache
        # The configuration is a digest of all that must be the same for a work folder to be resumed.
        # Under `develop` the source is left out, since edits are built incrementally.
        fields = self.action.json
        decisive = {**fields, "source": None} if self.action.checkout else fields
        trusted = self.builder.store.trusted_keys
        self._configuration = digest_json([compile_key(decisive), str(work_dir.folder), trusted])

    @cached_property
    def source_times(self) -> SourceTimes:
        """The times that the source's files are given. Finding them opens every file."""
        return source_times(self.builder.store, self.inputs)

    def open(self, resume_blocker: Callable[["BuildContext"], str | None], *, as_left: bool = False) -> bool:
        """Resume the work folder or lay it out anew, make the execution environment, and return whether it resumed.

        `resume_blocker` is the build system's own check. It returns a reason not to resume, or None.
        `as_left` skips the checks if the folder was made for this action and source, so that a user can look at it.
        """
        work_dir = self.work_dir
        state = work_dir.state
        same_configuration = self.fits_work_dir
        if as_left and same_configuration and work_dir.recorded_source() == self.inputs.source:
            self._set_up(resumes=True)
            return True
        resumes = False
        reason = None
        if same_configuration and state.configured and state.resumable:
            developed = bool(self.action.checkout)
            reason = work_dir.resume_blocker(self.inputs.mounted, self._host_uses, developed=developed)
            reason = reason or resume_blocker(self)
            resumes = not reason
        elif state.configured and not state.succeeded:
            if same_configuration:
                reason = "the files of its last build failed their checks"
            else:
                reason = "its source, options or dependencies have changed"
        if reason:
            self.builder.run.listener(Notice(f"{self.name} starts from an empty build folder: {reason}"))
        self._set_up(resumes=resumes)
        work_dir.state.opened_ns = work_dir.now()
        work_dir.checkpoint()
        return resumes

    @property
    def fits_work_dir(self) -> bool:
        """Whether the work folder was made for this action, apart from install rules and a developer's edits."""
        return self.work_dir.state.configuration == self._configuration

    def recorded_path(self, name: str) -> str:
        """Return the path under which the recorded uses have the folder "source" or "build"."""
        return self.builder.isolation.resolved_path(name, self.work_dir.folder / name)

    def _host_uses(self) -> list[Use]:
        return self.builder.isolation.host_uses(self.work_dir.reads)

    def _set_up(self, *, resumes: bool) -> None:
        """Get the work folder ready, and make the execution environment around it."""
        work_dir = self.work_dir
        isolation = self.builder.isolation
        if resumes:
            work_dir.rescue_scratch()
        else:
            times = self.source_times.by_path
            link = isolation.protects_dependencies
            work_dir.lay_out(self._configuration, self.inputs.source, self.inputs.mounted, times, link=link)
        empty_folder(work_dir.install)
        writable = {
            "source": work_dir.source,
            "build": work_dir.build,
            "install": work_dir.install,
            "reads": work_dir.reads,
        }
        if self._cached:
            writable["compiled"], signers = compiled.folder_of(self.builder.store, self.name)
            work_dir.state.believed = signers or work_dir.state.believed
        packages = self.action.system_packages
        self.exec_env = isolation.exec_env(packages, work_dir.folder, writable, {"prefix": work_dir.prefix}, self._gpu)
        copy_python_packages(self.action.build.python_packages, self.exec_env.folders["tools"] / "python")
        self.compiler_launcher = compiled.install_launcher(self.action, self.exec_env)
        preload.install_library(self.builder.run, self.exec_env, isolation, packages)
        self.exec_env.environment.update(_variables(self.action, self.exec_env))

    def require_unedited(self) -> None:
        """Refuse what was built if someone changed its inputs meanwhile, and set their files aside."""
        work_dir = self.work_dir
        inputs = self.inputs
        changes = work_dir.foreign_changes()
        edits = changes.in_source(inputs.source, work_dir.state.opened_ns) + changes.in_dependencies(inputs.mounted)
        if self.builds_a_copy:
            edits += changes.in_copy(inputs.source)
        if not edits:
            return
        hint = Hint("build again; to edit the source, get a checkout with ", Subcommand("develop"))
        if changes.may_be_the_builds:
            # A static program's changes are not recorded. If the same files change again in a new work folder,
            # the build itself must have changed them.
            store = self.builder.store
            changed_before = store.get_fact("unexplained-changes", self._configuration).get("paths", ())
            if set(edits) <= set(changed_before):
                return
            store.put_fact("unexplained-changes", self._configuration, {"paths": edits})
            hint += (
                ". If the build itself changed the files, through a statically linked program, the next build succeeds"
            )
        work_dir.set_aside(edits)
        message = f"files of {self.name} in the build folder were edited during its build, so that build is discarded"
        raise RockbuildError("work-folder-edited", message, hint=hint, details=edits[:10])

    def close(self) -> None:
        """Record that work in the folder has ended, and add the compiler cache's statistics to `usage`."""
        self.work_dir.leave(self._host_uses)
        compiled.note_statistics(self.exec_env, self.usage)

    def run(self, command: list[str], edit: Callable[[bytes], bytes] = bytes, /, **environment: str) -> Diagnosis:
        """Run a command in the step's build folder, log its output, and return how it went.

        A failure raises nothing. `edit` may change each line of the output first. `environment` adds variables.
        """
        lease = self.lease
        diagnosis = Diagnosis()
        # Paths in the log lead to files that the user can open, a developer's own first.
        to_real_paths = self.exec_env.to_real_paths("source", "build", "install", source=self.action.checkout)
        to_source = self._checkout_places().rewrite if self.action.checkout else str

        def on_line(line: bytes) -> None:
            line = edit(line)
            if progress := _PROGRESS.match(line):
                self.builder.run.listener(Progress(self.name, int(progress[1]), int(progress[2])))
            shown = os.fsencode(to_real_paths(to_source(os.fsdecode(line))))
            self.log.write(shown)
            diagnosis.feed(shown.decode(errors="replace"))

        makeflags = lease.makeflags if self.takes_tokens else f"-j{lease.width}"
        job_variables = {"ROCKBUILD_JOBS": str(lease.width if lease.fixed else 1), "MAKEFLAGS": makeflags}
        self.log.write(os.fsencode(f"$ {shlex.join(command)}\n"))
        developed = bool(self.action.checkout)
        with preload.recording(self.exec_env, self.action.prefix, developed=developed) as preload_variables:
            variables = self.exec_env.environment | preload_variables | job_variables | environment
            launch = self.exec_env.launch(command, variables, folder="build")
            result = self.builder.run.supervisor.run(
                launch.command,
                cwd=self.work_dir.build,
                env=launch.environment,
                on_line=on_line,
                pass_fds=lease.pipe,
                owner=self.name,
            )
        diagnosis.failed = result.code != 0
        self.downloads += diagnosis.downloads
        diagnosis.killed |= result.code in _KILLED_CODES
        self.usage.cpu_seconds += result.cpu_seconds
        # A child's peak starts at that of the process that it was forked from, so only a higher one is its own.
        our_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        if result.peak_memory > our_peak:
            self.usage.job_memory = max(self.usage.job_memory, result.peak_memory)
        return diagnosis

    def _checkout_places(self) -> CheckoutPlaces:
        source = self.exec_env.path("source")
        build = self.exec_env.path("build")
        project_dir = self.action.build.project_dir
        return CheckoutPlaces(self.inputs.source, source, build, project_dir, in_copy=self.builds_a_copy)

    def run_outside(self, command: list[str]) -> Diagnosis:
        """Run a command outside the execution environment, with the user's variables, and return how it went."""
        diagnosis = Diagnosis()

        def on_line(line: bytes) -> None:
            self.log.write(line)
            diagnosis.feed(line.decode(errors="replace"))

        result = self.builder.run.supervisor.run(command, on_line=on_line, owner=self.name)
        diagnosis.failed = result.code != 0
        return diagnosis

    def require(self, phase: str, command: list[str], **environment: str) -> str:
        """Run a command that must succeed, and return the last lines of its output.

        If it fails, raise an error that says "COMPONENT failed to PHASE".
        """
        diagnosis = self.run(command, **environment)
        if diagnosis.failed:
            raise self.failure(phase, diagnosis)
        return diagnosis.ending()

    def where(self, *keys: str) -> str:
        """Return the file and line that gave the recipe this key, for an error."""
        return self.inputs.step.component.where(*keys)

    def note_unused(self, options: list[str]) -> None:
        """Record which options the project ignored when it was configured, and warn if there are any."""
        self.builder.history.note_unused_options(self.action.key, options)
        if options:
            self.builder.run.listener(
                Notice(f"{self.name} does not use {', '.join(options)}", UNUSED_HINT, warning=True)
            )

    def failure(self, phase: str, diagnosis: Diagnosis) -> RockbuildError:
        """Return the error for a failed command. Its hint says so if the output names a Git LFS pointer file."""
        error = explain(diagnosis, self.builder, self.action, phase, can_resume=self.can_resume)
        named = set(re.findall(r"[\w.+-]*\w", diagnosis.ending()))
        for path, entry in self.inputs.source.items():
            if os.path.basename(path) in named and is_lfs_pointer(entry, Path(self.builder.store.path_of(entry))):
                advice = "add the real file to the manifest as one more source, or exclude it"
                error.hint = f"{path} is only a Git LFS pointer: {advice}. Otherwise, " + (error.hint or "")
                break
        return error
