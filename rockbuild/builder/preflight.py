"""What the machine must have, checked before anything is downloaded or built."""

import platform
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.units import MIB, format_size, parse_size
from rockbuild.builder.builder import Builder
from rockbuild.builder.finish.elf import newest, version_key
from rockbuild.builder.isolation.host_tools import check_tools
from rockbuild.model.events import Notice
from rockbuild.model.toolchains import build_root_spec
from rockbuild.planner.steps import Step

_BUILD_ROOT_SIZE = 600 * MIB
_UNDECLARED_SIZE = 20 * MIB
_LEAST_ROOM = 16 * MIB
# CMake reads ; as a list, PATH and run paths split at :, ninja and the shell read the rest.
_AWKWARD = re.compile(r"[;:$#\"\\|`\[\]=\x00-\x1f]")


def check_platform(builder: Builder, steps: Sequence[Step]) -> None:
    if platform.system() != "Linux" or platform.machine() != "x86_64":
        message = f"ROCm builds on x86-64 Linux, and this is {platform.machine()} {platform.system()}"
        raise RockbuildError("platform", message, hint="use an x86-64 Linux machine or container")
    prebuilt = {step.name: pin.glibc for step in steps if step.prebuilt and (pin := step.component.pin.prebuilt)}
    needed = newest([*prebuilt.values(), build_root_spec().glibc if steps and builder.sandboxed else None])
    library, found = platform.libc_ver()
    if needed and (library != "glibc" or version_key(found) < version_key(needed)):
        way_out = " ".join(["--host", *(f"--from-source {name}" for name, glibc in prebuilt.items() if glibc)])
        message = f"the result would need glibc {needed} or newer, and this host has {found or 'no glibc'}"
        raise RockbuildError("platform", message, hint=f"build with the host's own compilers: {way_out}")


def check_paths(builder: Builder) -> None:
    settings = builder.settings
    for option, path in (
        () if builder.sandboxed else (("--build-dir", settings.build_dir), ("--cache-dir", settings.cache_dir))
    ):
        if awkward := _AWKWARD.search(str(path)):
            message = f"without a sandbox, CMake and ninja cannot work under {path}, which has {awkward[0]!r} in it"
            raise UsageError("bad-path", message, hint=f"choose another {option}")


def check_room(builder: Builder, pending: Sequence[Step]) -> Notice | None:
    """An error where there is next to no room, and a warning where the estimate does not fit."""
    installed = sum(parse_size(step.build.disk) if step.build.disk else _UNDECLARED_SIZE for step in pending)
    root = _BUILD_ROOT_SIZE if pending and builder.sandboxed and not (builder.store.root / "roots").exists() else 0
    # The cache also takes downloads, sources and compiler caches; the build folder also takes work folders.
    needs = {builder.settings.cache_dir: 2 * installed + root, builder.settings.build_dir: 3 * installed // 2}
    by_device: dict[int, list[Path]] = {}
    for folder in needs:
        by_device.setdefault(existing(folder).stat().st_dev, []).append(folder)
    for folders in by_device.values():
        free, needed = shutil.disk_usage(existing(folders[0])).free, sum(needs[folder] for folder in folders)
        if free < needed:
            places = " and ".join(map(str, folders))
            message = f"{format_size(free)} is free for {places}, and this build needs about {format_size(needed)}"
            hint = "free some room, or move --build-dir or --cache-dir"
            if free < _LEAST_ROOM:
                raise RockbuildError("disk-full", message, hint=hint)
            return Notice(message, hint, warning=True)
    return None


def existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.exists())


def preflight(builder: Builder, pending: Sequence[Step]) -> None:
    check_platform(builder, pending)
    if any(step.compiles for step in pending):
        check_paths(builder)
    check_tools(builder, pending)
    if notice := check_room(builder, pending):
        builder.listener(notice)
