"""proven/NAME.toml, beside a manifest NAME.toml: which of its pins have been built and have passed their checks."""

from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import Field

from rockbuild.model.errors import UsageError
from rockbuild.model.fields import Name, Sha256, Table, Text
from rockbuild.model.tomlfile import read_toml
from rockbuild.model.validation import validate


class Proof(Table):
    pin: Sha256  # of the sources and patches, so that a proof lapses when they change
    day: date
    targets: tuple[Text, ...] = ()
    host: bool | None = None  # set if it was built without the sandbox
    cpu_seconds: int | None = None  # with cold compiler caches
    job_mib: int | None = None  # the peak of its largest compile or link


class Record(Table):
    format: Literal[1] = 1
    built: dict[Name, Proof] = Field(default_factory=dict)
    prebuilt: dict[Name, Proof] = Field(default_factory=dict)
    unproven: dict[Name, Text] = Field(default_factory=dict)  # what came of an attempt


def record_path(manifest: Path) -> Path:
    return manifest.parent / "proven" / manifest.name


def read_record(path: Path) -> Record:
    try:
        return validate(Record, read_toml(path)) if path.exists() else Record()
    except UsageError as error:
        error.hint = "correct or remove the entry; docs/releases.md describes the record"
        raise
