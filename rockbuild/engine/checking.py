"""`verify` and `doctor`: examining a tree, and examining the machine."""

import platform
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rockbuild.build import preflight
from rockbuild.build.context import Context
from rockbuild.dist.stack import read_stack
from rockbuild.dist.verify import Verdict, verify_tree
from rockbuild.engine.session import holding_build_folder, opened
from rockbuild.model.errors import RockbuildError
from rockbuild.model.events import TREE, Listener, Notice, Phase
from rockbuild.model.settings import Settings
from rockbuild.model.units import format_size
from rockbuild.plan.plan import load_project, make_plan


def verify(settings: Settings, folder: Path, names: Sequence[str], listener: Listener) -> Verdict:
    project = load_project(settings)
    stack = read_stack(folder)
    only = [name if name in stack["components"] else project.release.component(name).name for name in names]
    if absent := [name for name in only if name not in stack["components"]]:
        raise RockbuildError("no-tree", f"{folder} does not hold {absent[0]}", hint=f"rockbuild build {absent[0]}")
    if not only and stack.get("against"):  # the other tree's files are not ours to vouch for
        only = [name for name, each in stack["components"].items() if not each["borrowed"]]
    with opened(project, listener) as context, holding_build_folder(settings, listener):
        context.store.open_for_writing()
        listener(Phase(TREE, "verify"))
        return verify_tree(context, folder, only=only or None)


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    error: RockbuildError | None = None


def examine_machine(settings: Settings, names: Sequence[str], listener: Listener) -> list[Finding]:
    """Every check that a build starts with, without stopping at the first that fails."""
    project = load_project(settings)
    steps = list(make_plan(project, names, strict=False).steps.values())

    def finding(subject: str, text: str, check: Callable[[], Notice | None] = lambda: None) -> Finding:
        try:
            if notice := check():
                listener(notice)
        except RockbuildError as error:
            return Finding(subject, error.message, error)
        return Finding(subject, text)

    with opened(project, listener) as context:
        system = f"{platform.machine()} {platform.system()}, {' '.join(platform.libc_ver())}"
        mode = "sandbox, with pinned compilers" if context.sandboxed else "the host's compilers, no sandbox"
        return [
            finding("python", platform.python_version()),
            finding("system", system, lambda: preflight.check_platform(context, steps)),
            finding("mode", mode, lambda: preflight.check_paths(context)),
            finding("tools", "all present", lambda: preflight.check_tools(context, steps)),
            finding("jobs", f"{context.jobs} at once, within {format_size(context.monitor.budget())} of memory"),
            finding("room", _free_room(context), lambda: preflight.check_room(context, steps)),
        ]


def _free_room(context: Context) -> str:
    folders = (context.settings.build_dir, context.settings.cache_dir)
    return "; ".join(f"{format_size(shutil.disk_usage(preflight.existing(each)).free)} for {each}" for each in folders)
