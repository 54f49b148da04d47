"""Examine the machine for `doctor`."""

import platform
import shutil
from collections.abc import Callable, Sequence

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.units import format_size
from rockbuild.builder.host_system import absent_cxx_library
from rockbuild.engine import preflight
from rockbuild.engine.resource_errors import existing
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import Listener, Notice
from rockbuild.model.findings import Finding
from rockbuild.model.settings import Settings
from rockbuild.operations.doctor_gpu import examine_gpus
from rockbuild.planner.plan import load_project, make_plan


def examine_machine(
    settings: Settings, names: Sequence[str], listener: Listener, *, require_gpu: bool = False
) -> list[Finding]:
    """Run every check that a build starts with, and then those of the GPUs, without stopping at one that fails."""
    project = load_project(settings)
    steps = list(make_plan(project, names, strict=False).steps.values())

    def checked(subject: str, text_if_passed: str, check: Callable[[], Notice | None]) -> Finding:
        try:
            notice = check()
        except RockbuildError as error:
            return Finding(subject, error.message, error.hint, error)
        if notice:
            listener(notice)
        return Finding(subject, text_if_passed)

    with opened(project, listener) as session:
        host = f"{platform.machine()} {platform.system()}, {' '.join(platform.libc_ver())}"
        isolation = session.builder.isolation
        headers = f"the C++ standard headers are {'missing' if absent_cxx_library() else 'installed'}"
        return [
            Finding("python", platform.python_version()),
            checked("system", host, lambda: preflight.check_platform(project, isolation, steps)),
            Finding("mode", isolation.description),
            checked("tools", "the host has all the tools needed", lambda: preflight.check_tools(isolation, steps)),
            checked("c++", headers, preflight.check_cxx_headers),
            Finding("jobs", _describe_jobs(session)),
            checked("fit", "nothing is known to exceed memory or disk", lambda: preflight.check_fit(session, steps)),
            checked("room", _describe_free_space(session), lambda: preflight.check_disk_space(session, steps)),
            *examine_gpus(project, steps, required=require_gpu),
        ]


def _describe_jobs(session: Session) -> str:
    return f"{session.run.jobs} compile jobs at once, within {format_size(session.builder.monitor.budget())} of memory"


def _describe_free_space(session: Session) -> str:
    parts = []
    for folder in (session.settings.build_dir, session.settings.cache_dir):
        free = shutil.disk_usage(existing(folder)).free
        parts.append(f"{format_size(free)} free for {folder}")
    return "; ".join(parts)
