"""The build systems, and how a step's is chosen.

To add one, write a module that fits `BuildSystem`, name it in `SYSTEMS`, and add that name to the values of `system` in
`model/schema.py`. `meson.py` is a short example. The contract tests need a project for it in tests/support/projects.py,
and the tables of docs/manifests.md need a row.
"""

import posixpath
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Protocol

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.builder.context import BuildContext
from rockbuild.builder.diagnosis import Diagnosis
from rockbuild.builder.suite import Suite
from rockbuild.builder.systems import autotools, cmake, make, meson, python
from rockbuild.builder.systems.gcc_flags import usable_env_flags
from rockbuild.builder.systems.traits import Traits
from rockbuild.builder.work_dir import WorkDir
from rockbuild.planner.action import DETECTED
from rockbuild.store.backup import Backup
from rockbuild.store.store import Store
from rockbuild.store.tree import Tree, resolve


class BuildSystem(Protocol):
    """What a build system's module defines: `TRAITS`, and each of these methods as a function without `self`.

    A build calls `set_up`, `configure`, `build` and `install_command`, in this order. `systems/common.py` has the parts
    that most build systems share. Whatever decides the result's bytes must come from `context.action`.

    `context.run` and `context.require` run a command in the step's build folder, which is empty unless it is resumed.
    A command sees a folder under `context.exec_env.path(NAME)`, where the names include "source", "build", "install",
    "tools" and "prefix" (the dependencies). Python code finds the same folder at `context.exec_env.folders[NAME]`.
    To run a command at the top of the project, start it with `env -C` and `common.project_path`.
    """

    TRAITS: Traits

    def resume_blocker(self, context: BuildContext) -> str | None:
        """Return why the work folder that an earlier run left cannot be resumed, or None if it can.

        Before returning None, leave it as if only finished, current jobs had run in it. No command can be run through
        `context` yet. `common.resume_blocker` never resumes, which is always safe.
        """

    def set_up(self, context: BuildContext) -> None:
        """Give a new execution environment the variables and tools that the commands need.

        Variables go into `context.exec_env.environment`. One that the recipe's `environment` sets keeps its value.
        `common.set_up` provides the compilers and search paths. It also sets CFLAGS and CXXFLAGS to -O2, without which
        a Release build is not optimised, unless the tool sees to that. Leave the build folder as it is, since
        `rockbuild shell` also calls this. Set `context.builds_a_copy` here if the project builds among its own files.
        """

    def configure(self, context: BuildContext) -> None:
        """Prepare the build folder for `build`, and raise a `RockbuildError` if that fails, as `context.require` does.

        Have the project install to `context.action.install_prefix`, and pass it `common.options`. A tool without a
        configure step gets both in its build and install commands, as in `make.py`, or as variables from `set_up`.
        If the project builds in a copy, call `common.copy_source`. If its own rules must heed DESTDIR, call
        `common.require_destdir`. The caller announces the phase, and records that the folder is configured.
        """

    def dry_run(self, context: BuildContext) -> list[str]:
        """Return the URLs that building a configured project would download, without building it.

        Raise a `RockbuildError` if building is bound to fail. `common.dry_run` suits a tool that cannot tell.
        """

    def build(self, context: BuildContext) -> Diagnosis:
        """Compile the project, and return what `context.run` returned, also for a failure, which the caller may retry.

        The jobserver is in MAKEFLAGS, or only a -j if `TRAITS.takes_tokens` is false. If `context.lease.fixed` is set,
        run at most `context.lease.width` jobs. After a success, the caller makes a checkpoint of the work folder.
        """

    def install_command(self, context: BuildContext) -> list[str]:
        """Return the command that installs the project. The caller runs it in the build folder, with DESTDIR set.

        It must write below DESTDIR followed by `context.action.install_prefix`. What it puts there is the result.
        If it puts nothing there, the step fails, unless `TRAITS.applies_destdir` is set.
        """

    def test(self, context: BuildContext, arguments: Sequence[str]) -> Suite:
        """Run the built project's own tests with the user's extra arguments, and return their names by outcome.

        A test that fails is no error here. Raise `context.failure` if the tests could not be run, and an error with
        the reason "no-tests" if there are none. `common.test` suits a tool that cannot run tests.
        """


# They are in the order of detection. A step that is copied or prebuilt runs nothing, and so needs none.
SYSTEMS: dict[str, BuildSystem] = {
    "cmake": cmake,
    "meson": meson,
    "autotools": autotools,
    "python": python,
    "make": make,
}


def candidates(chosen: str) -> list[BuildSystem]:
    """Return the build system of this name, or all of them for `DETECTED`."""
    return [system for name, system in SYSTEMS.items() if chosen in (name, DETECTED)]


def marks_in_words(chosen: str) -> str:
    """Name the files that `detected` looks for, for a message."""
    *others, last = [system.TRAITS.marks[0] for system in candidates(chosen)]
    return f"{', '.join(others)} or {last}" if others else last


def is_mark(path: str) -> bool:
    """Return whether a file has a name by which some build system is detected."""
    return any(PurePosixPath(path).match(mark) for system in SYSTEMS.values() for mark in system.TRAITS.marks)


def detected(chosen: str, project_dir: str, source: Tree) -> BuildSystem | None:
    """Return the first of the `candidates` that has a project in this folder of a source."""
    top = resolve(source, project_dir) or ""
    inside = [path[len(top) :].lstrip("/") for path in source if path.startswith(posixpath.join(top, ""))]

    def is_there(mark: str) -> bool:
        return any(fnmatchcase(path, mark) for path in inside if path.count("/") == mark.count("/"))

    for system in candidates(chosen):
        if any(is_there(mark) for mark in system.TRAITS.marks):
            return system
    return None


def system_of(context: BuildContext) -> BuildSystem:
    """Return a step's build system. Refuse a source that has none, or a recipe that does not fit it."""
    action = context.action
    system = detected(action.system, action.build.project_dir, context.inputs.source)
    if system is None:
        message = f"the source of {context.name} has no {marks_in_words(action.system)}"
        hint = "set subdir in its source or project-dir in its recipe to the folder that has one"
        raise RockbuildError("bad-source", message, hint=hint)
    if (action.build.make_build or action.build.make_install) and not system.TRAITS.takes_make_goals:
        message = f"{context.name} is not built by make, so make-build and make-install can have no effect"
        raise UsageError(
            "usage",
            message,
            where=context.where("build"),
            hint="remove those keys from its recipe, or set build.system there",
        )
    return system


def set_up_system(context: BuildContext, system: BuildSystem) -> None:
    """Tell an opened context what it must know of its build system, and have that set up the execution environment."""
    context.takes_tokens = system.TRAITS.takes_tokens
    context.can_resume = system.TRAITS.resumes
    context.env_flags = usable_env_flags(context)
    system.set_up(context)


def configure_project(context: BuildContext, system: BuildSystem) -> None:
    """Have a build system configure the work folder. The first time, announce the phase and record its success."""
    work_dir = context.work_dir
    if not work_dir.state.configured:
        context.enter("configure")
    system.configure(context)
    if not work_dir.state.configured:  # A build system that resumes may have recorded its own digest.
        work_dir.note_configured("configured")


def work_dir_at(store: Store, backup: Backup, folder: Path) -> WorkDir:
    """Return the work folder at a path. Any of the build systems may have worked in it."""
    traits = [system.TRAITS for system in SYSTEMS.values()]
    tool_files = [pattern for each in traits for pattern in each.own_files]
    configurers = {program for each in traits for program in each.configurers}
    return WorkDir(store, backup, folder, tool_files=tool_files, configurers=configurers)
