"""This module makes each component of a release, by merging its recipe with what the manifests say of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.model.layers import merge, unset
from rockbuild.model.manifest import Pin
from rockbuild.model.manifest_chain import Chain
from rockbuild.model.schema import RETIRED_KEYS, Recipe, RecipeFields
from rockbuild.model.tomlfile import TomlFile, display_path, read_toml
from rockbuild.model.validation import validate, validate_merged

_OVERRIDABLE = {name.replace("_", "-") for name in RecipeFields.model_fields}


@dataclass(frozen=True)
class Component:
    """A component is a recipe with its release's overrides applied, together with its pin."""

    name: str
    recipe: Recipe
    pin: Pin
    recipe_file: TomlFile
    # These are the manifests that mention it, nearest first, each with the component's name as it is spelt there.
    pin_files: tuple[tuple[TomlFile, str], ...]
    # Each takes the place of `recipe` when its profile is chosen.
    profile_recipes: Mapping[str, Recipe] = field(default_factory=dict)
    profile: str | None = None  # This is set once a profile has been chosen.

    @property
    def has_profile_recipe(self) -> bool:
        """Whether the chosen profile has changed the recipe."""
        return self.profile in self.profile_recipes

    def where(self, *keys: str | int) -> str:
        """Return the file and line that gave this component the value at `keys`."""
        for table in [("in-profile", self.profile), ()] if self.profile else [()]:
            for file, name in self.pin_files:
                if file.has("components", name, *table, *keys[:1]):
                    return file.where("components", name, *table, *keys)
        return self.recipe_file.where(*keys)


class _Mention(NamedTuple):
    """A mention is one manifest's [components.NAME] table."""

    file: TomlFile
    spelling: str
    pin: Pin


def fold_name(name: str) -> str:
    """Return a name without case, hyphens and underscores, so that its spellings compare equal."""
    return re.sub(r"[-_]", "", name.casefold())


class _RecipeFinder:
    """This finds recipes, and reads each at most once. A lockfile's own recipes outrank those in components/."""

    def __init__(self, roots: Sequence[Path], chain: Chain) -> None:
        self._nearest_folder = roots[0] / "components"
        self._paths: dict[str, Path] = {}
        self._recipes: dict[str, tuple[TomlFile, Recipe]] = {}
        for file, manifest in reversed(chain):
            for name, recipe in manifest.recipes.items():
                self._paths[name] = file.path
                self._recipes[name] = (replace(file, inside=("recipes", name)), recipe)
        for root in reversed(roots):
            for path in sorted((root / "components").glob("[!.]*.toml")):
                self._paths[path.stem] = path

    def read(self, name: str) -> tuple[TomlFile, Recipe]:
        if name not in self._recipes:
            file = read_toml(self._paths[name])
            self._recipes[name] = (file, validate(Recipe, file))
        return self._recipes[name]

    def canonical_name(self, spelling: str, manifest: TomlFile) -> str:
        """Return the name of the recipe that a manifest means by a spelling or an alias."""
        if spelling in self._paths:
            return spelling
        for name in self._paths:
            _, recipe = self.read(name)
            if fold_name(spelling) in map(fold_name, (name, *recipe.aliases)):
                return name
        raise UsageError(
            "unknown-component",
            f'"{spelling}" is in the manifest, but has no recipe',
            where=manifest.where("components", spelling),
            hint=suggest(spelling, self._paths, f"write {display_path(self._nearest_folder / spelling)}.toml"),
        )


def load_components(chain: Chain, roots: Sequence[Path]) -> dict[str, Component]:
    """Return the components that the manifests pin. `roots` are the folders that may hold components/."""
    recipes = _RecipeFinder(roots, chain)
    mentions: dict[str, list[_Mention]] = {}
    for file, manifest in reversed(chain):
        for spelling, pin in manifest.components.items():
            name = recipes.canonical_name(spelling, file)
            earlier = mentions.setdefault(name, [])
            if earlier and earlier[-1].file is file:
                message = f'"{spelling}" and "{earlier[-1].spelling}" are the same component'
                raise UsageError("duplicate", message, where=file.where("components", spelling), hint="keep one")
            earlier.append(_Mention(file, spelling, pin))
    components = {}
    for name in mentions:
        recipe_file, recipe = recipes.read(name)
        components[name] = _merge_component(name, recipe_file, recipe, mentions[name])
    return components


