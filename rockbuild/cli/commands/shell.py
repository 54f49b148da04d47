import contextlib
import os
import signal
import subprocess
import sys

import click

from rockbuild.cli.invocation import Failed, Invocation
from rockbuild.cli.options import component_argument, subcommand
from rockbuild.ui.plain import PlainView
from rockbuild.ui.text import remark


@subcommand("shell")
@component_argument
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
def command(invocation: Invocation, component: str, words: tuple[str, ...]) -> None:
    """Enter a component's build environment, or run a command in it."""
    from rockbuild.operations.shell import entering

    invocation.refuse("only a build pushes", push=True)
    with entering(invocation.settings, component, words, PlainView()) as entrance:
        terminal = {name: os.environ[name] for name in ("TERM",) if name in os.environ}
        if not words:
            remark("note: `ninja` builds; $ROCKBUILD_SOURCE is a copy, and `rockbuild develop` is for edits that last")
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the child, which shares our terminal
        with subprocess.Popen(
            entrance.command,
            cwd=entrance.folder,
            env=entrance.environment | terminal,
            stdout=sys.stderr if invocation.as_json else None,
            umask=0o022,
        ) as child:
            try:
                code = child.wait()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    child.kill()
    invocation.answer({"ok": code == 0, "exit_code": code}, [])
    if code:
        raise Failed(code if code > 0 else 128 - code)
