"""Find the programs of a developer's earlier builds that may have used a changed path of the source."""

import itertools
import os
import posixpath
import stat
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from rockbuild.builder.reads import LISTING, MODIFIED, READ, RENAMED, UNTRACED, Use, looks_in, uses_in
from rockbuild.builder.work_dir import WorkDir
from rockbuild.store.files import walk
from rockbuild.store.tree import Entry, Tree, all_folders, folders_of


class Readers(NamedTuple):
    """The readers that may find something else in an edited source. Each comes with one of the changed paths."""

    by_name: dict[str, str]  # These read a changed file, or looked for it.
    by_listing: dict[str, str]  # These listed a folder in which a name came or went.


def changed_paths(before: Tree, after: Tree) -> list[str]:
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def readers_of_changes(
    work_dir: WorkDir, source: str, uses: Sequence[Use], before: Tree, after: Tree, *, exempt: Collection[str] = ()
) -> Readers:
    """Return the readers that may find something else in the source `after`, except those that are `exempt`.

    `source` is the path under which the recorded `uses` have the source folder. The content of a file matters to those
    that read it. Whether it is there, and its type and size, matter also to those that looked for it. A name that comes
    or goes matters to those that listed its folder.
    """
    changed = changed_paths(before, after)
    uses = [use for use in uses if use.reader not in exempt]
    edited = {f"{source}/{path}": path for path in changed}
    reads = [use for use in uses if use.kind == READ and use.path in edited]
    readers = {use.reader: edited[use.path] for use in reads}
    read = {edited[use.path] for use in reads}
    reshaped, resized = _with_new_status(changed, read, before, after)
    found = Readers({}, {})
    if reshaped or resized:
        tops = _outermost(reshaped, all_folders(before) & all_folders(after))
        folders = {posixpath.dirname(f"{source}/{top}"): top for top in tops}
        names = _with_links(work_dir, {posixpath.basename(path): path for path in [*tops, *resized]})
        looks = (use for use in looks_in(work_dir.reads) if use.reader not in exempt)
        found = _lookers(itertools.chain(uses, looks), folders, names)
    return Readers(dict.fromkeys(_untraced(uses), changed[0]) | found.by_name | readers, found.by_listing)


def is_any_change_used(work_dir: WorkDir, sources: Iterable[str], before: Tree, after: Tree) -> bool:
    """Return whether any program of a build, its install too, may find something else in the source `after`.

    `sources` are the paths under which the recorded uses have the source folder, and any copy of it.
    """
    uses = uses_in(work_dir.reads)
    # What was linked to or renamed may have been used under another name.
    moved = {use.path for use in uses if use.kind in (MODIFIED, RENAMED)}
    changed = changed_paths(before, after)
    with_folders = {*changed, *folders_of(changed)}
    for source in sources:
        if any(f"{source}/{path}" in moved for path in with_folders):
            return True
        readers = readers_of_changes(work_dir, source, uses, before, after)
        if readers.by_name or readers.by_listing:
            return True
    return False


def _with_new_status(changed: list[str], read: set[str], before: Tree, after: Tree) -> tuple[list[str], list[str]]:
    """Return the paths that came, went or changed their type, and those that were not `read` and have a new size."""
    reshaped = [path for path in changed if not _is_same_kind_of_file(before.get(path), after.get(path))]
    unread = set(changed) - read - set(reshaped)
    return reshaped, [path for path in sorted(unread) if before[path].size != after[path].size]


def _untraced(uses: Sequence[Use]) -> set[str]:
    """Return the readers that ran a program whose uses could not be recorded."""
    return {use.reader for use in uses if use.kind == UNTRACED}


def _is_same_kind_of_file(old: Entry | None, new: Entry | None) -> bool:
    return old is not None and new is not None and old.is_file and old.kind == new.kind


def _outermost(paths: list[str], lasting_folders: set[str]) -> list[str]:
    """Return, for each path, the outermost folder that came or went with it, or else the path itself."""
    tops = []
    for path in paths:
        top = path
        while (parent := posixpath.dirname(top)) and parent not in lasting_folders:
            top = parent
        tops.append(top)
    return tops


def _with_links(work_dir: WorkDir, names: dict[str, str]) -> dict[str, str]:
    """Add the names of the links that may lead through one of these names. Each name maps to a changed path."""
    links = []
    for top in (work_dir.source, work_dir.build):
        for path, status in walk(str(top)):
            if stat.S_ISLNK(status.st_mode):
                links.append((posixpath.basename(path), os.readlink(top / path).split("/")))
    while found := {
        link: names[part] for link, parts in links for part in parts if part in names and link not in names
    }:
        names = names | found
    return names


def _lookers(uses: Iterable[Use], folders: dict[str, str], names: dict[str, str]) -> Readers:
    """Return each reader that listed one of the `folders`, or used a path that has one of the `names` in it.

    A path that was not found has no real form, and may lead through links or "..". So only its names can be compared.
    """
    readers = Readers({}, {})
    for use in uses:
        if matched := names.keys() & use.path.split("/"):
            readers.by_name[use.reader] = names[min(matched)]
        elif use.kind == LISTING and use.path in folders:
            readers.by_listing[use.reader] = folders[use.path]
    return readers
