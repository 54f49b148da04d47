"""`why` for each kind of cause, before the rebuild and after it."""

import pytest
from support.stack import diff, sha256, write


def edit_file(stack):
    write(stack.source("base") / "data.txt", "edited\n")


def add_dependency(stack):
    stack.add("extra")
    stack.pin("base", depends=["extra"])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (edit_file, "file data.txt changed: {} -> {}".format(sha256(b"base\n")[:12], sha256(b"edited\n")[:12])),
        (lambda stack: write(stack.source("base") / "deep/new.h", ""), "file deep/new.h added"),
        (lambda stack: stack.pin("base", options={"SIZE": 2}), "option SIZE: 1 -> 2"),
        (lambda stack: stack.pin("base", build={"flags": "-O1"}), "setting flags: (none) -> -O1"),
        (lambda stack: stack.patch("base", diff("data.txt", "base\n", "x\n")), "patch base/0001-change.patch added"),
        (add_dependency, "dependency extra added"),
    ],
    ids=["file", "new-file", "option", "flags", "patch", "dependency"],
)
def test_own_causes(stack, change, said):
    stack.add("base", build={"options": {"SIZE": 1}})
    assert "will be built" in stack.run("why", "base").out
    stack.build()
    assert "has not been rebuilt" in stack.run("why", "base").out
    change(stack)
    before = stack.run("why", "base").out
    assert "will be rebuilt:" in before and said in before
    stack.build()
    after = stack.run("why", "base").out
    assert "is up to date" in after and said in after


def test_targets(stack):
    stack.add_gpu("one")
    stack.build("--targets", "gfx942")
    causes = stack.run("why", "one", "--json", "--targets", "gfx942,gfx1100").json["causes"]
    assert causes == [{"kind": "targets", "name": "", "old": ["gfx942"], "new": ["gfx1100", "gfx942"], "causes": []}]


def trail(causes):
    return [(causes[0]["kind"], causes[0]["name"]), *trail(causes[0]["causes"])] if causes else []


def test_a_dependency_is_followed_to_the_root_cause(stack):
    stack.add("base")
    stack.add_user("middle", "base", build_depends=["base"])
    stack.add_user("top", "middle")
    stack.build()
    edit_file(stack)
    root = [("source", ""), ("file", "data.txt")]
    before = stack.run("why", "top", "--json").json
    assert before["state"] == "maybe"
    assert trail(before["causes"]) == [("pending dependency", "middle"), ("pending dependency", "base"), *root]
    stack.build()
    assert trail(stack.run("why", "top", "--json").json["causes"]) == [
        ("dependency", "middle"),
        ("dependency", "base"),
        *root,
    ]


def test_a_lost_result(stack):
    stack.add("one")
    stack.build()
    stack.run("clean", "one")
    assert stack.run("why", "one", "--json").json["state"] == "missing"
