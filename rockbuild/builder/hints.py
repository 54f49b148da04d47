"""Work out from a failed build's output what the user should try."""

import re
import shlex

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.builder.builder import Builder
from rockbuild.builder.diagnosis import Diagnosis
from rockbuild.model.component import fold_name
from rockbuild.model.toolchains import read_data
from rockbuild.planner.action import Action

_OVERFLOW = re.compile(r"relocation truncated to fit|relocation \w+ out of range|(relocation|offset) overflow")
_WARNING_AS_ERROR = re.compile(r"\[-Werror[,=\]]")
# Each group's name is the kind of thing that is missing.
_MISSING = [
    r"find_package for module (?P<package>\S+) called with REQUIRED",
    r'provided by "(?P<package>[^"]+)"',
    r"Could NOT find (?P<package>\S+)",
    r"""(?:Dependency|library) ["'](?P<package>[\w.+-]+)["'] not found""",
    r"Package '(?P<package>\S+)', required",
    r"cannot find -l(?P<package>[\w+-]+)",
    r"fatal error: '?(?P<header>[\w./+-]+)(?:' file not found|: No such file)",
    r"No module named '(?P<module>\w+)",
    r"""Program ["'](?P<program>[\w.+-]+)["'] not found""",
    r"(?P<program>[\w.+-]+): (?:command )?not found",
    r"make\S*: (?P<program>[\w.+-]+): No such file",
]


def explain(diagnosis: Diagnosis, builder: Builder, action: Action, phase: str, *, can_resume: bool) -> RockbuildError:
    """Return the error for a command that failed in `phase`, with the reason and hint that its output suggests.

    `can_resume` says whether the build system can go on from what the failure left.
    """
    details = diagnosis.excerpt()
    text = " ".join(" ".join(details).split())  # CMake wraps its messages, so a pattern may span lines.
    reason, hint = _reason_and_hint(diagnosis, builder, action, text, can_resume=can_resume)
    return RockbuildError(reason, f"{action.component} failed to {phase}", hint=hint, details=details)


def _reason_and_hint(
    diagnosis: Diagnosis, builder: Builder, action: Action, text: str, *, can_resume: bool
) -> tuple[str, str]:
    """Return the reason and hint of the first known cause that fits. `text` is the excerpt, as one line."""
    name = action.component
    if "No space left on device" in text:
        return (
            "disk-full",
            "free some disk space, or put --build-dir or --cache-dir on another disk; finished work is kept",
        )
    if diagnosis.killed:
        return (
            "memory",
            "a compiler or linker was killed even when run alone, most likely for lack of memory; add memory or swap",
        )
    if _OVERFLOW.search(text):
        return (
            "build",
            "the file is too large to link; device code grows with each target, so build for fewer --targets",
        )
    if diagnosis.downloads:
        return "network", download_hint(name, text)
    for pattern in _MISSING:
        if match := re.search(pattern, text):
            return _explain_missing(builder, action, str(match.lastgroup), match[1])
    if _WARNING_AS_ERROR.search(text):
        flags = shlex.quote(shlex.join([*action.build.flags, "-w"]))
        return (
            "build",
            f"the project treats warnings as errors; to turn its warnings off, add --set {name}.build.flags={flags}",
        )
    rerun = "a rerun keeps what was compiled" if can_resume else "a rerun starts from an empty build folder"
    shell = (Subcommand(f"shell {name}"), " enters its build environment")
    if action.checkout:
        return "build", Hint(f"edit the source in {action.checkout}, and build again; {rerun}. ", *shell)
    copy = "The source in the build folder is a copy: to edit it, use "
    return "build", Hint(*shell, f"; {rerun}. {copy}", Subcommand(f"develop {name}"))


def download_hint(name: str, text: str) -> str:
    """Return a hint on how to pin what the component `name` tried to download, with the URL if `text` gives it."""
    wanted = re.search(r"FetchContent wants ([\w.+-]+) from (http[^\s`;]+\.(?:tar\.\w+|tgz|zip))\b", text)
    folder, url = wanted.groups() if wanted else ("NAME", "URL")
    return Hint(
        "a build has no network; pin the download in your manifest with ",
        Subcommand(f"pin {name} {shlex.quote(url)} --into {folder}"),
        ", and point the project at it, as with ",
        f"--set '{name}.FETCHCONTENT_SOURCE_DIR_{folder.upper()}={{source}}/{folder}'",
    )


def _explain_missing(builder: Builder, action: Action, kind: str, thing: str) -> tuple[str, str]:
    """Return the reason and hint for a package, header, module or program that a build did not find.

    The hint never asks for what the recipe already has.
    """
    name = action.component
    stem = re.split(r"[/.]", thing)[0] if kind == "header" else thing
    provider = _provider(builder, stem)
    package = _debian_package(builder, kind, thing)
    if provider and provider not in (name, *action.dependencies):
        return "undeclared-dependency", f'add "{provider}" to `depends` in the recipe of {name}, if it is not there'
    packages = builder.isolation.provided_packages(action.system_packages)
    if provider:
        given = [provider]
    else:
        given = [each for each in packages if each == package or fold_name(stem) in fold_name(each)]
    if given:
        return "build", Hint(
            f"{name} is given {' and '.join(given)}, but did not find {thing} there; ",
            Subcommand(f"shell {name}"),
            " shows what it sees, and an option may have to tell it where to look",
        )
    advice = builder.isolation.how_to_provide(name, package)
    alternative = "" if package else ", or add the component that has it to `depends` in the recipe"
    return "build", f"the {kind} {thing} is not available to the build; {advice}{alternative}"


def _provider(builder: Builder, package: str) -> str | None:
    """Return the component that provides a CMake package of this name, or that has the name itself."""
    for name, component in builder.release.components.items():
        if fold_name(package) in map(fold_name, component.recipe.cmake_packages):
            return name
    return builder.release.lookup(package)


def _debian_package(builder: Builder, kind: str, thing: str) -> str | None:
    """Return the Debian package that is likely to hold a missing thing.

    host-tools.toml is asked first. A guess from Debian's habits of naming counts only if the package lock has it.
    """
    for name, row in read_data("host-tools.toml")["packages"].items():
        if row.get(kind) == thing:
            return str(name)
    stem = re.split(r"[/.]", thing.lower())[0].removeprefix("lib")
    if kind == "module":
        guesses = [f"python3-{stem}"]
    elif kind == "program":
        guesses = [thing]
    else:
        guesses = [f"lib{stem}-dev", f"{stem}1g-dev", stem]
    return next((each for each in guesses if each in builder.roots.lock.packages), None)
