"""Noticing that a job which ran again, such as an always-run target, built on what it had left the first time.

A developer's edit may change only objects and what is linked from them. So if any other file differs after a rebuild,
that rebuild may differ from a clean one.
"""

import stat
from pathlib import Path

from rockbuild.basics.digests import digest_file
from rockbuild.builder.context import BuildContext
from rockbuild.builder.systems.cmake.ninja import NinjaFolder
from rockbuild.builder.work_dir import WorkDir
from rockbuild.store.file_status import signature
from rockbuild.store.files import read_json, walk, write_json
from rockbuild.store.snapshot import entry_at
from rockbuild.store.tree import FOLDER, Tree

_BINARY_MAGIC = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n")


def update_snapshot(context: BuildContext, folder: NinjaFolder) -> str | None:
    """Write a new snapshot of a finished build, and return the first path that differs from the last one but must not.

    Only objects and linked binaries that ninja has just made again may differ. Return None if nothing else does, or
    if there was no snapshot before.
    """
    earlier = read_json(folder.snapshot)
    files = {}
    finished = folder.finished()
    remade: set[str] = set()
    for path, status in folder.files().items():
        name = f"build/{path}"
        file = folder.path / path
        was_signature, was_content = earlier.get("files", {}).get(name, (None, None))
        if signature(status) == was_signature:
            content = was_content
        elif folder.is_object(path) or (folder.is_linked(path) and _is_binary(file)):
            # These are too large to read. ninja replaces them whole, and no other job should touch them.
            content = str(status.st_mtime_ns)
            if path in finished:
                remade.add(name)
        elif stat.S_ISREG(status.st_mode):
            content = digest_file(file)
        else:
            content = entry_at(file, status).content
        files[name] = (signature(status), content)
    written = written_into_source(context.work_dir, context.inputs.source)
    files |= {f"source/{path}": ([], content) for path, content in written.items()}
    write_json(folder.snapshot, {"files": files})
    if not earlier:
        return None
    before = {(name, content) for name, (_, content) in earlier["files"].items()}
    after = {(name, content) for name, (_, content) in files.items()}
    return min((name for name, _ in before ^ after if name not in remade), default=None)


def _is_binary(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(8).startswith(_BINARY_MAGIC)


def written_into_source(work_dir: WorkDir, listing: Tree) -> dict[str, str]:
    """Return the content, as a tree's entry has it, of each file that the build added to its source or changed.

    `listing` is the tree that was put into the source folder.
    """
    recent = (path for path, status in walk(str(work_dir.source)) if status.st_ctime_ns >= work_dir.state.created_ns)
    contents = {path: entry_at(work_dir.source / path).content for path in recent}
    return {path: content for path, content in contents.items() if content != listing.get(path, FOLDER).content}
