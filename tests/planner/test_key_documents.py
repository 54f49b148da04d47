"""A key is the hash of the whole action, and what cannot change a step's files stays out of the action."""

import shutil
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pytest

from rockbuild.builder.isolation import MODES
from rockbuild.model import toolchains
from rockbuild.model.data import TOOLCHAIN
from rockbuild.model.release import DataFile
from rockbuild.model.schema import Build, Install
from rockbuild.model.settings import Settings
from rockbuild.planner import keys
from rockbuild.planner.action import Action, compile_key
from rockbuild.planner.changes import changes
from rockbuild.planner.plan import load_project, step_for

INPUTS = {"source": "s", "dependencies": {"a": "1"}, "mode": "sandbox", "tools": {"cc": "1"}, "work_folder": "/w"}
ESTIMATES = {"memory_per_job", "memory_per_link", "memory_fixed", "work_disk", "disk", "least_jobs", "jobserver"}


@pytest.fixture
def step(stack):
    stack.add("one")
    return step_for(load_project(Settings(manifest=stack.manifest)), "one", ())


def action(step, **inputs):
    inputs = INPUTS | inputs
    isolation = MODES[inputs["mode"]](None, None)
    return keys.make_action(step, sandbox_options=isolation.sandbox_options(step), time_order=(), **inputs)


def key(step, **inputs):
    return action(step, **inputs).key


def with_table(step, table, **values):
    recipe = step.recipe.model_copy(update={table: getattr(step.recipe, table).model_copy(update=values)})
    return replace(step, component=replace(step.component, recipe=recipe))


def another(value):
    """Return a different value of the same shape."""
    if isinstance(value, bool):
        return not value
    return {dict: {"other": "x"}, tuple: ("other",), int: 2}.get(type(value), "other")


def test_a_new_field_changes_the_key_with_no_other_edit(step):
    @dataclass(frozen=True, kw_only=True)
    class Wider(Action):
        link_time_optimisation: bool = False

    plain = action(step)
    wider = Wider(**{each.name: getattr(plain, each.name) for each in fields(plain)})
    switched = replace(wider, link_time_optimisation=True)
    assert len({plain.key, wider.key, switched.key}) == 3
    assert list(map(str, changes(wider.json, switched.json, {}))) == ["link-time-optimisation: false -> true"]


def test_a_field_that_cannot_be_hashed_is_not_passed_over(step):
    with pytest.raises(TypeError):
        assert replace(action(step), targets={"gfx942"}).key


def test_each_key_of_a_build_table_counts_unless_it_is_an_estimate(step):
    # The type and the options reach the step's own options before an action is made, and asan-flags its host-flags.
    names = Build.model_fields.keys() - {"type", "options", "asan_flags"}
    changed = {name: with_table(step, "build", **{name: another(getattr(step.build, name))}) for name in names}
    assert {name for name, other in changed.items() if key(other) == key(step)} == ESTIMATES


def test_install_rules_change_the_key_and_need_no_compile(step):
    rules = step.recipe.install
    names = Install.model_fields.keys() - {"files", "extras"}  # Extras stay in the result, and only leave the tree.
    changed = [with_table(step, "install", **{name: another(getattr(rules, name))}) for name in names]
    changed += [replace(step, added_files={"a": DataFile("a", Path("a"), content)}) for content in (b"1", b"2")]
    actions = [action(each) for each in (step, *changed)]
    assert len({each.key for each in actions}) == len(actions)
    assert len({compile_key(each.json) for each in actions}) == 1


def test_checks_and_the_names_of_patches_do_not_count(step):
    assert key(with_table(step, "check", files=("bin/a",))) == key(step)
    one, renamed = (replace(step, patches=(DataFile(name, Path(name), b"a"),)) for name in "ab")
    assert key(step) != key(one) == key(renamed)


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Give the planner a copy of toolchain/, which it reads anew for each key."""
    folder = shutil.copytree(TOOLCHAIN, tmp_path / "data")
    monkeypatch.setattr(keys, "TOOLCHAIN", folder)
    monkeypatch.setattr(toolchains, "TOOLCHAIN", folder)
    monkeypatch.setattr(keys, "read_data", toolchains.read_data.__wrapped__)
    monkeypatch.setattr(keys, "data_digest", keys.data_digest.__wrapped__)
    return folder


@pytest.mark.parametrize(("name", "recompiles"), [("bundling.toml", False), ("provider.cmake", True)])
def test_a_data_file_counts_by_its_digest(step, data, name, recompiles):
    before = action(step)
    (data / name).write_text("added = 1\n" + (data / name).read_text())
    after = action(step)
    assert after.key != before.key
    assert (compile_key(after.json) != compile_key(before.json)) == recompiles
    assert [change.name for change in changes(before.json, after.json, {})] == [name]


def test_a_comment_in_a_table_does_not_count(step, data):
    before = key(step)
    (data / "toolchains.toml").write_text("# A comment.\n" + (data / "toolchains.toml").read_text())
    assert key(step) == before


def test_a_secret_counts_and_is_not_stored(step):
    def with_secret(secret):
        other = with_table(step, "build", environment={"API_TOKEN": secret}, flags=(f"-DPASSWORD={secret}",))
        return action(replace(other, options={"LICENSE_KEY": secret}))

    first = with_secret("first-of-two")
    assert first.key != with_secret("second-of-two").key
    assert "first-of-two" not in str(first.json) and first.options["LICENSE_KEY"] == "first-of-two"


def test_only_what_is_developed_belongs_to_its_work_folder(step):
    developed = replace(step, checkout=Path("/mine"))
    assert key(step) == key(step, work_folder="/other") and key(developed) != key(developed, work_folder="/other")


@pytest.mark.parametrize("option", ["A", "CMAKE_C_COMPILER"])
def test_options_for_the_sandbox_do_not_count_on_the_host(step, option):
    assert key(with_table(step, "build", sandbox_options={option: "1"}), mode="host") == key(step, mode="host")


def test_what_is_not_compiled_is_shared_between_modes_and_variants(step):
    prebuilt = replace(step, prebuilt=True)
    variant = replace(prebuilt, epoch=1, prefix="/usr", libdir="lib64", debug_info=True, host_flags={"C": ["-g"]})
    assert key(prebuilt) == key(with_table(variant, "build", install_dir="a", flags=("-g",)), mode="host")
    assert [action(each).system for each in (step, prebuilt)] == ["detected", "prebuilt"]
    assert key(step) != key(step, mode="host")


@pytest.mark.parametrize(
    ("prefix", "bundles", "counts"), [(None, False, True), (None, True, False), ("/usr", False, False)]
)
def test_the_prefixes_of_system_components_count_where_they_become_run_paths(step, prefix, bundles, counts):
    step = replace(step, prebuilt=True, system_prefix=prefix, bundles_libraries=bundles)
    assert (key(step) != key(replace(step, system_prefixes=("/other",)))) == counts


def test_fields_that_an_earlier_format_lacked_are_not_told_as_changes(step):
    new = action(with_table(step, "build", flags=("-g",))).json
    old = {name: value for name, value in new.items() if name != "libdir"} | {"format": 4, "build": {"flags": []}}
    told = [f"{change.kind} {change.name}".strip() for change in changes(old, new, {})]
    assert told == ["setting flags", "format"]
