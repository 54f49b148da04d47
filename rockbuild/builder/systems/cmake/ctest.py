"""Running a project's ctest suite, in its execution environment or test by test through the user's --launcher."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from rockbuild.basics.digests import digest_bytes
from rockbuild.basics.errors import UsageError
from rockbuild.builder.context import BuildContext, library_folders
from rockbuild.builder.gpu_launcher import GPU_CHOICES, NOT_RUN, GpuLauncher
from rockbuild.builder.reads import ALWAYS_REDONE
from rockbuild.builder.suite import Suite
from rockbuild.model.sanitizer import check_variables, symbolizer_variables
from rockbuild.model.targets import gpu_table, processor_of
from rockbuild.model.toolchains import build_root_spec
from rockbuild.store.files import empty_folder
from rockbuild.store.objects import STORED_MTIME_NS

# This folder of the build folder holds the report, and the suite if it is not run as the project wrote it.
_FOLDER = "rockbuild-tests"
_EXEC = ("sh", "-c", 'exec "$@"', "sh")  # env would take a path with = in it for a variable.


class _Test(NamedTuple):
    """One test, as ctest lists it."""

    name: str
    command: list[str]  # It is empty if the test's program was not built.
    properties: dict[str, Any]


def test(context: BuildContext, arguments: Sequence[str]) -> Suite:
    """Run ctest, and return its tests by outcome.

    If the request chooses or adds tests, or has a GPU launcher, ctest is given a rewritten suite. With a GPU launcher,
    it runs outside the execution environment.
    """
    folder = empty_folder(context.work_dir.build / _FOLDER)
    request = context.tests
    launcher = request.launcher
    is_rewritten = bool(launcher or request.goals or request.programs)
    if is_rewritten:
        _rewrite_suite(context, folder)
    with context.builder.pool.in_parallel(context.lease):
        seen = str(folder) if launcher else f"{context.exec_env.path('build')}/{_FOLDER}"
        options = ["--test-dir", seen if is_rewritten else ".", "--output-junit", f"{seen}/report.xml"]
        options += [f"-j{context.lease.slots}", "--output-on-failure", "--no-tests=error", *arguments]
        if launcher:
            ctest = context.builder.isolation.tools.cmake.with_name("ctest")
            diagnosis = context.run_outside([str(ctest), *options])
        else:
            passed_on = {name: value for name, value in os.environ.items() if name.startswith(("GTEST_", *GPU_CHOICES))}
            passed_on |= symbolizer_variables(context.work_dir.prefix, context.exec_env.path("prefix"))
            diagnosis = context.run(["ctest", *options], ROCKBUILD_READER=ALWAYS_REDONE, **passed_on)
    context.work_dir.checkpoint()
    suite = _read_report(folder / "report.xml", launched=launcher is not None)
    if diagnosis.failed and not suite.failed:
        raise context.failure("run its tests", diagnosis)
    return suite


def install_script(context: BuildContext) -> list[str]:
    """Write the recipe's `tests.cmake` where CMake can read it, and return its path in a list, if there is one.

    Its first line sets ROCKBUILD_PROCESSORS. Its name holds its digest, so that a change configures the project again.
    """
    if context.tests.script is None:
        return []
    processors: set[str] = set()
    for processor in map(processor_of, _targets(context)):
        processors.update(gpu_table().processors[processor].covers or [processor])
    content = f"set(ROCKBUILD_PROCESSORS {' '.join(sorted(processors))})\n".encode() + context.tests.script
    script = context.exec_env.folders["tools"] / f"tests-{digest_bytes(content)[:12]}.cmake"
    script.write_bytes(content)
    os.utime(script, ns=(STORED_MTIME_NS, STORED_MTIME_NS))  # With a new time, ninja would run CMake again.
    return [f"{context.exec_env.path('tools')}/{script.name}"]


def _targets(context: BuildContext) -> Sequence[str]:
    """Return the GPU targets that the tests are for."""
    return context.action.targets or context.tests.targets or gpu_table().smoke_targets


def _rewrite_suite(context: BuildContext, folder: Path) -> None:
    """Write a suite of the requested tests into a folder."""
    tests = _list_tests(context)
    tests += [_test_of_program(context, path) for path in context.tests.programs]
    tests = _chosen(context, tests)
    if launcher := context.tests.launcher:
        tests = list(_behind_launcher(context, tests, launcher, folder))
    _write_suite(folder, tests)


def _list_tests(context: BuildContext) -> list[_Test]:
    """Ask ctest for the tests that the project declares."""
    command = ["sh", "-c", f"ctest --show-only=json-v1 >{_FOLDER}/listed.json"]
    context.require("list its tests", command, ROCKBUILD_READER=ALWAYS_REDONE)
    listing = json.loads((context.work_dir.build / _FOLDER / "listed.json").read_bytes() or "{}")
    tests = []
    for each in listing.get("tests", ()):
        properties = {one["name"]: one["value"] for one in each.get("properties", ())}
        properties.pop("RESOURCE_GROUPS", None)  # It counts only with a file that describes the machine.
        tests.append(_Test(each["name"], each.get("command", []), properties))
    return tests


def _test_of_program(context: BuildContext, path: str) -> _Test:
    """Return a test that runs a program of the build folder, in the program's own folder."""
    program = f"{context.exec_env.path('build')}/{path}"
    folder, name = posixpath.split(program)
    return _Test(name, [program], {"WORKING_DIRECTORY": folder})


