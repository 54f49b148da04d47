"""For tests that use the store directly."""

import contextlib
import os
import time

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import RockbuildError
from rockbuild.store.store import Result, Store
from rockbuild.store.tree import FOLDER, Entry

NOBODY = 65534


def open_store(cache):
    store = Store(cache)
    store.open_for_writing()
    return store


def tree_of(store, texts):
    """None is an empty folder, "-> target" a link, and text that starts with #! an executable."""

    def entry(text):
        if text is None:
            return FOLDER
        if text.startswith("-> "):
            return Entry("link", text[3:])
        return store.add_bytes(text.encode(), executable=text.startswith("#!"))

    return {path: entry(text) for path, text in texts.items()}


def texts_in(folder):
    """What `tree_of` takes, read from a folder."""
    return {
        str(path.relative_to(folder)): (
            f"-> {os.readlink(path)}" if path.is_symlink() else path.read_text() if path.is_file() else None
        )
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file() or not any(path.iterdir())
    }


def record_result(store, name, texts, **fields):
    document = {"component": name}
    result = Result(digest_json(document), store.add_tree(tree_of(store, texts)), document, **fields)
    store.record(result)
    return result


def rewrite_unseen(path, content):
    """Leaves the file's time as it was."""
    before = os.stat(path)
    with open(path, "wb") as stream:
        stream.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def set_age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def reason_of(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except RockbuildError as error:
        return error.reason
    return None


@contextlib.contextmanager
def unprivileged(folder):
    """In `folder`, as a user whom permissions bind. Paths must be relative."""
    with contextlib.chdir(folder), contextlib.ExitStack() as undo:
        if os.getuid() == 0:
            for path in (folder, *folder.rglob("*")):
                os.lchown(path, NOBODY, NOBODY)
            os.setresuid(NOBODY, NOBODY, 0)
            undo.callback(os.setresuid, 0, 0, 0)
        yield
