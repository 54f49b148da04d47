"""The host's compilers, headers and libraries, which stand for the build root under --host."""

import glob
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator

from rockbuild.model.toolchains import read_data
from rockbuild.store.signatures import walk


def library_folders() -> list[str]:
    folders = (os.path.realpath(folder) for folder in read_data("host-tools.toml")["library-folders"])
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]


def include_folders() -> list[str]:
    return [folder for folder in read_data("host-tools.toml")["include-folders"] if os.path.isdir(folder)]


def _host_files(search_path: str) -> Iterator[tuple[str, os.stat_result]]:
    data = read_data("host-tools.toml")
    prefixes = {"/usr"}
    for name in data["fingerprint-programs"]:
        if found := shutil.which(name, path=search_path):
            program = os.path.realpath(found)
            prefixes.add(os.path.dirname(os.path.dirname(program)))
            yield program, os.stat(program)
    nested = [
        found for p in prefixes for each in data["compiler-folders"] for found in glob.glob(f"{glob.escape(p)}/{each}")
    ]
    for folder in include_folders() + nested:
        yield from ((f"{folder}/{path}", status) for path, status in walk(folder, unreadable_ok=True))
    for folder in library_folders():
        yield from ((entry.path, entry.stat(follow_symlinks=False)) for entry in os.scandir(folder))


def fingerprint(search_path: str) -> str:
    """From names, sizes and times: hashing the gigabytes themselves would cost more than most builds save."""
    lines = sorted(
        f"{path} {status.st_size} {status.st_mtime_ns}"
        for path, status in _host_files(search_path)
        if not stat.S_ISDIR(status.st_mode)
    )
    return hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()
