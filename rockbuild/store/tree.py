"""A tree is a flat map from path to content digest. Working on the map means no path can escape a folder."""

import fnmatch
import json
import posixpath
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from rockbuild.basics.digests import canonical_json, digest_bytes
from rockbuild.basics.errors import RockbuildError

TREE_FORMAT = 1
MAX_DEPTH = 200
_MAX_LINK_HOPS = 40


class Entry(NamedTuple):
    kind: Literal["file", "executable", "link", "folder"]  # only an empty folder needs an entry
    content: str = ""  # a file's digest, or a link's target
    size: int = 0

    @property
    def is_file(self) -> bool:
        return self.kind in ("file", "executable")

    @property
    def mode(self) -> int:
        return 0o755 if self.kind == "executable" else 0o644


Tree = dict[str, Entry]
FOLDER = Entry("folder")


def encode(tree: Tree) -> bytes:
    return canonical_json({"format": TREE_FORMAT, "entries": tree})


def decode(data: bytes) -> Tree:
    return {path: Entry(*fields) for path, fields in json.loads(data)["entries"].items()}


def tree_digest(tree: Tree) -> str:
    return digest_bytes(encode(tree))


def folders_of(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def all_folders(tree: Tree) -> set[str]:
    return folders_of(tree) | {path for path, entry in tree.items() if entry == FOLDER}


def normalised(tree: Tree, origin: str) -> Tree:
    """Without entries for folders that hold something. Refuses paths that lead out, directly or through a link."""
    hint = "rockbuild unpacks nothing outside a source's own folder; check where this came from"
    for path in tree:
        if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
            raise RockbuildError("unsafe-path", f'{origin} holds the unsafe path "{path}"', hint=hint)
        if path.count("/") >= MAX_DEPTH:
            message = f'{origin} nests folders over {MAX_DEPTH} deep, in "{path[:60]}..."'
            raise RockbuildError("too-large", message, hint="check where this came from")
    folders = folders_of(tree)
    for path in folders & tree.keys():
        if tree[path] != FOLDER:
            raise RockbuildError("unsafe-path", f'{origin} holds paths below the {tree[path].kind} "{path}"', hint=hint)
    return {path: entry for path, entry in tree.items() if path not in folders}


def subtree(tree: Tree, folder: str) -> Tree:
    if folder == ".":
        return tree
    start = folder + "/"
    return {path[len(start) :]: entry for path, entry in tree.items() if path.startswith(start)}


def nested(tree: Tree, folder: str) -> Tree:
    return tree if folder == "." else {f"{folder}/{path}": entry for path, entry in tree.items()}


def without(tree: Tree, patterns: Iterable[str]) -> Tree:
    """Leave out the paths that match a pattern, and all below them. A * also matches slashes."""
    unwanted = {path for each in patterns for form in (each, each + "/*") for path in fnmatch.filter(tree, form)}
    return {path: entry for path, entry in tree.items() if path not in unwanted}


def resolve(tree: Tree, path: str) -> str | None:
    """The path with every link followed inside the tree, or None if it leads out or in a circle."""
    done: list[str] = []
    pending = path.split("/")[::-1]
    hops = 0
    while pending:
        part = pending.pop()
        if part == "..":
            if not done:
                return None
            done.pop()
        elif part not in ("", "."):
            entry = tree.get("/".join([*done, part]))
            if entry is None or entry.kind != "link":
                done.append(part)
                continue
            hops += 1
            if hops > _MAX_LINK_HOPS or entry.content.startswith("/"):
                return None
            pending += entry.content.split("/")[::-1]
    return "/".join(done)


def link_to(target: str, path: str) -> Entry:
    """The relative link at `path` that leads to `target`, both counted from the tree's top."""
    return Entry("link", posixpath.relpath("/" + target, posixpath.dirname("/" + path)))


def with_relative_links(tree: Tree, prefix: str = "") -> Tree:
    """Absolute links under `prefix`, the place where the tree's top was meant to be, made relative."""
    return {
        path: link_to(entry.content[len(prefix) + 1 :], path)
        if entry.kind == "link" and (entry.content + "/").startswith(prefix + "/")
        else entry
        for path, entry in tree.items()
    }


def merge(trees: Mapping[str, Tree]) -> tuple[Tree, dict[str, str]]:
    """One tree from several, and the owner of each path. The same bytes at one path are no conflict."""
    merged: Tree = {}
    owners: dict[str, str] = {}
    for name, tree in trees.items():
        for path, entry in tree.items():
            if merged.setdefault(path, entry) != entry:
                raise _conflict(path, owners[path], name)
            owners.setdefault(path, name)
    for path in folders_of(merged) & merged.keys():
        if merged.pop(path) != FOLDER:
            raise _conflict(path, owners[path], next(owners[each] for each in owners if each.startswith(path + "/")))
        del owners[path]
    return merged, owners


def _conflict(path: str, first: str, second: str) -> RockbuildError:
    hint = "leave it out of one of them, with `remove` in the recipe's [install] table"
    return RockbuildError("file-conflict", f"{first} and {second} both install {path}, and the two differ", hint=hint)
