"""This module loads a release from its manifest, the manifests that it extends, and its components' recipes."""

import contextlib
import datetime
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rockbuild.basics.digests import digest_bytes
from rockbuild.basics.errors import UsageError, suggest
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.model.component import Component, fold_name, load_components
from rockbuild.model.data import DATA
from rockbuild.model.layers import unset
from rockbuild.model.manifest_chain import Chain, builtin_releases, read_chain
from rockbuild.model.tomlfile import TomlFile


@dataclass(frozen=True)
class DataFile:
    """This is a patch or a file of toolchain/. It is read once, so that the key and the build see the same bytes."""

    name: str  # This is its path within patches/ or toolchain/.
    path: Path
    content: bytes

    @property
    def digest(self) -> str:
        return digest_bytes(self.content)


@dataclass(frozen=True)
class Release:
    """A release is a set of pinned components, as a manifest and those that it extends describe it.

    The *nearest* manifest is the one that the user named. What is nearer outranks what is farther.
    """

    name: str
    version: str
    components: Mapping[str, Component]
    profiles: Mapping[str, tuple[str, ...]]
    excluded_targets: Mapping[str, str]  # Each target has the reason for its exclusion.
    floor: tuple[str, ...]  # These are the newest symbol versions that a file of the tree may need.
    files: tuple[TomlFile, ...]  # These are the manifests, nearest first.
    roots: tuple[Path, ...]  # These folders may hold components/, patches/ and toolchain/. The nearest is first.
    embedded: Mapping[str, DataFile]  # A lockfile holds these in place of the files in such folders.
    date: datetime.date | None = None

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """The component for each folded name or alias. A name outranks another component's alias."""
        aliases = {fold_name(alias): name for name, each in self.components.items() for alias in each.recipe.aliases}
        return aliases | {fold_name(name): name for name in self.components}

    @property
    def is_lock(self) -> bool:
        """Whether the nearest manifest is a lockfile."""
        return self.files[0].has("settings")

    def lookup(self, spelling: str) -> str | None:
        """Return the name of the component that a user means by `spelling`, or None if there is none."""
        return self._spellings.get(fold_name(spelling))

    def component(self, spelling: str) -> Component:
        """Return the component that a user means by `spelling`, or raise UsageError."""
        name = self.lookup(spelling)
        if name is None:
            hint = suggest(spelling, self.components, Hint(Subcommand("list"), " shows its components"))
            hint = _offer_releases(lambda other: other.lookup(spelling) is not None) or hint
            if spelling in self.profiles:
                hint = f"that is a profile; pass --profile {spelling}"
            recipe = self._find(f"components/{spelling}.toml")
            if recipe and not recipe.is_relative_to(DATA / "components"):
                hint = f"{recipe} is only its recipe; also add [components.{spelling}] with a source to your manifest"
            raise UsageError("unknown-component", f'{self.name} has no component "{spelling}"', hint=hint)
        return self.components[name]

    def members(self, profile: str) -> tuple[str, ...]:
        """Return the components that a profile lists, or raise UsageError."""
        if profile not in self.profiles:
            hint = suggest(profile, self.profiles, f"its profiles are {', '.join(self.profiles)}")
            hint = _offer_releases(lambda other: profile in other.profiles) or hint
            raise UsageError("unknown-profile", f'{self.name} has no profile "{profile}"', hint=hint)
        return self.profiles[profile]

    def in_profile(self, profile: str) -> "Release":
        """Return the release with the recipes that its pins give for this profile."""
        components = {
            name: replace(each, recipe=each.profile_recipes.get(profile, each.recipe), profile=profile)
            for name, each in self.components.items()
        }
        return replace(self, components=components)

    def read(self, name: str) -> DataFile | None:
        """Read the nearest data file of this name, such as patches/a/b.patch. Return None if there is none."""
        if name in self.embedded:
            return self.embedded[name]
        path = self._find(name)
        return _data_file(name, path, path.read_bytes()) if path else None

    def names_beside(self, name: str) -> list[str]:
        """Return the names of all data files in and below the folder that holds the nearest file of this name."""
        folder = os.path.dirname(name)
        if name in self.embedded:
            return [each for each in self.embedded if each.startswith(folder + "/")]
        found = self._find(name)
        if found is None:
            return []
        return [f"{folder}/{path}" for path in _files_below(found.parent)]

    def names_in(self, folder: str) -> list[str]:
        """Return the names of all data files in and below a folder. A nearer root adds to those of a farther one."""
        if embedded := [name for name in self.embedded if name.startswith(folder + "/")]:
            return sorted(embedded)
        paths = (f"{folder}/{path}" for root in self.roots for path in _files_below(root / folder))
        return sorted({os.path.normpath(path) for path in paths})

    def _find(self, name: str) -> Path | None:
        for root in self.roots:
            if os.path.isfile(os.path.join(root, name)):
                return root / name
        return None


