"""basics/reasons.toml is the one list of error reasons."""

import ast
import tomllib
from pathlib import Path

from rockbuild.basics.errors import UsageError
from rockbuild.cli.dispatch import _Interrupted

CHECKOUT = Path(__file__).parents[2]
MODULES = [ast.parse(path.read_text()) for path in (CHECKOUT / "rockbuild").rglob("*.py")]
EXIT_CODES = {"UsageError": UsageError.exit_code, "_Interrupted": _Interrupted.exit_code}


def nodes(kind, tree):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def error_classes():
    names, classes = {"RockbuildError"}, [each for module in MODULES for each in nodes(ast.ClassDef, module)]
    while more := {each.name for each in classes if names & set(map(ast.unparse, each.bases))} - names:
        names |= more
    return names, [each for each in classes if each.name in names - {"RockbuildError"}]


def assigned(name, module):
    for assignment in nodes(ast.Assign, module):
        target, value = assignment.targets[0], assignment.value
        unpacked = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
        pairs = zip(target.elts, value.elts, strict=True) if unpacked else [(target, value)]
        yield from (each.value for to, each in pairs if ast.unparse(to) == name and isinstance(each, ast.Constant))
        if isinstance(target, ast.Tuple) and ast.unparse(target.elts[0]) == name and isinstance(value, ast.Call):
            returned = [each.value.elts[0] for each in nodes(ast.Return, module) if isinstance(each.value, ast.Tuple)]
            yield from (first.value for first in returned if isinstance(first, ast.Constant))


def reasons_in_the_code():
    """Each reason with its exit code, once for each place that raises it."""
    names, classes = error_classes()
    inherited = [
        call for each in classes for call in nodes(ast.Call, each) if ast.unparse(call.func).endswith("init__")
    ]
    for module in MODULES:
        for call in nodes(ast.Call, module):
            if call.args and (ast.unparse(call.func) in names or call in inherited):
                code = EXIT_CODES.get(ast.unparse(call.func), 1)
                match call.args[0]:
                    case ast.Constant(value=reason):
                        yield reason, code
                    case ast.Name(id=name):
                        found = list(assigned(name, module))
                        assert found, f"no reason is assigned to {name} in: {ast.unparse(call)}"
                        yield from ((reason, code) for reason in found)
                    case passed_on:
                        assert "reason" in ast.unparse(passed_on), ast.unparse(call)


def test_the_file_lists_each_reason_once_with_its_exit_codes():
    sections = tomllib.loads((CHECKOUT / "rockbuild/basics/reasons.toml").read_text()).values()
    listed = [(reason, code) for section in sections for reason, each in section.items() for code in each["exit"]]
    assert sorted(listed) == sorted(set(reasons_in_the_code()))
