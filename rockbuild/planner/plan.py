"""Turn a release and settings into the steps of one run, in build order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rockbuild.basics.errors import UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.model.buildroot_lock import LOCK_NAME, PackageLock, read_package_lock
from rockbuild.model.events import Notice
from rockbuild.model.release import Release, load_release
from rockbuild.model.settings import Settings
from rockbuild.model.targets import parse_targets
from rockbuild.planner.component_targets import Selection, refuse_unsupported, select_targets
from rockbuild.planner.graph import Graph
from rockbuild.planner.overrides import read_overrides, with_overrides, with_targets_of_tests
from rockbuild.planner.proofs import unverified_notices
from rockbuild.planner.resolving import resolve_step
from rockbuild.planner.sanitizing import refuse_borrowed_runtime, with_sanitizer
from rockbuild.planner.step_checks import refuse_ineffective_settings
from rockbuild.planner.steps import Step, packages_of_base_tree
from rockbuild.planner.system_components import system_prefixes, with_system


@dataclass(frozen=True)
class Project:
    """A release under one set of settings."""

    settings: Settings
    chosen: Settings  # These are the same settings, without the components that --system only implies.
    release: Release
    as_written: Release  # This is the same release before --system and the sanitizer change recipes. A lock holds it.
    graph: Graph
    lock: PackageLock  # This pins the build root's Debian packages.
    targets: tuple[str, ...]

    def floor(self, *, pinned: bool) -> tuple[str, ...]:
        """Return the release's floor if it holds for this build. `pinned` says that the build root is used.

        It cannot hold for what the host's compilers, a distribution's flags or another tree bring in.
        """
        return self.release.floor if pinned and not (self.settings.against or self.settings.host_flags) else ()


@dataclass(frozen=True)
class _Skip:
    """Why a component is not built."""

    reason: str
    by_request: bool  # --without is the cause, and not a lack of targets.


@dataclass(frozen=True)
class Plan:
    """The steps of one run in build order, and what becomes of their files."""

    project: Project
    named: tuple[str, ...]  # The user named these components. It is empty when the profile was asked for.
    steps: dict[str, Step]
    skipped: dict[str, str]  # Each component that is left out maps to the reason.
    members: frozenset[str]  # The files of these steps go into the tree.
    borrowed: frozenset[str]  # The tree of --against must supply these components.
    notices: tuple[Notice, ...]


def load_project(settings: Settings) -> Project:
    """Load the manifest, apply the settings to its recipes, and make the dependency graph."""
    release = load_release(settings.manifest).in_profile(settings.profile)
    if settings.with_tests:
        release = with_targets_of_tests(release)
    release = with_overrides(release, settings.overrides)
    settings = _canonical(settings, release)
    prefixes = system_prefixes(release, settings)
    as_written = release
    release = with_sanitizer(with_system(release, prefixes), replace(settings, system=prefixes))
    lock_file = release.read(f"toolchain/{LOCK_NAME}")
    assert lock_file, "the bundled lock is always found"
    targets = () if settings.targets is None else parse_targets(settings.targets)
    refuse_unsupported(release, targets)
    graph = Graph(release, with_tests=settings.with_tests, targets=targets, without=settings.without)
    for name in prefixes.keys() & {*settings.develop, *settings.from_source}:
        how = Subcommand(f"develop --stop {name}") if name in settings.develop else f"--prebuilt {name}"
        message = f"{name} is to be built from source, but --system takes it from {prefixes[name]}"
        raise UsageError("usage", message, hint=Hint("undo one of the two, with --no-system or ", how))
    return Project(
        settings=replace(settings, system=prefixes),
        chosen=settings,
        release=release,
        as_written=as_written,
        graph=graph,
        lock=read_package_lock(lock_file.path, lock_file.content),
        targets=targets,
    )


def _canonical(settings: Settings, release: Release) -> Settings:
    """Return the settings with canonical component and option names. Of two equal entries, the later wins."""
    return replace(
        settings,
        overrides={each.setting: each.value for each in read_overrides(release, settings.overrides)},
        from_source=tuple(sorted({release.component(name).name for name in settings.from_source})),
        without=tuple(sorted({release.component(name).name for name in settings.without})),
        extras=tuple(sorted({_with_extras(release, name) for name in settings.extras})),
        system={release.component(name).name: prefix for name, prefix in settings.system.items()},
        develop={release.lookup(name) or name: str(folder) for name, folder in settings.develop.items()},
    )


def _with_extras(release: Release, spelling: str) -> str:
    """Return the name of a component that --extras names. Refuse one that has none."""
    component = release.component(spelling)
    if not component.recipe.install.extras:
        others = [name for name, each in release.components.items() if each.recipe.install.extras]
        hint = f"these components have extras: {', '.join(others)}" if others else "leave the option out"
        raise UsageError("usage", f"{component.name} has no extras: the tree gets all of its files", hint=hint)
    return component.name


def profile_members(project: Project) -> tuple[str, ...]:
    """Return the components that the chosen profile lists."""
    return project.release.members(project.settings.profile)


def make_plan(project: Project, spellings: Sequence[str] = (), *, strict: bool = True) -> Plan:
    """Plan the steps for the named components, or for the profile if none is named.

    Unless `strict`, it is no error that targets are missing or that a named component supports none of them.
    """
    release = project.release
    graph = project.graph
    against = project.settings.against
    named = tuple(dict.fromkeys(release.component(spelling).name for spelling in spellings))
    profile = profile_members(project)
    asked = named or profile
    if against and not named:
        message = "--against builds only the components that are named"
        example = Subcommand("build COMPONENT --against PATH", in_backticks=False)
        raise UsageError("usage", message, hint=Hint("name one, as in: ", example))
    available = set(named) if against else None
    selections = _selections(project, available or graph.to_build(asked))
    skipped = _skipped(project, selections)
    if strict:
        _refuse_lacking_targets(project, selections, skipped, named)

    wanted = set(asked) - skipped.keys()
    needed = graph.to_build(wanted)
    steps = {
        name: step_for(project, name, each.targets, available) for name, each in selections.items() if name in needed
    }
    if strict:
        refuse_ineffective_settings(project.release, graph, project.settings.overrides, steps.values())
        refuse_borrowed_runtime(project.settings, steps.values())
    members = graph.to_run(wanted) & steps.keys()
    borrowed = graph.to_run(needed for name in steps for needed in graph.needs(name)) - steps.keys()
    reasons = {name: skip.reason for name, skip in skipped.items()}
    notices = tuple(_notices(project, steps, selections, reasons))
    return Plan(project, named, steps, reasons, frozenset(members), frozenset(borrowed), notices)


def _selections(project: Project, names: set[str]) -> dict[str, Selection]:
    """Return the GPU targets of each of these components, in build order."""
    components = project.release.components
    return {name: select_targets(components[name], project.targets) for name in project.graph.order if name in names}


def _skipped(project: Project, selections: dict[str, Selection]) -> dict[str, _Skip]:
    """Return the components that --without names, that support none of the targets, or that need such a one."""
    skipped: dict[str, _Skip] = {}
    for name, selection in selections.items():
        skipped_needs = [needed for needed in project.graph.needs(name) if needed in skipped]
        if name in project.settings.without:
            skipped[name] = _Skip(f"--without {name} leaves it out", by_request=True)
        elif project.release.components[name].recipe.gpu and project.targets and not selection.targets:
            skipped[name] = _Skip("; ".join(selection.remarks), by_request=False)
        elif skipped_needs:
            cause = skipped[skipped_needs[0]]
            skipped[name] = _Skip(f"needs {skipped_needs[0]}: {cause.reason}", cause.by_request)
    return skipped


def _refuse_lacking_targets(
    project: Project, candidates: Iterable[str], skipped: dict[str, _Skip], named: Sequence[str]
) -> None:
    """Raise an error if a component needs GPU targets and none are set, or if a named one is skipped."""
    for name in candidates:
        if project.release.components[name].recipe.gpu and not project.targets and name not in skipped:
            hint = "name them, as in --targets gfx942,gfx1100, or use --targets native; `rockbuild targets` lists them"
            raise UsageError("no-targets", f"no GPU targets are set, and {name} needs them", hint=hint)
        if name in skipped and name in named:
            hint = "undo that with --with" if skipped[name].by_request else "choose other --targets, or leave it out"
            raise UsageError("unsupported-target", f"cannot build {name}: {skipped[name].reason}", hint=hint)


def _notices(
    project: Project, steps: dict[str, Step], selections: dict[str, Selection], skipped: dict[str, str]
) -> Iterator[Notice]:
    """Yield all that the user should know about a plan before it runs."""
    for name in steps:
        for remark in selections[name].remarks:
            yield Notice(remark, warning=True)
    for name, reason in skipped.items():
        yield Notice(f"skipping {name}: {reason}", warning=True)
    for step in steps.values():
        yield from _remarks_on(project, step)
    yield from unverified_notices(project.release, project.lock, steps.values())


def _remarks_on(project: Project, step: Step) -> Iterator[Notice]:
    """Yield a recipe's note, the optional dependencies that it does not get, and its checks that check nothing."""
    if step.recipe.note and not step.system_prefix:
        yield Notice(f"{step.name}: {step.recipe.note}")
    for spelling, switch in step.recipe.optional_depends.items():
        if step.compiles and not project.graph.switches(step.name)[switch]:
            yield Notice(f"{step.name} is built without {spelling}")
    glibc = step.component.pin.prebuilt.glibc if step.prebuilt and step.component.pin.prebuilt else None
    if glibc and not any(map(str.isdigit, glibc)):
        where = step.component.where("prebuilt", "glibc")
        message = f'{where}: "{glibc}" is not a version, so any glibc is accepted'
        yield Notice(message, 'write it as "2.36"', warning=True)
    for pattern in step.recipe.check.kernel_files:
        if "{target}" not in pattern or not step.recipe.gpu:
            message = f'{step.component.where("check", "kernel-files")}: "{pattern}" cannot check any target'
            yield Notice(message, "kernel-files needs {target} in each pattern, and a [gpu] table", warning=True)


