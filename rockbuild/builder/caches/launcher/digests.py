"""Digests of data, of files, and of programs with their libraries, and where those programs are found."""

import contextlib
import hashlib
import os
import re

_CHUNK = 1 << 16


def find_program(name: str) -> str | None:
    """Return the path of a program, as `shutil.which` does."""
    if "/" in name:
        return name if os.path.isfile(name) and os.access(name, os.X_OK) else None
    import shutil

    return shutil.which(name)


def temporary_folder() -> str:
    """Return the folder for temporary files, as `tempfile.gettempdir` does."""
    folder = os.environ.get("TMPDIR", "")
    if os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK):
        return os.path.abspath(folder)
    import tempfile

    return tempfile.gettempdir()


def digest(data: object) -> str:
    """Return the SHA-256 of bytes, or of the way in which Python writes any other value."""
    return hashlib.sha256(data if isinstance(data, bytes) else ascii(data).encode()).hexdigest()


def file_digest(path: str) -> str:
    """Return a digest of a file's content and its real path, since a compiler tells files apart by that path."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        total = hashlib.sha256(os.readlink(b"/proc/self/fd/%d" % descriptor) + b"\0")
        while chunk := os.read(descriptor, _CHUNK):
            total.update(chunk)
        return total.hexdigest()
    finally:
        os.close(descriptor)


def program_digest(name: str) -> str | None:
    """Return a digest of a program and its shared libraries, or None for a script, which may run anything.

    A compiler is large, so the first compile of a build leaves the digest for the others, as the target of a link.
    """
    path = os.path.realpath(find_program(name) or name)
    status = os.stat(path)
    note = f"{temporary_folder()}/program-{digest([path, status.st_ino, status.st_mtime_ns, status.st_size])}"
    with contextlib.suppress(OSError):
        return os.readlink(note)
    with open(path, "rb") as stream:
        if stream.read(4) != b"\x7fELF":
            return None
    import subprocess

    tracing = os.environ | {"LD_TRACE_LOADED_OBJECTS": "1"}  # The loader then lists the libraries, as for ldd.
    listing = subprocess.run([path, "--version"], env=tracing, capture_output=True, check=False).stdout
    libraries = re.findall(r"=> (/.*) \(0x", os.fsdecode(listing))
    found = digest([file_digest(each) for each in (path, *libraries)])
    with contextlib.suppress(OSError):
        os.symlink(found, note)
    return found
