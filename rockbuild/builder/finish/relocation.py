"""Making the paths in installed links, pkg-config files and CMake packages independent of where they were built."""

import os
import posixpath
import re
from functools import partial

from rockbuild.basics.errors import RockbuildError
from rockbuild.builder.finish import cmake_text
from rockbuild.builder.isolation.exec_env import ExecEnv
from rockbuild.planner.action import Action
from rockbuild.planner.steps import PREFIX
from rockbuild.store.store import Store
from rockbuild.store.tree import Tree, folders_of, with_relative_links

_OWN_FOLDER = {".pc": b"${pcfiledir}", ".cmake": cmake_text.OWN_FOLDER}
_PATH_START = rb"(?:(?<=-[IL])|(?<![\w./}-]))"
_PATH_END = rb"(?![\w.+-])"
_SYSTEM_LIBRARY = re.compile(rb"""(?<=[";:])/(?:usr/)?lib(?:64|/x86_64-linux-gnu)?/lib([\w+.-]+)\.so(?=[";>])""")


def relocated(store: Store, action: Action, exec_env: ExecEnv, installed: Tree, mounted: Tree) -> Tree:
    """Return the installed files with each path into the prefix made relative, in links, .pc and .cmake files.

    Refuse such a file if it names the step's source or build folder. `mounted` has the dependencies' files.
    """
    prefixes = [f"{exec_env.path('install')}{action.prefix}", exec_env.path("prefix"), action.prefix]
    tree = installed
    for prefix in prefixes:
        tree = with_relative_links(tree, prefix)
    in_prefix = re.compile(
        rb"%s(?P<prefix>%s)%s(?=/(?P<rest>[\w./+-]*)|)" % (_PATH_START, _any_of(prefixes), _PATH_END)
    )
    in_work_dir = re.compile(rb"(?:%s)%s" % (_any_of([exec_env.path("source"), exec_env.path("build")]), _PATH_END))
    ours = installed.keys() | mounted.keys()
    ours |= folders_of(ours) | {"."}

    def replacement(top: bytes, match: re.Match[bytes]) -> bytes:
        """Return `top` for a prefix. Under one such as /usr, a path may be the system's, and then it stays."""
        is_shared_prefix = action.prefix != PREFIX and os.fsdecode(match["prefix"]) == action.prefix
        if is_shared_prefix and posixpath.normpath(os.fsdecode(match["rest"] or b".")) not in ours:
            return match[0]
        return top

    def rewritten(path: str, own_folder: bytes, text: bytes) -> bytes:
        """Return text of the file at `path`, with each prefix replaced by the way up from `own_folder`."""
        up = posixpath.relpath("/", posixpath.dirname("/" + path))
        return in_prefix.sub(partial(replacement, own_folder + b"/" + up.encode()), text)

    for path, entry in tree.items():
        own_folder = _OWN_FOLDER.get(posixpath.splitext(path)[1])
        if own_folder is None or not entry.is_file:
            continue
        text = store.read(entry)
        lines = text.split(b"\n")
        for index, line in enumerate(lines):
            if line.lstrip().startswith(b"#"):
                continue
            if in_work_dir.search(line):
                raise _work_dir_error(action, path, index + 1, line)
            lines[index] = rewritten(path, own_folder, line)
        new_text = b"\n".join(lines)
        if path.endswith(".cmake") and in_prefix.search(text):
            # Rewriting line by line is wrong within a function, a macro or a bracket argument.
            new_text = cmake_text.with_own_folder(path, text, partial(rewritten, path)) or new_text
        tree[path] = store.add_bytes(new_text, executable=entry.kind == "executable")
    return tree


def _work_dir_error(action: Action, path: str, number: int, line: bytes) -> RockbuildError:
    return RockbuildError(
        "audit",
        f"{action.component} installs {path}, whose line {number} names a folder that exists only during the build",
        hint="patch the project to write a path relative to the installed file",
        details=[line.decode(errors="replace").strip()],
    )


def with_libraries_by_name(store: Store, tree: Tree) -> Tree:
    """Return a tree whose exported CMake targets link system libraries as -lNAME.

    A target may name a library by its path in the build root, where another system does not have it.
    """

    def by_name(line: re.Match[bytes]) -> bytes:
        return _SYSTEM_LIBRARY.sub(rb"-l\1", line[0])

    cmake_files = {}
    for path, entry in tree.items():
        if path.endswith(".cmake") and entry.is_file:
            text = re.sub(rb"INTERFACE_LINK_LIBRARIES .*", by_name, store.read(entry))
            cmake_files[path] = store.add_bytes(text, executable=entry.kind == "executable")
    return tree | cmake_files


def _any_of(paths: list[str]) -> bytes:
    """Return a regular expression that matches any of these paths."""
    return b"|".join(re.escape(os.fsencode(path)) for path in paths)
