"""Cutting a fetched tree to the shape that a pin asks for."""

from collections.abc import Mapping

from rockbuild.basics.errors import RockbuildError, suggest
from rockbuild.model.schema import Source
from rockbuild.store.tree import Tree, folders_of, link_to, nested, resolve, subtree, with_relative_links, without


def shaped(tree: Tree, source: Source) -> Tree:
    part = subtree(tree, source.subdir)
    if not part and source.subdir != ".":
        raise _absent(tree, source.subdir, "subdir")
    part = without(part, source.exclude)
    return nested(_laid_out(part, source.layout) if source.layout else part, source.into)


def _laid_out(tree: Tree, layout: Mapping[str, str]) -> Tree:
    """Move the named paths. Links follow what they point at, and go if that is left behind."""
    tree = with_relative_links(tree)
    present = folders_of(tree) | tree.keys()
    for old in layout:
        if old not in present:
            raise _absent(tree, old, "layout")
    longest_first = sorted(layout, key=len, reverse=True)

    def new_place(path: str | None) -> str | None:
        for old in longest_first:
            if path in present and path and (path + "/").startswith(old + "/"):
                return (layout[old] + path[len(old) :]).removeprefix("./")
        return None

    moved = {place: entry for path, entry in tree.items() if entry.kind != "link" and (place := new_place(path))}
    taken = folders_of(moved) | moved.keys()
    for path, entry in tree.items():
        place = new_place(path) if entry.kind == "link" else None
        if place and place not in taken and (target := new_place(resolve(tree, path))):
            moved[place] = link_to(target, place)
    return moved


def _absent(tree: Tree, path: str, key: str) -> RockbuildError:
    nearby = [folder for folder in folders_of(tree) if folder.count("/") == path.count("/")]
    hint = suggest(path, nearby, "paths count from inside the archive's top folder")
    return RockbuildError("bad-source", f'the source has no "{path}", which {key} names', hint=hint)
