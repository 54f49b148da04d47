"""Running a component's own ctest suite, and reading its results."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

REPORT = "rockbuild-tests.xml"
PROGRESS = re.compile(rb" *(\d+)/(\d+) Test +#")


@dataclass(frozen=True)
class Suite:
    passed: list[str]
    failed: list[str]
    skipped: list[str]
    component: str = ""
    log: Path | None = None


def command(jobs: int, arguments: Sequence[str]) -> list[str]:
    return ["ctest", f"-j{jobs}", "--output-on-failure", "--no-tests=error", "--output-junit", REPORT, *arguments]


def read_report(build: Path) -> Suite:
    suite = Suite([], [], [])
    for case in ElementTree.parse(build / REPORT).iter("testcase") if (build / REPORT).exists() else ():
        skip = case.find("skipped")
        # ctest also files a test whose program is missing under "notrun", and that one is a failure.
        chosen = case.get("status") == "disabled" or (skip is not None and skip.get("message", "").startswith("SKIP_"))
        names = suite.passed if case.get("status") == "run" else suite.skipped if chosen else suite.failed
        names.append(case.get("name", ""))
    return suite
