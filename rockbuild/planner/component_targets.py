"""Decide which of the requested GPU targets one component is built for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.model.component import Component
from rockbuild.model.release import Release
from rockbuild.model.targets import gpu_table, processor_of, processors_matching


@dataclass(frozen=True)
class Selection:
    """The GPU targets that a component is built for."""

    targets: tuple[str, ...]
    remarks: tuple[str, ...]  # There is one for each way in which `targets` differs from what was asked.


def select_targets(component: Component, requested: tuple[str, ...]) -> Selection:
    """Return the targets to build a component for, which are none if it has no device code.

    The recipe's [gpu] table may have a generic target expanded into its processors, a feature suffix such as ":xnack+"
    dropped, or a target excluded.
    """
    gpu = component.recipe.gpu
    if gpu is None:
        return Selection((), ())
    excluded = _exclusions(component.name, gpu.exclude, lambda: component.where("gpu", "exclude"))
    name = component.name
    chosen: set[str] = set()
    remarks = []
    for target in requested:
        candidates = [target]
        processor, colon, features = target.partition(":")
        covered = gpu_table().processors[processor].covers
        if covered and not gpu.generic and processor not in excluded:
            candidates = [member + colon + features for member in covered]
            remarks.append(f"{name} has no generic targets, so {target} becomes {', '.join(candidates)}")
        if features and not gpu.features:
            candidates = [processor_of(candidate) for candidate in candidates]
            remarks.append(f"{name} takes no feature suffix such as :xnack+, so {target} is built to run in every mode")
        for candidate in candidates:
            reason = excluded.get(processor_of(candidate))
            if reason is None:
                chosen.add(candidate)
            else:
                remarks.append(f"{name} does not support {candidate}" + (f" ({reason})" if reason else ""))
    return Selection(_compatible(chosen), tuple(remarks))


def rules_out(component: Component, optional: str, requested: tuple[str, ...]) -> bool:
    """Return whether one of the component's targets switches off its optional dependency named `optional`."""
    without_reasons = dict.fromkeys(component.recipe.optional_unless.get(optional, ()), "")
    excluded = _exclusions(component.name, without_reasons, lambda: component.where("optional-unless"))
    targets = select_targets(component, requested).targets if component.recipe.gpu else requested
    return any(processor_of(target) in excluded for target in targets)


def _compatible(targets: set[str]) -> tuple[str, ...]:
    """Sort the targets, and drop each one with a feature suffix whose plain processor is there too.

    Expanding a generic target can bring the two together, which clang refuses. The plain one runs in every mode.
    """
    return tuple(sorted(target for target in targets if ":" not in target or processor_of(target) not in targets))


def refuse_unsupported(release: Release, requested: tuple[str, ...]) -> None:
    """Raise an error if the manifest's `exclude-targets` covers one of the requested targets."""
    excluded = _exclusions(release.name, release.excluded_targets, lambda: release.files[0].where("exclude-targets"))
    for target in requested:
        reason = excluded.get(processor_of(target))
        if reason is not None:
            message = f"{release.name} cannot build for {target}" + (f": {reason}" if reason else "")
            raise UsageError("unsupported-target", message, hint="leave it out of --targets, or use another --manifest")


def _exclusions(owner: str, exclude: Mapping[str, str], where: Callable[[], str]) -> dict[str, str]:
    """Expand excluded targets, families and patterns into processors, each with the reason for excluding it.

    `owner` and `where` are used only in the error for a name that matches nothing.
    """
    excluded = {}
    for name, reason in exclude.items():
        processors = processors_matching(name)
        if not processors:
            raise UsageError(
                "unknown-target",
                f'{owner} excludes "{name}", which is not a GPU target, family or pattern',
                where=where(),
                hint=suggest(name, gpu_table().processors, "`rockbuild targets` lists them"),
            )
        excluded.update(dict.fromkeys(processors, reason))
    return excluded
