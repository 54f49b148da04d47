"""Define the record in which a work folder remembers what was done in it."""

from dataclasses import dataclass, field
from typing import Literal

from rockbuild.store.tree import Entry


@dataclass
class WorkState:
    """The contents of a work folder's state.json. Its times come from the clock of the folder's own file system."""

    format: Literal[2] = 2
    configuration: str = ""  # A digest of what the folder was made for. Only a step with the same may resume it.
    resumable: bool = True  # This is false while the folder's contents cannot be trusted.
    succeeded: bool = False  # The latest run made a result.
    builds_a_copy: bool = False  # The build system works on a copy of the source, in the build folder.
    believed: list[str] = field(default_factory=list)  # The signers that its contents rely on, as in a `Result`.
    configured: str = ""  # It is set once configuring has succeeded. For CMake it is the command's digest.
    created_ns: int = 0  # When the folder was laid out.
    opened_ns: int = 0  # When the latest run opened the folder.
    configured_ns: int = 0  # When the latest configure ended.
    started_ns: int = 0  # When the latest checkpoint was made.
    # When rockbuild left the folder. Any later change is someone else's. It is 0 during a run, and after a kill.
    left_ns: int = 0
    host_files: dict[str, str] = field(default_factory=dict)  # The state of what its jobs used of the host.
    # Under `develop`, this has the ELF files that the latest run edited, each by a digest of the file and the edit.
    edited_files: dict[str, Entry] = field(default_factory=dict)
