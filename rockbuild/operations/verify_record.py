"""`verify --record`: writing down what a tree that passed its checks proves."""

from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import tomlkit

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.units import MIB
from rockbuild.engine.forecast import forecast
from rockbuild.engine.session import Session
from rockbuild.model.events import Notice
from rockbuild.model.proofs import Proof, read_record
from rockbuild.model.tomlfile import read_toml
from rockbuild.planner.plan import make_plan
from rockbuild.planner.proofs import pin_digest
from rockbuild.planner.steps import Step
from rockbuild.store.files import write_atomically

_HEAD = "# Written by `rockbuild verify --record`. Only [unproven] is typed in.\nformat = 1\n"


def record_proofs(session: Session, stack: dict[str, Any], names: Collection[str], path: Path) -> None:
    """Of the components in `names`, or of all in the tree. What the file says of others stays."""
    if stack.get("against"):
        raise UsageError("usage", "a build with --against proves nothing of the release", hint="build without it")
    read_record(path)  # refuses any other file
    record: Any = tomlkit.parse(read_toml(path).text if path.exists() else _HEAD)
    in_tree = stack["components"]
    steps = make_plan(session.project, list(names or in_tree)).steps
    forecasts = forecast(session, steps, {}).forecasts
    for name, step in steps.items():
        key = forecasts[name].key
        checks = step.recipe.check.model_dump(by_alias=True, mode="json")
        is_stale = name in in_tree and (in_tree[name]["key"], in_tree[name]["check"]) != (key, checks)
        if forecasts[name].result is None or is_stale:
            hint = "run `rockbuild build` with the same settings first"
            raise RockbuildError("no-proof", f"the tree does not hold {name} as it is pinned now", hint=hint)
        if name not in in_tree or (names and name not in names) or not step.is_pinned:
            continue
        unused = session.builder.history.unused_options(str(key))
        if unused is None and step.compiles:
            session.listener(Notice(f"{name} was built elsewhere, so it may have unused options", warning=True))
        if unused:
            message = f"CMake reported that {name} does not use {', '.join(unused)}"
            raise RockbuildError("unused-option", message, hint="correct its recipe, and build it again")
        kind = "prebuilt" if step.prebuilt else "built"
        entry = tomlkit.item(_proof(session, step)).add(tomlkit.nl())
        record.setdefault(kind, tomlkit.table(is_super_table=True))[name] = entry
        for spelling in [] if step.prebuilt else list(record.get("unproven", ())):
            if session.project.release.lookup(spelling) == name:
                del record["unproven"][spelling]
    write_atomically(path.resolve(), tomlkit.dumps(record).rstrip().encode() + b"\n")


def _proof(session: Session, step: Step) -> dict[str, Any]:
    proof: dict[str, Any] = {"pin": pin_digest(step, session.project.lock), "day": datetime.now(UTC).date()}
    if step.compiles and not session.builder.isolation.sealed:
        proof["host"] = True
    if step.compiles and (measured := session.builder.history.measured(step)):
        proof["cpu-seconds"] = round(measured.cpu_seconds)
        proof["job-mib"] = round(max(measured.job_memory, measured.link_memory) / MIB)
    return Proof.model_validate(proof | {"targets": step.targets}).model_dump(by_alias=True, exclude_none=True)
