"""A distribution's CFLAGS and their kin, as lists of single words."""

import shlex
from collections.abc import Mapping

from rockbuild.basics.errors import UsageError

# Each flag goes to a HIP compiler behind -Xarch_host, which takes exactly one word.
_JOINED = {
    **{flag: flag for flag in ("-D", "-U", "-I", "-isystem", "-idirafter", "-iquote")},
    "-include": "--include=",
    "--param": "--param=",
}


def split_flags(variables: Mapping[str, str]) -> dict[str, list[str]]:
    """By what they apply to: C, CXX or link. Empty ones are left out."""
    words = {name: _words(name, text) for name, text in variables.items()}
    flags = {
        "C": words.get("CPPFLAGS", []) + words.get("CFLAGS", []),
        "CXX": words.get("CPPFLAGS", []) + words.get("CXXFLAGS", []),
        "link": words.get("LDFLAGS", []),
    }
    return {kind: each for kind, each in flags.items() if each}


def _words(name: str, text: str) -> list[str]:
    try:
        remaining = iter(shlex.split(text))
    except ValueError as error:
        raise UsageError("bad-setting", str(error).lower(), where=name, hint="it is read as a shell reads it") from None
    return [_JOINED[word] + next(remaining, "") if word in _JOINED else word for word in remaining]
