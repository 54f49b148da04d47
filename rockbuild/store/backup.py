"""Move a user's files to safety when they stand in a place that rockbuild is about to clear."""

import shutil
import tempfile
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.model.events import Listener, Notice
from rockbuild.store.files import remove_tree

_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Backup:
    """A backup keeps the user's files in the folder `set-aside` below `home`, which nothing ever removes."""

    home: Path
    listener: Listener

    def move_aside(self, folder: Path, users_paths: Collection[str]) -> None:
        """Move these paths of `folder` into a new dated folder of the backup, and warn the user."""
        if not users_paths:
            return
        top = self.home / "set-aside"
        top.mkdir(exist_ok=True)
        dated = tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=top)
        destination = Path(dated, folder.name)
        for path in users_paths:
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder / path, destination / path)
        names = ", ".join(sorted(users_paths)[:_NAMES_SHOWN])
        if len(users_paths) > _NAMES_SHOWN:
            names += f" and {len(users_paths) - _NAMES_SHOWN} more"
        message = f"{folder} held files that rockbuild did not write: {names}; they are now in {destination}"
        hint = Hint(
            Subcommand("develop NAME"), " is for edits to a source, and a recipe's [install] table adds to the tree"
        )
        self.listener(Notice(message, hint, warning=True))

    def clear(self, folder: Path, users_paths: Collection[str]) -> None:
        """Remove a folder of rockbuild's, after moving the user's paths in it aside."""
        self.move_aside(folder, users_paths)
        remove_tree(folder)
