"""Find and run the command, and turn whatever ends it into a message and an exit code."""

import contextlib
import gc
import importlib
import io
import json
import os
import signal
import sys
from typing import NoReturn

import click

from rockbuild import __version__
from rockbuild.basics.errors import Cancelled, RockbuildError, UsageError, from_os_error, suggest
from rockbuild.basics.suspending import suspend
from rockbuild.cli.commands import COMMANDS, SECTIONS
from rockbuild.cli.invocation import AlreadyReported
from rockbuild.cli.options import TOP_LEVEL_OPTIONS, Group
from rockbuild.ui.text import error_lines, print_stderr

# Imports and trees make many objects and few cycles. At Python's default of 700, collecting is a tenth of a short run.
_ALLOCATIONS_PER_COLLECTION = 100_000


class _Interrupted(RockbuildError):
    exit_code = 130


class _Commands(Group):
    """The top-level commands. The module of each is imported only when the command is looked up."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            module = importlib.import_module(f"rockbuild.cli.commands.{COMMANDS[cmd_name]}")
            command: click.Command = getattr(module, f"{cmd_name}_command")
            return command
        if ctx.resilient_parsing:  # A shell is asking for completions.
            return None
        hint = suggest(cmd_name, COMMANDS, f"to build a component, type: rockbuild build {cmd_name}")
        raise UsageError("usage", f'there is no command "{cmd_name}"', hint=hint)

    def sections(self) -> dict[str, tuple[str, ...]]:
        return dict(SECTIONS.values())

    def command_first(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Move the command to the front, and put `build` there if no command is named."""
        args = super().command_first(ctx, args)
        if not args:
            return [] if ctx.resilient_parsing else ["build"]
        if args[0].startswith("-") and args[0] not in TOP_LEVEL_OPTIONS:
            return ["build", *args]
        return args


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, "--version", message="rockbuild %(version)s")
def rockbuild() -> None:
    """Build AMD's ROCm stack from source.

    ROCm is made of components, such as hip and rocfft. rockbuild builds them into one folder, the ROCm tree, which is
    build/dist/rocm. If you give no command, it runs `build`.

    \b
    rockbuild doctor              check this machine
    rockbuild --targets native    build for this machine's GPUs
    eval "$(rockbuild env)"       use the result in this shell
    rockbuild help COMMAND        show a command's options
    """


def _as_error(raised: BaseException) -> RockbuildError:
    """Return the error to report for any exception. For a bug, also print the traceback."""
    if isinstance(raised, RockbuildError):
        return raised
    if isinstance(raised, KeyboardInterrupt | click.Abort | Cancelled):
        return _Interrupted("interrupted", "interrupted", hint="finished work is kept; run the same command to resume")
    if isinstance(raised, click.ClickException):
        context = raised.ctx if isinstance(raised, click.UsageError) else None
        path = context.command_path if context else "rockbuild"
        return UsageError("usage", raised.format_message(), hint=f"see `{path} --help`")
    if isinstance(raised, OSError):
        return from_os_error(raised)
    sys.excepthook(type(raised), raised, raised.__traceback__)
    return RockbuildError("bug", f"internal error: {raised!r}", hint="please report it, with the traceback above")


def _run(arguments: list[str], started_ns: int) -> int:
    """Run the command, report any error that it raises, and return the exit code."""
    try:
        code = rockbuild.main(arguments, prog_name="rockbuild", standalone_mode=False, obj=started_ns)
        return code if isinstance(code, int) else 0
    except AlreadyReported as failure:
        return failure.exit_code
    except (Exception, KeyboardInterrupt) as raised:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C must not cut the report short.
        error = _as_error(raised)
    print_stderr(*error_lines(error))
    own_arguments = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if "--json" in own_arguments:
        with contextlib.suppress(OSError):  # The error may be that standard output is gone.
            print(json.dumps({"ok": False, "dist": None, "components": {}, "errors": [error.as_json()]}))
    return error.exit_code


def _prepare_streams() -> None:
    """Make both output streams safe to write to, even if one is closed or cannot encode some character."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # The program was started with it closed.
            stream = open(os.devnull, "w")  # noqa: SIM115 - It stays open until the program ends.
            setattr(sys, name, stream)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _install_signal_handlers() -> None:
    """Treat SIGTERM and SIGHUP like Ctrl-C, and have Ctrl-Z stop child processes too. An ignored signal stays so."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
        signal.signal(signal.SIGTSTP, suspend)


def dispatch(started_ns: int) -> NoReturn:
    """Run the command in `sys.argv`, and exit. Commands find `started_ns`, the program's start, in click's `obj`."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    _prepare_streams()
    _install_signal_handlers()
    code = _run(sys.argv[1:], started_ns)
    if code == 0:
        gc.freeze()  # This spares the exit a search of all objects for cycles.
        sys.exit(0)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # A thread may be waiting on a silent server, so the exit does not wait for threads. That is safe: the child
    # processes are dead, and no file is trusted unless it was finished.
    os._exit(code)
