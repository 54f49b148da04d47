from pathlib import Path

import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import UserPath, subcommand
from rockbuild.ui.watching import watching

_LOCK = UserPath(exists=True, dir_okay=False, resolve_path=True)


@subcommand("bisect")
@click.argument("good", metavar="GOOD.lock", type=_LOCK)
@click.argument("bad", metavar="BAD.lock", type=_LOCK)
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
def command(invocation: Invocation, good: Path, bad: Path, words: tuple[str, ...]) -> None:
    """Find the component and the commit that broke a night.

    A state is bad if it fails to build or verify, or if COMMAND, run with its tree on the paths, exits with anything
    but 0. Exit status 125 skips it.
    """
    from rockbuild.operations.bisect import bisect

    variant = ("targets", "profile", "overrides", "from_source", "with_tests", "debug_info", "against", "system")
    invocation.refuse("the locks say what is built", *variant, "bundle_libraries", "prefix", "libdir", "env_flags")
    with watching() as listener:
        suspects, trials = bisect(invocation.settings, good, bad, words, listener)
    found = suspects[0] if len(suspects) == 1 else None
    components = {each.component for each in suspects}
    document = {
        "component": components.pop() if len(components) == 1 else None,
        "commit": found and found.commit,
        "suspects": [each.label for each in suspects],
        "trials": trials,
    }
    if found:
        lines = [f"the first bad change is: {found.label}", *([f"commit {found.commit}"] if found.commit else [])]
    else:
        lines = [
            "some states could not be tested; the first bad change is one of:",
            *(f"  {s.label}" for s in suspects),
        ]
    invocation.answer(document, lines)
