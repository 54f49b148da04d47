"""The programs and headers that the host must have: finding the missing ones, and installing them."""

import os
import platform
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rockbuild.basics.errors import RockbuildError
from rockbuild.builder.builder import Builder
from rockbuild.model.events import Notice
from rockbuild.model.toolchains import read_data
from rockbuild.planner.steps import Step
from rockbuild.sources.fetcher import tools_to_fetch


@dataclass(frozen=True)
class MissingTools:
    names: tuple[str, ...]
    commands: dict[str, list[str]]  # for each family of distributions
    family: str | None  # this host's

    def lines(self) -> list[str]:
        return [f"{family}: sudo {' '.join(command)}" for family, command in self.commands.items()]


def missing_tools(builder: Builder, steps: Iterable[Step]) -> MissingTools | None:
    data = read_data("host-tools.toml")
    steps = list(steps)
    lacking = [name for name in tools_to_fetch(steps) if not shutil.which(name)]
    compiled = [step for step in steps if step.compiles]
    if compiled and not builder.sandboxed:
        packages = dict.fromkeys([*data["base"], *(name for step in compiled for name in step.system_packages)])
        lacking += [name for name in packages if not _is_installed(name, builder.settings.host_path)]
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
        package, {} if package.startswith(("lib", "python3-")) or package.endswith("-dev") else {"program": package}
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


def check_tools(builder: Builder, steps: Sequence[Step]) -> None:
    if missing := missing_tools(builder, steps):
        message = f"this host lacks {', '.join(missing.names)}"
        hint = "install them with one of the commands above; as root, ./bootstrap and --install-tools do so"
        raise RockbuildError("missing-tool", message, hint=hint, details=missing.lines())


def install_tools(builder: Builder, steps: Sequence[Step]) -> None:
    """Does nothing for an ordinary user or on an unknown distribution, where `check_tools` then says what to do."""
    missing = missing_tools(builder, steps)
    if missing is None or missing.family is None or os.geteuid() or builder.settings.offline:
        return
    command = missing.commands[missing.family]
    builder.listener(Notice(f"installing what this host lacks: {' '.join(command)}"))
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    family = next(each for each in read_data("host-tools.toml")["families"].values() if each["name"] == missing.family)
    if "refresh" in family:
        builder.supervisor.run(family["refresh"], env=environment)
    result = builder.supervisor.run(command, env=environment)
    if result.code:
        details = result.output.splitlines()[-10:]
        raise RockbuildError("missing-tool", f"{command[0]} failed", hint="install them by hand", details=details)
