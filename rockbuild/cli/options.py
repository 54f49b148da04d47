"""The options that every command takes."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from rockbuild.cli import completion
from rockbuild.cli.invocation import Invocation
from rockbuild.config.resolve import MemoryMoved


class UserPath(click.Path):
    """A Path with ~ expanded, which a shell leaves alone in quotes and after an equals sign."""

    def __init__(self, **checks: Any) -> None:
        super().__init__(path_type=Path, **checks)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("the path is empty", param, ctx)
        return super().convert(os.path.expanduser(value), param, ctx)


def _value(*names: str, metavar: str, help: str, **more: Any) -> click.Option:
    return click.Option(names, metavar=metavar, help=help, **more)


def _switch(*names: str, help: str) -> click.Option:
    return click.Option(names, is_flag=True, default=None, help=help)


def common_options() -> list[click.Option]:
    path = click.Path()
    return [
        _value("--targets", metavar="LIST", multiple=True, shell_complete=completion.targets,
               help='GPU targets, families, product names or "native".'),
        _value("--manifest", metavar="NAME|FILE", type=path, help="The release or lock to build."),
        _value("--profile", metavar="NAME", shell_complete=completion.profiles, help="A set of its components."),
        _value("--set", "overrides", metavar="COMPONENT.OPTION=VALUE", multiple=True,
               help="Set a CMake variable, or build.KEY of a recipe."),
        _value("--unset", metavar="COMPONENT.OPTION", multiple=True, help="Forget an earlier --set."),
        _value("--from-source", metavar="COMPONENT", multiple=True, shell_complete=completion.components,
               help="Compile a component that has a prebuilt form."),
        _value("--prebuilt", metavar="COMPONENT", multiple=True, shell_complete=completion.components,
               help="Forget an earlier --from-source."),
        _switch("--with-tests/--without-tests", help="Build and install tests and benchmarks."),
        _switch("--debug-info/--no-debug-info", help="Add debug symbols, split off."),
        _value("--against", metavar="PATH", type=path, help="Take the other components from a tree or tarball."),
        _switch("--no-against", help="Forget an earlier --against."),
        _value("--build-dir", metavar="DIR", type=path, help="Where to build; ./build by default."),
        _value("--cache-dir", metavar="DIR", type=path, help="Where sources and results are kept."),
        _value("-j", "--jobs", metavar="N", help="Jobs at once, over all components; the cores by default."),
        _value("--memory", metavar="SIZE", help="A cap on the memory of all jobs, such as 16G."),
        _switch("--host/--sandbox", help="Use the host's compilers and libraries, or the pinned ones."),
        _switch("--require-sandbox", help="Fail rather than fall back to --host."),
        _value("--host-path", metavar="PATH", help="Where --host looks for programs."),
        _switch("--install-tools", help="As root, install what the host lacks."),
        _switch("--host-cmake/--pinned-cmake", help="With --host, use the host's cmake and ninja."),
        _value("--system", metavar="COMPONENT[=PREFIX]", multiple=True, shell_complete=completion.components,
               help="With --host, take a component from the system."),
        _value("--no-system", metavar="COMPONENT", multiple=True, shell_complete=completion.components,
               help="Forget an earlier --system."),
        _switch("--bundle-libraries/--system-libraries", help="With --host, copy system libraries in, or not."),
        _value("--prefix", metavar="DIR", help="Where the tree is to be installed."),
        _value("--libdir", metavar="DIR", help="The folder of libraries within the prefix; lib by default."),
        _switch("--env-flags/--no-env-flags", help="Apply CPPFLAGS, CFLAGS, CXXFLAGS and LDFLAGS to host code."),
        _switch("--compiler-cache/--no-compiler-cache", help="Reuse the objects of earlier compiles."),
        _switch("--offline/--online", help="Download nothing."),
        _value("--bundle", metavar="FILE", type=path, help="Build from this bundle; with `fetch`, write it."),
        _value("--mirror", "mirrors", metavar="URL|DIR", multiple=True, help="Try this place first for downloads."),
        _value("--snapshot-url", metavar="URL", help='Debian\'s snapshot service, tried last; "" for none.'),
        _value("--cache-limit", metavar="SIZE", help="Shrink the cache to this after a build, and in `cache gc`."),
        _value("--remote-cache", metavar="URL|DIR", help='Take results from a shared cache; "" for none.'),
        _switch("--push/--no-push", help="Also write to it."),
        _value("--sign-key", metavar="FILE", type=path, help="Sign what is pushed with this private key."),
        _value("--trust", metavar="KEY", multiple=True, help="Accept only what one of these public keys signed."),
        _value("--remote-timeout", metavar="SECONDS", help="How long a cache or cluster may be silent; 20 by default."),
        _value("--cluster", metavar="ADDRESS", help='Build on the workers of a Dask scheduler; "" for none.'),
        _value("--tls", metavar="DIR", type=path, help="The cluster's ca.pem, cert.pem and key.pem."),
        _switch("-k", "--keep-going", help="After a failure, build all that does not need it."),
        _switch("--verify/--no-verify", help="Check the tree after changing it."),
        _switch("--gpu", help="Give shell, test and verify the GPU's device files."),
        _switch("--json", "as_json", help="Print one JSON object on standard output."),
    ]  # fmt: skip


def given_flags(context: click.Context) -> dict[str, Any]:
    names = {option.name for option in common_options()}
    return {
        name: value
        for name, value in context.params.items()
        if name in names and context.get_parameter_source(name) == ParameterSource.COMMANDLINE
    }


class Command(click.Command):
    """Adds the common options, and calls its function with an Invocation in their place."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._own = [parameter.name for parameter in self.params if parameter.name]
        self.params += common_options()

    def invoke(self, ctx: click.Context) -> Any:
        assert self.callback
        while True:
            invocation = Invocation(given_flags(ctx), as_json=bool(ctx.params["as_json"]))
            with contextlib.suppress(MemoryMoved):
                return self.callback(invocation, **{name: ctx.params[name] for name in self._own})

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = [(each.name, record) for each in self.params if (record := each.get_help_record(ctx))]
        for title, own in (("Options", True), ("Common options", False)):
            if rows := [record for name, record in records if (name in self._own) == own]:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=40)


def subcommand(name: str, **settings: Any) -> Callable[[Callable[..., None]], Command]:
    return click.command(name, cls=Command, context_settings=settings)


shell_choice = click.Choice(["bash", "zsh", "fish"])
component_argument = click.argument("component", shell_complete=completion.components)
components_argument = click.argument(
    "components", nargs=-1, metavar="[COMPONENT]...", shell_complete=completion.components
)
compression_option = click.option(
    "--compression", type=click.Choice(["zstd", "xz", "gzip"]), default="zstd", help="Of tarballs; zstd by default."
)
allow_develop_option = click.option(
    "--allow-develop", is_flag=True, help="Accept a tree with developed, out-of-date or borrowed components."
)
split_option = click.option("--split", is_flag=True, help="Make a target-neutral tarball and one of the rest.")
dependents_option = click.option("--dependents", is_flag=True, help="Also build what is built on the named components.")
