"""Run the checks of a tree that compute on a GPU. Each is compiled like a smoke program, and run where the GPU is."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from rockbuild.basics.errors import UsageError
from rockbuild.basics.processes import Exit
from rockbuild.builder.gpu_launcher import GPU_CHOICES, NOT_RUN, GpuLauncher
from rockbuild.dist.audit import Problem
from rockbuild.dist.smoke import Smoke, files_beside
from rockbuild.dist.stack import Stack
from rockbuild.model.sanitizer import find_runtime, is_sanitized
from rockbuild.model.settings import Settings
from rockbuild.model.targets import gpu_table, native_targets, processor_of, runs_on

_FINDER = "gpu-finder"
_BUILD = 'ln -s "$TREE" tree; . "$SMOKE/gpu.sh"'
_SECONDS_ON_A_GPU = 600  # A kernel that hangs must not hang a build.
_HIDDEN = 77  # A check exits with this status when one of the user's variables hides its GPU.


@dataclass(frozen=True)
class GpuRequest:
    """A request to run the GPU checks, on this machine or through the command of --launcher."""

    launcher: GpuLauncher | None = None
    required: bool = True  # Otherwise a GPU that cannot be used is only reported.

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(None if settings.launcher is None else GpuLauncher.read(settings.launcher), settings.gpu)


@dataclass(frozen=True)
class Passed:
    """A GPU check that passed, and the GPU that it ran on."""

    component: str
    check: str
    target: str  # This is the GPU's processor, without features.
    device: Literal["hardware", "simulated"]


@dataclass
class KernelResults:
    """The results of GPU checks: those that passed, failed, or could not be run."""

    passed: list[Passed] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # Each message says what was not run, and why.

    def summary(self) -> str:
        """Say in one line which checks passed on which GPU, and what was left out."""
        checks: dict[str, list[str]] = {}
        for each in self.passed:
            place = f"{each.target} hardware" if each.device == "hardware" else f"a simulated {each.target}"
            checks.setdefault(place, []).append(each.check)
        passed = [f"GPU checks passed on {place}: {', '.join(names)}" for place, names in checks.items()]
        return "; ".join([*(passed or ["no kernel ran on a GPU"]), *self.left_out])


@dataclass(frozen=True)
class _Gpu:
    """A kind of GPU that the finder program reported."""

    name: str  # This is a whole target ID, with its features.
    device: Literal["hardware", "simulated"]
    launched_for: str | None  # The launcher was asked for this target, if it takes one.

    @property
    def processor(self) -> str:
        return processor_of(self.name)


def is_among_targets(targets: Sequence[str]) -> bool:
    """Return whether this machine's kernel driver lists a GPU that one of the targets names."""
    try:
        return any(runs_on(processor_of(target), gpu) for gpu in native_targets() for target in targets)
    except UsageError:
        return False