def _chosen(context: BuildContext, tests: list[_Test]) -> list[_Test]:
    """Return the tests that run one of the programs that --only names, or all of them if it names none."""
    goals = context.tests.goals
    if not goals:
        return tests
    for goal in goals:
        if not any(_runs(each, goal) for each in tests):
            hint = "name the CMake target of a test program"
            raise UsageError("no-tests", f"no test of {context.name} runs a program {goal}", hint=hint)
    return [each for each in tests if any(_runs(each, goal) for goal in goals)]


def _runs(case: _Test, program: str) -> bool:
    return any(posixpath.basename(word) == program for word in case.command)


def _behind_launcher(
    context: BuildContext, tests: list[_Test], launcher: GpuLauncher, scratch: Path
) -> Iterator[_Test]:
    """Yield each test with this machine's real paths and behind the GPU launcher, for each target if it takes one."""
    exec_env = context.exec_env
    to_real_paths = exec_env.to_real_paths("source", "build", "prefix", "tools")

    def outside(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(outside, value))
        return to_real_paths(value) if isinstance(value, str) else value

    libraries = outside(library_folders(context.action, exec_env))
    libraries += _link_root_libraries(exec_env.private_libraries(), scratch / "libraries")
    variables = {"LD_LIBRARY_PATH": ":".join(libraries), "HOME": str(exec_env.folders["home"])}
    variables |= check_variables(context.work_dir.prefix, str(context.work_dir.prefix))
    for target in _targets(context) if launcher.is_per_target else [None]:
        for case in tests:
            properties = {key: outside(value) for key, value in case.properties.items()}
            # The launcher applies these two, since it may run the test elsewhere.
            folder = properties.pop("WORKING_DIRECTORY", context.work_dir.build)
            assignments = properties.pop("ENVIRONMENT", ())
            environment = dict(variables)
            for assignment in assignments:
                variable, _, value = assignment.partition("=")
                environment[variable] = value
            launch = launcher.command(exec_env.folders["prefix"], target, folder, environment)
            yield _Test(
                f"{case.name}@{target}" if target else case.name,
                [*launch, *_EXEC, *outside(case.command)] if case.command else [],
                {"SKIP_RETURN_CODE": NOT_RUN, "WORKING_DIRECTORY": os.getcwd(), **properties},
            )


def _link_root_libraries(libraries: list[Path], folder: Path) -> list[str]:
    """Fill a folder with links to the build root's libraries, and return what to add to LD_LIBRARY_PATH.

    Test programs need them, and nothing has bundled them. The C and C++ runtimes stay the host's.
    """
    if not libraries:
        return []
    folder.mkdir()
    for library in libraries:
        if library.name not in build_root_spec().host_libraries:
            (folder / library.name).symlink_to(library)
    return [str(folder)]


def _write_suite(folder: Path, tests: Iterable[_Test]) -> None:
    """Write the CTestTestfile.cmake that declares these tests."""
    lines = []
    for name, command, properties in tests:
        words = [name, *(command or ["NOT_AVAILABLE"])]
        lines.append(f"add_test({' '.join(map(_quoted, words))})")
        for key, value in properties.items():
            items = value if isinstance(value, list) else [value]
            text = ";".join(str(item).replace(";", "\\;") for item in items)
            lines.append(f"set_tests_properties({_quoted(name)} PROPERTIES {_quoted(key)} {_quoted(text)})")
    (folder / "CTestTestfile.cmake").write_bytes(os.fsencode("\n".join(lines) + "\n"))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'


def _read_report(report: Path, *, launched: bool) -> Suite:
    """Return the tests of ctest's JUnit report by outcome. `launched` says that they ran behind a GPU launcher."""
    suite = Suite([], [], [])
    if not report.exists():
        return suite
    for case in ElementTree.parse(report).iter("testcase"):
        skip_reason = next((skip.get("message", "") for skip in case.iter("skipped")), "")
        if launched and skip_reason == f"SKIP_RETURN_CODE={NOT_RUN}":
            names = suite.not_run
        elif case.get("status") == "disabled" or skip_reason.startswith("SKIP_"):
            names = suite.skipped
        elif case.get("status") == "run":
            names = suite.passed
        else:  # ctest also files a test whose program is missing under "notrun", and that one is a failure.
            names = suite.failed
        names.append(case.get("name", ""))
    return suite
