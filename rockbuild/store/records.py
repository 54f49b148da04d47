"""Reading and writing the typed records that rockbuild keeps for itself. Each can be made again."""

from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from rockbuild.store.files import json_bytes, read_json, write_atomically

R = TypeVar("R")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def as_record(kind: type[R], fields: object) -> R | None:
    """None unless the fields make one. A record's `format` is a Literal, so another version does not."""
    try:
        record: R = _adapter(kind).validate_python(fields)  # type: ignore[arg-type]
    except ValidationError:
        return None
    return record


def load_record(kind: type[R], path: Path) -> R | None:
    return as_record(kind, fields) if (fields := read_json(path)) else None


def save_record(path: Path, record: object, *, indent: int | None = None) -> None:
    write_atomically(path, json_bytes(record, indent=indent, default=_fields))


def _fields(record: object) -> dict[str, Any]:
    """One level at a time, so that a large plain field is not copied on its way out."""
    return record.model_dump(by_alias=True) if isinstance(record, BaseModel) else vars(record)
