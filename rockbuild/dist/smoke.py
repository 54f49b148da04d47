"""Run the checks of a tree that execute it: the real loader on every ELF file, and the smoke programs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from rockbuild.basics.digests import digest_bytes, digest_json
from rockbuild.basics.errors import UsageError, suggest
from rockbuild.basics.processes import Exit
from rockbuild.basics.units import MIB
from rockbuild.builder.builder import Builder
from rockbuild.builder.diagnosis import Diagnosis
from rockbuild.builder.failed_logs import set_log_failed
from rockbuild.builder.isolation.exec_env import ExecEnv
from rockbuild.builder.pool.jobs import Lease
from rockbuild.builder.preload import install_library
from rockbuild.dist.audit import Problem
from rockbuild.dist.environment import search_paths
from rockbuild.dist.passed_scripts import PassedScript, PassedScripts
from rockbuild.dist.script_inputs import recording_variables
from rockbuild.dist.stack import Stack
from rockbuild.model.data import TOOLCHAIN
from rockbuild.model.release import Release
from rockbuild.model.sanitizer import check_variables
from rockbuild.model.settings import DEFAULT_EPOCH
from rockbuild.model.targets import gpu_table
from rockbuild.model.toolchains import tree_variables
from rockbuild.store.files import write_atomically

_SMOKE_MEMORY = 500 * MIB
_SHELL = ("/bin/sh", "-euc")
_SCRIPTS = ("prepare.sh", "build.sh", "run.sh")  # A smoke program has the last, and may have the others.
# The loader exits 0 for some libraries that it cannot find, and says so only in its output.
_LOAD_EACH = """
status=0
while IFS= read -r file; do
    if ! output=$(/lib64/ld-linux-x86-64.so.2 --list "$TREE/$file" 2>&1) ||
        [ "${output#*not found}" != "$output" ]; then
        echo "error: $file does not load: $output"
        status=1
    fi
done < "$SMOKE/files"
exit $status
"""


def files_beside(release: Release, script: str) -> dict[str, bytes]:
    """Read a script of the release and the other files of its folder, by their paths within that folder."""
    folder = script.rpartition("/")[0] + "/"
    files = {}
    for name in release.names_beside(script):
        if file := release.read(name):
            files[name.removeprefix(folder)] = file.content
    return files


def program_digests(release: Release, names: Iterable[str]) -> dict[str, str]:
    """Return a digest of each smoke program's files. It covers those that all GPU checks share, if it has one."""
    digests = {}
    for name in names:
        own = files_beside(release, f"toolchain/smoke/{name}/run.sh")
        common = files_beside(release, "toolchain/gpu/gpu.sh") if "gpu.sh" in own else {}
        listings = [{path: digest_bytes(content) for path, content in files.items()} for files in (own, common)]
        digests[name] = digest_json(listings)
    return digests


def smoke_files(release: Release, component: str, name: str) -> dict[str, bytes]:
    """Return the files of a component's smoke program, or raise an error if there is no such program."""
    script = f"toolchain/smoke/{name}/run.sh"
    files = files_beside(release, script)
    if not files:
        where = release.components[component].where("check", "smoke") if component in release.components else None
        hint = suggest(name, [path.name for path in (TOOLCHAIN / "smoke").iterdir()], f"write {script}")
        raise UsageError("missing-file", f'{component} names no known smoke program: "{name}"', where=where, hint=hint)
    return files


