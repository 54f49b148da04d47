"""CMake, with ninja and ctest."""

import os
import shutil
import time
from collections.abc import Sequence
from functools import partial
from xml.etree import ElementTree

from rockbuild.basics.digests import digest_json
from rockbuild.builder.diagnosis import Diagnosis
from rockbuild.builder.reads import ALWAYS_REDONE
from rockbuild.builder.site import Site, Suite
from rockbuild.builder.systems.cmake import commands, compile_commands
from rockbuild.builder.systems.cmake.edits import take_edits
from rockbuild.builder.systems.cmake.ninja import STATUS, BuildFolder
from rockbuild.builder.tools import PROVIDER
from rockbuild.model.events import Notice
from rockbuild.store.store import SEALED_NS

PROJECT_FILE = "CMakeLists.txt"
_REPORT = "rockbuild-tests.xml"


def obstacle(site: Site) -> str | None:
    folder = BuildFolder(site)
    if not (site.workspace.build / "build.ninja").exists():
        return "its work folder is incomplete"
    if not folder.drop_unfinished():
        return "an unfinished job changed what it cannot restore"
    folder.forget_run()
    return take_edits(site, folder)


def furnish(site: Site) -> None:
    provider = shutil.copyfile(PROVIDER, site.room.folders["tools"] / "provider.cmake")
    os.utime(provider, ns=(SEALED_NS, SEALED_NS))  # with a new time, ninja would run CMake again
    hidden = ";".join(site.step.hidden_packages)
    site.room.environment.update(NINJA_STATUS="[%f/%t] ", ROCKBUILD_UNDECLARED_PACKAGES=hidden)
    compile_commands.export(site)


def configure(site: Site) -> None:
    step, job, state = site.step, site.job, site.workspace.state
    command = partial(commands.configure_command, step, site.room, launcher=site.launcher, jobs=job.lease.width)
    # The number of parallel links is left out: it changes no file, so it is no reason to configure again.
    digest = digest_json(command(links=1))
    if state.configured != digest:
        job.enter("configure")
        output = site.require("configure", command(links=job.lease.links))
        if not state.configured:  # a later run skips checks, and so seems not to use their variables
            _note_unused(site, sorted(commands.unused_variables(output) & step.declared_options))
        site.workspace.note_configured(digest)
        compile_commands.export(site)


def _note_unused(site: Site, unused: list[str]) -> None:
    builder = site.job.builder
    builder.history.note_unused_options(digest_json(site.job.inputs.document), unused)
    if unused:
        hint = "check the spelling; an option of another version may be gone"
        builder.run.listener(Notice(f"{site.step.name} does not use {', '.join(unused)}", hint, warning=True))


def build(site: Site) -> Diagnosis:
    lease, folder = site.job.lease, BuildFolder(site)
    site.workspace.start_work()
    width = [f"-j{lease.width}"] if lease.fixed else []  # any -j makes ninja ignore the jobserver
    began, diagnosis = time.time(), site.run(["ninja", *width], folder.hear, NINJA_STATUS=STATUS)
    site.job.usage.jobs += [(each.output, began + each.start / 1000, began + each.end / 1000) for each in folder.jobs()]
    if not diagnosis.failed:
        folder.forget_run()
        site.workspace.start_work()
    return diagnosis


def install_command() -> list[str]:
    return ["cmake", "--install", "."]


def test(site: Site, arguments: Sequence[str]) -> Suite:
    report, suite = site.workspace.build / _REPORT, Suite([], [], [])
    report.unlink(missing_ok=True)
    with site.job.builder.pool.in_parallel(site.job.lease):
        command = [
            "ctest",
            f"-j{site.job.lease.slots}",
            "--output-on-failure",
            "--no-tests=error",
            "--output-junit",
            _REPORT,
        ]
        diagnosis = site.run([*command, *arguments], ROCKBUILD_READER=ALWAYS_REDONE)
    site.workspace.start_work()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        skip = case.find("skipped")
        # ctest also files a test whose program is missing under "notrun", and that one is a failure.
        chosen = case.get("status") == "disabled" or (skip is not None and skip.get("message", "").startswith("SKIP_"))
        names = suite.passed if case.get("status") == "run" else suite.skipped if chosen else suite.failed
        names.append(case.get("name", ""))
    if diagnosis.failed and not suite.failed:
        raise site.failure("run its tests", diagnosis)
    return suite