def _merge_component(name: str, recipe_file: TomlFile, recipe: Recipe, mentions: list[_Mention]) -> Component:
    """Lay the mentions over the recipe, and check the result. The last mention ranks highest."""
    recipe_table = recipe.model_dump(by_alias=True, exclude_unset=True)
    pin_table: dict[str, Any] = {}
    for mention in mentions:
        _apply_unset(mention, [recipe_table, pin_table])
        pin_table = _overlay(pin_table, mention)

    # Errors point at the nearest manifest.
    file = mentions[-1].file
    keys = ("components", mentions[-1].spelling)
    pin = validate_merged(Pin, pin_table, file, keys)
    if not pin.all_sources:
        hint = 'add one, such as: source = { path = "../src" }'
        raise UsageError("missing-key", f"{name} has no source", where=file.where(*keys), hint=hint)

    recipe_table = _overridden(recipe_table, pin_table, file, keys)
    merged_recipe = validate_merged(Recipe, recipe_table, file, keys)
    profile_recipes = {}
    for profile, overrides in pin_table.get("in-profile", {}).items():
        inner_keys = (*keys, "in-profile", profile)
        table = _overridden(recipe_table, overrides, file, inner_keys)
        profile_recipes[profile] = validate_merged(Recipe, table, file, inner_keys)
    pin_files = tuple((mention.file, mention.spelling) for mention in reversed(mentions))
    return Component(name, merged_recipe, pin, recipe_file, pin_files, profile_recipes)


def _overridden(recipe: dict[str, Any], pin: dict[str, Any], file: TomlFile, keys: tuple[str, ...]) -> dict[str, Any]:
    """Return a recipe's table with a pin's overrides laid over it. `file` and `keys` say where those are written."""
    merged = merge(recipe, {key: value for key, value in pin.items() if key in _OVERRIDABLE})
    if "gpu" in merged and not merged["gpu"].get("variable"):
        where = file.where(*keys, "gpu")
        raise UsageError("missing-key", '"gpu.variable" is missing', where=where, hint="the recipe has none either")
    return merged


def _apply_unset(mention: _Mention, tables: list[dict[str, Any]]) -> None:
    """Delete from the tables each entry that the mention's `unset` names."""
    for index, key in enumerate(mention.pin.unset):
        if key not in RETIRED_KEYS:
            full_key = f"build.{key}" if key.startswith("options.") else key
            unset(full_key, tables, mention.file.where("components", mention.spelling, "unset", index))


def _overlay(below: dict[str, Any], mention: _Mention) -> dict[str, Any]:
    """Return the table of the earlier mentions with this one laid over it."""
    pin = mention.pin
    folder = mention.file.path.parent
    table = pin.model_dump(by_alias=True, exclude_unset=True, exclude={"unset"})
    if "source" in table:
        table["source"] = [source.with_absolute_paths(folder) for source in pin.source]
        # Whoever moves the source means that source to be built.
        below = {key: value for key, value in below.items() if key != "prebuilt"}
        # Another source may well have other versions of its libraries.
        if "libraries" in below.get("check", {}):
            below["check"] = below["check"] | {"libraries": ()}
    if pin.prebuilt:
        table["prebuilt"]["source"] = [source.with_absolute_paths(folder) for source in pin.prebuilt.source]
    if "in-profile" in table:
        table["in-profile"] = {profile: _spelt_out(each) for profile, each in table["in-profile"].items()}
    return merge(below, _spelt_out(table))


def _spelt_out(table: dict[str, Any]) -> dict[str, Any]:
    """Return a table of overrides with `options` under `build.options`, for which it is short."""
    others = {key: value for key, value in table.items() if key != "options"}
    return merge(others, {"build": {"options": table["options"]}}) if "options" in table else others
