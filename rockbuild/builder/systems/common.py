"""What the build systems other than CMake share: options, environment, checks, and defaults for what one lacks."""

import posixpath
import re
from collections.abc import Sequence

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.context import BuildContext, fill, library_folders
from rockbuild.builder.suite import Suite
from rockbuild.builder.systems.compilers import install_compilers
from rockbuild.model.options import OptionValue, spell
from rockbuild.model.toolchains import tree_variables
from rockbuild.planner.action import untyped
from rockbuild.store import folders
from rockbuild.store.files import empty_folder, walk

SITE_PACKAGES = "lib/python3/site-packages"


def resume_blocker(context: BuildContext) -> str | None:
    """Refuse to resume, for a build system that cannot tell which of its jobs finished."""
    return "its build system cannot resume safely, though cached compiles are still reused"


def dry_run(context: BuildContext) -> list[str]:
    """Report no downloads, for a build system that cannot tell without building."""
    return []


def test(context: BuildContext, arguments: Sequence[str]) -> Suite:
    """Refuse to run tests, for a build system that has no standard way to."""
    message = f"the build system of {context.name} has no standard way to run tests"
    raise UsageError("no-tests", message, hint=Hint("run its own command in ", Subcommand(f"shell {context.name}")))


def set_up(context: BuildContext, *, optimises_itself: bool = False) -> None:
    """Install the compiler scripts, and put the step's dependencies first on every search path.

    CFLAGS and CXXFLAGS become -O2, unless `optimises_itself` says that the build system chooses such flags.
    A variable that the recipe sets keeps its value, except that PATH is always extended.
    """
    action = context.action
    exec_env = context.exec_env
    prefix = exec_env.path("prefix")
    prefixes = fill(action.option_text("CMAKE_PREFIX_PATH"), action, exec_env).split(";")
    search_paths = {
        "LD_LIBRARY_PATH": library_folders(action, exec_env),
        "PKG_CONFIG_PATH": [f"{top}/{each}/pkgconfig" for top in prefixes for each in (action.libdir, "share")],
        "ACLOCAL_PATH": [f"{prefix}/share/aclocal"],
        "CMAKE_PREFIX_PATH": prefixes,
        "PYTHONPATH": [f"{prefix}/{SITE_PACKAGES}", f"{exec_env.path('tools')}/python"],
    }
    compiler_variables = install_compilers(context)
    variables = tree_variables(prefix) | {name: ":".join(paths) for name, paths in search_paths.items()}
    variables.update(compiler_variables)
    variables.update(exec_env.shell_variables)
    exec_env.environment.update({name: value for name, value in variables.items() if name not in action.environment})
    exec_env.environment["PATH"] = f"{exec_env.path('tools')}/compilers:{prefix}/bin:{exec_env.environment['PATH']}"
    if not optimises_itself:  # Otherwise make would not optimise, and Autoconf would add debug information.
        for name in ("CFLAGS", "CXXFLAGS"):
            exec_env.environment.setdefault(name, "-O2")


def options(context: BuildContext) -> dict[str, OptionValue]:
    """Return the options that the recipe and the user chose, and those that receive the targets or jobs."""
    action = context.action
    declared = action.declared_options
    chosen: dict[str, OptionValue] = {}
    for written, value in action.options.items():
        name = untyped(written)
        if written in action.build.target_options:
            chosen[name] = list(action.targets)
        elif name in declared:
            chosen[name] = value
    if action.build.jobs_variable:
        chosen[action.build.jobs_variable] = str(context.lease.width)
    return chosen


def option_text(context: BuildContext, value: OptionValue, *, yes: str, no: str, separator: str) -> str:
    """Spell an option with a build system's words for true and false and its list separator, and fill placeholders."""
    text = spell(value, yes=yes, no=no, separator=separator)
    text = text.replace("{targets}", separator.join(context.action.targets))
    return fill(text, context.action, context.exec_env)


def project_path(context: BuildContext, folder: str) -> str:
    """Return the path under which a command sees the top of the project, in "source" or in its copy in "build"."""
    return posixpath.normpath(f"{context.exec_env.path(folder)}/{context.action.build.project_dir}")


def project_has(context: BuildContext, name: str) -> bool:
    """Return whether the top of the project's source has a file of this name."""
    return (context.work_dir.source / context.action.build.project_dir / name).exists()


def copy_source(context: BuildContext) -> None:
    """Replace the contents of the step's build folder by a copy of its source.

    A project that builds among its own files needs this, since a change in "source" is taken for the user's work.
    """
    store = context.builder.store
    times = context.source_times.by_path
    empty_folder(context.work_dir.build)
    folders.check_out(store, context.inputs.source, context.work_dir.build, times=times)


def require_programs(context: BuildContext, packages: dict[str, str], purpose: str) -> None:
    """Raise an error unless the step's commands can find some programs. `packages` has each one's Debian package."""
    exec_env = context.exec_env
    if absent := [package for program, package in packages.items() if not exec_env.find_program(program)]:
        hint = f"add {' and '.join(absent)} to {exec_env.package_source}"
        raise RockbuildError("missing-tool", f"{context.name} needs {' and '.join(absent)} {purpose}", hint=hint)


def require_destdir(context: BuildContext, rule_files: re.Pattern[str]) -> None:
    """Refuse a project that ignores DESTDIR, before it is compiled.

    `rule_files` matches the paths that may hold install rules. One must name DESTDIR, in the source or build folder.
    """
    for path, entry in context.inputs.source.items():
        if entry.is_file and rule_files.fullmatch(path) and b"DESTDIR" in context.builder.store.read(entry):
            return
    for path, _ in walk(str(context.work_dir.build)):
        file = context.work_dir.build / path
        if rule_files.fullmatch(path) and file.is_file() and b"DESTDIR" in file.read_bytes():
            return
    hint = "patch its install rules to put $(DESTDIR) before each path"
    raise RockbuildError("bad-source", f"the install rules of {context.name} never use DESTDIR", hint=hint)


def require_plain_paths(context: BuildContext) -> None:
    """Refuse a build folder whose path has a character that is special to a shell.

    A makefile splits a path at its spaces, and would then write to each of the parts. The sandbox's fixed path
    always passes, and `Host.preflight` has refused the characters that CMake cannot take either.
    """
    if awkward := re.search(r"[\s'&()<>*?]", context.exec_env.path("build")):
        message = f"without a sandbox, make cannot work under {context.work_dir.folder}, which has {awkward[0]!r} in it"
        raise RockbuildError("bad-path", message, hint="choose another --build-dir")
