"""`shell`: a process in a component's build environment."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rockbuild.basics.errors import RockbuildError
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.runner import lease_for, open_log
from rockbuild.builder.systems.cmake import Compilation
from rockbuild.model.events import Listener, Notice
from rockbuild.model.settings import Settings
from rockbuild.operations.visit import compiled_step, with_dependencies
from rockbuild.planner.plan import load_project

_PLACES = {"ROCKBUILD_SOURCE": "source", "ROCKBUILD_BUILD": "build", "ROCKBUILD_DEPENDENCIES": "prefix"}


@dataclass(frozen=True)
class Entrance:
    """How to start a process in a build environment."""

    command: list[str]
    folder: Path
    environment: dict[str, str]


@contextlib.contextmanager
def entering(settings: Settings, spelling: str, command: Sequence[str], listener: Listener) -> Iterator[Entrance]:
    """The build folder as a failure left it, or else freshly configured."""
    project = load_project(settings)
    step = compiled_step(project, spelling)
    with with_dependencies(project, step, listener) as (session, inputs):
        with open_log(settings.folders.log(f"{step.name}.shell")) as log:
            compilation = Compilation(session.builder, inputs, usage := Usage(), log, inspect=True, gpu=settings.gpu)
            lease, links = lease_for(session.builder, step, 0.0)
            if not usage.resumed:
                try:
                    with session.builder.pool.holding(lease):
                        compilation.configure(lease, links)
                except RockbuildError as error:
                    listener(Notice(f"{error}; see {settings.folders.log(f'{step.name}.shell')}", warning=True))
        compilation.export_compile_commands()
        compilation.leave()
        room = compilation.room
        environment = room.environment | {variable: room.path(name) for variable, name in _PLACES.items()}
        yield Entrance(
            room.command(command or ["bash", "--norc"], folder="build", interactive=True),
            compilation.workspace.build,
            environment | {"PS1": rf"({step.name}) \w\$ "},
        )
