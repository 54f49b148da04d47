"""Declare the options that commands share, and the click classes that parse them and list them in --help."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from rockbuild.cli import completion
from rockbuild.cli.invocation import Invocation
from rockbuild.config.saved_settings import SavedSettingsChanged
from rockbuild.model import values
from rockbuild.model.declaration import Setting
from rockbuild.model.settings import GROUPS, OPTIONS, RELEASE, SETTINGS, VARIANT
from rockbuild.package.formats import FORMATS

TOP_LEVEL_OPTIONS = ("--help", "-h", "--version")  # These belong to `rockbuild` itself, and not to a command.
PROJECT = ("build_dir", RELEASE, VARIANT, "host")  # These settings and groups decide which steps there are.
_COMPLETERS = {"targets": completion.targets, "profile": completion.profiles}
OUTPUT_GROUP = "Output"
_OPTION_COLUMN = 22  # A longer option gets a line of its own, which leaves room for the text in 80 columns.
_OUTPUT_OPTIONS = {
    "as_json": ("--json", "Print the result as one JSON object, for programs to read."),
    "verbose": ("-v --verbose", "Print a line for every phase of every component."),
    "quiet": ("-q --quiet", "Print only warnings, errors and the result."),
}


class UserPath(click.Path):
    """A path parameter in which ~ is expanded. A shell leaves it alone in quotes and after an equals sign."""

    def __init__(self, **checks: Any) -> None:
        super().__init__(path_type=Path, **checks)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            values.path(value, Path())
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return super().convert(os.path.expanduser(value), param, ctx)


def _option(name: str, usage: str, help: str, **more: Any) -> click.Option:
    """Make an option from its usage text, such as "-v --verbose", "--jobs N" or "--mirror URL...".

    An option without a metavar is a flag, and one whose metavar ends in "..." may be repeated.
    """
    *spellings, last = usage.split()
    if last.startswith("-"):
        return click.Option([*spellings, last, name], is_flag=True, default=None, help=help)
    metavar = last.removesuffix("...")
    complete = completion.components if metavar in ("COMPONENT", "COMPONENT[=PREFIX]") else _COMPLETERS.get(name)
    return click.Option(
        [*spellings, name], metavar=metavar, multiple=last.endswith("..."), help=help, shell_complete=complete, **more
    )


def _help_with_default(setting: Setting) -> str:
    default = "on" if setting.default is True else setting.default_text
    return f"{setting.help}  [default: {default}]" if default else setting.help


@functools.cache
def common_options() -> dict[click.Option, tuple[str, str]]:
    """Return the options that every command accepts, each with its group in --help and the name of its setting."""
    options = {}
    for name in OPTIONS:
        setting = SETTINGS[name]
        path_type = click.Path() if setting.reader in (values.path, values.manifest) else None
        option = _option(name, setting.usage, _help_with_default(setting), type=path_type)
        options[option] = (setting.group, name)
        if setting.undo:
            undo_option = _option(setting.undo_name, setting.undo, f"Undo an earlier --{setting.option}.")
            options[undo_option] = (setting.group, name)
    for name, (usage, help) in _OUTPUT_OPTIONS.items():
        options[_option(name, usage, help)] = (OUTPUT_GROUP, name)
    return options


class Command(click.Command):
    """A command that also accepts the common options. Its function gets an `Invocation` in their place."""

    def __init__(self, *arguments: Any, shown: tuple[str, ...], takes_gate: bool, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.own_params = list(self.params)
        self.shown = {*shown, OUTPUT_GROUP}
        self._takes_gate = takes_gate
        self.params += common_options()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the arguments, after setting aside those that follow "--" if the command takes a gate.

        click forgets where "--" stood, so it could not tell the gate from the component names before it.
        """
        dashes = args.index("--") if self._takes_gate and "--" in args else len(args)
        ctx.meta["gate"] = tuple(args[dashes + 1 :])
        return super().parse_args(ctx, args[:dashes])

    def invoke(self, ctx: click.Context) -> Any:
        """Call the command's function. Start it again if another process changed the saved settings meanwhile."""
        assert self.callback
        arguments = {param.name: ctx.params[param.name] for param in self.own_params if param.name}
        if self._takes_gate:
            arguments["gate"] = ctx.meta["gate"]
        typed = (name for name in ctx.params if ctx.get_parameter_source(name) == ParameterSource.COMMANDLINE)
        flags = {name: ctx.params[name] for name in typed if name not in arguments}
        while True:
            with contextlib.suppress(SavedSettingsChanged), Invocation(dict(flags), self.name) as invocation:
                return self.callback(invocation, **arguments)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the command's own options, and then by group the common options that it chose to show."""
        sections = {"Options": [param for param in self.own_params if isinstance(param, click.Option)]}
        sections |= {group: [] for group in (*GROUPS, OUTPUT_GROUP)}
        for option, (group, name) in common_options().items():
            if group in self.shown or name in self.shown:
                sections[group].append(option)
        for title, options in sections.items():
            records = [option.get_help_record(ctx) for option in options]
            rows = [record for record in records if record]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=_OPTION_COLUMN)
        if not self.shown.issuperset(GROUPS):
            formatter.write("\nFor the other options that all commands accept, see `rockbuild build --help`.\n")


