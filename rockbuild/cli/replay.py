"""Saying "nothing to do" again before anything is imported, which takes longer than finding out.

The answer of the stamp holds for the same words, folder and variables, while no status that it rests on has moved.
"""

import hashlib
import marshal
import os
import sys

from rockbuild.store.file_status import signature

Statuses = dict[tuple[str, bool], list[int] | None]  # by path, and whether a link is followed


def _words() -> list[str]:
    return [part for word in sys.argv[1:] for part in word.split("=", 1)]


def place() -> str:
    """A guess, since the options are not parsed. A wrong one finds no answer to this request."""
    words = _words()
    given = words[words.index("--build-dir") + 1 :] if "--build-dir" in words else []
    folder = given[0] if given else os.environ.get("ROCKBUILD_BUILD_DIR") or "build"
    return os.path.join(os.path.realpath(folder), ".rockbuild/answer")


def _request() -> bytes:
    variables = sorted(each for each in os.environ.items() if each[0] not in ("_", "OLDPWD"))
    paths = [*_words(), *(value for name, value in variables if name.startswith("ROCKBUILD_")), "build"]
    leads = [os.path.realpath(os.path.expanduser(path)) for path in paths]  # a link may lead elsewhere by now
    request = (__file__, sys.version, os.getuid(), os.getcwd(), sys.argv[1:], variables, leads, os.isatty(2))
    return hashlib.sha256(ascii(request).encode()).digest()


def _status(path: str, follow: bool) -> list[int] | None:
    try:
        return signature(os.stat(path, follow_symlinks=follow))
    except OSError:
        return None


def recording(statuses: Statuses, said: list[tuple[int, bytes]]) -> bytes:
    return _request() + marshal.dumps((statuses, said))


def repeat_answer() -> bool:
    try:
        with open(place(), "rb") as stream:
            request = _request()
            if stream.read(len(request)) != request:
                return False
            statuses, said = marshal.loads(stream.read())
        if any(_status(*subject) != status for subject, status in statuses.items()):
            return False
        for descriptor, text in said:
            with open(descriptor, "wb", closefd=False) as output:
                output.write(text)
    except (OSError, EOFError, ValueError, TypeError):
        return False
    return True
