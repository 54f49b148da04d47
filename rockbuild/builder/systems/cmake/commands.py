"""The command that configures a CMake project."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from rockbuild.builder.context import fill, library_folders
from rockbuild.builder.isolation.exec_env import ExecEnv
from rockbuild.builder.systems.cmake.flag_text import FLAG_VARIABLE, flag_text
from rockbuild.builder.systems.flags import EnvFlags, compile_flags, link_flags
from rockbuild.model.options import OptionValue, cmake_text
from rockbuild.planner.action import Action

LANGUAGES = ("C", "CXX", "HIP")


def configure_command(
    action: Action,
    exec_env: ExecEnv,
    env_flags: EnvFlags,
    *,
    launcher: str,
    links: int,
    jobs: int,
    includes: Sequence[str] = (),
) -> list[str]:
    """Return the cmake command that configures a step.

    `launcher` goes before each compiler, and `links` is how many links may run at once. `jobs` is the value of the
    recipe's jobs variable, if it has one. CMake reads the files of `includes` before the project's own code.
    The action's options replace rockbuild's own, except that flags add up.
    """
    build = action.build
    project = posixpath.normpath(f"{exec_env.path('source')}/{build.project_dir}")
    options = {name: fill(_option_text(name, value), action, exec_env) for name, value in action.options.items()}
    ours = {
        "CMAKE_INSTALL_PREFIX": action.install_prefix,
        "CMAKE_PROJECT_TOP_LEVEL_INCLUDES": ";".join([f"{exec_env.path('tools')}/provider.cmake", *includes]),
        "CMAKE_JOB_POOLS": f"rockbuild_link={links}",
        "CMAKE_JOB_POOL_LINK": "rockbuild_link",
        **{f"CMAKE_{language}_COMPILER_LAUNCHER": launcher for language in LANGUAGES},
    }
    if build.jobs_variable:
        ours[build.jobs_variable] = str(jobs)
    # An installed ROCm is hidden, unless --system asks for it.
    searched = options.get("CMAKE_PREFIX_PATH", "").split(";")
    if ignored := [prefix for prefix in exec_env.foreign_prefixes if prefix not in searched]:
        ours["CMAKE_IGNORE_PREFIX_PATH"] = ";".join(ignored)
    if implicit := exec_env.implicit_library_folders(library_folders(action, exec_env)):
        ours["CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES"] = ";".join(implicit)
    # A recipe's own CMAKE_CXX_FLAGS is added to ours, not put in their place.
    for variable, words in _flags(action, exec_env, env_flags).items():
        given = options.pop(variable, "")
        ours[variable] = flag_text(action.component, variable, words, given)
    for variable in filter(FLAG_VARIABLE.fullmatch, options):
        options[variable] = flag_text(action.component, variable, (), options[variable])
    definitions = [f"-D{name}={_verbatim(value)}" for name, value in (ours | options).items()]
    return ["cmake", "-G", "Ninja", "-S", project, "-B", exec_env.path("build"), *definitions]


def unused_variables(output: str) -> set[str]:
    """Return the variables that, by the output of CMake's first run, the project never read."""
    listing = re.search(r"Manually-specified variables were not used by the project:\n\n((?: {4}.*\n)+)", output)
    return set(listing[1].split()) if listing else set()


def _option_text(name: str, value: OptionValue) -> str:
    """Spell an option for CMake, whose variables of flags hold words and not a list."""
    if isinstance(value, list) and FLAG_VARIABLE.fullmatch(name):
        return shlex.join(map(cmake_text, value))
    return cmake_text(value)


def _verbatim(value: str) -> str:
    """Quote a -D value that CMake would change. CMake strips trailing blanks, and then one pair of single quotes."""
    return f"'{value}'" if value.startswith("'") or value != value.rstrip() else value


def _flags(action: Action, exec_env: ExecEnv, env_flags: EnvFlags) -> dict[str, list[str]]:
    """Return the step's compiler and linker flags, by the CMake variable that takes them."""
    compiling = compile_flags(action, exec_env, env_flags)
    linking = link_flags(action, exec_env, env_flags)
    return {
        **{f"CMAKE_{language}_FLAGS": flags for language, flags in compiling.items()},
        **{f"CMAKE_{kind}_LINKER_FLAGS": linking for kind in ("EXE", "SHARED", "MODULE")},
    }
