"""What each setting accepts, and what it makes of it."""

import dataclasses
from pathlib import Path

import pytest
from support.stack import write
from support.storing import reason_of

from rockbuild.model.declaration import Trait
from rockbuild.model.settings import OPTIONS, SETTINGS, Settings, settings_with

HERE = Path("/here")
ACCEPTED = [
    *(("host", word, True) for word in (True, 1, " TRUE ", "yes", "on")),
    *(("host", word, False) for word in (False, "0", "False", "no", "off")),
    *(("jobs", value, int(value)) for value in (1, " 8 ", 4096)),
    *(("epoch", value, int(value)) for value in (0, "1700000000", 2**32 - 1)),
    *(("remote_timeout", value, float(value)) for value in (3, "0.5", 1e-05)),
    ("memory", "1.5G", 3 << 29),
    ("profile", " core ", "core"),
    ("tls", "a/../b", "/here/b"),
    ("tls", "~/b", "/home/me/b"),
    ("manifest", "rocm-7.0", "rocm-7.0"),
    *(("manifest", value, f"/here/{value}") for value in ("a.toml", "a.lock", "a/b", Path("a"))),
    ("trust", ["b, a", " c\td,"], ("b", "a", "c", "d")),
    ("trust", {"b", "c", "a"}, ("a", "b", "c")),
    ("targets", ("gfx942", "gfx90a"), "gfx942,gfx90a"),
    ("mirrors", "https://mirror.invalid, near", ("https://mirror.invalid", "file:///here/near")),
    ("mirrors", ["a b"], ("file:///here/a%20b",)),
    ("overrides", [" a.X =1=2", "a.Y="], {"a.X": "1=2", "a.Y": ""}),
    ("overrides", {"a": {"X": True, "Y": ("1", "2"), "Z": 3}}, {"a.X": "true", "a.Y": '["1", "2"]', "a.Z": "3"}),
    ("overrides", {"a": {"build": {"flags": ["-g", "-DA=b c"]}}}, {"a.build.flags": "-g '-DA=b c'"}),
    ("overrides", {"a.X": ["1", "2"], "a.build.flags": 3}, {"a.X": '["1", "2"]', "a.build.flags": "3"}),
    ("prefix", "//opt/./rocm/", "/opt/rocm"),
    ("prefix", "/+odd", "/+odd"),
    ("prefix", "~/rocm", "/home/me/rocm"),
    ("libdir", "lib/x86_64-linux-gnu/", "lib/x86_64-linux-gnu"),
    ("system", ["a, b=/opt/b", "c=near"], {"a": "/usr", "b": "/opt/b", "c": "/here/near"}),
    ("system", {"a": "near"}, {"a": "/here/near"}),
    ("remote_cache", "", None),
    ("remote_cache", "a%20b", "/here/a%20b"),
    ("remote_cache", "file:///a%20b", "/a b"),
    ("remote_cache", "s3://bucket/folder/", "s3://bucket/folder"),
    ("host_flags", {"CFLAGS": " -O2", "LDFLAGS": " "}, {"CFLAGS": " -O2", "LDFLAGS": ""}),
]
REFUSED = {
    "host": ["maybe", 2],
    "jobs": [0, -1, 4097, "many", 1.5],
    "epoch": [-1, 2**32, 2**32 + 1, "now"],
    "remote_timeout": [0, -1, "nan", "inf"],
    "memory": ["16", 0, -1, True],
    "profile": [1, "a\0"],
    "tls": ["", " "],
    "overrides": ["a.X", "X=1", "a.X=\udcff", {"a.X": None}],
    "prefix": ["opt", "/", "/opt/..", "/a;b", "/a$b"],
    "libdir": ["/lib", "../lib", ".", "my lib", "a:b"],
    "system": ["a=/b;c", {"a": "/b;c"}],
    "remote_cache": ["ftp://host.invalid", "s3:///a", "https://me:secret@host.invalid", "https://host.invalid?token"],
    "host_flags": ["-O2", {"CFLAGS": 2}],
}


