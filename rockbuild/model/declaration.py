"""This module defines what the declaration of a setting holds. The declarations are in model/settings.py."""

import enum
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rockbuild.basics.errors import UsageError


class Trait(enum.Flag):
    """A trait says where a setting is stored, or how it is treated."""

    NONE = 0
    # The build folder saves it for later commands.
    SAVED = enum.auto()
    # It names things of one manifest, so its saved value is dropped when the build folder changes to another.
    PER_MANIFEST = enum.auto()
    # It can change the tree's bytes and is not part of a recipe, so a lockfile holds it.
    LOCKED = enum.auto()
    # A lockfile that does not list it asks for its default. So a lockfile never lists the default.
    RESET_BY_LOCK = enum.auto()
    # The tree's record holds the value that the tree was built with.
    RECORDED = enum.auto()
    # The tree's record holds it too, and a command that uses the tree refuses another value.
    MUST_MATCH = enum.auto()
    # An empty variable sets it. Any other empty variable counts as unset, which is how CI systems pass one on.
    MAY_BE_EMPTY = enum.auto()


class Setting(NamedTuple):
    """This is the declaration of one setting."""

    default: Any  # This is the value, or a function that makes it.
    reader: Callable[[Any, Path], Any]  # A function of model/values.py checks a value and makes it canonical.
    group: str = ""  # This is its section of --help.
    # The usage is "--on/--off", or "-x --long VALUE" with "..." if it may be repeated. It is empty without an option.
    usage: str = ""
    help: str = ""
    traits: Trait = Trait.NONE
    undo: str = ""  # This is the usage of the option that takes it back.
    default_is: str = ""  # This says what the default is, where `default` is a function or None.

    @property
    def default_text(self) -> str:
        """The default as people read it. It is empty for a switch, and where there is no default."""
        if self.default_is:
            return self.default_is
        if isinstance(self.default, float):
            return f"{self.default:g}"
        return self.default if isinstance(self.default, str) else ""

    @property
    def option(self) -> str:
        """The long option without its leading dashes, which is also the key in rockbuild.toml."""
        from_long_option = self.usage.partition("--")[2]
        return from_long_option.partition(" ")[0].partition("/")[0]

    @property
    def undo_name(self) -> str:
        """The option that takes the setting back, as a Python name such as "no_system"."""
        return self.undo.partition(" ")[0].removeprefix("--").replace("-", "_")

    @property
    def accumulates(self) -> bool:
        """Whether entries add up over commands. They do if the option that takes one back has a value."""
        return " " in self.undo

    def read(self, value: Any, folder: Path, where: Callable[[], str]) -> Any:
        """Check a value and return it in canonical form.

        A relative path starts from `folder`. `where` says where the value was given, and is called only for an error.
        """
        try:
            return self.reader(value, folder)
        except ValueError as error:
            hint = "`rockbuild build --help` explains it"
            raise UsageError("bad-setting", str(error), where=where(), hint=hint) from None
