"""Define the commands that set up a machine: its cache, its place in a cluster, and its shell."""

from pathlib import Path

import click
from click.shell_completion import get_completion_class

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.extras import require_extra
from rockbuild.basics.units import format_size
from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import Group, UserPath, shell_choice, subcommand
from rockbuild.store.files import is_ours
from rockbuild.ui.layout import table


@subcommand("info", "cache_dir")
def info(invocation: Invocation) -> None:
    """Show where the local cache is, and how large it is."""
    from rockbuild.store import collecting
    from rockbuild.store.store import Store

    store = Store(invocation.settings.cache_dir)
    sizes = collecting.sizes(store)
    results = collecting.count_results(store)
    total = sum(sizes.values())
    rows = [(name, format_size(size)) for name, size in (sizes | {"total": total}).items()]
    document = {"cache": store.root, "results": results, "bytes": total, "parts": sizes}
    invocation.answer(document, [f"{store.root}: {results} builds of components", *table(rows)])


@subcommand("verify", "cache_dir")
def verify(invocation: Invocation) -> None:
    """Check every cached file, and remove those that are damaged."""
    from rockbuild.store import collecting
    from rockbuild.store.store import Store

    store = Store(invocation.settings.cache_dir)
    count = 0
    damaged: list[Path] = []
    if is_ours(store.root):
        store.open_for_writing()
        count, damaged = collecting.remove_damaged(store)
    errors = []
    if damaged:
        message = f"{len(damaged)} files were damaged, and are removed"
        hint = "the next build downloads or builds them again"
        errors.append(RockbuildError("store-damaged", message, hint=hint, details=map(str, damaged[:10])))
    invocation.answer({"files": count, "damaged": damaged}, [f"{count - len(damaged)} files are intact"], errors)


@subcommand("gc", "cache_dir", "cache_limit")
def gc(invocation: Invocation) -> None:
    """Free disk space in the local cache.

    It removes the files that nothing uses. With --cache-limit it also removes what was used longest ago, until the
    cache fits the limit.
    """
    from rockbuild.store import collecting
    from rockbuild.store.store import Store

    store = Store(invocation.settings.cache_dir)
    freed = collecting.collect(store, invocation.settings.cache_limit) if is_ours(store.root) else 0
    if freed is None:
        line = "a build is using the cache; the space is freed when the last build ends"
    else:
        line = f"freed {format_size(freed)}"
    invocation.answer({"freed": freed, "deferred": freed is None}, [line])


@subcommand("keygen")
@click.argument("file", type=UserPath(dir_okay=False))
def keygen(invocation: Invocation, file: Path) -> None:
    """Make a key for signing what you upload to a remote cache.

    It writes the private key to FILE, for use with --sign-key. It prints the public key, for use with --trust.
    """
    require_extra("remote", "signing")
    from rockbuild.store.signing import generate_key

    public = generate_key(file)
    invocation.answer({"private_key": file, "public_key": public}, [public])


cache_command = Group(
    "cache", [info, verify, gc, keygen], help="Inspect, check or shrink the cache, or make a signing key."
)


@subcommand("worker", "cache_dir", "jobs", "memory", "tls")
@click.argument("address")
@click.option("--listen", metavar="HOST",
              help="The address at which others reach this machine. By default it is the one that leads to the "
              "scheduler.")  # fmt: skip
def worker_command(invocation: Invocation, address: str, listen: str | None) -> None:
    """Let a cluster use this machine for building.

    ADDRESS is that of the cluster's Dask scheduler. -j and --memory limit how much of this machine is used.
    """
    require_extra("cluster", "`rockbuild worker`")
    from rockbuild.engine.cluster.worker import serve

    serve(invocation.settings, address, listen, invocation.listener)
    invocation.answer({}, ["the scheduler has closed the connection, so this worker stops"])


@subcommand("completion")
@click.argument("shell", type=shell_choice)
def completion_command(invocation: Invocation, shell: str) -> None:
    """Print a script that adds tab completion to your shell.

    \b
    bash:  eval "$(rockbuild completion bash)"
    zsh:   eval "$(rockbuild completion zsh)"
    fish:  rockbuild completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    script = completer(root, {}, "rockbuild", "_ROCKBUILD_COMPLETE").source()
    invocation.answer({"script": script}, [script])


@subcommand("help")
@click.argument("words", nargs=-1, metavar="[COMMAND]...")
def help_command(invocation: Invocation, words: tuple[str, ...]) -> None:
    """List all commands, or show the options of one."""
    root = click.get_current_context().find_root().command
    root.main([*words, "--help"], prog_name="rockbuild", standalone_mode=False)
