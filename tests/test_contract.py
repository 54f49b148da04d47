"""What must not drift: keys, and the manual."""

import runpy
from pathlib import Path

import pytest
from radon.visitors import ComplexityVisitor

CHECKOUT = Path(__file__).parents[1]


def test_golden_keys(stack):
    """A new key here means that every user's cache misses. If that is meant, say so in the commit."""
    stack.add("copied", build={"system": "copy"})
    stack.add_gpu("compiled", depends=["copied"], build={"options": {"A": True}, "flags": ["-O1"]})
    stack.build("copied")
    keys = {
        name: each["key"] for name, each in stack.plan("--sandbox", "--targets", "gfx942").json["components"].items()
    }
    if "sandbox," not in stack.run("doctor", "--json", "--sandbox", "copied").json["checks"]["mode"]["text"]:
        pytest.skip("this machine has no user namespaces")
    assert keys == {
        "copied": "813fdcee99e752950a3c3bf3fd5040f3a8580ab498946eeb7fc53983cc2bf322",
        "compiled": "cd9a1e6ec7d56bd98dd456003f1700b5518e09984960ff571c9d1f283433b3c4",
    }


def test_the_reference_pages_are_up_to_date():
    pages = runpy.run_path(str(CHECKOUT / "ci/reference.py"))["pages"]()
    outdated = [path.name for path, text in pages.items() if path.read_text() != text]
    assert outdated == [], "docs/reference no longer matches the code; run: python ci/reference.py"


def test_no_function_is_too_complex():
    modules = [ComplexityVisitor.from_code(path.read_text()) for path in (CHECKOUT / "rockbuild").rglob("*.py")]
    functions = [each for module in modules for each in module.functions]
    functions += [method for module in modules for kind in module.classes for method in kind.methods]
    functions += [inner for each in functions for inner in each.closures]
    assert len(functions) > 500 and [each.fullname for each in functions if each.complexity > 15] == []