def _files_below(folder: Path) -> list[str]:
    """Return the relative paths of the files in and below a folder. This is much quicker than `Path.rglob`."""
    top = os.path.join(folder, "")
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(top) for name in names)
    return sorted((path.removeprefix(top) for path in paths if os.path.isfile(path)), key=lambda path: path.split("/"))


def load_release(reference: str) -> Release:
    """Load a built-in release by name, or a manifest by path."""
    chain = read_chain(reference)
    nearest_file, nearest = chain[0]
    roots = _data_roots(chain)
    version = next((manifest.version for _, manifest in chain if manifest.version), None)
    if version is None:
        raise UsageError("missing-key", '"version" is missing', where=nearest_file.where(), hint='add: version = "1.0"')
    release = Release(
        name=nearest.name or nearest_file.path.stem,
        version=version,
        date=next((manifest.date for _, manifest in chain if manifest.date), None),
        components=load_components(chain, roots),
        profiles={},  # Reading the profiles takes a release in which to look up their members.
        excluded_targets=_excluded_targets(chain),
        floor=next((manifest.floor for _, manifest in chain if manifest.floor is not None), ()),
        files=tuple(file for file, _ in chain),
        roots=roots,
        embedded=_embedded_files(chain),
    )
    return replace(release, profiles=_profiles(release, chain))


def _data_roots(chain: Chain) -> tuple[Path, ...]:
    """Return the folders that may hold components/, patches/ and toolchain/, nearest first."""
    folders = []
    for file, manifest in chain:
        if not manifest.files:  # A lockfile holds its own files.
            # A manifest in manifests/ has components/ beside that folder; a lone one may have it beside itself.
            folders += [file.path.parent.parent, file.path.parent]
    return tuple(dict.fromkeys([*folders, DATA]))


def _data_file(name: str, path: Path, content: bytes) -> DataFile:
    """Make a DataFile from a name that still starts with patches/ or toolchain/."""
    return DataFile(name.partition("/")[2], path, content)


def _embedded_files(chain: Chain) -> dict[str, DataFile]:
    return {
        name: _data_file(name, file.path / name, content)
        for file, manifest in reversed(chain)
        for name, content in manifest.files.items()
    }


def _excluded_targets(chain: Chain) -> dict[str, str]:
    """Return the targets that the manifests exclude and do not allow again, each with its reason."""
    excluded: dict[str, str] = {}
    for file, manifest in reversed(chain):
        for index, key in enumerate(manifest.unset):
            unset(key, [{"exclude-targets": excluded}], file.where("unset", index))
        if manifest.exclude_targets:
            excluded |= manifest.exclude_targets
        elif "exclude_targets" in manifest.model_fields_set:  # An empty list lifts the inherited exclusions.
            excluded = {}
    return excluded


def _profiles(release: Release, chain: Chain) -> dict[str, tuple[str, ...]]:
    """Return the members of each profile by their canonical names. The default profile is all, unless it is given.

    A list may name a profile that is already defined, which then stands for its members.
    """
    profiles: dict[str, tuple[str, ...]] = {}
    for file, manifest in reversed(chain):
        for profile, spellings in manifest.profiles.items():
            members: list[str] = []
            for index, spelling in enumerate(spellings):
                if spelling in profiles and not release.lookup(spelling):
                    members += profiles[spelling]
                else:
                    members.append(_profile_member(release, file, profile, index, spelling))
            profiles[profile] = tuple(dict.fromkeys(members))
    profiles.setdefault("default", tuple(release.components))
    for component in release.components.values():
        for profile in component.profile_recipes.keys() - profiles.keys():
            message = f'{component.name} has overrides for the profile "{profile}", which this release does not have'
            hint = suggest(profile, profiles, "add it under [profiles]")
            raise UsageError("unknown-profile", message, where=component.where("in-profile", profile), hint=hint)
    return profiles


def _profile_member(release: Release, file: TomlFile, profile: str, index: int, spelling: str) -> str:
    name = release.lookup(spelling)
    if name is None:
        raise UsageError(
            "unknown-component",
            f'profile {profile} names "{spelling}", which is not a component of this release',
            where=file.where("profiles", profile, index),
            hint=suggest(spelling, release.components, f"add [components.{spelling}]"),
        )
    return name


def _offer_releases(has_it: Callable[[Release], bool]) -> str | None:
    """Return a hint that names the built-in releases which have something, or None if none has it."""
    found = []
    for name in builtin_releases():
        with contextlib.suppress(UsageError):  # In a checkout, a user's unfinished manifest may be among them.
            if has_it(load_release(name)):
                found.append(name)
    return f"these releases have it: {', '.join(found)}; choose one with --manifest" if found else None
