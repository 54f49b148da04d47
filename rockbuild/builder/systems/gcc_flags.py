"""Fit the flags of --env-flags, which a distribution has chosen for GCC, to a step that Clang compiles."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from rockbuild.builder.context import BuildContext, fill
from rockbuild.builder.systems.flags import FOR_HOST
from rockbuild.model.events import Notice
from rockbuild.model.toolchains import read_data

# For each kind of flags, this gives the language whose compiler is asked about them, by CMake's name and by Clang's.
_LANGUAGES = {"C": ("C", "c"), "CXX": ("CXX", "c++"), "link": ("CXX", "c++")}


def usable_env_flags(context: BuildContext) -> dict[str, list[str]]:
    """Return the flags of --env-flags without those that the step's Clang cannot use, and warn of these."""
    given = context.action.build.env_flags
    usable = {kind: _usable(context, kind, flags) for kind, flags in given.items()}
    # A flag that is only left out of links has had its effect in the compiles.
    effective = usable | {"link": [flag for flags in usable.values() for flag in flags]}
    lost = dict.fromkeys(flag for kind, flags in given.items() for flag in flags if flag not in effective[kind])
    if lost:
        message = f"{context.name} is compiled by Clang, so it is built without these flags of GCC: {' '.join(lost)}"
        context.builder.run.listener(Notice(message, warning=True))
    return usable


def _usable(context: BuildContext, kind: str, flags: Sequence[str]) -> list[str]:
    """Return those flags of one kind that the compiler takes. Any compiler but Clang gets them all."""
    action = context.action
    variable, language = _LANGUAGES[kind]
    compiler = fill(action.option_text(f"CMAKE_{variable}_COMPILER"), action, context.exec_env)
    if "clang" not in os.path.basename(compiler):
        return list(flags)
    rules = read_data("toolchains.toml")["gcc-flags"]
    unwanted = rules["never"] + (rules["not-in-offload-links"] if kind == "link" and action.toolchain.offload else [])
    wanted = [flag for flag in flags if not _matches(flag, unwanted)]
    doubtful = [flag for flag in wanted if _matches(flag, rules["tried"]) and not _matches(flag, rules["always"])]
    marker = [FOR_HOST] if kind == "CXX" and action.toolchain.offload else []
    refused = _refused(context, [compiler, *rules["trial"], "-x", language], marker, doubtful)
    return [flag for flag in wanted if flag not in refused]


def _refused(context: BuildContext, trial: Sequence[str], marker: Sequence[str], flags: Sequence[str]) -> set[str]:
    """Return the flags with which the command `trial` fails to compile an empty file. `marker` goes before each."""
    output = f"{context.exec_env.path('tmp')}/flags.o"

    def accepts(tried: Sequence[str]) -> bool:
        words = [word for flag in tried for word in (*marker, flag)]
        return not context.run([*trial, *words, os.devnull, "-o", output]).failed

    # If Clang fails without any flag, they are not to blame, and the build will say what is.
    if not flags or accepts(flags) or not accepts(()):
        return set()
    return {flag for flag in dict.fromkeys(flags) if not accepts([flag])}


def _matches(flag: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(flag, pattern) for pattern in patterns)
