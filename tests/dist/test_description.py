"""stack.json says exactly what a tree holds, and one from elsewhere is not taken on trust."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support.described import COMPONENT, description
from support.stack import diff, sha256
from support.storing import reason_of, tree_of

from rockbuild.dist.stack import STACK_PATH, VERSION_PATH, describe, parse_stack, public_pins, read_stack, stack_files
from rockbuild.model.settings import Settings
from rockbuild.planner.plan import load_project, step_for
from rockbuild.store import tree as trees
from rockbuild.store.folders import check_out
from rockbuild.store.store import Result

TEXTS = {"one/file": "text", "one/tool": "#!tool", "one/link": "-> tool", "one/empty": None}


def parsed(fields):
    return parse_stack(json.dumps(fields).encode(), "it")


def without_sizes(tree):
    return {path: entry._replace(size=0) for path, entry in tree.items()}


@pytest.fixture
def project(stack):
    stack.add("base")
    stack.add("tool")
    stack.add("one", depends=["base"], build_depends=["tool"], license="MIT", check={"device-code": "a"})
    stack.patch("one", diff("data.txt", "one\n", "two\n"))
    return load_project(Settings(manifest=stack.manifest, targets="gfx942"))


def test_a_component_is_described_with_what_it_needs_to_run(project, stack):
    step, result = step_for(project, "one", ("gfx942",)), Result("key", "1" * 64, {"source": "digest"}, "2.34")
    one = describe(project, step, result)
    assert (one.depends, one.targets, one.license, one.output) == (["base"], ["gfx942"], "MIT", result.tree)
    assert [each["sha256"] for each in one.patches] == [sha256(next(stack.root.glob("patches/one/*")).read_bytes())]
    assert one.source and not (one.develop or one.borrowed or one.out_of_date or one.prebuilt)
    developed = describe(project, replace(step, checkout=Path("/mine")), result)
    assert (developed.develop, developed.source) == ("/mine", [])


@pytest.mark.parametrize("own_version", [{}, {VERSION_PATH: "theirs"}])
def test_the_description_reads_back_as_the_tree(project, store, tmp_path, own_version):
    tree = trees.decode(trees.encode(tree_of(store, TEXTS | own_version)))
    step = step_for(project, "one", ())
    components = {
        glibc: describe(project, step, Result("key", "1" * 64, {"source": None}, glibc)) for glibc in ("2.9", "2.34")
    }
    whole = tree | stack_files(store, project, "host", components, tree, dict.fromkeys(tree, "one"))
    check_out(store, whole, folder := tmp_path / "tree")
    assert (folder / VERSION_PATH).read_text() == own_version.get(VERSION_PATH, "1.0\n")
    written = json.loads((folder / STACK_PATH).read_text())
    facts = [written[key] for key in ("format", "glibc", "targets", "against", "bundles-libraries")]
    assert facts == [1, "2.34", ["gfx942"], False, True] and written["components"]["2.9"]["check"]["device-code"]
    del whole[STACK_PATH]
    assert read_stack(folder).tree(tmp_path / "absent") == without_sizes(whole)
    for unlisted in (["links"], ["executables"], ["links", "executables"]):
        assert parsed({key: written[key] for key in written.keys() - unlisted}).tree(folder) == without_sizes(whole)


@pytest.mark.parametrize(
    "fields",
    [
        {"format": 2},
        {"format": 0},
        {"files": {"/etc/file": "one"}},
        {"files": {"a/../../b": "one"}},
        {"sha256": {"unlisted": "0" * 64}},
        {"executables": ["unlisted"]},
        {"links": {"unlisted": "a"}},
        {"files": {"a": "one"}, "sha256": {"a": "../name"}},
        {"components": {"one": COMPONENT | {"output": "../name"}}},
    ],
)
def test_a_description_that_leads_out_or_is_of_another_format_is_refused(fields):
    assert reason_of(parsed, description({}, **fields)) == "bad-stack"


def test_a_damaged_or_absent_description(tmp_path):
    assert reason_of(parse_stack, b"{", "it") == reason_of(parse_stack, b"[" * 100_000, "it") == "bad-stack"
    assert reason_of(read_stack, tmp_path) == "no-tree"


def test_a_description_of_another_version_keeps_its_keys_and_gains_no_claims():
    stack = parsed(description({}, components={"one": COMPONENT | {"later": 1}}))
    assert stack.components["one"].model_dump()["later"] == 1
    assert not stack.against and not stack.components["one"].prebuilt


def test_pins_lose_their_passwords():
    def pins(user):
        return [{"git": f"https://{user}host.invalid/a", "commit": "1"}, {"url": [f"https://{user}host.invalid/b"]}]

    stack = parsed(description({}, components={"one": COMPONENT | {"source": pins("me:secret@")}}))
    assert public_pins(stack.components["one"]) == pins("")
