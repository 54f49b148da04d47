"""Follow a page of the manual as its reader would: save its files, run its commands, and compare what they print."""

import re
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
FILE_NAME = re.compile(r"(?:#|//) ([\w/.-]+)\n")
# What may differ between a page and a run.
UNSTABLE = re.compile(
    r"""(?x)
    \b[0-9a-f]{12,40}\b                          # a commit
    | (?<=\da)\d{8}                              # a nightly's date
    | (?<=/)\d{4}-                               # a patch's number
    | (\d+\ (built|cached),?\ )+in\ [\d.ms\ ]+   # what the cache had, and the time
    | \d+\ files
    | glibc\ \S+ | \b3\.1\d\.\d+                 # the host's glibc and Python
    """
)


@dataclass
class Step:
    """A shell block and the output that is shown after it, or the commands that save a file."""

    commands: str
    shown: str = ""


@dataclass
class Page:
    """A page, and each way in which the test departs from it.

    A `sh` block is run, and a `text` block is its output. Any other block is saved as a file if its first
    line is a comment that names one.
    """

    name: str
    skipped: dict[str, str] = field(default_factory=dict)  # From some text of one block to the reason.
    replaced: dict[str, str] = field(default_factory=dict)

    def steps(self):
        """Return the steps to run. Fail if a departure no longer fits the page."""
        steps = []
        for language, text in FENCED.findall((DOCS / self.name).read_text()):
            if language == "sh":
                steps.append(Step(text))
            elif language == "text":
                steps[-1].shown = text
            elif named := FILE_NAME.match(text):
                steps.append(Step(f"install -D -m 644 <(printf %s {shlex.quote(text)}) {named[1]}\n"))
        for text in self.skipped:
            (skipped,) = (step for step in steps if text in step.commands)
            steps.remove(skipped)
        for old, new in self.replaced.items():
            assert any(old in step.commands for step in steps), f"{self.name} has no {old!r}"
            steps = [Step(step.commands.replace(old, new), step.shown) for step in steps]
        return steps

    def follow(self, folder, environment):
        """Run all steps in one shell that starts in the folder, whose parent stands for /home/you."""
        steps = self.steps()
        logs = [folder.parent / f"step-{number}.log" for number in range(len(steps))]
        script = "set -eo pipefail\n"
        for step, log in zip(steps, logs, strict=True):
            group = f"{{\n{step.commands}}} >{shlex.quote(str(log))} 2>&1"
            must_fail = re.search(r"(?m)^error: ", step.shown)
            script += f"if {group}; then exit 1; fi\n" if must_fail else f"{group}\n"
        ran = subprocess.run(["bash", "-c", script], cwd=folder, env=environment, stdin=subprocess.DEVNULL)

        started = [(step, log.read_text()) for step, log in zip(steps, logs, strict=True) if log.exists()]
        assert ran.returncode == 0, f"{self.name} stops at:\n{started[-1][0].commands}\n{started[-1][1]}"
        for step, printed in started:
            rest = stable(printed.replace(str(folder.parent), "/home/you"))
            for line in step.shown.splitlines():
                if line not in ("", "..."):
                    _, found, after = rest.partition(stable(line))
                    assert found, f"{self.name} shows {line!r} for:\n{step.commands}\nIt prints:\n{printed}"
                    rest = f" {after}"


def stable(text):
    """Return the words between single spaces, since the length of a path decides where a message wraps."""
    return f" {UNSTABLE.sub('*', ' '.join(text.split()))} "
