"""Run a user's command against a tree, for `nightly` and `bisect`. A command that must pass is called a gate."""

import os
from collections.abc import Sequence
from pathlib import Path

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.processes import Supervisor
from rockbuild.basics.redaction import Redactor
from rockbuild.dist.environment import tree_variables
from rockbuild.model.settings import Settings


def run_against_tree(supervisor: Supervisor, settings: Settings, command: Sequence[str], log: Path) -> int:
    """Run the command with the tree on its paths, log its output without secrets, and return its exit status."""
    environment = os.environ | tree_variables(settings.dist, os.environ, for_command=True)
    # If the command runs rockbuild, that must act on the same build.
    environment |= {"ROCKBUILD_BUILD_DIR": str(settings.build_dir), "ROCKBUILD_MANIFEST": settings.manifest}
    redact = Redactor([command]).redact
    with log.open("wb") as stream:

        def write(line: bytes) -> None:
            stream.write(os.fsencode(redact(os.fsdecode(line))))

        try:
            return supervisor.run(command, env=environment, on_line=write).code
        except (FileNotFoundError, PermissionError) as error:  # The program may no longer be installed.
            message = f'cannot run "{command[0]}": {error.strerror}'
            raise RockbuildError("gate", message, hint="check its path, and that it is executable (chmod +x)") from None
