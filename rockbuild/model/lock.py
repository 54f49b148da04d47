"""The build-root lock: Debian packages pinned by checksum, and what each needs."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rockbuild.model.errors import UsageError

LOCK_FORMAT = 1
LOCK_NAME = "buildroot.lock"


@dataclass(frozen=True)
class LockedPackage:
    name: str
    version: str
    suite: str
    path: str
    size: int
    sha256: str
    sha1: str
    depends: tuple[str, ...]


@dataclass(frozen=True)
class Lock:
    path: Path
    packages: Mapping[str, LockedPackage]

    def closure(self, names: Iterable[str]) -> tuple[LockedPackage, ...]:
        found: dict[str, LockedPackage] = {}
        pending = list(names)
        while pending:
            name = pending.pop()
            if name not in found:
                found[name] = self.packages[name]
                pending.extend(found[name].depends)
        return tuple(found[name] for name in sorted(found))


@cache
def _parse(path: Path, text: str) -> Lock:
    data = tomllib.loads(text)
    if data["format"] != LOCK_FORMAT:
        raise ValueError(f"it has format {data['format']}, and this rockbuild reads {LOCK_FORMAT}")
    packages = {
        name: LockedPackage(name=name, **row | {"depends": tuple(row["depends"])})
        for name, row in data["packages"].items()
    }
    if absent := {name for package in packages.values() for name in package.depends} - packages.keys():
        raise ValueError(f"it needs but lacks {', '.join(sorted(absent))}")
    return Lock(path, packages)


def read_lock(path: Path, content: bytes) -> Lock:
    try:
        return _parse(path, content.decode("utf-8-sig"))
    except (ValueError, KeyError, TypeError) as error:
        hint = "restore it, or write it anew with `rockbuild lock`"
        raise UsageError("bad-lock", f"the lock cannot be read: {error}", where=str(path), hint=hint) from None
