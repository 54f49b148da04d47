"""This module makes lockfiles. A lockfile is one manifest with a whole release's recipes, patches and settings."""

import base64
import datetime
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.basics.redaction import secrets_of_environment
from rockbuild.basics.secrets import REDACTED, concealed
from rockbuild.basics.undecodable import UNDECODABLE
from rockbuild.basics.urls import public_url
from rockbuild.config.resolve import locked_settings, refuse_unasked_host, settings_to_lock
from rockbuild.model.buildroot_lock import LOCK_NAME
from rockbuild.model.fields import Table
from rockbuild.model.folders import Folders
from rockbuild.model.manifest import LOCK_FORMAT, Manifest, Pin
from rockbuild.model.release import Release, load_release
from rockbuild.model.schema import Recipe
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import Project
from rockbuild.store.files import read_json, write_atomically

_PIN_KEYS = {"version", "source", "patches", "prebuilt"}
_NOT_PLAIN_TEXT = re.compile(rf"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f{UNDECODABLE}]")
_HEAD = "# Written by rockbuild. To build exactly this: rockbuild --manifest THIS-FILE\n"


@dataclass(frozen=True)
class Lockfile:
    """This is the content of a lockfile. Each field is the key of a Manifest that has the same name."""

    name: str
    version: str
    settings: dict[str, Any]
    floor: tuple[str, ...] | None
    exclude_targets: dict[str, str]
    profiles: dict[str, tuple[str, ...]]
    components: dict[str, Pin]
    recipes: dict[str, Recipe]
    files: dict[str, bytes]
    date: datetime.date | None = None

    def as_tables(self) -> dict[str, Any]:
        """Return the lockfile as the plain tables that its file holds."""
        dump = partial(Table.model_dump, by_alias=True, mode="json")
        return {
            "format": LOCK_FORMAT,
            "name": self.name,
            "version": self.version,
            **({"date": self.date.isoformat()} if self.date else {}),
            **({"floor": self.floor} if self.floor else {}),
            "settings": self.settings,
            "exclude-targets": self.exclude_targets,
            "profiles": self.profiles,
            "components": {
                name: dump(pin, include=_PIN_KEYS, exclude_defaults=True) for name, pin in self.components.items()
            },
            "recipes": {name: dump(each, exclude_unset=True, exclude_none=True) for name, each in self.recipes.items()},
            "files": {name: _embedded(content) for name, content in self.files.items()},
        }

    def toml(self) -> bytes:
        import tomlkit  # It is slow to import, and a build does without it.

        return (_HEAD + tomlkit.dumps(self.as_tables())).encode()

    def with_source(self, name: str, index: int, **changes: object) -> Self:
        """Return a copy in which one source of a component is changed. `index` counts in the pin's `all_sources`."""
        pin = self.components[name]
        sources = list(pin.all_sources)
        sources[index] = sources[index].model_copy(update=changes)
        first_prebuilt = len(pin.source)
        prebuilt = pin.prebuilt and pin.prebuilt.model_copy(update={"source": tuple(sources[first_prebuilt:])})
        pin = pin.model_copy(update={"source": tuple(sources[:first_prebuilt]), "prebuilt": prebuilt})
        return replace(self, components=self.components | {name: pin})

    def without_secrets(self) -> Self:
        """Return the lockfile as it may be published."""
        return self.without_url_credentials().without_secret_options()

    def without_secret_options(self) -> Self:
        """Mark each option, variable and flag that holds a secret. The planner refuses to build with such a mark."""
        conceal = partial(concealed, replace=lambda text: REDACTED, known=secrets_of_environment())
        recipes = dict(self.recipes)
        for name, recipe in self.recipes.items():
            written = recipe.model_dump(by_alias=True, mode="json", exclude_unset=True, exclude_none=True)
            public = written | {table: conceal(written[table]) for table in written.keys() & {"build", "tests"}}
            if public != written:
                recipes[name] = Recipe.model_validate(public)
        flags = {key: conceal(value) for key, value in self.settings.items() if key == "host-flags"}
        return replace(self, recipes=recipes, settings=self.settings | flags)

    def without_url_credentials(self) -> Self:
        """Drop the password and the tokens of each source's URL. Its pin still says what it gives."""
        public = self
        for name, pin in self.components.items():
            for index, source in enumerate(pin.all_sources):
                urls = tuple(map(public_url, source.url))
                public = public.with_source(name, index, url=urls, git=source.git and public_url(source.git))
        return public


