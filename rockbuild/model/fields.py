"""This module defines the field types and the base table of manifests. They forgive the ways that people type them."""

import base64
import posixpath
import re
import shlex
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, WithJsonSchema, model_validator

from rockbuild.basics.units import parse_size
from rockbuild.model.options import OptionValue, cmake_text, option_value


class Table(BaseModel):
    """A table is a frozen, checked part of a TOML file. Its keys may have hyphens or underscores, but must be known."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, alias_generator=lambda name: name.replace("_", "-")
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_underscores(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        renamed = {key.replace("_", "-"): value for key, value in data.items()}
        if len(renamed) < len(data):
            raise ValueError("a key appears twice, once with underscores and once with hyphens")
        return renamed


def _as_list(value: Any) -> Any:
    """Let one string or table stand for a list of one."""
    return [value] if isinstance(value, str | dict) else value


def _as_words(value: Any) -> Any:
    """Split a string into words as a shell does."""
    return shlex.split(value) if isinstance(value, str) else value


def _version(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError("a version typed as a number loses digits (6.10 reads as 6.1); put it in quotes")
    return str(value) if type(value) is int else value


def _matching(pattern: str, what: str, *, lower: bool = False) -> AfterValidator:
    """Return a validator that strips a string and requires it to match. `what` names the kind of value in errors."""

    def check(value: str) -> str:
        value = value.strip().lower() if lower else value.strip()
        if not re.fullmatch(pattern, value):
            raise ValueError(f'"{value}" is not {what}')
        return value

    return AfterValidator(check)


def inner_path(value: str) -> str:
    """Normalise a relative path, and refuse one that could leave its folder."""
    path = posixpath.normpath(value)
    if path.startswith("/") or ".." in path.split("/") or "\0" in path:
        raise ValueError(f'"{value}" must be a relative path that stays inside its folder')
    return path


def absolute_path(path: str, folder: Path) -> Path:
    """Return a path that is relative to `folder`, or starts with ~, as an absolute one.

    Links within `path` are not resolved, so that pointing one elsewhere is seen as a change.
    """
    return Path(posixpath.normpath(folder.resolve() / posixpath.expanduser(path)))


def _well_formed_url(value: str) -> str:
    if "://" in value:
        urlsplit(value)  # This raises ValueError for a malformed URL.
    return value


def _size(value: str) -> str:
    """Check a size such as "2G", and keep it as it was written."""
    parse_size(value)
    return value


def _text(value: str) -> str:
    if "\0" in value:
        raise ValueError("text cannot hold a NUL character")
    return value


def _content(value: Any) -> Any:
    """Decode an embedded file's content, which is text, or { base64 = "..." } for other bytes."""
    return base64.b64decode(str(value["base64"])) if isinstance(value, dict) and "base64" in value else value


OPTION_NAME = r"[A-Za-z_][\w.+-]*(:[A-Z]+)?"

OneOrMany = BeforeValidator(_as_list)
_ONE_OR_MANY_STRINGS = WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}})

Text = Annotated[str, AfterValidator(_text)]
InnerPath = Annotated[str, AfterValidator(inner_path)]
Flags = Annotated[tuple[Text, ...], BeforeValidator(_as_words), _ONE_OR_MANY_STRINGS]
Keys = Annotated[tuple[Text, ...], OneOrMany, _ONE_OR_MANY_STRINGS]
Patterns = Annotated[tuple[Annotated[Text, AfterValidator(posixpath.normpath)], ...], OneOrMany, _ONE_OR_MANY_STRINGS]
TargetPatterns = Annotated[
    tuple[Annotated[InnerPath, _matching(r".*\{target\}.*", "a pattern with {target} in it")], ...],
    OneOrMany,
    _ONE_OR_MANY_STRINGS,
]
Libraries = Annotated[
    tuple[Annotated[InnerPath, _matching(r".+\.so(\.\d+)+", "a path with a version, such as lib/libz.so.1")], ...],
    OneOrMany,
    _ONE_OR_MANY_STRINGS,
]
LinkTarget = Annotated[str, _matching(r"[^\0]+", "the target of a link")]
Version = Annotated[str, _matching(r"\w[\w.+~:-]*", "a version"), BeforeValidator(_version)]
Name = Annotated[str, _matching(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}", "a name of letters, digits and . _ + -")]
Names = Annotated[tuple[Name, ...], OneOrMany, _ONE_OR_MANY_STRINGS]
SymbolVersion = Annotated[str, _matching(r"[A-Z]+_\d+(\.\d+)*", "a symbol version such as GLIBC_2.34")]
Function = Annotated[str, _matching(r"[A-Za-z_]\w*", "the name of a C function")]
Sha256 = Annotated[str, _matching(r"[0-9a-f]{64}", "a SHA-256 checksum of 64 hex digits", lower=True)]
Sha1 = Annotated[str, _matching(r"[0-9a-f]{40}", "a SHA-1 checksum of 40 hex digits", lower=True)]
Commit = Annotated[str, _matching(r"[0-9a-f]{40}|[0-9a-f]{64}", "a full commit ID of 40 hex digits", lower=True)]
Location = Annotated[str, _matching(r"[^-\0\n][^\0\n]*", "a URL or path")]
Locations = Annotated[
    tuple[Annotated[Location, AfterValidator(_well_formed_url)], ...], OneOrMany, _ONE_OR_MANY_STRINGS
]
InnerPaths = Annotated[tuple[InnerPath, ...], OneOrMany, _ONE_OR_MANY_STRINGS]
Content = Annotated[bytes, BeforeValidator(_content), WithJsonSchema({"type": ["string", "object"]})]
Size = Annotated[str, AfterValidator(_size)]
# This is one size, or a table with a size for each target, family or pattern.
Sizes = Annotated[
    dict[str, Size],
    BeforeValidator(lambda value: value if isinstance(value, dict) else {"*": value}),
    WithJsonSchema({"type": ["string", "object"]}),
]
Variable = Annotated[str, _matching(OPTION_NAME, "a variable name")]
Variables = Annotated[tuple[Variable, ...], OneOrMany, _ONE_OR_MANY_STRINGS]
_ANY_OPTION = WithJsonSchema({"type": ["string", "boolean", "integer", "array"]})
Options = dict[Variable, Annotated[OptionValue, BeforeValidator(option_value), _ANY_OPTION]]
_AS_TEXT = BeforeValidator(lambda value: cmake_text(option_value(value)))
Environment = dict[Variable, Annotated[str, _AS_TEXT, _ANY_OPTION]]
