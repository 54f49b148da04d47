"""`install`: copying the tree to its prefix below DESTDIR, as `make install` would."""

import os
from pathlib import Path

from rockbuild.dist.stack import STACK_PATH, VERSION_PATH, read_stack
from rockbuild.engine.packaging import shippable
from rockbuild.engine.session import holding_build_folder, opened
from rockbuild.model.digests import digest_file
from rockbuild.model.errors import RockbuildError, UsageError
from rockbuild.model.events import Listener
from rockbuild.model.settings import Settings
from rockbuild.package.product import Choices
from rockbuild.plan.plan import load_project
from rockbuild.plan.steps import PREFIX
from rockbuild.store.files import copy_file, replacing
from rockbuild.store.folders import make_folders
from rockbuild.store.store import file_mode
from rockbuild.store.tree import FOLDER, Entry, folders_of


def install(settings: Settings, destdir: Path, allow_develop: bool, listener: Listener) -> tuple[Path, int]:
    """The folder and the number of files. Nothing is removed, and only an earlier install's files are replaced."""
    read_stack(settings.dist)
    with opened(load_project(settings), listener) as context, holding_build_folder(settings, listener):
        product = shippable(context, Choices(allow_develop=allow_develop))
        top = destdir / (settings.prefix or product.stack["prefix"] or PREFIX).lstrip("/")
        if top.resolve().is_relative_to(settings.dist):
            raise UsageError("bad-path", f"{top} is inside the tree", hint="choose another --destdir")
        earlier = {*read_stack(top)["files"], STACK_PATH, VERSION_PATH} if (top / STACK_PATH).exists() else set()
        wanted = product.tree | dict.fromkeys(folders_of(product.tree), FOLDER)
        if taken := [
            str(top / path) for path in sorted(wanted) if _is_in_the_way(top / path, wanted[path], path in earlier)
        ]:
            message = f"{top} holds other files where the tree's would go"
            raise RockbuildError("exists", message, hint="choose another --destdir or --prefix", details=taken[:10])

        for folder in reversed([top, *top.parents]):
            if not folder.exists():
                folder.mkdir()
                folder.chmod(0o755)
        make_folders(product.tree, top)
        # The list of files goes first, so that an interrupted install is recognised as ours.
        for path in sorted(product.tree.keys(), key=lambda path: path != STACK_PATH):
            if (entry := product.tree[path]) != FOLDER:
                with replacing(top / path) as temporary:
                    if entry.is_file:
                        copy_file(product.path_of(path), str(temporary), file_mode(entry))
                    else:
                        temporary.symlink_to(entry.content)
                    os.utime(temporary, (product.epoch, product.epoch), follow_symlinks=False)
    return top, len(product.tree)


def _is_in_the_way(path: Path, entry: Entry, ours: bool) -> bool:
    if not os.path.lexists(path):
        return False
    if entry == FOLDER or (path.is_dir() and not path.is_symlink()):
        return not (entry == FOLDER and path.is_dir())
    return not ours and (os.readlink(path) if path.is_symlink() else digest_file(path)) != entry.content