def make_lockfile(project: Project, members: Iterable[str], *, host: bool) -> Lockfile:
    """Return the lockfile that builds the project again.

    `members` and what they need to run become its default profile. `host` is the mode in use, which may be a fallback.
    """
    settings = project.settings
    locked = settings_to_lock(replace(settings, host=host), project.targets)
    return _lockfile_of(project.as_written, locked, project.graph.to_run(members), settings.profile)


def _lockfile_of(release: Release, settings: dict[str, Any], members: Iterable[str], profile: str) -> Lockfile:
    """Return a release's lockfile, with `members` as its default profile."""
    # The chosen profile keeps its name, so that the options that made a lockfile also build it.
    profiles = {name: each for name, each in release.profiles.items() if name == profile or release.is_lock}
    profiles["default"] = tuple(sorted(members))
    files = {}
    for name in _file_names(release):
        if file := release.read(name):
            files[name] = file.content
    return Lockfile(
        name=release.name,
        version=release.version,
        date=release.date,
        settings=settings,
        floor=release.floor or None,
        exclude_targets=dict(release.excluded_targets),
        profiles=dict(sorted(profiles.items())),
        components={name: component.pin for name, component in release.components.items()},
        recipes={name: component.recipe for name, component in release.components.items()},
        files=files,
    )


def _file_names(release: Release) -> Iterator[str]:
    """Yield the names of the patches and toolchain files that a lockfile must hold."""
    for component in release.components.values():
        yield from (f"patches/{name}" for name in component.pin.patches)
        yield from (f"toolchain/{name}" for name in component.recipe.install.files.values())
        if component.recipe.tests and component.recipe.tests.cmake:
            yield f"toolchain/{component.recipe.tests.cmake}"
        for source in component.pin.all_sources:
            if source.toolchain:
                yield from release.names_in(f"toolchain/{source.toolchain}")
        for program in component.recipe.check.smoke:
            yield from release.names_beside(f"toolchain/smoke/{program}/run.sh")
    yield from release.names_beside("toolchain/gpu/gpu.sh")
    yield f"toolchain/{LOCK_NAME}"


@lru_cache(maxsize=1024)  # Under --watch, each build writes the same files.
def _embedded(content: bytes) -> str | dict[str, str]:
    """Return a file's content as text, or as a table with base64 if it is not plain text."""
    text = content.decode(errors="surrogateescape")
    return {"base64": base64.b64encode(content).decode()} if _NOT_PLAIN_TEXT.search(text) else text


def read_lockfile(path: Path) -> Lockfile:
    """Read a lockfile.

    It is loaded as a manifest and made anew, so that one edited by hand has the usual shape, or gets a proper error.
    """
    release = load_release(str(path))
    file = release.files[0]
    if not release.is_lock or not locked_settings(str(path)):
        hint = Hint(Subcommand("nightly"), " and ", Subcommand("package"), " write one beside each tarball")
        raise UsageError(
            "bad-lock", "this file is an ordinary manifest, not a lock file", where=file.where(), hint=hint
        )
    return _lockfile_of(release, file.data["settings"], release.profiles["default"], "default")


def settings_for_lock(settings: Settings, lockfile: Lockfile, build_dir: Path) -> Settings:
    """Write the lockfile into `build_dir`, and return the settings that build it there.

    A folder of its own leaves the saved settings of the user's build folder alone.
    """
    path = build_dir / "current.lock"
    write_atomically(path, lockfile.toml())
    locked = locked_settings(str(path))
    if not settings.require_sandbox:
        refuse_unasked_host(path, locked, is_asked=settings.host)
    locked["host"] = settings.host
    return replace(settings, build_dir=build_dir, manifest=str(path), develop={}, against=None, **locked)


def saved_lock_path(folders: Folders) -> Path:
    """Return where the lockfile of the build folder's tree is. It is JSON, which is quicker to write than TOML."""
    return folders.state / "tree-lock.json"


def save_lock(folders: Folders, lockfile: Lockfile) -> None:
    # The keys stay unsorted, since of two options the later wins.
    write_atomically(saved_lock_path(folders), json.dumps(lockfile.as_tables()).encode())


def saved_lock(folders: Folders) -> Lockfile | None:
    """Return the lockfile of the build folder's tree, or None if it is absent or damaged."""
    try:
        saved = Manifest.model_validate(read_json(saved_lock_path(folders)))
    except ValueError:
        return None
    return Lockfile(**{field.name: getattr(saved, field.name) for field in fields(Lockfile)})
