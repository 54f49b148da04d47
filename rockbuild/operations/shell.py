"""Set up a component's build environment for `shell`."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rockbuild.basics.errors import RockbuildError
from rockbuild.builder.context import BuildContext
from rockbuild.builder.pool.history import Usage
from rockbuild.builder.step_run import started
from rockbuild.builder.systems import configure_project, set_up_system, system_of, work_dir_at
from rockbuild.model.events import Listener, Notice
from rockbuild.model.settings import Settings
from rockbuild.operations.build_env import compiled_step, with_dependencies
from rockbuild.planner.plan import load_project

# Each variable tells the user where one of the build environment's folders is.
_FOLDER_VARIABLES = {"ROCKBUILD_SOURCE": "source", "ROCKBUILD_BUILD": "build", "ROCKBUILD_DEPENDENCIES": "prefix"}


@dataclass(frozen=True)
class ShellProcess:
    """The command line, folder and variables that start a process in a build environment."""

    command: list[str]
    folder: Path
    environment: dict[str, str]


@contextlib.contextmanager
def prepared_shell(
    settings: Settings, spelling: str, command: Sequence[str], listener: Listener
) -> Iterator[ShellProcess]:
    """Prepare a component's build environment, and yield how to start `command` in it, or bash if that is empty.

    The work folder is as a failed build left it, or else freshly configured. If configuring fails, that is a warning.
    """
    project = load_project(settings)
    step = compiled_step(project, spelling)
    with with_dependencies(project, step, listener) as (session, inputs):
        with started(session.builder, inputs, Usage(), log=".shell") as step_run:
            work_dir = work_dir_at(session.store, session.builder.backup, session.folders.work_of(step.name))
            context = BuildContext(step_run, work_dir, gpu=settings.gpu, cached=False)
            build_system = system_of(context)
            resumes = context.open(build_system.resume_blocker, as_left=True)
            with contextlib.closing(context):
                set_up_system(context, build_system)
                try:
                    # Configuring a resumed folder would let the outputs of a killed job pass for finished.
                    if not resumes:
                        configure_project(context, build_system)
                except RockbuildError as error:
                    listener(Notice(f"{error}; see {step_run.log.name}", warning=True))
        exec_env = context.exec_env
        folders = {variable: exec_env.path(name) for variable, name in _FOLDER_VARIABLES.items()}
        variables = exec_env.environment | folders | {"PS1": rf"({step.name}) \w\$ "}
        launch = exec_env.launch(command or ["bash", "--norc"], variables, folder="build", interactive=True)
        yield ShellProcess(launch.command, context.work_dir.build, launch.environment)