class KernelChecks:
    """Finds the GPUs, and compiles and runs each GPU check for each kind of them."""

    def __init__(self, smoke: Smoke, request: GpuRequest, folder: Path) -> None:
        """Prepare to make the programs in `folder`, which a launcher's machine must see too."""
        self._smoke = smoke
        self._stack = smoke.stack
        self._folder = folder
        self._launcher = request.launcher
        self._required = request.required
        self._result = KernelResults()
        self._release = smoke.builder.release
        self._common = files_beside(self._release, "toolchain/gpu/gpu.sh")

    def run(self, programs: Mapping[str, str]) -> KernelResults:
        """Run the GPU check of each smoke program that has a gpu.sh. `programs` maps each to its component."""
        sources = {name: files_beside(self._release, f"toolchain/smoke/{name}/run.sh") for name in programs}
        checks = [name for name, files in sources.items() if "gpu.sh" in files]
        gpus = self._find_gpus() if checks else []
        with self._smoke.builder.run.threads(self._smoke.builder.run.jobs) as pool:
            running = []
            for name in checks:
                for number, gpu in enumerate(gpus):
                    work = self._folder / f"{name}-{number}"
                    running.append(pool.submit(self._check, programs[name], name, sources[name], gpu, work))
            for future in running:
                each = future.result()
                self._result.passed += each.passed
                self._result.problems += each.problems
                self._result.left_out += each.left_out
        if self._required and not self._result.passed and not self._result.problems:
            message = "; ".join(self._result.left_out) or "none of these components has a GPU check"
            hint = "check the whole tree, or leave out --gpu"
            self._result.problems.append(Problem(None, f"no kernel ran: {message}", hint=hint))
        return self._result

    def _find_gpus(self) -> list[_Gpu]:
        """Compile and run the finder program, once for each target if the launcher takes one, and return the GPUs."""
        failure = self._compile(_FINDER, {}, (), self._folder / _FINDER, _log_name(_FINDER, None))
        if failure:
            self._result.problems.append(Problem(None, f"the GPU check {_FINDER} does not compile", *failure))
            return []
        if not (self._launcher and self._launcher.is_per_target):
            return self._gpus_for(None)
        gpus = []
        for target in self._stack.targets or gpu_table().smoke_targets:
            gpus += self._gpus_for(target)
        return gpus

    def _gpus_for(self, target: str | None) -> list[_Gpu]:
        """Return one GPU of each kind that the tree has code for, as the launcher offers them for `target`.

        The finder prints `gpu TARGET-ID hardware|simulated` for each GPU, or `error:` and `hint:` lines.
        """
        result = self._start(_FINDER, self._folder / _FINDER, target, {})
        rows = map(str.split, result.output.splitlines())
        kinds = {words[1]: words[2] for words in rows if words[:1] == ["gpu"] and len(words) == 3}
        wanted = [target] if target else self._stack.targets
        gpus = [
            _Gpu(name, "hardware" if device == "hardware" else "simulated", target)
            for name, device in sorted(kinds.items())
            if not result.code and (not wanted or any(runs_on(each, name) for each in wanted))
        ]
        if not gpus:
            self._note_no_gpu(result, target, list(kinds))
        return gpus

    def _note_no_gpu(self, result: Exit, target: str | None, found: Sequence[str]) -> None:
        """Record why the finder gave no usable GPU, as a problem if one is required and else as a remark.

        `result` is how the finder ended, and `found` are the GPUs that it listed.
        """
        said = dict(line.partition(": ")[::2] for line in result.output.splitlines())
        details, log = self._smoke.report(_log_name(_FINDER, target), result)
        is_explained = "error" in said and "hint" in said
        if found and not result.code:
            wanted = (
                f"the launcher was asked for {target}"
                if target
                else f"the tree is for {', '.join(self._stack.targets)}"
            )
            cause = f"the GPU is {', '.join(found)}, and {wanted}"
            hint = f"build with --targets {','.join(map(processor_of, found))}, or use another GPU"
        elif is_explained:
            cause = said["error"]
            hint = said["hint"]
        else:
            cause = f"looking for one ended with status {result.code}"
            hint = "check that the --launcher command can start a program"
        if self._required:
            shown = () if found or is_explained else details
            self._result.problems.append(Problem(None, f"no usable GPU: {cause}", shown, log, hint))
        else:
            self._result.left_out.append(cause)

    def _check(self, component: str, name: str, files: Mapping[str, bytes], gpu: _Gpu, work: Path) -> KernelResults:
        """Compile a check for one GPU alone, and run it there with every other GPU still visible."""
        if lacking := _without_code(self._stack, component, gpu.name):
            return KernelResults(left_out=[f"{name} not run, since {lacking} has no code for {gpu.processor}"])
        offered = [gpu.launched_for] if gpu.launched_for else self._stack.targets
        targets = [target for target in offered if runs_on(target, gpu.name)] or [gpu.processor]
        log_name = _log_name(name, gpu.launched_for or gpu.processor)
        failure = self._compile(name, files, targets, work, log_name)
        if failure:
            return KernelResults(problems=[Problem(component, f"the GPU check {name} does not compile", *failure)])

        ended = self._start(name, work, gpu.launched_for, {"CHECK_GPU": gpu.processor})
        details, log = self._smoke.report(log_name, ended)
        if not ended.code:
            return KernelResults(passed=[Passed(component, name, gpu.processor, gpu.device)])
        if ended.code == _HIDDEN:
            return KernelResults(
                left_out=[f"{name} not run, since a variable such as HIP_VISIBLE_DEVICES hides {gpu.name}"]
            )
        if self._launcher and ended.code == NOT_RUN:
            message = f"the GPU check {name} was not run on {gpu.processor}"
            hint = "the --launcher command could not run it, so the check has neither passed nor failed"
        else:
            message = f"the GPU check {name} failed on {gpu.processor}"
            hint = "its log shows each command; compare with a build without your patches and options"
        return KernelResults(problems=[Problem(component, message, details, log, hint)])

    def _compile(
        self, name: str, files: Mapping[str, bytes], targets: Sequence[str], work: Path, log_name: str
    ) -> tuple[tuple[str, ...], Path] | None:
        """Make the program `check` in `work`. If that fails, return the telling lines and the log."""
        # The tree is at another path in the sandbox than where a launcher runs, and the link `tree` leads to either.
        folders = sorted({posixpath.dirname(path) for path in self._stack.files if path.endswith(".so")})
        variables = {
            "OFFLOAD": " ".join(f"--offload-arch={target}" for target in targets),
            "LINK": " ".join(f"-Wl,-rpath,$ORIGIN/tree/{folder}" for folder in folders if folder.split() == [folder]),
        }
        if is_sanitized(self._stack.files) and (runtime := find_runtime(self._smoke.tree)):
            variables["LINK"] += f" tree/{runtime}"  # It sees the heap only if it is loaded before the C library.
        result = self._smoke.run(name, _BUILD, {**self._common, **files}, targets, work=work, variables=variables)
        if result.code or not (work / "check").is_file():
            return self._smoke.report(log_name, result)
        if self._launcher:
            (work / "tree").unlink()
            (work / "tree").symlink_to(self._smoke.tree)
        return None

    def _start(self, name: str, work: Path, target: str | None, variables: Mapping[str, str]) -> Exit:
        """Run the program `check` in `work` to its end, through the launcher or else with this machine's GPUs."""
        smoke = self._smoke
        if not self._launcher:
            chosen = {key: os.environ[key] for key in GPU_CHOICES if key in os.environ}
            script = f"exec timeout --verbose {_SECONDS_ON_A_GPU} ./check"
            return smoke.run(name, script, {}, (), work=work, variables=chosen | dict(variables), gpu=True)
        ours = {**smoke.variables(str(smoke.tree)), **variables, "HOME": str(work)}
        command = [*self._launcher.command(smoke.tree, target, work, ours), "./check"]
        with smoke.leased(name):
            return smoke.builder.run.supervisor.run(command, owner=name)


def _log_name(check: str, target: str | None) -> str:
    return "-".join(filter(None, ["gpu", check.removeprefix("gpu-"), target]))


def _without_code(stack: Stack, component: str, gpu: str) -> str | None:
    """Return the component, or one that it runs on, that has no code for the GPU. Return None if all have."""
    each = stack.components[component]
    if each.targets and not any(runs_on(target, gpu) for target in each.targets):
        return component
    for name in each.depends:
        lacking = _without_code(stack, name, gpu) if name in stack.components else None
        if lacking:
            return lacking
    return None
