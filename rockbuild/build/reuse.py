"""Deciding whether a work folder can go on, and making it as if nothing but finished, current jobs had run in it."""

import os

from rockbuild.build import leftovers
from rockbuild.build.context import Context
from rockbuild.build.room import fixed_path
from rockbuild.build.workspace import Workspace
from rockbuild.store import folders
from rockbuild.store.tree import Tree


def build_folder(context: Context, workspace: Workspace) -> leftovers.BuildFolder:
    listing = context.supervisor.run([context.tools.ninja, "-t", "targets", "all"], cwd=workspace.build, env={})
    rules = leftovers.parse_rules("" if listing.code else listing.output)
    return leftovers.BuildFolder(workspace.build, rules, workspace.configured_paths(), workspace.state.configured_ns)


def drop_unfinished(context: Context, workspace: Workspace) -> bool:
    """False if that is not possible."""
    return build_folder(context, workspace).drop_unfinished(workspace.unsure_from_ns(), workspace.earlier_log())


def obstacle(context: Context, workspace: Workspace, source: Tree, mounted: Tree, *, developed: bool) -> str | None:
    """Why a folder that was made for this configuration cannot go on. Without a reason, it is ready."""
    state, before = workspace.state, workspace.recorded_source()
    if before is None or not workspace.source.is_dir() or not (workspace.build / "build.ninja").exists():
        return "its work folder is incomplete"
    host_files = {} if context.sandboxed else workspace.host_files()
    if changed := [
        path for path, digest in host_files.items() if not digest == state.host_files.get(path, digest) != ""
    ]:
        return f"{changed[0]} has changed"
    if (
        workspace.was_touched()
        or not folders.matches(context.store, mounted, workspace.prefix, by_content=not developed)
        or not (developed or folders.scan(context.store, workspace.source, keep=False) == before)
    ):
        return "files in its work folder were changed"
    if not drop_unfinished(context, workspace):
        return "an unfinished job changed what configuring had made"
    return None if before == source else _take_edits(context, workspace, before, source)


def _take_edits(context: Context, workspace: Workspace, before: Tree, after: Tree) -> str | None:
    """Only a compile is known to leave nothing behind but its object, so only edits for compiles are taken."""
    edited = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
    for path in edited:
        # A new file may match a glob or hide a header, and one that is linked to is read under another name.
        is_plain = path in before and path in after and before[path].kind == after[path].kind != "link"
        if not is_plain or (workspace.source / path).stat().st_nlink > 1:
            return f"{path} was added, removed or relinked"
    source, build = (
        fixed_path(name) if context.sandboxed else os.path.realpath(workspace.folder / name)
        for name in ("source", "build")
    )
    readers = [each.removeprefix(build + "/") for each in workspace.reads.readers_of([f"{source}/{p}" for p in edited])]
    if not all(map(build_folder(context, workspace).is_object, readers)):
        return f"CMake, a generator or the linker read {edited[0] if len(edited) == 1 else 'an edited file'}"
    for output in readers:  # its depfile need not name all that it read
        (workspace.build / output).unlink(missing_ok=True)
    workspace.update_source(before, after)
    return None
