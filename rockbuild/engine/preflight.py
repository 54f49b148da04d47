"""Check that this machine has what the pending steps need, before anything is downloaded or built."""

import glob
import os
import platform
import shutil
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.units import MIB, format_size, parse_size
from rockbuild.builder.finish.elf import newest, newest_of, version_key
from rockbuild.builder.host_system import absent_cxx_library
from rockbuild.builder.isolation import Isolation
from rockbuild.engine.resource_errors import existing, resource_errors
from rockbuild.engine.session import Session
from rockbuild.model.events import Notice
from rockbuild.model.toolchains import read_data
from rockbuild.planner.plan import Project
from rockbuild.planner.steps import Step
from rockbuild.sources.fetcher import tools_to_fetch
from rockbuild.store.run import Run

_UNDECLARED_SIZE = 20 * MIB  # A step is taken to install this much if its recipe does not say.
_LEAST_DISK_SPACE = 16 * MIB


def preflight(session: Session, pending: Collection[Step]) -> None:
    """Raise an error if the platform, memory, tools or disk rule out these steps, and warn if the disk is tight."""
    check_platform(session.project, session.builder.isolation, pending)
    check_fit(session, pending)
    check_tools(session.builder.isolation, pending)
    if notice := check_disk_space(session, pending):
        session.listener(notice)


def check_platform(project: Project, isolation: Isolation, steps: Collection[Step]) -> None:
    """Refuse a host that is not x86-64 Linux, or whose glibc is too old to run what these steps produce."""
    if platform.system() != "Linux" or platform.machine() != "x86_64":
        message = f"ROCm builds on x86-64 Linux, and this is {platform.machine()} {platform.system()}"
        raise RockbuildError("platform", message, hint="use an x86-64 Linux machine or container")
    prebuilt_glibc = {}
    for step in steps:
        if step.prebuilt and step.component.pin.prebuilt:
            prebuilt_glibc[step.name] = step.component.pin.prebuilt.glibc
    build_root_glibc = isolation.pinned_runtimes.get("GLIBC") if steps else None
    floor_glibc = newest_of("GLIBC", project.floor(pinned=bool(build_root_glibc)))
    needed = newest([*prebuilt_glibc.values(), floor_glibc or build_root_glibc])
    library, found = platform.libc_ver()
    if needed and (library != "glibc" or version_key(found) < version_key(needed)):
        options = " ".join(["--host", *(f"--from-source {name}" for name, glibc in prebuilt_glibc.items() if glibc)])
        message = f"the result would need glibc {needed} or newer, and this host has {found or 'no glibc'}"
        raise RockbuildError("platform", message, hint=f"to build with the host's own compilers, add `{options}`")


def check_disk_space(session: Session, pending: Collection[Step]) -> Notice | None:
    """Return a warning if the steps' estimated size does not fit on a disk. Raise if that disk is nearly full."""
    installed = sum(parse_size(step.build.disk) if step.build.disk else _UNDECLARED_SIZE for step in pending)
    build_root = session.builder.isolation.disk_space_to_prepare() if pending else 0
    # The cache also takes downloads, sources and compiler caches; the build folder also takes work folders.
    needs = {session.settings.cache_dir: 2 * installed + build_root, session.settings.build_dir: 3 * installed // 2}
    by_device: dict[int, list[Path]] = {}
    for folder in needs:
        by_device.setdefault(existing(folder).stat().st_dev, []).append(folder)
    for folders in by_device.values():
        free = shutil.disk_usage(existing(folders[0])).free
        needed = sum(needs[folder] for folder in folders)
        if free < needed:
            places = " and ".join(map(str, folders))
            message = f"{format_size(free)} is free for {places}, and this build needs about {format_size(needed)}"
            hint = "free some disk space, or put --build-dir or --cache-dir on another disk"
            if free < _LEAST_DISK_SPACE:
                raise RockbuildError("disk-full", message, hint=hint)
            return Notice(message, hint, warning=True)
    return None


def check_fit(session: Session, pending: Collection[Step]) -> None:
    """Raise one error for all the steps whose recipes ask for more memory or disk space than there is."""
    errors = list(resource_errors(session.project, pending))
    if errors:
        first, *others = errors
        first.details = tuple(f"{error}; {error.hint}" for error in others)
        raise first


def _missing_tools(isolation: Isolation, steps: Collection[Step]) -> list[str]:
    """Return the Debian names of what the host lacks to fetch and to compile these steps."""
    names = [name for name in tools_to_fetch(steps) if not shutil.which(name)]
    compiled = [step for step in steps if step.compiles]
    if compiled:
        names += isolation.preflight(compiled)
    return list(dict.fromkeys(names))


def _install_command(family: str, names: list[str]) -> list[str]:
    """Return the command that installs packages, given by their Debian names, on a family of distributions."""
    data = read_data("host-tools.toml")
    renames = {pattern: row[family] for pattern, row in data["packages"].items() if family in row}
    packages = []
    for name in names:
        matches = [renamed for pattern, renamed in renames.items() if fnmatchcase(name, pattern)]
        packages.append(matches[0] if matches else name)
    return [*data["families"][family]["install"], *dict.fromkeys(packages)]


def _install_commands(names: list[str]) -> list[str]:
    """Return a line for each family of distributions, with the command that installs these packages there."""
    families = read_data("host-tools.toml")["families"]
    return [f"{family['name']}: sudo {' '.join(_install_command(key, names))}" for key, family in families.items()]


def check_cxx_headers() -> Notice | None:
    """Return a warning if the host lacks the C++ standard library's headers.

    A sandboxed build does without them, but whoever uses the tree's compilers does not.
    """
    if package := absent_cxx_library():
        message = f"this host lacks {package}, so the tree's hipcc and amdclang++ will not find <cmath>"
        return Notice(message, "; ".join(_install_commands([package])), warning=True)
    return None


def check_tools(isolation: Isolation, steps: Collection[Step]) -> None:
    """Raise an error, with the commands to install them, if the host lacks tools that these steps need."""
    if names := _missing_tools(isolation, steps):
        lines = _install_commands(names)
        hint = "install them with one of the commands above, or run as root with --install-tools"
        raise RockbuildError("missing-tool", f"this host lacks {', '.join(names)}", hint=hint, details=lines)


def install_tools(run: Run, isolation: Isolation, steps: Collection[Step]) -> None:
    """Install the tools that the host lacks for these steps, with its own package manager.

    This does nothing for an ordinary user or on an unknown distribution, where `check_tools` then says what to do.
    """
    families: dict[str, Any] = read_data("host-tools.toml")["families"]
    distribution_ids = _distribution_ids()
    key = next((key for key in families if key in distribution_ids), None)
    if key is None or os.geteuid() != 0:
        return
    names = _missing_tools(isolation, steps)
    if not names:
        return
    family = families[key]
    command = _install_command(key, names)
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    run.listener(Notice(f"installing what this host lacks: {' '.join(command)}"))
    # A fresh container has no package lists yet. `refresh-unless` matches the files of those lists.
    if "refresh" in family and not glob.glob(family.get("refresh-unless", "")):
        run.supervisor.run(family["refresh"], env=environment)
    result = run.supervisor.run(command, env=environment)
    if result.code:
        details = result.output.splitlines()[-10:]
        raise RockbuildError("missing-tool", f"{command[0]} failed", hint="install them by hand", details=details)


def _distribution_ids() -> set[str]:
    """Return the names that os-release gives for this distribution and for those that it resembles."""
    try:
        os_release = platform.freedesktop_os_release()
    except OSError:
        return set()
    return {*os_release.get("ID", "").split(), *os_release.get("ID_LIKE", "").split()}