@dataclass(frozen=True)
class Smoke:
    """Runs shell scripts that use a tree as a user's program would, under the builder's isolation and job pool."""

    builder: Builder
    tree: Path
    stack: Stack
    passed: PassedScripts | None = None  # Without these records, every script runs.

    def run_program(self, component: str, name: str) -> Problem | None:
        """Run a component's smoke program and write its log. Return the problem if it fails.

        Its scripts run one after the other in the same folder.
        """
        files = smoke_files(self.builder.release, component, name)
        targets = self.stack.components[component].targets or self.stack.targets
        passed = self.passed
        output = ""
        products = None
        with self.builder.store.scratch() as work:
            for script in filter(files.__contains__, _SCRIPTS):
                if passed:
                    result, record = self._reuse_or_run(passed, name, script, files, targets, work, products)
                    products = record.tree if record else None
                    if record is None:  # The next script's inputs are unknown too.
                        passed = None
                else:
                    result = self.run(name, f'. "$SMOKE/{script}"', files, targets, work=work)
                output += result.output
                if result.code:
                    break
        failure = self.report(f"smoke-{name}", replace(result, output=output))
        return Problem(component, f"the smoke program {name} failed", *failure) if result.code else None

    def _reuse_or_run(
        self,
        passed: PassedScripts,
        name: str,
        script: str,
        files: Mapping[str, bytes],
        targets: Sequence[str],
        work: Path,
        products: str | None,
    ) -> tuple[Exit, PassedScript | None]:
        """Run one script unless it has passed with the same inputs. Return how it ended, and its record if it has one.

        `products` is the digest of what the script before it left in `work`.
        """
        builder = self.builder
        digests = {path: digest_bytes(content) for path, content in files.items()}
        with builder.store.scratch() as scratch, builder.store.scratch() as reads:
            exec_env, environment = self._set_up(scratch, files, targets, {"build": work, "reads": reads}, gpu=False)
            key = passed.key(script, digests, environment, builder.isolation.tool_digests(()), products)
            if record := passed.reuse(key, work):
                return Exit(0, f"{script} did not run, since it has passed with the same inputs\n", 0.0, 0), record
            install_library(builder.run, exec_env, builder.isolation, ())
            recording = recording_variables(exec_env, environment.get("LD_PRELOAD", ""))
            result = self._execute(name, [*_SHELL, f'. "$SMOKE/{script}"'], exec_env, environment | recording)
            if result.code:
                return result, None
            return result, passed.add(key, reads, None if script == _SCRIPTS[-1] else work)

    def load_files(self, paths: Sequence[str]) -> Problem | None:
        """Have the dynamic loader resolve each of these ELF files. Return the problem if any does not load."""
        listing = os.fsencode("".join(f"{path}\n" for path in paths if "\n" not in path))
        result = self.run("loader", _LOAD_EACH, {"files": listing}, ())
        failure = self.report("smoke-loader", result)
        return Problem(None, "some programs or libraries cannot be loaded", *failure) if result.code else None

    def variables(self, tree: str) -> dict[str, str]:
        """Return the environment variables for a program that uses the tree at this path.

        A distribution's tree, built with --system or another --libdir, counts on being on the host's search paths.
        Any other tree gets no such help.
        """
        variables = tree_variables(tree) if any(each.system for each in self.stack.components.values()) else {}
        if self.stack.libdir != "lib":
            paths = search_paths(self.tree, tree, self.stack.libdir)
            variables |= {name: os.pathsep.join(folders) for name, folders in paths.items() if name != "PATH"}
        return variables | {"TREE": tree} | check_variables(self.tree, tree)

    def leased(self, name: str) -> AbstractContextManager[object]:
        """Return a context that holds one slot of the job pool, with the memory for a smoke program."""
        return self.builder.pool.holding(Lease(f"smoke-{name}", priority=0.0, job_memory=_SMOKE_MEMORY, width=1))

    def run(
        self,
        name: str,
        script: str,
        files: Mapping[str, bytes],
        targets: Sequence[str],
        *,
        work: Path | None = None,
        variables: Mapping[str, str] = {},
        gpu: bool = False,
    ) -> Exit:
        """Run a shell script in `work`, or in a scratch folder, and return how it ended.

        The script finds `files` in $SMOKE, the tree in $TREE and the GPU targets in $TARGETS. In the sandbox the tree
        is at a path that it was not built for. `gpu` lets the script use this machine's GPUs.
        """
        with self.builder.store.scratch() as scratch:
            work = work or scratch / "build"
            work.mkdir(exist_ok=True)
            exec_env, environment = self._set_up(scratch, files, targets, {"build": work}, gpu=gpu)
            return self._execute(name, [*_SHELL, script], exec_env, {**environment, **variables})

    def _set_up(
        self, scratch: Path, files: Mapping[str, bytes], targets: Sequence[str], writable: dict[str, Path], *, gpu: bool
    ) -> tuple[ExecEnv, dict[str, str]]:
        """Write a script's files into `scratch`, and return its execution environment and all its variables."""
        (scratch / "smoke").mkdir()
        for path, content in files.items():
            write_atomically(scratch / "smoke" / path, content)
            (scratch / "smoke" / path).chmod(0o755)
        readable = {"moved": self.tree, "smoke": scratch / "smoke"}
        exec_env = self.builder.isolation.exec_env((), scratch, writable, readable, gpu)
        environment = exec_env.environment | {
            **self.variables(exec_env.path("moved")),
            "SOURCE_DATE_EPOCH": str(DEFAULT_EPOCH),
            "SMOKE": exec_env.path("smoke"),
            "TARGETS": " ".join(targets or gpu_table().smoke_targets),
        }
        return exec_env, environment

    def _execute(self, name: str, words: list[str], exec_env: ExecEnv, environment: dict[str, str]) -> Exit:
        """Check the build root, wait for a slot of the job pool, and run a command in the folder "build"."""
        self.builder.isolation.prepare(())
        command, variables = exec_env.launch(words, environment, folder="build")
        work = exec_env.folders["build"]
        with self.leased(name):
            return self.builder.run.supervisor.run(command, cwd=work, env=variables, owner=f"smoke-{name}")

    def report(self, name: str, result: Exit) -> tuple[tuple[str, ...], Path]:
        """Write a script's output to the named log. Return the lines that best explain a failure, and the log."""
        log = self.builder.options.folders.log(name)
        log.write_text(result.output + f"exit status {result.code}\n", encoding="utf-8")
        set_log_failed(log, failed=result.code != 0)
        return tuple(Diagnosis.of(result.output.splitlines()).excerpt()), log
