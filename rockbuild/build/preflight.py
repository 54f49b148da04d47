"""What the machine must have, checked before anything is downloaded or built."""

import os
import platform
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rockbuild.build.context import Context
from rockbuild.build.elf import newest, version_key
from rockbuild.model.errors import RockbuildError, UsageError
from rockbuild.model.events import Notice
from rockbuild.model.toolchains import build_root_spec, read_data
from rockbuild.model.units import MIB, format_size, parse_size
from rockbuild.plan.steps import Step

_BUILD_ROOT_SIZE = 600 * MIB
_UNDECLARED_SIZE = 20 * MIB
_LEAST_ROOM = 16 * MIB
# CMake reads ; as a list, PATH and run paths split at :, ninja and the shell read the rest.
_AWKWARD = re.compile(r"[;:$#\"\\|`\[\]=\x00-\x1f]")


@dataclass(frozen=True)
class MissingTools:
    names: tuple[str, ...]
    commands: dict[str, list[str]]  # for each family of distributions
    family: str | None  # this host's

    def lines(self) -> list[str]:
        return [f"{family}: sudo {' '.join(command)}" for family, command in self.commands.items()]


def missing_tools(context: Context, steps: Iterable[Step]) -> MissingTools | None:
    data = read_data("host-tools.toml")
    steps = list(steps)
    wanted = ["git"] if any(step.patches or any(source.git for source in step.sources) for step in steps) else []
    lacking = [name for name in wanted if not shutil.which(name)]
    compiled = [step for step in steps if step.compiles]
    if compiled and not context.sandboxed:
        packages = dict.fromkeys([*data["base"], *(name for step in compiled for name in step.system_packages)])
        lacking += [name for name in packages if not _is_installed(name, context.settings.host_path)]
    if not lacking:
        return None
    names = tuple(dict.fromkeys(lacking))
    commands = {
        family["name"]: [*family["install"], *dict.fromkeys(data["packages"].get(n, {}).get(key, n) for n in names)]
        for key, family in data["families"].items()
    }
    return MissingTools(names, commands, _host_family())


def _is_installed(package: str, search_path: str) -> bool:
    """By the file that host-tools.toml names for it. Of a package that is not in that table, only a program shows."""
    data = read_data("host-tools.toml")
    row = data["packages"].get(
        package, {} if package.startswith("lib") or package.endswith("-dev") else {"program": package}
    )
    if "header" in row:
        return any(os.path.exists(f"{folder}/{row['header']}") for folder in data["include-folders"])
    return "program" not in row or shutil.which(row["program"], path=search_path) is not None


def _host_family() -> str | None:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return None
    kin = {release.get("ID", ""), *release.get("ID_LIKE", "").split()}
    return next(
        (family["name"] for key, family in read_data("host-tools.toml")["families"].items() if key in kin), None
    )


def check_platform(context: Context, steps: Sequence[Step]) -> None:
    if platform.system() != "Linux" or platform.machine() != "x86_64":
        message = f"ROCm builds on x86-64 Linux, and this is {platform.machine()} {platform.system()}"
        raise RockbuildError("platform", message, hint="use an x86-64 Linux machine or container")
    prebuilt = {step.name: pin.glibc for step in steps if step.prebuilt and (pin := step.component.pin.prebuilt)}
    needed = newest([*prebuilt.values(), build_root_spec().glibc if steps and context.sandboxed else None])
    library, found = platform.libc_ver()
    if needed and (library != "glibc" or version_key(found) < version_key(needed)):
        way_out = " ".join(["--host", *(f"--from-source {name}" for name, glibc in prebuilt.items() if glibc)])
        message = f"the result would need glibc {needed} or newer, and this host has {found or 'no glibc'}"
        raise RockbuildError("platform", message, hint=f"build with the host's own compilers: {way_out}")


def check_paths(context: Context) -> None:
    settings = context.settings
    for option, path in (
        () if context.sandboxed else (("--build-dir", settings.build_dir), ("--cache-dir", settings.cache_dir))
    ):
        if awkward := _AWKWARD.search(str(path)):
            message = f"without a sandbox, CMake and ninja cannot work under {path}, which has {awkward[0]!r} in it"
            raise UsageError("bad-path", message, hint=f"choose another {option}")


def check_room(context: Context, pending: Sequence[Step]) -> Notice | None:
    """An error where there is next to no room, and a warning where the estimate does not fit."""
    installed = sum(parse_size(step.build.disk) if step.build.disk else _UNDECLARED_SIZE for step in pending)
    root = _BUILD_ROOT_SIZE if pending and context.sandboxed and not (context.store.root / "roots").exists() else 0
    # The cache also takes downloads, sources and compiler caches; the build folder also takes work folders.
    needs = {context.settings.cache_dir: 2 * installed + root, context.settings.build_dir: 3 * installed // 2}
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


def check_tools(context: Context, steps: Sequence[Step]) -> None:
    if missing := missing_tools(context, steps):
        message = f"this host lacks {', '.join(missing.names)}"
        hint = "install them with one of the commands above; as root, ./bootstrap and --install-tools do so"
        raise RockbuildError("missing-tool", message, hint=hint, details=missing.lines())


def install_tools(context: Context, steps: Sequence[Step]) -> None:
    """Does nothing for an ordinary user or on an unknown distribution, where `check_tools` then says what to do."""
    missing = missing_tools(context, steps)
    if missing is None or missing.family is None or os.geteuid() or context.settings.offline:
        return
    command = missing.commands[missing.family]
    context.listener(Notice(f"installing what this host lacks: {' '.join(command)}"))
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    family = next(each for each in read_data("host-tools.toml")["families"].values() if each["name"] == missing.family)
    if "refresh" in family:
        context.supervisor.run(family["refresh"], env=environment)
    result = context.supervisor.run(command, env=environment)
    if result.code:
        details = result.output.splitlines()[-10:]
        raise RockbuildError("missing-tool", f"{command[0]} failed", hint="install them by hand", details=details)


def preflight(context: Context, pending: Sequence[Step]) -> None:
    check_platform(context, pending)
    if any(step.compiles for step in pending):
        check_paths(context)
    check_tools(context, pending)
    if notice := check_room(context, pending):
        context.listener(notice)
