"""`fetch`: getting sources into the cache without building them."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from rockbuild.build.context import Context
from rockbuild.engine.inputs import FETCHERS, patched_source
from rockbuild.engine.session import opened
from rockbuild.model.errors import RockbuildError
from rockbuild.model.events import Listener
from rockbuild.model.lock import LockedPackage, bundled_lock
from rockbuild.model.settings import Settings
from rockbuild.plan.plan import load_project, make_plan
from rockbuild.plan.steps import Step, root_packages

Failures = dict[str, RockbuildError | None]  # for each component, what went wrong


def fetch(settings: Settings, names: Sequence[str], listener: Listener) -> Failures:
    """Everything that `build --offline` with the same settings needs."""
    project = load_project(settings)
    steps = make_plan(project, names, strict=False).steps
    with opened(project, listener) as context:
        return fetch_each(context, {name: partial(fetch_step, context, step) for name, step in steps.items()})


def fetch_step(context: Context, step: Step) -> None:
    patched_source(context, step)
    context.fetcher.packages(packages_to_fetch(context, step))


def packages_to_fetch(context: Context, step: Step) -> list[LockedPackage]:
    """By the mode that was asked for, since a machine that fetches need not be able to make a sandbox itself."""
    closure = context.project.lock.closure
    if not context.settings.host:
        return list(
            dict.fromkeys([*closure([*root_packages(step), "patchelf"]), *bundled_lock().closure(["bubblewrap"])])
        )
    # Run paths to system libraries and to a compiler's are edited in, and the host may lack the tool.
    is_edited = step.system_packages or (step.compiles and step.toolchain.needs)
    return list(closure([*(() if step.compiles else step.system_packages), "patchelf"])) if is_edited else []


def fetch_each(context: Context, tasks: Mapping[str, Callable[[], object]]) -> Failures:
    def attempt(name: str) -> RockbuildError | None:
        try:
            tasks[name]()
        except RockbuildError as error:
            return error.about(name)
        return None

    context.store.open_for_writing()
    pool = ThreadPoolExecutor(FETCHERS)
    try:
        return dict(zip(tasks, pool.map(attempt, tasks), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
