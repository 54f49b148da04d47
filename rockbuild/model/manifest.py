"""This module models releases and lockfiles as they are written. Recipes are in model/schema.py.

Field descriptions and the models' docstrings become the editor schema and docs/reference/manifest-keys.md.
"""

import datetime
from typing import Any

from pydantic import Field, field_validator, model_validator

from rockbuild.model.fields import (
    Content,
    InnerPath,
    InnerPaths,
    Keys,
    Location,
    Name,
    Names,
    Options,
    SymbolVersion,
    Table,
    Text,
    Variables,
    Version,
)
from rockbuild.model.schema import Exclusions, Gpu, Recipe, RecipeFields
from rockbuild.model.source import Source, Sources

MANIFEST_FORMAT = 1
LOCK_FORMAT = 2  # In format 1, a lockfile held booleans as the text ON and OFF.


class Prebuilt(Table):
    """The `prebuilt` table of a pin gives finished binaries that are used in place of compiling the component."""

    source: Sources = Field(min_length=1, description="The finished files, laid out as they go into the ROCm tree.")
    system_packages: Names = Field(
        (),
        description="Debian packages that hold system libraries which the files need. The libraries are copied into "
        "the ROCm tree.",
    )
    glibc: Version | None = Field(None, description="The oldest version of glibc on which the files run.")


class GpuOverride(Gpu):
    """A manifest's `gpu` table has the keys of a recipe's, but need not repeat `variable`."""

    variable: Variables = Field(
        (), description="The options that receive the list of GPU targets. By default they are the recipe's."
    )


class RecipeOverrides(RecipeFields):
    """A manifest may override any key of a recipe but `summary`, `format`, `aliases` and `cmake-packages`.

    It may also use these keys.
    """

    options: Options = Field({}, description="A short way to write `build.options`.")
    gpu: GpuOverride | None = Field(None, description="Changes to the recipe's `[gpu]` table.")


class Pin(RecipeOverrides):
    """A pin, `[components.NAME]`, gives the source and patches of one component in a release.

    It may also hold overrides of the component's recipe.
    """

    version: Version | None = Field(None, description="The component's version.")
    source: Sources = Field(
        (),
        description="Where the component's files come from. Several sources are merged. A component needs this key "
        "or `prebuilt`.",
    )
    patches: InnerPaths = Field(
        (), description="Files under `patches/`, which are applied to the source in this order."
    )
    prebuilt: Prebuilt | None = Field(
        None,
        description="Finished binaries. They are used unless `--from-source` names the component, or an extending "
        "manifest changes `source`.",
    )
    in_profile: dict[Name, RecipeOverrides] = Field(
        {}, description="More overrides of the recipe, by the name of the profile with which they apply."
    )
    unset: Keys = Field(
        (),
        description="Entries to drop from the recipe and from the pins that this one extends, as "
        '`["options.OLD_SWITCH", "gpu.exclude.gfx950"]`.',
    )

    @property
    def all_sources(self) -> tuple[Source, ...]:
        """Its own sources, followed by those of its prebuilt form."""
        return self.source + (self.prebuilt.source if self.prebuilt else ())


def _with_boolean_options(table: Any, *, holds_options: bool = False) -> Any:
    """Turn ON and OFF back into booleans, in every table of options below this one."""
    if not isinstance(table, dict):
        is_boolean = holds_options and table in ("ON", "OFF")
        return (table == "ON") if is_boolean else table
    return {
        key: _with_boolean_options(value, holds_options=holds_options or key in ("options", "sandbox-options"))
        for key, value in table.items()
    }


class Manifest(Table):
    """A release is a manifest in `manifests/` that says which components to build, and from which sources."""

    format: int = Field(description="The version of this file format: 1, or 2 in a lock.")
    version: Version | None = Field(
        None,
        description="The version of the whole ROCm stack. It is written to `.info/version`, and used in package names.",
    )
    date: datetime.date | None = Field(
        None,
        strict=False,
        ge=datetime.date(2000, 1, 1),
        le=datetime.date(2099, 12, 31),
        description="The day of the release, such as `2026-12-31`. Packaged files get it as their time. Changing it "
        "rebuilds nothing.",
    )
    name: Text | None = Field(None, description="The release's name. By default it is the name of the file.")
    summary: str | None = Field(None, description="One line that says what the release is.")
    extends: Location | None = Field(
        None,
        description="The manifest on which this one builds: a release's name, or a path relative to this file. "
        "Tables are merged key by key. Any other value, such as `patches` or `source`, replaces the inherited one.",
    )
    exclude_targets: Exclusions = Field(
        {},
        description="GPU targets for which the release cannot be built at all. They add to the inherited ones, and "
        "`[]` lifts those.",
    )
    floor: tuple[SymbolVersion, ...] | None = Field(
        None,
        description='The newest symbol versions that a file of the ROCm tree may need, as `["GLIBC_2.34", '
        '"GLIBCXX_3.4.29"]`. `verify` fails if a file needs a newer one. `[]` lifts an inherited floor. The floor '
        "does not apply with `--host`, `--against` or `--env-flags`.",
    )
    unset: Keys = Field((), description='Single inherited exclusions to lift, as `"exclude-targets.gfx950"`.')
    profiles: dict[Name, Names] = Field(
        {},
        description="Named sets of components, as `name = [components]`. A list may also name an inherited or "
        "earlier profile, which stands for its components. If no profile is called `default`, every component is "
        "built by default.",
    )
    components: dict[Name, Pin] = Field({}, description="The pin of each component, by its name.")
    recipes: dict[Name, Recipe] = Field(
        {}, description="In a lock, the recipes. They take the place of the files in `components/`."
    )
    files: dict[InnerPath, Content] = Field(
        {},
        description="In a lock, the contents of the patches, the smoke programs and the build-root lock, by their "
        "paths.",
    )
    settings: dict[str, Any] = Field({}, description="In a lock, the settings that it was built with.")

    @model_validator(mode="before")
    @classmethod
    def _migrate_old_lock(cls, data: Any) -> Any:
        is_old_lock = isinstance(data, dict) and data.get("format") == 1 and "settings" in data and "recipes" in data
        return data | {"recipes": _with_boolean_options(data["recipes"])} if is_old_lock else data

    @field_validator("format")
    @classmethod
    def _known_format(cls, number: int) -> int:
        if number not in (MANIFEST_FORMAT, LOCK_FORMAT):
            raise ValueError(f"this rockbuild reads formats up to {LOCK_FORMAT}, not {number}; a newer one may")
        return number
