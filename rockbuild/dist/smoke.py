"""The checks of a tree that run it: the real loader on every ELF file, and the smoke programs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.basics.units import MIB
from rockbuild.builder.builder import Builder
from rockbuild.builder.diagnosis import Diagnosis
from rockbuild.builder.pool.jobs import Lease
from rockbuild.dist.audit import Problem
from rockbuild.dist.environment import search_paths
from rockbuild.dist.stack import Stack
from rockbuild.model.data import TOOLCHAIN
from rockbuild.model.release import Release
from rockbuild.model.targets import gpu_table
from rockbuild.model.toolchains import tree_homes
from rockbuild.store.files import empty_folder, write_atomically

_SMOKE_MEMORY = 500 * MIB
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


def smoke_files(release: Release, component: str, name: str) -> dict[str, bytes]:
    folder = f"toolchain/smoke/{name}/"
    names = release.beside(folder + "run.sh")
    if not names:
        where = release.components[component].where("check", "smoke") if component in release.components else None
        known = [path.name for path in (TOOLCHAIN / "smoke").iterdir()]
        hint = suggest(name, known, f"write {folder}run.sh")
        raise UsageError("missing-file", f'{component} names no known smoke program: "{name}"', where=where, hint=hint)
    return {each.removeprefix(folder): file.content for each in names if (file := release.read(each))}


@dataclass(frozen=True)
class Smoke:
    builder: Builder
    tree: Path
    stack: Stack

    def run_program(self, component: str, name: str) -> Problem | None:
        files = smoke_files(self.builder.project.release, component, name)
        targets = self.stack.components[component].targets or self.stack.targets
        failure = self._run(f"smoke-{name}", '. "$SMOKE/run.sh"', files, targets)
        return failure and Problem(component, f"the smoke program {name} failed", *failure)

    def load_files(self, paths: Sequence[str]) -> Problem | None:
        listing = os.fsencode("".join(f"{path}\n" for path in paths if "\n" not in path))
        failure = self._run("smoke-loader", _LOAD_EACH, {"files": listing}, ())
        return failure and Problem(None, "the loader cannot load every ELF file", *failure)

    def _as_installed(self, tree: str) -> dict[str, str]:
        """A distribution's tree counts on being on the system's paths. Any other gets no help."""
        variables = tree_homes(tree) if any(each.system for each in self.stack.components.values()) else {}
        if self.stack.libdir != "lib":
            paths = search_paths(tree, self.stack.libdir)
            variables |= {name: os.pathsep.join(folders) for name, folders in paths.items() if name != "PATH"}
        return variables

    def _run(
        self, name: str, script: str, files: Mapping[str, bytes], targets: Sequence[str]
    ) -> tuple[tuple[str, ...], Path] | None:
        """On failure, the telling lines and the log. In the sandbox the tree is at a path that it was not built for."""
        builder = self.builder
        lease = Lease(name, priority=0.0, job_memory=_SMOKE_MEMORY, width=1)
        with builder.store.scratch() as scratch:
            work = empty_folder(scratch / "build")
            for path, content in files.items():
                write_atomically(scratch / "smoke" / path, content)
                (scratch / "smoke" / path).chmod(0o755)
            readable = {"moved": self.tree, "smoke": scratch / "smoke"}
            room = builder.isolation.room((), scratch, {"build": work}, readable, builder.settings.gpu)
            environment = room.environment | {
                **self._as_installed(room.path("moved")),
                "TREE": room.path("moved"),
                "SMOKE": room.path("smoke"),
                "TARGETS": " ".join(targets or gpu_table().smoke_targets),
                # For a tree in which some libraries were built with AddressSanitizer, and the program is not.
                "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
            }
            with builder.pool.holding(lease):
                command = room.command(["/bin/sh", "-euc", script], folder="build")
                result = builder.run.supervisor.run(command, cwd=work, env=environment, owner=name)
        log = builder.settings.folders.log(name)
        log.write_text(result.output + f"exit status {result.code}\n", encoding="utf-8")
        if result.code == 0:
            return None
        diagnosis = Diagnosis()
        for line in result.output.splitlines():
            diagnosis.feed(line)
        return tuple(diagnosis.excerpt()), log
