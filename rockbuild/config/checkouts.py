"""This module finds the build folder that develops the checkout in which a command is typed.

A checkout is never written to, so `develop` notes the pair in the user's state folder.
"""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import UsageError
from rockbuild.config.saved_settings import developed_in
from rockbuild.model.settings import Settings, default_of
from rockbuild.store.files import read_json, write_json


def _notes_folder() -> Path:
    return platformdirs.user_state_path("rockbuild") / "checkouts"


def note_checkout(build_dir: Path, checkout: Path, source: Path) -> None:
    """Note that the build folder develops `source`, which is the checkout or a folder in it.

    Also delete the notes that are no longer true.
    """
    note = {"build-dir": str(build_dir), "checkout": str(checkout), "source": str(source)}
    with contextlib.suppress(OSError):  # A home folder may be read-only.
        for path in _notes_folder().glob("*.json"):
            if not _still_holds(read_json(path)):
                path.unlink()
        write_json(_notes_folder() / f"{digest_json(note)}.json", note)


def _still_holds(note: dict[str, str]) -> bool:
    """Say whether the note's build folder still develops its source."""
    return "build-dir" in note and note["source"] in developed_in(Path(note["build-dir"])).values()


def _checkouts_around(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each checkout that holds the folder, with the build folder that develops it."""
    with contextlib.suppress(OSError):
        for note in map(read_json, sorted(_notes_folder().glob("*.json"))):
            if "checkout" in note and folder.is_relative_to(note["checkout"]) and _still_holds(note):
                yield Path(note["checkout"]), Path(note["build-dir"])
    # A build folder in its default place is found without a note.
    for parent in folder.parents:
        build_dir = parent / default_of("build_dir")
        with contextlib.suppress(OSError):
            for source in developed_in(build_dir).values():
                if folder.is_relative_to(source):
                    yield Path(source), build_dir


def refuse_second_build_folder(settings: Settings, typed: str | None) -> None:
    """Refuse a build folder that is inside another one's checkout only because the command was typed there.

    It would build the pin, and leave the edits out. `typed` is the value of --build-dir.
    """
    if os.path.isabs(os.path.expanduser(typed or os.environ.get("ROCKBUILD_BUILD_DIR", ""))):
        return
    own = settings.build_dir
    for checkout, build_dir in _checkouts_around(Path.cwd()):
        builds_it = any(Path(source).is_relative_to(checkout) for source in settings.develop.values())
        if own.is_relative_to(checkout) and own.parent != build_dir.parent and not builds_it:
            message = (
                f"you are inside the checkout {checkout}, "
                f"which belongs to the build folder {build_dir}; {own} would not build your edits"
            )
            hint = f"run the command in {build_dir.parent}, or add --build-dir {shlex.quote(str(build_dir))}"
            raise UsageError("bad-path", message, hint=hint)
