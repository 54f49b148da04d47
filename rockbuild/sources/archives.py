"""Reading tar, zip and deb archives straight into the store. No path in an archive ever reaches the disk."""

import bz2
import gzip
import io
import lzma
import os
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.units import GIB
from rockbuild.basics.zstd import zstd
from rockbuild.store.store import Store
from rockbuild.store.tree import FOLDER, Entry, Tree, normalised

MAX_UNPACKED = 512 * GIB
MAX_ENTRIES = 5_000_000
_DEB_MAGIC = b"!<arch>\n"
_AR_HEADER = 60
_ZIP_FROM_WINDOWS = 0
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"BZh": bz2.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, zstd.ZstdError, EOFError)


class _Member(NamedTuple):
    path: str
    entry: Entry | None = None  # for links and folders
    same_as: str | None = None  # for hard links
    size: int = 0
    executable: bool = False
    stream: IO[bytes] | None = None


class _StrictInfo(tarfile.TarInfo):
    """tarfile takes a cut or damaged header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(error) from None


def is_deb(path: Path) -> bool:
    with path.open("rb") as stream:
        return _peek(stream) == _DEB_MAGIC


def unpack(
    store: Store, path: Path, name: str, check_cancelled: Callable[[], None], parts: Collection[str] = ()
) -> Tree:
    """With `parts`, which may lie in a top folder, a file outside them leaves only its folder."""
    starts = tuple(part + "/" for part in parts)
    tree: Tree = {}
    total = 0
    try:
        with path.open("rb") as raw:
            for count, member in enumerate(_members(raw), 1):
                check_cancelled()
                total += member.size
                if total > MAX_UNPACKED or count > MAX_ENTRIES:
                    message = f"{name} unpacks to over {MAX_UNPACKED // GIB} GiB or {MAX_ENTRIES:,} files"
                    raise RockbuildError("too-large", message, hint="check that this is the archive you meant")
                inner = _clean(member.path)
                if starts and not member.entry and not _is_wanted(inner, starts):
                    tree.setdefault(inner.rpartition("/")[0], FOLDER)
                elif starts and member.same_as and _clean(member.same_as) not in tree:
                    return unpack(store, path, name, check_cancelled)
                elif inner:
                    tree[inner] = _entry(store, member, tree, name)
    except (*_DAMAGE, ValueError, NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # gzip and bzip2 report damage without one
            raise
        hint = "rockbuild reads tar (plain, gzip, xz, bzip2, zstd), zip and deb"
        raise RockbuildError("bad-archive", f"cannot unpack {name}: {error}", hint=hint) from None
    return normalised(tree, name)


def postinst_script(path: Path) -> str:
    """Of a deb that has been unpacked. It is empty if there is none."""
    with path.open("rb") as raw:
        size = _seek_deb_member(raw, "control.tar")
        with tempfile.TemporaryFile() as control:  # a decompressor would read on into the next member
            control.write(raw.read(size))
            control.seek(0)
            scripts = (each.stream for each in _tar_members(control) if _clean(each.path) == "postinst")
            return next((stream.read().decode(errors="replace") for stream in scripts if stream), "")


def without_top_folder(tree: Tree) -> Tree:
    tops = {path.partition("/")[0] for path in tree}
    if len(tops) != 1 or tops & tree.keys():
        return tree
    return {path.partition("/")[2]: entry for path, entry in tree.items()}


def _is_wanted(path: str, starts: tuple[str, ...]) -> bool:
    """The first two levels tell whether there is a top folder."""
    return path.count("/") < 2 or any((each + "/").startswith(starts) for each in (path, path.partition("/")[2]))


def _clean(path: str) -> str:
    inner = "/".join(part for part in path.split("/") if part not in ("", "."))
    return "/" + inner if path.startswith("/") and inner else inner  # normalised() refuses an absolute one


def _entry(store: Store, member: _Member, earlier: Tree, name: str) -> Entry:
    if member.stream:
        return store.add_stream(member.stream.read, executable=member.executable)
    entry = member.entry or earlier.get(_clean(member.same_as or ""))
    if entry is None or (entry.kind == "link" and (not entry.content or "\0" in entry.content)):
        message = f'{name} holds "{member.path}", a link to something that is not in the archive'
        raise RockbuildError("unsafe-path", message, hint="check where this archive came from")
    return entry


def _members(raw: IO[bytes]) -> Iterator[_Member]:
    if _peek(raw) == _DEB_MAGIC:
        _seek_deb_member(raw, "data.tar")
    return _zip_members(raw) if _peek(raw).startswith(b"PK") else _tar_members(raw)


def _peek(raw: IO[bytes]) -> bytes:
    return os.pread(raw.fileno(), len(_DEB_MAGIC), raw.tell())


def _tar_members(raw: IO[bytes]) -> Iterator[_Member]:
    start = _peek(raw)
    stream = next((decompress(raw) for magic, decompress in _DECOMPRESSORS.items() if start.startswith(magic)), raw)
    with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8", tarinfo=_StrictInfo) as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every header in memory
            if info.isfile():
                executable = bool(info.mode & stat.S_IXUSR)
                yield _Member(info.name, size=info.size, executable=executable, stream=archive.extractfile(info))
            elif info.issym():
                yield _Member(info.name, Entry("link", info.linkname))
            elif info.islnk():
                yield _Member(info.name, same_as=info.linkname)
            elif info.isdir():
                yield _Member(info.name, FOLDER)


def _zip_members(raw: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(raw) as archive:
        for info in archive.infolist():
            mode = info.external_attr >> 16
            if info.flag_bits & 1:
                raise ValueError("it is encrypted")
            if info.filename.startswith("__MACOSX/"):  # what Finder adds beside the top folder
                continue
            # Some Windows tools write their own separator, which no name there can hold.
            path = info.filename.replace("\\", "/") if info.create_system == _ZIP_FROM_WINDOWS else info.filename
            if path.endswith("/"):
                yield _Member(path, FOLDER)
                continue
            with archive.open(info) as stream:
                if stat.S_ISLNK(mode):
                    yield _Member(path, Entry("link", stream.read(4096).decode()))
                else:
                    yield _Member(path, size=info.file_size, executable=bool(mode & 0o100), stream=stream)


def _seek_deb_member(raw: IO[bytes], name: str) -> int:
    """Returns its size. A deb is an ar archive; its last member is only read forwards, and marks its own end."""
    raw.seek(len(_DEB_MAGIC))
    while len(header := raw.read(_AR_HEADER)) == _AR_HEADER:
        size = abs(int(header[48:58]))
        if header.startswith(name.encode()):
            return size
        raw.seek(size + size % 2, io.SEEK_CUR)
    raise ValueError(f"it has no {name}")
