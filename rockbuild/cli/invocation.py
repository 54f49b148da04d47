"""What every command is handed: its settings, and the way to answer."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.config.resolve import resolve_settings
from rockbuild.config.values import PUBLIC_NAMES
from rockbuild.model.events import Notice
from rockbuild.model.settings import Settings
from rockbuild.ui.text import error_lines, notice_lines, remark, say


class Failed(Exception):
    """The command has said all there is to say, and only the exit code is left."""

    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code


class Invocation:
    def __init__(self, flags: Mapping[str, Any], *, as_json: bool) -> None:
        self.flags = flags
        self.as_json = as_json

    @cached_property
    def settings(self) -> Settings:
        return resolve_settings(self.flags, lambda message: remark(*notice_lines(Notice(message, warning=True))))

    def refuse(self, reason: str, *options: str, **values: object) -> None:
        """Flags that this command would have to contradict: `options` with any value, and `values` with that one."""
        for name, value in self.flags.items():
            if name in options or (name in values and values[name] == value):
                flag = f"--{'no-' if value is False else ''}{PUBLIC_NAMES[name]}"
                raise UsageError(
                    "usage", f"{flag} cannot apply here: {reason}", hint="drop it, or use `rockbuild build`"
                )

    def answer(self, document: Mapping[str, Any], lines: Iterable[str], errors: Sequence[RockbuildError] = ()) -> None:
        """Print the document under --json and the lines otherwise, then fail if there are errors."""
        for error in errors:
            remark(*error_lines(error))
        if self.as_json:
            print(
                json.dumps({"ok": not errors, "errors": [each.as_json() for each in errors], **document}, default=str)
            )
        else:
            say(*lines)
        if errors:
            raise Failed(max(error.exit_code for error in errors))
