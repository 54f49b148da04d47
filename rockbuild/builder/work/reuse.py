"""Deciding whether a work folder can go on, and making it as if nothing but finished, current jobs had run in it."""

import os
import shlex

from rockbuild.builder.builder import Builder
from rockbuild.builder.isolation.room import fixed_path
from rockbuild.builder.work import leftovers
from rockbuild.builder.work.reads import ALWAYS_REDONE, is_linker
from rockbuild.builder.work.workspace import Workspace
from rockbuild.store import folders
from rockbuild.store.tree import Tree


def build_folder(builder: Builder, workspace: Workspace) -> leftovers.BuildFolder:
    listing = builder.supervisor.run([builder.tools.ninja, "-t", "targets", "all"], cwd=workspace.build, env={})
    rules = leftovers.parse_rules("" if listing.code else listing.output)
    return leftovers.BuildFolder(workspace.build, rules, workspace.configured_paths(), workspace.state.configured_ns)


def drop_unfinished(builder: Builder, workspace: Workspace) -> bool:
    """False if that is not possible."""
    return build_folder(builder, workspace).drop_unfinished(workspace.unsure_from_ns(), workspace.earlier_log())


def obstacle(builder: Builder, workspace: Workspace, source: Tree, mounted: Tree, *, developed: bool) -> str | None:
    """Why a folder that was made for this configuration cannot go on. Without a reason, it is ready."""
    before = workspace.recorded_source()
    if before is None or not workspace.source.is_dir() or not (workspace.build / "build.ninja").exists():
        return "its work folder is incomplete"
    if changed := [] if builder.sandboxed else workspace.changed_host_files():
        return f"{min(changed)} has changed, or may have"
    if (
        workspace.was_touched()
        or not folders.matches(builder.store, mounted, workspace.prefix, by_content=not developed)
        or not (developed or folders.scan(builder.store, workspace.source, keep=False) == before)
    ):
        return "files in its work folder were changed"
    if not drop_unfinished(builder, workspace):
        return "an unfinished job changed what configuring had made"
    return None if before == source else _take_edits(builder, workspace, before, source)


def _take_edits(builder: Builder, workspace: Workspace, before: Tree, after: Tree) -> str | None:
    """Only a compile is known to leave nothing behind but its object, so only edits for compiles are taken."""
    edited = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
    for path in edited:
        # A new file may match a glob or hide a header, and one that is linked to is read under another name.
        is_plain = path in before and path in after and before[path].kind == after[path].kind != "link"
        if not is_plain or (workspace.source / path).stat().st_nlink > 1:
            return f"{path} was added, removed or relinked"
    source, build = (
        fixed_path(name) if builder.sandboxed else os.path.realpath(workspace.folder / name)
        for name in ("source", "build")
    )
    uses = [use for use in workspace.reads.uses() if use.kind in "r!" and use.reader != ALWAYS_REDONE]
    paths = {f"{source}/{path}" for path in edited}
    readers = {use.reader.removeprefix(build + "/") for use in uses if use.kind == "!" or use.path in paths}
    folder, read = build_folder(builder, workspace), {use.path for use in uses}
    resized = [path for path in edited if f"{source}/{path}" not in read and before[path].size != after[path].size]
    if resized or not all(map(folder.is_object, readers)):
        return f"CMake, a generator or the linker may depend on {edited[0] if len(edited) == 1 else 'an edited file'}"

    # A generator that runs or reads what is compiled anew may not be run again, or may build on its old files.
    by_others = (use for use in uses if not use.reader.startswith("/") and not is_linker(use.reader))
    consumed = sorted({use.path.removeprefix(build + "/") for use in by_others} & folder.rules.keys())
    if readers & _inputs_of(builder, workspace, consumed) and not folder.keep_only_objects((), workspace.now()):
        return "a generator changed what configuring had made"
    for output in readers:  # its depfile need not name all that it read
        (workspace.build / output).unlink(missing_ok=True)
    workspace.update_source(before, after)
    return None


def _inputs_of(builder: Builder, workspace: Workspace, outputs: list[str]) -> set[str]:
    """With the outputs themselves."""
    if not outputs:
        return set()
    command = [str(builder.tools.ninja), "-t", "inputs", "--", *outputs]
    listing = builder.supervisor.run(command, cwd=workspace.build, env={})
    return {*outputs, *(build_folder(builder, workspace).rules if listing.code else shlex.split(listing.output))}
