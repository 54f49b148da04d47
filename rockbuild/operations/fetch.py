"""`fetch`: getting sources into the cache without building them."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from rockbuild.basics.errors import RockbuildError
from rockbuild.engine.inputs import FETCHERS, packages_to_fetch, patched_source
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import Listener
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import load_project, make_plan
from rockbuild.planner.steps import Step

Failures = dict[str, RockbuildError | None]  # for each component, what went wrong


def fetch(settings: Settings, names: Sequence[str], listener: Listener) -> Failures:
    """Everything that `build --offline` with the same settings needs."""
    project = load_project(settings)
    steps = make_plan(project, names, strict=False).steps
    with opened(project, listener) as session:
        return fetch_each(session, {name: partial(fetch_step, session, step) for name, step in steps.items()})


def fetch_step(session: Session, step: Step) -> None:
    patched_source(session, step)
    session.fetcher.packages(packages_to_fetch(session, step))


def fetch_each(session: Session, tasks: Mapping[str, Callable[[], object]]) -> Failures:
    def attempt(name: str) -> RockbuildError | None:
        try:
            tasks[name]()
        except RockbuildError as error:
            return error.about(name)
        return None

    session.store.open_for_writing()
    pool = ThreadPoolExecutor(FETCHERS)
    try:
        return dict(zip(tasks, pool.map(attempt, tasks), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
