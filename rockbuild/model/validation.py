"""This module checks a TOML file against its model, and says what is wrong in the file's own terms."""

import typing
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.model.fields import Table
from rockbuild.model.tomlfile import KeyPath, TomlFile

T = TypeVar("T", bound=Table)

_EXPECTED = {
    "string_type": "text in quotes",
    "tuple_type": "a list",
    "dict_type": "a table",
    "model_type": "a table",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}
_REFERENCE = "docs/reference/manifest-keys.md describes every key"


def validate(model: type[T], file: TomlFile) -> T:
    """Return a file's content as a model, or raise UsageError with the line of one mistake."""
    try:
        return model.model_validate(file.data)
    except ValidationError as failure:
        # A misspelt key is also reported as a missing one; the misspelling is the cause.
        first = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise _explain(first, model, file) from None


def validate_merged(model: type[T], data: dict[str, Any], file: TomlFile, keys: KeyPath) -> T:
    """Check data that was merged from layers which are each valid.

    An error points into the uppermost layer, which is the table at `keys` in `file`.
    """
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        message = f"{'.'.join(map(str, error['loc']))}: {error['msg'].removeprefix('Value error, ')}"
        hint = "this table is merged with the recipe and with what it extends; `unset` drops an entry of those"
        raise UsageError("bad-value", message, where=file.where(*keys, *error["loc"][:1]), hint=hint) from None


def _explain(error: ErrorDetails, model: type[Table], file: TomlFile) -> UsageError:
    """Turn one of pydantic's errors into a UsageError with a line and a hint."""
    keys = _as_written(error["loc"], file)
    where = file.where(*keys)
    name = ".".join(key for key in keys if isinstance(key, str))
    if error["type"] == "extra_forbidden":
        known = _keys_at(model, error["loc"][:-1])
        hint = suggest(str(keys[-1]), known, f"the keys here are {', '.join(known)}")
        hint = _hint_to_move(model, error["loc"]) or hint
        return UsageError("unknown-key", f'unknown key "{name}"', where=where, hint=hint)
    if error["type"] == "missing":
        hint = "start the file with: format = 1" if name == "format" else f"add it; {_REFERENCE}"
        return UsageError("missing-key", f'"{name}" is missing', where=where, hint=hint)
    expected = _EXPECTED.get(error["type"])
    problem = f"expected {expected}" if expected else error["msg"].removeprefix("Value error, ")
    if error["type"] == "literal_error":
        problem = f'expected {error["ctx"]["expected"]}, not "{error["input"]}"'
    return UsageError("bad-value", f"{name}: {problem}" if name else problem, where=where, hint=_REFERENCE)


def _hint_to_move(model: type[Table], location: KeyPath) -> str | None:
    """Return a hint if an unknown key belongs to a table that encloses its own. Appending a line leads to that."""
    key = location[-1]
    for depth in reversed(range(len(location) - 1)):
        if key in _keys_at(model, location[:depth]):
            table = ".".join(map(str, location[:depth]))
            place = f"directly under [{table}]" if table else "to the top of the file, above the first [table]"
            return f"move {key} {place}"
    return None


def _as_written(location: KeyPath, file: TomlFile) -> KeyPath:
    """Return pydantic's location as keys of the file.

    This drops its "[key]" marker, and the index that it adds where one value stood for a list of one.
    """
    keys: KeyPath = ()
    for key in location:
        if key != "[key]" and (isinstance(key, str) or file.has(*keys, key)):
            keys += (key,)
    return keys


def _keys_at(model: type[Table], location: KeyPath) -> list[str]:
    """Return the keys that the table at a location may have."""
    remaining = iter(location)
    for key in remaining:
        field = model.model_fields.get(str(key).replace("-", "_"))
        if field is not None:
            if typing.get_origin(field.annotation) is dict:
                next(remaining, None)  # The next key is a name that the user chose, and no field.
            model = _table_in(field.annotation) or model
    return [name.replace("_", "-") for name in model.model_fields]


def _table_in(annotation: Any) -> type[Table] | None:
    """Return the first model that a type mentions, such as Pin in dict[Name, Pin]."""
    if isinstance(annotation, type) and issubclass(annotation, Table):
        return annotation
    return next(filter(None, map(_table_in, typing.get_args(annotation))), None)