def test_values_are_read_and_can_be_read_again(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    for name, given, held in ACCEPTED:
        assert SETTINGS[name].read(given, HERE, str) == held, (name, given)
        assert held is None or name == "memory" or SETTINGS[name].read(held, Path("/"), str) == held


@pytest.mark.parametrize("name", REFUSED)
def test_bad_values_are_refused(name):
    for value in REFUSED[name]:
        assert reason_of(Settings, **{name: value}) == "bad-setting", value


def test_the_character_that_a_path_cannot_hold_is_named():
    with pytest.raises(Exception, match="';'"):
        Settings(prefix="/a;b")


def test_a_repeated_override_takes_the_last_place():
    assert list(Settings(overrides=["a.X=1", "a.Y=2", "a.X=3"]).overrides.items()) == [("a.Y", "2"), ("a.X", "3")]


def test_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    settings = Settings()
    assert {name for name in SETTINGS if getattr(settings, name) is True} == {
        "bundle_libraries",
        "compiler_cache",
        "verify",
    }
    assert (settings.dist, settings.cache_dir) == (tmp_path / "build/dist/rocm", tmp_path / "rockbuild")
    assert (settings.effective_epoch, Settings(epoch=0).effective_epoch) == (946684800, 0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.jobs = 0
    with pytest.raises(TypeError):
        Settings("build")


def test_a_folder_is_the_same_by_any_name_and_a_program_may_count_bytes(tmp_path):
    (tmp_path / "link").symlink_to("real")
    settings = Settings(build_dir=tmp_path / "link", memory=1, cache_limit="1K")
    assert (settings.build_dir, settings.memory, settings.cache_limit) == (tmp_path / "real", 1, 1024)


def test_an_option_is_named_by_its_first_long_form():
    names = [OPTIONS[name] for name in ("jobs", "host", "overrides", "keep_going")]
    assert names == ["jobs", "host", "set", "keep-going"] and "develop" not in OPTIONS


def test_a_bundle_stands_in_for_a_manifest_that_nobody_named(tmp_path):
    bundle = write(tmp_path / "bundle", "rockbuild-bundle-1.lock")
    assert Settings(bundle=bundle).manifest == str(bundle) and Settings(bundle=bundle, manifest="a").manifest == "a"
    assert reason_of(Settings, bundle=tmp_path / "absent") == "bad-bundle"


def test_the_environments_flags_count_only_on_request_and_a_locks_outrank_them(monkeypatch):
    for name, value in {"CPPFLAGS": "", "CFLAGS": "-O2", "CXXFLAGS": " ", "LDFLAGS": "-s"}.items():
        monkeypatch.setenv(name, value)
    assert Settings().host_flags == {} and Settings(env_flags=True).host_flags == {"CFLAGS": "-O2", "LDFLAGS": "-s"}
    assert Settings(env_flags=True, host_flags={"CFLAGS": "-g"}).host_flags == {"CFLAGS": "-g"}


def test_pushing_needs_a_cache_in_reach_and_does_not_fall_back_to_the_host():
    assert reason_of(Settings, push=True) == "usage"
    assert reason_of(Settings, push=True, offline=True, remote_cache="s3://bucket") == "usage"
    assert Settings(push=True, offline=True, remote_cache="/folder").require_sandbox
    assert not Settings(push=True, host=True, remote_cache="s3://bucket").require_sandbox
    assert not Settings(offline=True, remote_cache="s3://bucket").require_sandbox


def test_what_goes_with_host():
    assert reason_of(Settings, host_cmake=True) == "usage" and Settings(host_cmake=True, host=True).host_cmake
    choices = [{}, {"bundle_libraries": False}, {"system": "a"}]
    assert [Settings(**each).copies_system_libraries for each in choices] == [True, False, False]


def test_a_tree_knows_what_it_was_built_with():
    of_files = {"targets", "overrides", "from_source", "with_tests", "debug_info", "system", "bundle_libraries"}
    assert set(settings_with(Trait.MUST_MATCH)) == of_files | {"libdir", "env_flags", "without", "extras", "asan"}
    of_tree = {"manifest", "profile", "against", "host", "host_path", "host_cmake", "host_flags"}
    assert set(settings_with(Trait.RECORDED)) == of_tree