def step_for(project: Project, name: str, targets: tuple[str, ...], available: set[str] | None = None) -> Step:
    """Resolve one component into a step for these GPU targets.

    `available` names the components that are built under --against. Other dependencies come from the base tree, so
    the step does not list them.
    """
    component = project.release.components[name]
    settings = project.settings
    from_source = name in settings.from_source and name not in settings.system
    needs = project.graph.needs(name)
    if component.pin.prebuilt and not from_source and name not in settings.develop:
        # Finished files need no compiler, but their libraries must be found.
        needs = [needed for needed in needs if project.graph.is_runtime(name, needed)]
    mounts = project.graph.to_run(needs)
    inherited: list[str] = []
    if available is not None:
        # Another tree need not bundle its system libraries, so the build root must have them.
        inherited = packages_of_base_tree(project.release.components[each] for each in mounts - available)
        mounts &= available
        needs = sorted(mounts)
    return resolve_step(
        project.release,
        component,
        settings,
        project.lock,
        targets=targets,
        needs=tuple(needs),
        mounts=tuple(sorted(mounts)),
        switches=project.graph.switches(name),
        inherited_packages=tuple(inherited),
        from_source=from_source,
    )


def pinned_step(project: Project, name: str) -> Step:
    """Return the step for a component's pinned source and patches, whether or not it is developed or prebuilt."""
    from_source = (name,) if project.release.components[name].pin.source else ()
    settings = replace(project.settings, develop={}, from_source=from_source)
    return step_for(replace(project, settings=settings), name, ())
