"""What the shell offers for components, profiles and targets."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from rockbuild.basics.errors import RockbuildError
from rockbuild.config.resolve import resolve_settings

if TYPE_CHECKING:
    from rockbuild.model.release import Release


def _release(context: click.Context) -> Release | None:
    from rockbuild.model.release import load_release

    flags = {name: value for name in ("manifest", "build_dir") if isinstance(value := context.params.get(name), str)}
    try:
        return load_release(resolve_settings(flags).manifest)
    except (RockbuildError, OSError):  # the command itself will say what is wrong
        return None


def _starting(names: Iterable[str], typed: str) -> list[str]:
    return [name for name in names if name.casefold().startswith(typed.casefold())]


def components(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    release = _release(context)
    return _starting(release.components if release else (), typed)


def profiles(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    release = _release(context)
    return _starting(release.profiles if release else (), typed)


def targets(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from rockbuild.model.targets import gpu_table

    earlier, comma, last = typed.rpartition(",")
    table = gpu_table()
    return [earlier + comma + name for name in _starting([*table.processors, *table.families, "native"], last)]
