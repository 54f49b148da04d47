"""This module reads the package lock, which pins the build root's Debian packages and says what each one needs."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rockbuild.basics.digests import is_digest
from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.model.data import TOOLCHAIN

PACKAGE_LOCK_FORMAT = 1
LOCK_NAME = "buildroot.lock"
_SAFE_WORD = re.compile(r"\w[\w.+~:%-]*")


@dataclass(frozen=True)
class LockedPackage:
    """This is one Debian package, pinned by its checksums."""

    name: str
    version: str
    suite: str
    path: str
    size: int
    sha256: str
    sha1: str
    depends: tuple[str, ...]
    alone: bool = False  # It is pinned only as a component's source, so `depends` was never looked up.


@dataclass(frozen=True)
class PackageLock:
    """This is the content of a buildroot.lock, with the packages by name."""

    path: Path
    packages: Mapping[str, LockedPackage]

    def closure(self, names: Iterable[str]) -> tuple[LockedPackage, ...]:
        """Return the named packages and all that they depend on, sorted by name."""
        found: dict[str, LockedPackage] = {}
        pending = list(names)
        while pending:
            name = pending.pop()
            if name not in found:
                found[name] = self.packages[name]
                pending.extend(found[name].depends)
        return tuple(found[name] for name in sorted(found))


class _Packages(dict[str, LockedPackage]):
    """This table of packages blames the package lock for a missing name, in place of raising KeyError."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __missing__(self, name: str) -> LockedPackage:
        raise _bad_lock(self._path, f"it lacks {name}")


def _bad_lock(path: Path, problem: object) -> UsageError:
    hint = Hint("restore it, or write it anew with ", Subcommand("lock"))
    return UsageError("bad-lock", f"this lock of Debian packages cannot be used: {problem}", where=str(path), hint=hint)


def _is_well_formed(package: LockedPackage) -> bool:
    """Say whether a package's fields are safe to use as file names, URLs and arguments of apt."""
    words = (package.name, package.version, package.suite, *package.path.split("/"))
    has_digests = is_digest(package.sha256) and is_digest(package.sha1, 40)
    return has_digests and type(package.size) is int and all(map(_SAFE_WORD.fullmatch, words))


@cache
def _parse(path: Path, text: str) -> PackageLock:
    data = tomllib.loads(text)
    if data["format"] != PACKAGE_LOCK_FORMAT:
        raise ValueError(f"it has format {data['format']}, and this rockbuild reads {PACKAGE_LOCK_FORMAT}")
    packages = _Packages(path)
    for name, row in data["packages"].items():
        packages[name] = LockedPackage(name=name, **row | {"depends": tuple(row["depends"])})
        if not _is_well_formed(packages[name]):
            raise ValueError(f"a name, version, path, size or checksum of {name} is malformed")
    needed = {name for package in packages.values() for name in package.depends}
    if absent := needed - packages.keys():
        raise ValueError(f"it needs but lacks {', '.join(sorted(absent))}")
    return PackageLock(path, packages)


@cache
def builtin_package_lock() -> PackageLock:
    """Return the package lock that ships with rockbuild."""
    return read_package_lock(TOOLCHAIN / LOCK_NAME, (TOOLCHAIN / LOCK_NAME).read_bytes())


def read_package_lock(path: Path, content: bytes) -> PackageLock:
    """Parse and check a package lock. The same path and content give the same object."""
    try:
        return _parse(path, content.decode("utf-8-sig"))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _bad_lock(path, error) from None
