"""Refuse options and manifest keys that a step would accept and then not follow."""

from collections.abc import Iterable, Mapping

from rockbuild.basics.errors import UsageError
from rockbuild.basics.secrets import REDACTED
from rockbuild.model.release import Release
from rockbuild.planner.action import untyped
from rockbuild.planner.graph import Graph, is_true
from rockbuild.planner.overrides import Override, read_overrides
from rockbuild.planner.steps import Step


def refuse_ineffective_settings(
    release: Release, graph: Graph, overrides: Mapping[str, str], steps: Iterable[Step]
) -> None:
    """Raise an error for the first step that cannot follow a --set or a manifest's key, or that lacks a secret."""
    parsed = read_overrides(release, overrides)
    for step in steps:
        _refuse_ineffective_overrides(step, parsed, graph.switches(step.name))
        _refuse_ineffective_keys(step)
        _refuse_redacted(step)


def _refuse_ineffective_overrides(step: Step, overrides: Iterable[Override], switches: Mapping[str, bool]) -> None:
    """Refuse a --set for a step that is not compiled, or one that turns on an optional dependency that it lacks."""
    name = step.name
    switches = {untyped(switch): is_on for switch, is_on in switches.items()}
    for override in overrides:
        if override.component != name:
            continue
        if not step.compiles:
            message = f"--set {override.setting} can have no effect, since {name} is not compiled"
            alternative = f"add --from-source {name}, or " if step.prebuilt and not step.system_prefix else ""
            raise UsageError("usage", message, hint=f"{alternative}pass --unset {override.setting}")
        if switches.get(override.variable) is False and is_true(override.value):
            message = f"--set {override.setting} turns on a dependency that this release cannot build for these targets"
            raise UsageError("usage", message, hint=f"choose other --targets, or pass --unset {override.setting}")


def _refuse_ineffective_keys(step: Step) -> None:
    """Refuse patches and options that a manifest adds to a component which it inherits in prebuilt form."""
    if not step.prebuilt or step.system_prefix:
        return
    for file, spelling in step.component.pin_files:
        if file.has("components", spelling, "prebuilt"):
            return  # From this manifest on, such keys are meant for --from-source.
        for key in ("patches", "options", "build"):
            if file.has("components", spelling, key):
                message = f'{step.name} is prebuilt, so "{key}" can have no effect'
                hint = f"add --from-source {step.name}, or remove it"
                raise UsageError("usage", message, where=file.where("components", spelling, key), hint=hint)


def _refuse_redacted(step: Step) -> None:
    """Refuse a step that lacks a secret which was left out of its lockfile."""
    if not step.compiles:
        return
    # Each value is listed under the name by which --set would give it.
    build = step.build
    values: dict[str, object] = {f"build.{key.replace('_', '-')}": value for key, value in vars(build).items()}
    del values["build.options"], values["build.sandbox-options"], values["build.environment"]
    values |= step.options | step.sandbox_options
    values |= {f"environment.{name}": value for name, value in build.environment.items()}
    lacking = [f"{step.name}.{name}" for name, value in values.items() if REDACTED in str(value)]
    if lacking or REDACTED in str(step.host_flags):
        message = f"the lock file leaves out the secret in {', '.join(lacking) or 'the flags of --env-flags'}"
        option = f"--set {lacking[0]}=VALUE" if lacking else "--env-flags"
        raise UsageError("redacted", message, hint=f"give it again, with {option}")
