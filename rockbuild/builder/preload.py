"""Preload toolchain/reads.c into a build's programs, so that they record which files they use."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.isolation import Isolation
from rockbuild.builder.isolation.exec_env import ExecEnv
from rockbuild.builder.reads import LOOKS_LIST
from rockbuild.model.data import TOOLCHAIN
from rockbuild.model.sanitizer import ANY_LINK_ORDER, NO_LEAK_CHECK
from rockbuild.planner.keys import data_digest
from rockbuild.store.run import Run
from rockbuild.store.tree import Entry

_SOURCES = ("reads.c", "redirect.c")


def install_library(run: Run, exec_env: ExecEnv, isolation: Isolation, packages: tuple[str, ...]) -> None:
    """Put the preloaded library into the tools folder. It is compiled if the cache does not have it."""
    subject = [*(data_digest(name) for name in _SOURCES), isolation.system_digest(())]
    with run.store.locked("reads-library", run.supervisor.check):
        fields = run.store.get_fact("reads-library", subject)
        if not fields or not run.store.has(Entry(**fields)):
            isolation.prepare(packages)
            fields = _compile_library(run, exec_env)._asdict()
            run.store.put_fact("reads-library", subject, fields)
    run.store.place(Entry(**fields), str(exec_env.folders["tools"] / "reads.so"))


def _compile_library(run: Run, exec_env: ExecEnv) -> Entry:
    """Compile the library with the execution environment's gcc, add it to the store, and return its entry."""
    tmp = exec_env.folders["tmp"]
    for name in _SOURCES:
        shutil.copyfile(TOOLCHAIN / name, tmp / name)
    words = ["gcc", "-shared", "-fPIC", "-o", "reads.so", *_SOURCES, "-ldl"]
    launch = exec_env.launch(words, exec_env.environment, folder="tmp")
    result = run.supervisor.run(launch.command, cwd=tmp, env=launch.environment)
    if result.code:
        message = "gcc cannot compile a small C library"
        hint = Hint(Subcommand("doctor"), " lists what this host lacks")
        raise RockbuildError("missing-tool", message, hint=hint, details=result.output.splitlines()[:10])
    return run.store.add_file(tmp / "reads.so")


@contextlib.contextmanager
def recording(exec_env: ExecEnv, prefix: str, *, developed: bool) -> Iterator[dict[str, str]]:
    """Yield the variables that make a command record which files it uses. toolchain/reads.c describes them.

    Run the command inside the block, since the library's path may be that of a descriptor which is open only there.
    If the step is `developed`, reads and lookups in its source and build folders are recorded too, to learn what an
    edit affects.
    `prefix` is where the step is told that it will be installed. The library keeps the command from writing there.
    """
    (exec_env.folders["reads"] / "list").touch()
    if developed:
        (exec_env.folders["reads"] / LOOKS_LIST).touch()
    changeable = [exec_env.resolved_path(name) for name in ("source", "build", "prefix")]
    watched = ("source", "build") if developed else ()
    own_folders = [exec_env.path(name) for name in exec_env.folders if name not in watched]
    unrecorded = exec_env.unrecorded_reads(own_folders, developed=developed)
    writable = [*map(exec_env.resolved_path, exec_env.folders), "/dev", "/proc"]
    with open(exec_env.folders["tools"] / "reads.so", "rb") as stream:
        library = exec_env.preload_path(stream, "reads.so")
        yield {
            "LD_PRELOAD": f"{library} {exec_env.environment.get('LD_PRELOAD', '')}".strip(),
            "ASAN_OPTIONS": f"{ANY_LINK_ORDER}:{exec_env.environment.get('ASAN_OPTIONS', '')}",
            # A sanitized generator would fail at its exit for a leak, or because the check cannot use ptrace.
            "LSAN_OPTIONS": f"{NO_LEAK_CHECK}:{exec_env.environment.get('LSAN_OPTIONS', '')}",
            "ROCKBUILD_READS": f"{exec_env.path('reads')}/list",
            "ROCKBUILD_READS_SKIP": ":".join(dict.fromkeys([*unrecorded, "/proc", "/sys"])),
            "ROCKBUILD_READS_SKIP_LOOKS": ":".join(dict.fromkeys(exec_env.unrecorded_lookups())),
            "ROCKBUILD_READS_CHANGES": ":".join(changeable),
            "ROCKBUILD_READS_PROTECT": os.path.realpath(prefix),
            "ROCKBUILD_READS_OWN": ":".join(writable),
        }
