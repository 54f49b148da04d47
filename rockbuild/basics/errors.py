"""Define the errors that a user can act on. Each has a message, and may have a location and a hint."""

from collections.abc import Iterable
from pathlib import Path


class RockbuildError(Exception):
    """A fetch, build or check failed. `reason` is a stable word from reasons.toml; the message is for people."""

    exit_code = 1
    # This is the folder and manifest of the build that failed. In a nightly they differ from the command's own.
    of_build: tuple[Path, str] | None = None

    def __init__(
        self,
        reason: str,
        message: str,
        *,
        hint: str | None = None,
        where: str | None = None,
        details: Iterable[str] = (),
        log: Path | None = None,
        components: Iterable[str] = (),
    ) -> None:
        super().__init__(f"{where}: {message}" if where else message)
        self.message = message
        self.reason = reason
        self.hint = hint
        self.where = where
        self.details = tuple(details)
        self.log = log
        self.components = set(components)  # These components of a build failed because of this error.

    def about(self, component: str) -> "RockbuildError":
        """Return a copy of the error whose message names the component.

        It is a copy because one error, such as a failed download, may stop several components.
        """
        message = self.message if component in self.message.split() else f"{component}: {self.message}"
        kind = UsageError if isinstance(self, UsageError) else RockbuildError
        return kind(self.reason, message, hint=self.hint, where=self.where, details=self.details, log=self.log)

    def as_json(self) -> dict[str, object]:
        return {
            "reason": self.reason,
            "message": str(self),
            "hint": self.hint,
            "where": self.where,
            "details": list(self.details),
            "log": str(self.log) if self.log else None,
        }


class UsageError(RockbuildError):
    """The command line, a setting or a manifest is wrong."""

    exit_code = 2


class Cancelled(Exception):
    """The run is being stopped, so the thread that gets this exception must give up its work."""


def suggest(wrong: str, known: Iterable[str], otherwise: str) -> str:
    """Return a hint that names the known word nearest to `wrong`, or `otherwise` if none is near."""
    import difflib

    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(wrong.casefold()[:100], by_folded, n=1)
    return f'did you mean "{by_folded[nearest[0]]}"?' if nearest else otherwise


def from_os_error(error: OSError) -> RockbuildError:
    """Explain a failure of the machine, as opposed to a bug."""
    import errno

    place = f"{error.filename}: " if error.filename else ""
    message = f"{place}{error.strerror or error}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        hint = "free some disk space, or put --build-dir or --cache-dir on another disk; finished components are kept"
        return RockbuildError("disk-full", message, hint=hint)
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        hint = "check the permissions, or choose a --build-dir and --cache-dir that you can write to"
        return RockbuildError("permission", message, hint=hint)
    return RockbuildError("system", message)
