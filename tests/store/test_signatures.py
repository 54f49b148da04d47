"""A file's status stands for its content only once another write would have to change that status."""

import time
from types import SimpleNamespace
from unittest import mock

import pytest
from support.stack import sha256, write
from support.storing import rewrite_unseen

from rockbuild.store.file_status import is_settled, wait_until_settled
from rockbuild.store.host_files import host_states, path_of

MILLISECOND = 10**6
WHOLE_SECOND = 1_700_000_001 * 10**9
# When a file changed, the tick of a file system that gives such times, and a wait that would be noticed there.
CLOCKS = [
    (WHOLE_SECOND, 2000 * MILLISECOND, 3000 * MILLISECOND),
    (WHOLE_SECOND + 123_456_789, 10 * MILLISECOND, 100 * MILLISECOND),
    (WHOLE_SECOND + 500 * MILLISECOND, 10 * MILLISECOND, 100 * MILLISECOND),
]


@pytest.mark.parametrize(("changed", "tick", "long"), CLOCKS)
def test_a_status_is_trusted_only_after_the_tick_of_its_change(changed, tick, long):
    status = SimpleNamespace(st_ctime_ns=changed)
    assert [is_settled(status, changed + after) for after in (-long, 0, tick, long)] == [False, False, False, True]


@pytest.mark.parametrize(("changed", "tick", "long"), CLOCKS)
def test_the_wait_outlasts_the_tick_and_is_short_whatever_the_clock_says(changed, tick, long):
    def waited(now):
        with mock.patch("time.time_ns", return_value=now), mock.patch("time.sleep") as sleep:
            wait_until_settled(changed)
        return sleep.call_args.args[0] * 1e9

    assert tick < waited(changed) < long and waited(changed + long) == 0
    assert waited(changed - 3600 * 10**9) < 3e9


def test_a_host_file_counts_by_content_a_listing_by_names_and_the_rest_by_presence(tmp_path):
    header, folder = write(tmp_path / "include/a.h", "one"), tmp_path / "include"
    subjects = [str(header), f"{header}?", str(folder), f"{folder}/*", f"{folder}/b.h?", f"{folder}/b.h", "nul\0"]
    states = [host_states(subjects, tmp_path / "memory")]

    def changed():
        states.append(host_states(subjects, tmp_path / "memory"))
        return {subject for subject in subjects if states[-1][subject] != states[-2][subject]}

    rewrite_unseen(header, b"two")
    assert changed() == {str(header)}
    write(folder / "b.h", "")
    assert changed() == {f"{folder}/*", f"{folder}/b.h?", f"{folder}/b.h"}
    assert path_of("/*") == "/"


def test_a_settled_host_file_is_read_once_until_it_changes(tmp_path):
    first, second = (str(write(tmp_path / name, name)) for name in ("one", "two"))
    time.sleep(0.05)
    states = host_states([first], tmp_path / "memory") | host_states([second], tmp_path / "memory")
    with mock.patch("rockbuild.store.host_files.digest_file", side_effect=AssertionError):
        assert host_states([first, second], tmp_path / "memory") == states
    for content in (b"ONE", b""):
        rewrite_unseen(first, content)
        assert host_states([first], tmp_path / "memory") == {first: sha256(content)}
