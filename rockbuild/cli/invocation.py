"""What every command is handed: its settings, and the way to answer."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from rockbuild.engine.config import resolve_settings
from rockbuild.model.errors import RockbuildError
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
