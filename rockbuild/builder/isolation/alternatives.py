"""Learn from Debian packages' postinst scripts which links update-alternatives would make."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rockbuild.basics.errors import RockbuildError
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.basics.processes import Supervisor
from rockbuild.store.tree import Tree, link_to, resolve

# Only a shell knows what a script would ask for: many use variables and loops. Its other commands fail on the
# read-only root, or are absent, and must not stop it.
_RECORDER = r"""
update-alternatives() { printf '%s\t' "$@" >&9; echo >&9; }
/usr/bin/update-alternatives() { update-alternatives "$@"; }
set() { builtin set "$@"; builtin set +e; }
dpkg() { [ "$1" = --print-architecture ] && echo amd64; }
export DPKG_MAINTSCRIPT_ARCH=amd64 DPKG_MAINTSCRIPT_NAME=postinst
for script in /tmp/*; do
    (DPKG_MAINTSCRIPT_PACKAGE=${script##*/}; . "$script" configure "") 9>&1 >/dev/null 2>&1
done
exit 0
"""


def recorded_calls(
    supervisor: Supervisor, sandbox_command: Sequence[str], scripts: Mapping[str, str], scratch: Path
) -> list[str]:
    """Run postinst scripts, and return the arguments of each call to update-alternatives, separated by tabs.

    `scripts` has each package's script by its name. `sandbox_command` leads into a sandbox with the packages' files.
    """
    for package, text in scripts.items():
        (scratch / package).write_text(text, encoding="utf-8")
    command = [*sandbox_command, "--dev", "/dev", "--ro-bind", str(scratch), "/tmp", "/usr/bin/bash", "-c", _RECORDER]
    result = supervisor.run(command, env={"PATH": "/usr/bin:/usr/sbin", "LC_ALL": "C"})
    if result.code:
        message = "cannot run a shell in the build sandbox"
        hint = Hint(Subcommand("doctor"), " checks the sandbox")
        raise RockbuildError("no-sandbox", message, hint=hint, details=result.output.splitlines()[-10:])
    return result.output.splitlines()


def _chosen(calls: Sequence[str]) -> list[tuple[str, str]]:
    """Return the links, each with its target, of the alternative with the highest priority in each group.

    A call reads `--install LINK GROUP TARGET PRIORITY`, with any number of `--slave LINK NAME TARGET` after it.
    """
    priorities: dict[str, int] = {}
    links: dict[str, list[tuple[str, str]]] = {}
    for call in calls:
        words = call.split("\t")
        if "--install" not in words:
            continue
        match words[words.index("--install") :]:
            case [_, link, group, target, priority, *rest] if priority.lstrip("-").isdigit():
                slaves = [(rest[at + 1], rest[at + 3]) for at, word in enumerate(rest[:-3]) if word == "--slave"]
                if group not in priorities or int(priority) > priorities[group]:
                    priorities[group] = int(priority)
                    links[group] = [(link, target), *slaves]
    return [pair for pairs in links.values() for pair in pairs]


def alternative_links(calls: Sequence[str], tree: Tree) -> Tree:
    """Return the links that the `recorded_calls` add to a build root's tree.

    A link is left out if its path is taken, or if the tree lacks its target.
    """
    links: Tree = {}
    for link, target in _chosen(calls):
        real_link = resolve(tree, link)
        real_target = resolve(tree, target)
        if real_link and real_target and not _is_in(tree, real_link) and _is_in(tree, real_target):
            links[real_link] = link_to(target.lstrip("/"), real_link)
    return links


def _is_in(tree: Tree, path: str) -> bool:
    """Return whether a path is an entry of the tree, or a folder above one."""
    return path in tree or any(each.startswith(path + "/") for each in tree)
