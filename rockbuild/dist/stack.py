"""share/rockbuild/stack.json: what a tree holds. It is all that `verify` needs, so it works on a tree from anywhere."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rockbuild.basics.digests import is_digest
from rockbuild.basics.errors import RockbuildError
from rockbuild.builder.finish.elf import newest
from rockbuild.model.schema import Check
from rockbuild.planner.plan import Project
from rockbuild.planner.steps import Step
from rockbuild.sources.http import public_url
from rockbuild.sources.kinds import kind_of
from rockbuild.store.store import Result, Store
from rockbuild.store.tree import Tree

STACK_FORMAT = 1
STACK_PATH = "share/rockbuild/stack.json"
VERSION_PATH = ".info/version"

_REQUIRED = {"components", "files", "sha256", "targets", "version", "epoch", "prefix", "libdir", "bundles-libraries"}
_REQUIRED_OF_COMPONENT = {"output", "targets", "depends", "system", "borrowed", "develop", "out-of-date"}
_CHECKS = {"files", "device-code", "kernel-files", "smoke"}

Description = dict[str, Any]


def describe(project: Project, step: Step, result: Result) -> Description:
    """One component's entry. Only a developed component's names a local folder, so trees compare equal."""
    recipe = step.recipe
    return {
        "version": step.component.pin.version,
        "summary": recipe.summary,
        "license": recipe.license,
        "key": result.key,
        "output": result.tree,
        "glibc": result.glibc,
        "targets": list(step.targets),
        "depends": [name for name in project.graph.needs(step.name) if project.graph.is_runtime(step.name, name)],
        "prebuilt": step.prebuilt,
        "system": step.system,
        "source": [] if step.checkout else [kind_of(each).public_pin(each, project.lock) for each in step.sources],
        "source-digest": result.document["source"],
        "patches": [{"name": patch.name, "sha256": patch.digest} for patch in step.patches],
        "check": recipe.check.model_dump(by_alias=True, mode="json"),
        "develop": str(step.checkout) if step.checkout else None,
        "out-of-date": False,
        "borrowed": False,
    }


def public_pins(component: Description) -> list[Description]:
    """A stack.json from elsewhere may have tokens in its URLs."""
    return [
        pin
        | {
            key: public_url(pin[key]) if key == "git" else list(map(public_url, pin[key]))
            for key in pin.keys() & {"git", "url"}
        }
        for pin in component.get("source", [])
    ]


def stack_files(
    store: Store,
    project: Project,
    mode: str,
    components: Mapping[str, Description],
    tree: Tree,
    owners: Mapping[str, str],
) -> Tree:
    """The files that rockbuild itself adds to a tree."""
    settings = project.settings
    added: Tree = {}
    if VERSION_PATH not in tree:
        added[VERSION_PATH] = store.add_bytes(f"{project.release.version}\n".encode())
    stack = {
        "format": STACK_FORMAT,
        "release": project.release.name,
        "version": project.release.version,
        "targets": list(project.targets),
        "mode": mode,
        "epoch": settings.effective_epoch,
        "prefix": settings.prefix,
        "libdir": settings.libdir,
        "bundles-libraries": settings.copies_system_libraries,
        "against": settings.against is not None,
        "glibc": newest(each["glibc"] for each in components.values()),
        "components": components,
        "files": owners,
        "sha256": {path: entry.content for path, entry in tree.items() if entry.is_file},
        "executables": sorted(path for path, entry in tree.items() if entry.kind == "executable"),
        "links": {path: entry.content for path, entry in tree.items() if entry.kind == "link"},
    }
    return added | {STACK_PATH: store.add_bytes(json.dumps(stack, indent=1, sort_keys=True).encode() + b"\n")}


def _is_whole(stack: dict[str, Any]) -> bool:
    components = stack["components"].values()
    for each in components:
        Check.model_validate(each["check"])
    return (
        stack.keys() >= _REQUIRED
        and all(each.keys() >= _REQUIRED_OF_COMPONENT and each["check"].keys() >= _CHECKS for each in components)
        and all(map(is_digest, [*stack["sha256"].values(), *(each["output"] for each in components)]))
        and stack["sha256"].keys() <= stack["files"].keys()
        and {*stack.get("executables", ()), *stack.get("links", {}).keys()} <= stack["files"].keys()
        and not any(path.startswith("/") or ".." in path.split("/") for path in stack["files"])
    )


def parse_stack(data: bytes, origin: object) -> dict[str, Any]:
    hint = "build the tree again, or use a newer rockbuild if one made it"
    try:
        stack: dict[str, Any] = json.loads(data)
        if stack["format"] == STACK_FORMAT and _is_whole(stack):
            return stack
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise RockbuildError("bad-stack", f"{origin}: {STACK_PATH} is damaged, or not of format {STACK_FORMAT}", hint=hint)


def read_stack(folder: Path) -> dict[str, Any]:
    if not (folder / STACK_PATH).is_file():
        hint = "run `rockbuild build` first, or name the folder that was built with --build-dir"
        raise RockbuildError(
            "no-tree", f"{folder} is not a tree that rockbuild made: it has no {STACK_PATH}", hint=hint
        )
    return parse_stack((folder / STACK_PATH).read_bytes(), folder)
