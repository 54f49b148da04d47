"""`doctor`: examining the machine."""

import platform
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.units import format_size
from rockbuild.builder import preflight
from rockbuild.builder.context import Context
from rockbuild.builder.isolation.host_tools import check_tools
from rockbuild.engine.session import opened
from rockbuild.model.events import Listener, Notice
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import load_project, make_plan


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
            finding("tools", "all present", lambda: check_tools(context, steps)),
            finding("jobs", f"{context.jobs} at once, within {format_size(context.monitor.budget())} of memory"),
            finding("room", _free_room(context), lambda: preflight.check_room(context, steps)),
        ]


def _free_room(context: Context) -> str:
    folders = (context.settings.build_dir, context.settings.cache_dir)
    return "; ".join(f"{format_size(shutil.disk_usage(preflight.existing(each)).free)} for {each}" for each in folders)