class Group(click.Group):
    """A group of commands that hands the options that stand before a command to that command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self.command_first(ctx, args))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by section, each with its whole summary. click would cut a summary to one line."""
        for title, names in self.sections().items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            rows = [(f"{command.name:10}", (command.help or "").partition("\n\n")[0]) for command in commands]
            with formatter.section(title):
                formatter.write_dl(rows)

    def sections(self) -> Mapping[str, Iterable[str]]:
        """Return the names of the commands, by the title under which --help lists them."""
        return {"Commands": self.commands}

    def command_first(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Return the arguments with the command's name moved to the front, if options stand before it."""
        names = self.list_commands(ctx)
        if not args or args[0] in names or args[0] in TOP_LEVEL_OPTIONS or set(names).isdisjoint(args):
            return args
        index = _first_positional_index(args)
        if index < len(args) and args[index] in names and "--" not in args[:index]:
            return [args[index], *args[:index], *args[index + 1 :]]
        return args


def _first_positional_index(args: list[str]) -> int:
    """Return the index of the first word that is neither an option nor a common option's value, or `len(args)`."""
    # Only a parser can tell a command from a value, as in `--build-dir build package`.
    lenient = {"ignore_unknown_options": True, "allow_extra_args": True, "allow_interspersed_args": False}
    parser = click.Command(None, lenient, params=list(common_options()), add_help_option=False)
    unparsed = parser.make_context(None, list(args), resilient_parsing=True).args
    from_first_positional = list(itertools.dropwhile(lambda word: word.startswith("-"), unparsed))
    return len(args) - len(from_first_positional)


def subcommand(
    name: str, *shown: str, takes_gate: bool = False, **context_settings: Any
) -> Callable[[Callable[..., None]], Command]:
    """Return a decorator that makes a function into a `Command`.

    `shown` names the settings, or groups of them, that its help lists. With `takes_gate`, the function gets the words
    after "--" as `gate`, a command of the user's.
    """
    return click.command(name, cls=Command, shown=shown, takes_gate=takes_gate, context_settings=context_settings)


shell_choice = click.Choice(["bash", "zsh", "fish"])
component_argument = click.argument("component", shell_complete=completion.components)
components_argument = click.argument(
    "components", nargs=-1, metavar="[COMPONENT]...", shell_complete=completion.components
)
compression_option = click.option(
    "--compression",
    type=click.Choice(["zstd", "xz", "gzip"]),
    default="zstd",
    show_default=True,
    help="How to compress tarballs and debs.",
)
allow_develop_option = click.option(
    "--allow-develop",
    is_flag=True,
    help="Accept components that are out of date, or that came from `develop` or --against.",
)
split_option = click.option(
    "--split", is_flag=True, help="Make two tarballs: one that is the same for all GPUs, and one with the rest."
)
format_option = click.option("--format", "formats", type=click.Choice(list(FORMATS), case_sensitive=False),
    multiple=True, default=["tar"], show_default=True,
    help="The kind of package to make. Repeat the option for several.")  # fmt: skip
contents_option = click.option("--contents", type=click.Choice(["all", "runtime", "development"]), default="all",
    show_default=True,
    help="What a tarball or image holds: everything, or only what it takes to run programs "
    "or to compile them.")  # fmt: skip
dependents_option = click.option(
    "--dependents", is_flag=True, help="Also build the components that depend on the named ones."
)
