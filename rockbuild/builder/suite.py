"""Describe what `rockbuild test` asks of a component's own test suite, and what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.gpu_launcher import GpuLauncher


@dataclass(frozen=True, kw_only=True)
class SuiteRequest:
    """Which of a component's tests to run, and how."""

    goals: Sequence[str] = ()  # Test programs that are built and run in place of everything.
    programs: Sequence[str] = ()  # Test programs in the build folder that the suite does not list.
    script: bytes | None = None  # CMake code that declares tests which the project does not.
    launcher: GpuLauncher | None = None
    targets: Sequence[str] = ()  # What the tests are for, if the component has no targets of its own.


@dataclass(frozen=True)
class Suite:
    """The names of a suite's tests, by their outcome."""

    passed: list[str]
    failed: list[str]
    skipped: list[str]
    not_run: list[str] = field(default_factory=list)  # The GPU launcher could not run these.
    component: str = ""
    log: Path | None = None

    def errors(self) -> list[RockbuildError]:
        """Return one error for the tests that failed and one for those that were not run, where there are any."""
        command = Subcommand(f"test {self.component}", after_dashes="-R NAME", in_backticks=False)
        again = Hint("run one again with: ", command)
        kinds = [("failed", self.failed, again), ("were not run", self.not_run, "the log has the launcher's reason")]
        return [
            RockbuildError("tests", f"tests of {self.component} {what}", hint=hint, details=names, log=self.log)
            for what, names, hint in kinds
            if names
        ]
