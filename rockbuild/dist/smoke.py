"""The checks of a tree that run it: the real loader on every ELF file, and the smoke programs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rockbuild.build.context import Context
from rockbuild.build.diagnosis import Diagnosis
from rockbuild.build.jobs import Lease
from rockbuild.build.room import make_room
from rockbuild.build.runner import log_path
from rockbuild.dist.audit import Problem
from rockbuild.model.data import TOOLCHAIN
from rockbuild.model.errors import UsageError, suggest
from rockbuild.model.release import Release
from rockbuild.model.targets import gpu_table
from rockbuild.model.toolchains import build_root_spec
from rockbuild.model.units import MIB
from rockbuild.store.files import empty_folder

_SMOKE_MEMORY = 500 * MIB
# The loader exits 0 for some libraries that it cannot find, and says so only in its output.
_LOAD_EACH = """
status=0
while IFS= read -r file; do
    if ! output=$(/lib64/ld-linux-x86-64.so.2 --list "$TREE/$file" 2>&1) || [ "${output#*not found}" != "$output" ]; then
        echo "error: $file does not load: $output"
        status=1
    fi
done < files
exit $status
"""


def smoke_folder(release: Release, component: str, name: str) -> Path:
    script = release.find("toolchain", f"smoke/{name}/run.sh")
    if script is None:
        where = release.components[component].where("check", "smoke") if component in release.components else None
        known = [path.name for path in (TOOLCHAIN / "smoke").iterdir()]
        hint = suggest(name, known, f"write toolchain/smoke/{name}/run.sh")
        raise UsageError("missing-file", f'{component} names no known smoke program: "{name}"', where=where, hint=hint)
    return script.parent


def run_smoke_program(
    context: Context, tree: Path, component: str, name: str, targets: Sequence[str]
) -> Problem | None:
    folder = smoke_folder(context.project.release, component, name)
    failure = _run(context, tree, f"smoke-{name}", '. "$SMOKE/run.sh"', {"smoke": folder}, targets=targets)
    return failure and Problem(component, f"the smoke program {name} failed", *failure)


def load_files(context: Context, tree: Path, paths: Sequence[str]) -> Problem | None:
    failure = _run(context, tree, "smoke-loader", _LOAD_EACH, {}, files=paths)
    return failure and Problem(None, "the loader cannot load every ELF file", *failure)


def _run(
    context: Context,
    tree: Path,
    name: str,
    script: str,
    readable: Mapping[str, Path],
    *,
    targets: Sequence[str] = (),
    files: Sequence[str] = (),
) -> tuple[tuple[str, ...], Path] | None:
    """On failure, the telling lines and the log. In the sandbox the tree is at a path that it was not built for."""
    packages = build_root_spec().base if context.sandboxed else None
    lease = Lease(name, priority=0.0, job_memory=_SMOKE_MEMORY, width=1)
    with context.store.scratch() as scratch:
        work = empty_folder(scratch / "build")
        (work / "files").write_text(
            "".join(f"{path}\n" for path in files if "\n" not in path), errors="surrogateescape"
        )
        room = make_room(
            context.settings,
            context.roots,
            context.tools,
            packages=packages,
            scratch=scratch,
            writable={"build": work},
            readable={"moved": tree, **readable},
        )
        environment = room.environment | {
            "TREE": room.path("moved"),
            "TARGETS": " ".join(targets or gpu_table().smoke_targets),
            # For a tree in which some libraries were built with AddressSanitizer, and the program is not.
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
            **{key.upper(): room.path(key) for key in readable},
        }
        with context.pool.holding(lease):
            command = room.command(["/bin/sh", "-euc", script], folder="build")
            result = context.supervisor.run(command, cwd=work, env=environment, owner=name)
    log = log_path(context.settings, name)
    log.write_text(result.output + f"exit status {result.code}\n", encoding="utf-8")
    if result.code == 0:
        return None
    diagnosis = Diagnosis()
    for line in result.output.splitlines():
        diagnosis.feed(line)
    return tuple(diagnosis.excerpt()), log
