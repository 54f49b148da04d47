"""A tree is a map of paths: nothing in it leads out, and two trees merge only where they agree."""

import pytest
from support.storing import reason_of

from rockbuild.basics.errors import RockbuildError
from rockbuild.store import tree as trees
from rockbuild.store.tree import FOLDER, MAX_DEPTH, Entry

ONE, TWO, TOOL = Entry("file", "1", 1), Entry("file", "2", 1), Entry("executable", "1", 1)


def link(target):
    return Entry("link", target)


def test_a_listing_is_stored_as_other_versions_read_it():
    tree = {"b": link("a"), "a": ONE, "c": FOLDER}
    listing = b'{"entries":{"a":["file","1",1],"b":["link","a",0],"c":["folder","",0]},"format":1}'
    assert trees.encode(tree) == listing and trees.decode(listing) == tree
    assert trees.tree_digest(tree) != trees.tree_digest(tree | {"a": TOOL})


def test_modes():
    assert [(each.is_file, each.mode) for each in trees.decode(trees.encode({"a": ONE, "b": TOOL})).values()] == [
        (True, 0o644),
        (True, 0o755),
    ]
    assert not FOLDER.is_file and not link("a").is_file


def test_folders_are_those_that_hold_something_and_those_listed():
    tree = trees.decode(trees.encode({"a/b/c": ONE, "a/d": link("b"), "e/f": FOLDER, "g": TOOL, "a/b": FOLDER}))
    assert trees.folders_of(tree) == {"a", "a/b", "e"}
    assert trees.all_folders(tree) == {"a", "a/b", "e", "e/f"}
    assert set(trees.normalised(tree, "it")) == {"a/b/c", "a/d", "e/f", "g"}


@pytest.mark.parametrize("path", ["../a", "a/../b", "/a", "a//b", "./a", "a/", "", "a\0"])
def test_a_path_that_could_lead_out_is_refused(path):
    assert reason_of(trees.normalised, {"fine": ONE, path: ONE}, "it") == "unsafe-path"


@pytest.mark.parametrize("above", [link("elsewhere"), ONE])
def test_a_path_below_a_link_or_file_is_refused(above):
    assert reason_of(trees.normalised, {"a": above, "a/b/c": ONE}, "it") == "unsafe-path"


@pytest.mark.parametrize(("depth", "reason"), [(MAX_DEPTH - 1, None), (MAX_DEPTH, "too-large"), (999, "too-large")])
def test_depth_is_bounded(depth, reason):
    assert reason_of(trees.normalised, {"a/" * depth + "b": ONE}, "it") == reason


@pytest.mark.parametrize("folder", ["lib", "lib/deep", "-odd", "."])
def test_a_nested_tree_is_the_subtree_of_its_folder(folder):
    tree = {"a": ONE, "b/c": TWO}
    nested = trees.nested(tree, folder)
    assert set(nested) == ({"a", "b/c"} if folder == "." else {f"{folder}/a", f"{folder}/b/c"})
    assert trees.subtree(nested if folder == "." else nested | {f"{folder}64/a": TOOL}, folder) == tree


def test_a_pattern_removes_all_below_it():
    tree = dict.fromkeys(["doc/a/b", "docs", "lib/x/a.la", "lib/a.so"], ONE)
    assert set(trees.without(tree, ["doc", "*.la"])) == {"docs", "lib/a.so"}


LINKED = {
    "lib/real": ONE,
    "lib/so": link("so.1"),
    "lib/so.1": link("./real"),
    "lib64": link("lib"),
    "bin/far": link("../lib64/so"),
    "bin/top": link(".."),
    "out": link("../lib"),
    "absolute": link("/lib"),
    "round": link("about"),
    "about": link("round"),
    "empty": FOLDER,
    "tool": TOOL,
    **{f"chain{number}": link(f"chain{number - 1}") for number in range(1, 42)},
}
LEADS_TO = {
    "bin/far": "lib/real",
    "lib64//./absent": "lib/absent",
    "bin/top": "",
    "bin/top/lib64/../tool": "tool",
    "empty/../lib/so": "lib/real",
    "-a/b": "-a/b",
    "bin/top/..": None,
    "out": None,
    "absolute/real": None,
    "round": None,
    "chain40": "chain0",  # as far as Linux follows
    "chain41": None,
}


def test_links_are_followed_as_the_kernel_would():
    tree = trees.decode(trees.encode(LINKED))
    assert {path: trees.resolve(tree, path) for path in LEADS_TO} == LEADS_TO


@pytest.mark.parametrize("prefix", ["/opt/rocm", "/usr", ""])
def test_links_into_the_prefix_move_with_the_tree(prefix):
    kept = {"relative": link("a/b"), "file": Entry("file", f"{prefix}/a")}
    kept |= {"beside": link(f"{prefix}-6/a")} if prefix else {}
    tree = trees.decode(trees.encode({"bin/x/a": link(f"{prefix}/lib/a"), "bin/top": link(prefix or "/"), **kept}))
    assert trees.with_relative_links(tree, prefix) == {"bin/x/a": link("../../lib/a"), "bin/top": link(".."), **kept}


def test_the_same_bytes_merge_and_belong_to_the_first():
    second = trees.decode(trees.encode({"same": ONE, "lib/b": TWO}))
    first = trees.decode(trees.encode({"same": ONE, "lib": FOLDER, "empty": FOLDER}))
    assert trees.merge({"a": first, "b": second}) == (
        {"same": ONE, "empty": FOLDER, "lib/b": TWO},
        {"same": "a", "empty": "a", "lib/b": "b"},
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"x": ONE}, {"x": TWO}),
        ({"x": ONE}, {"x": TOOL}),
        ({"x": ONE}, {"x/y": ONE}),
        ({"x": link("z")}, {"x/y": ONE}),
    ],
)
def test_a_conflict_names_both_components(first, second):
    with pytest.raises(RockbuildError, match="a and b both install x,"):
        trees.merge({"bystander": {"xy": ONE}, "a": first, "b": second})
