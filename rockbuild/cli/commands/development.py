"""Define the commands for using the tree, and for working on a component."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import click

from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.cli.invocation import AlreadyReported, Invocation
from rockbuild.cli.options import UserPath, component_argument, shell_choice, subcommand
from rockbuild.model.events import Notice


@subcommand("env", "build_dir")
@click.option("--shell", type=shell_choice, help="The shell whose syntax to print. By default it is that of $SHELL.")
def env_command(invocation: Invocation, shell: str | None) -> None:
    """Print the variables that make your shell use the built ROCm.

    \b
    bash, zsh:  eval "$(rockbuild env)"
    fish:       rockbuild env --shell fish | source
    """
    from rockbuild.dist.environment import shell_lines, tree_variables
    from rockbuild.engine.as_built import require_as_flagged

    require_as_flagged(invocation.settings)
    variables = tree_variables(invocation.settings.dist, os.environ)
    if invocation.as_json:
        invocation.answer({"variables": variables}, [])
    else:  # A shell reads the lines, so they are written byte for byte, without escapes.
        lines = shell_lines(variables, shell or os.path.basename(os.environ.get("SHELL", "")))
        sys.stdout.buffer.write(os.fsencode("\n".join([*lines, ""])))


@subcommand("run", "build_dir", allow_interspersed_args=False)
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def run_command(invocation: Invocation, words: tuple[str, ...]) -> None:
    """Run a command that uses the built ROCm.

    The command gets the variables that `rockbuild env` prints.
    """
    from rockbuild.dist.environment import tree_variables
    from rockbuild.engine.as_built import require_as_flagged

    if not words[0]:
        raise click.UsageError("the command is empty")
    require_as_flagged(invocation.settings)
    environment = os.environ | tree_variables(invocation.settings.dist, os.environ, for_command=True)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    try:
        os.execvpe(words[0], words, environment)
    except OSError as error:
        hint = f"the tree's programs are in {invocation.settings.dist / 'bin'}"
        raise RockbuildError("run", f'cannot run "{words[0]}": {error.strerror}', hint=hint) from None


@subcommand("develop", "build_dir", "manifest", "offline")
@component_argument
@click.option("--source", metavar="DIR", type=UserPath(),
              help="Use this existing folder in place of a new checkout. It need not be a git repository.")  # fmt: skip
@click.option("--checkout", metavar="DIR", type=UserPath(),
              help="Make the checkout in this folder. "
              "By default it is develop/COMPONENT beside the build folder.")  # fmt: skip
@click.option("--stop", is_flag=True,
              help="Go back to the source that the manifest names. The checkout is left as it is.")  # fmt: skip
def develop_command(
    invocation: Invocation, component: str, source: Path | None, checkout: Path | None, stop: bool
) -> None:
    """Build a component from a checkout that you can edit.

    rockbuild makes a git checkout of the component's source, with its patches. From then on, builds use that checkout,
    and compile only what your edits affect.
    """
    from rockbuild.operations import develop

    if bool(source) + bool(checkout) + stop > 1:
        raise UsageError("usage", "--source, --checkout and --stop exclude each other", hint="keep one")
    if source and Path.cwd().is_relative_to(source.resolve()):  # Several build folders may develop one checkout.
        invocation.may_be_in_checkout = True
    settings = invocation.settings
    with invocation.watching() as listener:
        if stop:
            name, folder = develop.stop(settings, component, listener)
            lines = [f"{name} is built from the manifest's source again; {folder} is left as it is"]
        else:
            name, folder = develop.start(settings, component, source, checkout, listener)
            next_step = Hint("edit there, then run: ", Subcommand(f"build {name}", in_backticks=False))
            lines = [
                f"{name} is now built from {folder}",
                invocation.pasteable(next_step),
                f"for clangd: --compile-commands-dir={settings.folders.work / name}",
            ]
    invocation.answer({"component": name, "source": folder, "developed": not stop}, lines)


@subcommand("shell", "build_dir", "targets", "overrides", "host", "gpu")
@component_argument
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
def shell_command(invocation: Invocation, component: str, words: tuple[str, ...]) -> None:
    """Open a shell in the environment that builds a component.

    If you give a COMMAND, it runs there in place of the shell.
    """
    from rockbuild.operations.shell import prepared_shell

    invocation.refuse("only `build` and `nightly` push to the remote cache", push=True)
    with prepared_shell(invocation.settings, component, words, invocation.listener) as process:
        terminal = {name: os.environ[name] for name in ("TERM",) if name in os.environ}
        if not words:
            develop = Subcommand(f"develop {component}")
            note = Hint(
                "this shell is in the component's build folder. $ROCKBUILD_SOURCE is a copy; to edit the source, use ",
                develop,
            )
            invocation.listener(Notice(note))
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the child, which shares our terminal.
        with subprocess.Popen(
            process.command,
            cwd=process.folder,
            env=process.environment | terminal,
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
        # A negative code is a signal, which shells report as 128 plus its number.
        raise AlreadyReported(code if code > 0 else 128 - code)


@subcommand("test", "build_dir", "targets", "overrides", "host", "gpu", "launcher", "jobs", "memory")
@component_argument
@click.argument("arguments", nargs=-1, metavar="[-- CTEST-ARGUMENT...]")
@click.option("--only", metavar="PROGRAM", multiple=True,
              help="Build and run only this test program. Repeat the option, or use commas, for several.")  # fmt: skip
def test_command(invocation: Invocation, component: str, arguments: tuple[str, ...], only: tuple[str, ...]) -> None:
    """Build and run a component's own test suite.

    For a CMake project, the arguments after -- are passed to ctest.
    """
    from rockbuild.operations.test import run_tests

    invocation.refuse("only `build` and `nightly` push to the remote cache", push=True)
    with invocation.watching() as listener:
        suite = run_tests(invocation.settings, component, arguments, listener, only=only)
    counts = f"{suite.component}: {len(suite.passed)} passed, {len(suite.failed)} failed, {len(suite.skipped)} skipped"
    if suite.not_run:
        counts += f", {len(suite.not_run)} not run"
    invocation.answer(vars(suite), [counts], suite.errors())
