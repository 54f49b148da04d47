"""Tell `doctor` whether the tree, or else the planned build, has device code for a GPU."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.dist.stack import Stack
from rockbuild.model.release import Release
from rockbuild.model.targets import gpu_table, parse_targets, processor_of, runs_on
from rockbuild.planner.component_targets import refuse_unsupported
from rockbuild.planner.plan import Project
from rockbuild.planner.steps import Step


@dataclass(frozen=True)
class CoverageVerdict:
    """What `doctor` says about the device code for one processor."""

    text: str
    hint: str | None = None
    is_covered: bool = True  # If this is false, the GPU counts as unusable.


@dataclass(frozen=True)
class Coverage:
    """The facts about a tree or a planned build that decide which GPUs work with it."""

    name: str  # Messages call it this.
    release: Release
    version: str
    targets: Sequence[str]
    component_targets: Mapping[str, Sequence[str]]
    patches: Mapping[str, Sequence[str]]  # Only components that come from the release's sources are listed.

    @classmethod
    def of_tree(cls, project: Project, stack: Stack) -> Self:
        targets = {name: component.targets for name, component in stack.components.items()}
        patches = {
            name: [patch.get("name", "") for patch in component.patches]
            for name, component in stack.components.items()
            if not component.system and not component.borrowed
        }
        return cls("the tree", project.release, stack.version, stack.targets, targets, patches)

    @classmethod
    def of_plan(cls, project: Project, steps: Sequence[Step]) -> Self:
        targets = {step.name: step.targets for step in steps}
        patches = {step.name: [patch.name for patch in step.patches] for step in steps if not step.system_prefix}
        return cls("the planned build", project.release, project.release.version, project.targets, targets, patches)

    def judge(self, processor: str) -> CoverageVerdict:
        """Say whether there is code that runs on a processor, and if not, what the user can do."""
        covering = _targets_that_run_on(self.targets, processor)
        if covering:
            return self._judge_covered(processor, covering)
        if unsupported := self._judge_unsupported(processor):
            return unsupported
        if not self.targets:
            return CoverageVerdict(f"{self.name} has no GPU targets; its libraries would need --targets {processor}")
        text = f"{self.name} does not cover it, since it is for {', '.join(self.targets)}"
        hint = Hint("to use it, run ", Subcommand(f"build --targets {','.join([*self.targets, processor])}"))
        return CoverageVerdict(text, hint, is_covered=False)

    def _judge_unsupported(self, processor: str) -> CoverageVerdict | None:
        """Say why the release cannot be built for a processor, or return None if it can."""
        table = gpu_table()
        if processor not in table.processors and processor not in table.refused:
            hint = "look for a newer rockbuild"
            return CoverageVerdict("rockbuild does not know this GPU target", hint, is_covered=False)
        try:
            refuse_unsupported(self.release, parse_targets(processor))
        except UsageError as error:
            return CoverageVerdict(error.message, "use another GPU, or a ROCm that supports this one", is_covered=False)
        return None

    def _judge_covered(self, processor: str, covering: Sequence[str]) -> CoverageVerdict:
        """Say which targets cover a processor, and warn if their XNACK mode is wrong or a component lacks them."""
        text = f"{self.name} covers it"
        if processor not in covering:
            text += f" with {', '.join(covering)}"
        xnack_is_on = os.environ.get("HSA_XNACK") == "1"
        mode = "xnack+" if xnack_is_on else "xnack-"
        other_mode = "xnack-" if xnack_is_on else "xnack+"
        if all(other_mode in target for target in covering):
            hint = f"run programs with HSA_XNACK={0 if xnack_is_on else 1}, or build for {processor} without a suffix"
            return CoverageVerdict(f"{text}, which does not run in the mode {mode}", hint)
        lacking = [
            name
            for name, targets in self.component_targets.items()
            if targets and not _targets_that_run_on(targets, processor)
        ]
        if lacking:
            hint = Hint("use another GPU for those components; ", Subcommand("plan"), " says why they leave it out")
            return CoverageVerdict(f"{text}, except for {', '.join(lacking)}", hint)
        return CoverageVerdict(text)


def _targets_that_run_on(targets: Sequence[str], processor: str) -> list[str]:
    return [target for target in targets if runs_on(processor_of(target), processor)]
