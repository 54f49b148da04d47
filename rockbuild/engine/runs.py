"""The record of the last run that built something, from which `report` draws."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from rockbuild.basics.errors import RockbuildError
from rockbuild.engine.scheduler import Tally
from rockbuild.engine.session import Session
from rockbuild.model.outcome import Outcome
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import Plan
from rockbuild.store.files import read_json, write_json

RUN_FORMAT = 1


def _path(settings: Settings) -> Path:
    return settings.folders.state / "last-run.json"


def save_run(session: Session, plan: Plan, progress: Tally, outcome: Outcome, started: float) -> None:
    components = [
        {
            "name": name,
            **vars(each),
            "needs": plan.steps[name].needs if name in plan.steps else (),
            "usage": vars(usage) if (usage := progress.usages.get(name)) and usage.started else None,
        }
        for name, each in outcome.components.items()
    ]
    run = {
        "format": RUN_FORMAT,
        "release": plan.project.release.name,
        "targets": plan.project.targets,
        "mode": session.builder.isolation.name,
        "jobs": session.run.jobs,
        "ok": outcome.ok,
        "started": started,
        "seconds": outcome.seconds,
        "components": components,
        "samples": [asdict(sample) for sample in session.builder.monitor.samples],
    }
    write_json(_path(session.settings), run)


def load_run(settings: Settings) -> dict[str, Any]:
    run = read_json(_path(settings))
    if run.get("format") != RUN_FORMAT:
        hint = "a build that finds everything cached leaves nothing to report; --build-dir names another folder"
        raise RockbuildError("no-run", f"no component has been built in {settings.build_dir}", hint=hint)
    return run
