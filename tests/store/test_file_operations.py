"""File operations leave the old or the new, and never remove what is not ours."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from unittest import mock

import pytest
from pydantic import BaseModel, Field
from support.stack import write
from support.storing import reason_of, texts_in, unprivileged

from rockbuild.store import files
from rockbuild.store.records import load_record, save_record


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "new/folder" / ("n" * 255)
    files.write_atomically(path, b"old")
    for written in (False, True):
        with pytest.raises(KeyError), files.replacing(path) as temporary:
            if written:
                temporary.write_text("half")
            raise KeyError
    assert texts_in(path.parent) == {path.name: "old"}


def test_equal_documents_have_equal_bytes(tmp_path):
    files.write_json(tmp_path / "file", {"b": 1, "a": 2})
    assert (tmp_path / "file").read_text() == '{"a": 2, "b": 1}\n'
    assert files.read_json(tmp_path / "file") == {"a": 2, "b": 1}


@pytest.mark.parametrize("content", [b"", b'{"a":', b"[1]", b"\xff"])
def test_a_damaged_or_absent_record_is_empty(tmp_path, content):
    path = write(tmp_path / "file", content)
    assert files.read_json(path) == files.read_json(path / "below") == files.read_json(tmp_path / "absent") == {}


class Inner(BaseModel):
    long_name: int = Field(alias="long-name")


@dataclass
class Record:
    format: Literal[1] = 1
    inner: Inner | None = None


def test_a_typed_record_reads_back_unless_it_is_of_another_format(tmp_path):
    record = Record(inner=Inner(**{"long-name": 3}))
    save_record(tmp_path / "file", record)
    assert load_record(Record, tmp_path / "file") == record
    assert load_record(Record, write(tmp_path / "file", '{"format": 2}')) is None
    assert load_record(Record, tmp_path / "absent") is None


def test_removal_passes_read_only_folders_and_follows_no_link(tmp_path):
    write(tmp_path / "theirs/file", "theirs").parent.chmod(0o555)
    write(tmp_path / "ours/a/b/file", "")
    write(tmp_path / "file", "")
    for link, target in {"ours/a/link": "../../theirs", "link": "theirs", "dangling": "absent"}.items():
        (tmp_path / link).symlink_to(target)
    with unprivileged(tmp_path):
        for folder in ("ours/a/b", "ours/a", "ours"):
            os.chmod(folder, 0o500)
        for name in ("ours", "link", "dangling", "file", "absent"):
            files.remove_tree(Path(name))
    assert texts_in(tmp_path) == {"theirs/file": "theirs"} and (tmp_path / "theirs").stat().st_mode & 0o777 == 0o555


def test_a_folder_is_made_empty(tmp_path):
    write(files.empty_folder(tmp_path / "a/b") / "file", "")
    assert not list(files.empty_folder(tmp_path / "a/b").iterdir())


@pytest.mark.parametrize(
    ("held", "reason"),
    [
        ({}, None),
        ({".CACHEDIR.TAG.half-written": ""}, None),
        ({"mine": ""}, "foreign-folder"),
        ({"CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}, "foreign-folder"),
        ({"CACHEDIR.TAG": "of another program"}, "foreign-folder"),
    ],
)
def test_only_an_empty_folder_is_claimed(tmp_path, held, reason):
    folder = tmp_path / "a/b"
    for name, text in held.items():
        write(folder / name, text)
    for _ in range(2):
        assert reason_of(files.claim_folder, folder, "--option") == reason and files.is_ours(folder) == (not reason)
        write(folder / "later", "")


def test_a_copy_is_whole_and_overwrites_nothing(tmp_path):
    source, copy = write(tmp_path / "source", "text" * 50_000), tmp_path / "copy"
    files.copy_file(source, copy, 0o751)
    assert copy.read_text() == source.read_text() and copy.stat().st_mode & 0o777 == 0o751
    with pytest.raises(FileExistsError):
        files.copy_file(source, copy, 0o644)


def test_a_link_is_given_up_only_where_links_cannot_be_made(tmp_path):
    source = write(tmp_path / "source", "")
    assert files.try_link(source, tmp_path / "link") and source.samefile(tmp_path / "link")
    with pytest.raises(FileExistsError):
        files.try_link(source, tmp_path / "link")
    with mock.patch("os.link", side_effect=OSError(errno.EXDEV, "another disk")):
        assert not files.try_link(source, tmp_path / "far")


@pytest.mark.parametrize("kernel", ["exchanges", "refuses", "lacks the call"])
def test_a_swap_leaves_the_old_folder_at_the_staged_name(tmp_path, monkeypatch, kernel):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "staged/file", "old")
    files.swap_into_place(Path("staged"), Path("final"))
    write(tmp_path / "staged/file", "new")
    if kernel == "exchanges":
        monkeypatch.setattr(Path, "rename", lambda *paths: pytest.fail("for a moment there is no tree"))
    else:
        write(tmp_path / "staged.old/file", "left by a kill")
        library = mock.Mock(**{"renameat2.return_value": -1}) if kernel == "refuses" else object()
        monkeypatch.setattr("ctypes.CDLL", lambda name: library)
    files.swap_into_place(Path("staged"), Path("final"))
    assert texts_in(tmp_path) == {"final/file": "new", "staged/file": "old"}


def test_a_walk_follows_no_link_and_enters_nothing_skipped(tmp_path):
    write(tmp_path / "a/b/file", "")
    write(tmp_path / "skipped/file", "")
    (tmp_path / "link").symlink_to("a")
    found = dict(files.walk(str(tmp_path), "skipped".__eq__))
    assert [path for path in found if path != "link"] == ["a", "a/b", "a/b/file"]
    assert found["link"].st_ino == (tmp_path / "link").lstat().st_ino


@pytest.mark.parametrize("mode", [0o300, 0o600])
def test_an_unreadable_folder_stops_a_walk_unless_that_is_allowed(tmp_path, mode):
    for name in "abc":
        write(tmp_path / name / "file", "")
    with unprivileged(tmp_path):
        for name in "abc":
            os.chmod(name, mode)
            assert {path for path, _ in files.walk(".", unreadable_ok=True)} == {
                *"abc",
                *(f"{other}/file" for other in "abc" if other != name),
            }
            with pytest.raises(PermissionError):
                list(files.walk("."))
            os.chmod(name, 0o700)
