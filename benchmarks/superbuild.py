"""The peer: a plain ExternalProject superbuild with rockbuild's sources, flags and compilers, and no cache."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rockbuild.builder.systems.cmake.commands import configure_command
from rockbuild.builder.tools import copy_python_packages
from rockbuild.engine.cache_status import action_for, plan_execution
from rockbuild.engine.inputs import patched_source
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import ignore
from rockbuild.model.settings import DEFAULT_EPOCH, Settings
from rockbuild.planner.plan import load_project, make_plan
from rockbuild.planner.steps import PREFIX, Step
from rockbuild.store.files import empty_folder
from rockbuild.store.folders import check_out
from rockbuild.store.tree import Tree

_OURS_ALONE = re.compile(r"-DCMAKE_(\w+_COMPILER_LAUNCHER|JOB_POOL\w*|PROJECT_TOP_LEVEL_INCLUDES)=")
_HEAD = "cmake_minimum_required(VERSION 3.25)\nproject(superbuild NONE)\ninclude(ExternalProject)\n"


def external_project(name: str, source: str, needs: Iterable[str], arguments: Sequence[str]) -> str:
    words = " ".join(
        word if re.fullmatch(r"[A-Z_]+", word) else f"[=[{word.replace(';', '|')}]=]" for word in arguments
    )
    return f"ExternalProject_Add({name} SOURCE_DIR [=[{source}]=] DEPENDS {' '.join(needs)} LIST_SEPARATOR | {words})\n"


def write_project(folder: Path, projects: Iterable[str]) -> None:
    (folder / "CMakeLists.txt").write_text(_HEAD + "".join(projects))


def lay_out(settings: Settings, folder: Path, *, only_configure: bool = False) -> list[str]:
    """Unpack and patch the profile's sources under `folder`, and return the command that builds them all."""
    project = load_project(settings)
    steps = make_plan(project).steps
    with opened(project, ignore) as session:
        folders = {name: empty_folder(folder / name) for name in ("source", "build", "prefix")}
        packages = tuple({name for step in steps.values() if step.compiles for name in step.system_packages})
        session.builder.isolation.prepare(packages)
        exec_env = session.builder.isolation.exec_env(packages, folder, folders, {}, False)
        projects = []
        for name, step in steps.items():
            source = f"{exec_env.path('source')}/{name}"
            finished = _result(session, steps, name)
            tree = patched_source(session, step)[1].tree if step.compiles else {}
            check_out(session.store, tree, folders["source"] / name)
            # What is not compiled, the superbuild is handed finished, and only has to copy.
            added = {*step.recipe.install.links, *step.recipe.install.files}
            handed = finished if only_configure or not step.compiles else {path: finished[path] for path in added}
            check_out(session.store, handed, folders["source"] / f"{name}-handed")
            copy_python_packages(step.recipe.python_packages, exec_env.folders["tools"] / "python")
            arguments = ["CONFIGURE_COMMAND", "", "BUILD_COMMAND", "", "INSTALL_COMMAND", "true"]
            if step.compiles:
                words = configure_command(
                    action_for(session, step, None, {}), exec_env, {}, launcher="", links=1, jobs=1
                )
                options = [word for word in words if word.startswith("-D") and not _OURS_ALONE.match(word)]
                work = arguments[2:] if only_configure else ["INSTALL_COMMAND", "cmake", "--install", "."]
                arguments = ["SOURCE_SUBDIR", step.build.project_dir, "CMAKE_ARGS"]
                build = f"{exec_env.path('build')}/{name}-prefix/src/{name}-build"
                options = [word.replace(exec_env.path("build"), build) for word in options]
                arguments += [*(word.replace(exec_env.path("source"), source) for word in options), *work]
            arguments += ["COMMAND", "cp", "-af", f"{source}-handed/.", PREFIX]
            projects.append(
                external_project(name, source if step.compiles else f"{source}-handed", step.needs, arguments)
            )
        write_project(folders["source"], projects)
        variables = exec_env.environment | {"PYTHONPATH": f"{exec_env.path('tools')}/python"}
        variables["SOURCE_DATE_EPOCH"] = str(DEFAULT_EPOCH)
        script = f"cmake -G Ninja {exec_env.path('source')} && ninja -j{session.run.jobs}"
        command, variables = exec_env.launch(["sh", "-c", script], variables, folder="build")
        return ["env", "-i", *(f"{name}={value}" for name, value in variables.items()), *command]


def _result(session: Session, steps: Mapping[str, Step], name: str) -> Tree:
    result = plan_execution(session, steps, {}).statuses[name].result
    assert result, f"build {name} first"
    return session.store.tree(result.tree)
