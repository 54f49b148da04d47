"""This module cuts a fetched tree to the shape that its pin asks for."""

from collections.abc import Mapping

from rockbuild.basics.errors import RockbuildError, suggest
from rockbuild.model.source import Source
from rockbuild.store.tree import Tree, folders_of, link_to, nested, resolve, subtree, with_relative_links, without


def reshape(tree: Tree, source: Source) -> Tree:
    """Apply a source's `subdir`, `exclude`, `layout` and `into` to a tree, in that order."""
    part = subtree(tree, source.subdir)
    if not part and source.subdir != ".":
        raise _missing_path_error(tree, source.subdir, "subdir")
    part = without(part, source.exclude)
    if source.layout:
        part = _apply_layout(part, source.layout)
    return nested(part, source.into)


def _apply_layout(tree: Tree, layout: Mapping[str, str]) -> Tree:
    """Return only the paths that `layout` names, each at its new place.

    A link follows what it points at, and is dropped if that is left out.
    """
    tree = with_relative_links(tree)
    present = folders_of(tree) | tree.keys()
    for old in layout:
        if old not in present:
            raise _missing_path_error(tree, old, "layout")
    longest_first = sorted(layout, key=len, reverse=True)

    def new_path(path: str | None) -> str | None:
        if not path or path not in present:
            return None
        for old in longest_first:
            if (path + "/").startswith(old + "/"):
                return (layout[old] + path[len(old) :]).removeprefix("./")
        return None

    links = [path for path, entry in tree.items() if entry.kind == "link"]
    moved: Tree = {}
    for path, entry in tree.items():
        place = new_path(path)
        if place and entry.kind != "link":
            moved[place] = entry
    occupied = folders_of(moved) | moved.keys()
    for path in links:
        place = new_path(path)
        if not place or place in occupied:
            continue
        if target := new_path(resolve(tree, path)):
            moved[place] = link_to(target, place)
    return moved


def _missing_path_error(tree: Tree, path: str, key: str) -> RockbuildError:
    equally_deep = [folder for folder in folders_of(tree) if folder.count("/") == path.count("/")]
    hint = suggest(path, equally_deep, "paths are relative to the archive's top folder")
    return RockbuildError("bad-source", f'the source has no "{path}", which {key} names', hint=hint)
