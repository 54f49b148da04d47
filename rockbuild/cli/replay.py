"""Repeat the answer "nothing to do" before the program is imported, since importing takes longer than finding out.

A build that found nothing to do records what it printed. That answer holds for the same arguments, working folder and
environment, as long as no file that it rests on has changed its status.
"""

import hashlib
import marshal
import os
import sys

from rockbuild.store.file_status import signature

# The key is a path, and whether a link there is followed. The value is None if the file is absent.
Statuses = dict[tuple[str, bool], list[int] | None]


def _words() -> list[str]:
    """Return the program's arguments, with each `--option=value` split in two."""
    return [part for word in sys.argv[1:] for part in word.split("=", 1)]


def answer_path() -> str:
    """Return the file in the build folder that holds the recorded answer.

    The build folder is a guess, since the options are not parsed. A wrong guess finds no answer to this request.
    """
    words = _words()
    if "--build-dir" in words[:-1]:
        folder = words[words.index("--build-dir") + 1]
    else:
        folder = os.environ.get("ROCKBUILD_BUILD_DIR") or "build"
    return os.path.join(os.path.realpath(folder), ".rockbuild/answer")


def _request_digest() -> bytes:
    """Return a digest of everything about this process that could change the answer."""
    variables = sorted((name, value) for name, value in os.environ.items() if name not in ("_", "OLDPWD"))
    # Any of these may be a path through a link, which may lead elsewhere by now.
    paths = [*_words(), *(value for name, value in variables if name.startswith("ROCKBUILD_")), "build"]
    real_paths = [os.path.realpath(os.path.expanduser(path)) for path in paths]
    widths = [os.get_terminal_size(stream).columns if os.isatty(stream) else None for stream in (1, 2)]
    request = (__file__, sys.version, os.getuid(), os.getcwd(), sys.argv[1:], variables, real_paths, widths)
    return hashlib.sha256(ascii(request).encode()).digest()


def _status(path: str, follow: bool) -> list[int] | None:
    try:
        return signature(os.stat(path, follow_symlinks=follow))
    except OSError:
        return None


def encode_answer(statuses: Statuses, transcript: list[tuple[int, bytes]]) -> bytes:
    """Return the content of the answer's file. The transcript pairs file descriptors with what was written to them."""
    return _request_digest() + marshal.dumps((statuses, transcript))


def repeat_answer() -> bool:
    """Print the recorded answer if it still holds, and return whether it did."""
    try:
        with open(answer_path(), "rb") as stream:
            digest = _request_digest()
            if stream.read(len(digest)) != digest:
                return False
            statuses, transcript = marshal.loads(stream.read())
        if any(_status(path, follow) != status for (path, follow), status in statuses.items()):
            return False
        for descriptor, text in transcript:
            with open(descriptor, "wb", closefd=False) as output:
                output.write(text)
    except (OSError, EOFError, ValueError, TypeError):
        return False
    return True
