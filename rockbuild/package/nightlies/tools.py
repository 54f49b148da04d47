"""Run the programs that write and sign package repositories."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.processes import Supervisor
from rockbuild.model.toolchains import read_data


def require_program(program: str) -> None:
    """Fail unless the host has one of the programs that packaging.toml lists for repositories."""
    if shutil.which(program) is None:
        rules = read_data("packaging.toml")["repository-programs"][program]
        message = f"{rules['for']} needs {program}, which this host lacks"
        hint = "install it with one of the commands above"
        raise RockbuildError("missing-tool", message, hint=hint, details=rules["install"])


def output_of(supervisor: Supervisor, command: Sequence[str], folder: Path) -> bytes:
    """Run a program in a folder, and return its standard output. Raise an error with its messages if it fails."""
    require_program(command[0])
    with tempfile.NamedTemporaryFile() as output:
        # The supervisor joins the two streams, so a shell sends this one to the file.
        result = supervisor.run(["sh", "-c", 'exec "$@" >"$0"', output.name, *command], cwd=folder)
        if result.code:
            raise RockbuildError("package", f"{command[0]} failed", details=result.output.splitlines()[-10:])
        return output.read()


@dataclass(frozen=True)
class GpgKey:
    """A secret key in the user's GnuPG keyring."""

    supervisor: Supervisor
    id: str

    def check(self) -> None:
        """Fail unless exactly one key is meant, and it can sign without asking anything."""
        require_program("gpg")
        try:
            self.signature(b"")
        except RockbuildError as error:
            hint = "give a fingerprint that `gpg --list-secret-keys` shows, of a key that is unlocked"
            raise UsageError("bad-key", "gpg cannot sign with --gpg-key", hint=hint, details=error.details) from None
        if len(self._fingerprints) != 1:
            message = f"--gpg-key matches {len(self._fingerprints)} keys that can sign"
            raise UsageError("bad-key", message, hint="give the fingerprint of one", details=self._fingerprints)

    @cached_property
    def _fingerprints(self) -> list[str]:
        """The secret keys that can sign and that the ID matches. gpg takes a name for a part of any user ID."""
        command = ["gpg", "--batch", "--with-colons", "--list-secret-keys", "--", self.id]
        listing = output_of(self.supervisor, command, Path()).decode(errors="replace")
        rows = [line.split(":") for line in listing.splitlines()]
        # A key's row has its usable capabilities in capitals, and the next row has its fingerprint.
        return [following[9] for row, following in pairwise(rows) if row[0] == "sec" and "S" in row[11]]

    @cached_property
    def public_key(self) -> bytes:
        options = ["--batch", "--armor", "--export-options", "export-minimal", "--export"]
        return output_of(self.supervisor, ["gpg", *options, "--", self._fingerprints[0]], Path())

    def is_covered_by(self, public_key: bytes) -> bool:
        """Return whether a public key has each key and subkey with which this one may sign."""
        return public_key == self.public_key or self._signers(self.public_key) <= self._signers(public_key)

    def _signers(self, public_key: bytes) -> set[str]:
        """Return the fingerprints of the signing keys and subkeys in an exported public key."""
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(public_key)
            listing = output_of(self.supervisor, ["gpg", "--batch", "--with-colons", "--show-keys", file.name], Path())
        rows = [line.split(":") for line in listing.decode(errors="replace").splitlines()]
        return {following[9] for row, following in pairwise(rows) if row[0] in ("pub", "sub") and "s" in row[11]}

    def signature(self, content: bytes) -> bytes:
        return self._sign(content, "--detach-sign")

    def signed_text(self, content: bytes) -> bytes:
        return self._sign(content, "--clearsign")

    def _sign(self, content: bytes, how: str) -> bytes:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(content)
            options = ["--batch", "--armor", "--digest-algo=SHA512", f"--local-user={self.id}", "--output=-", how]
            return output_of(self.supervisor, ["gpg", *options, file.name], Path())
