"""One commit of a git repository and its submodules, fetched shallow and read straight into the store.

Files come from git's objects and never from a checkout, so no filter, hook or line-ending setting can change them.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rockbuild.model.errors import RockbuildError, UsageError, suggest
from rockbuild.model.processes import Supervisor
from rockbuild.sources.http import without_credentials
from rockbuild.store.store import Store
from rockbuild.store.tree import FOLDER, Entry, Tree, nested, normalised

_MAX_SUBMODULE_DEPTH = 16
_ATTEMPTS = 3
_PROTOCOLS = "file:git:http:https:ssh"
_BROKEN_TRANSFER = re.compile(r"early EOF|RPC failed|hung up unexpectedly|reset by peer|Empty reply|error: 5\d\d")
# Set inside git hooks and by some tools, these would aim our commands at the user's own repository.
_REPOSITORY_VARIABLES = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|PREFIX|.*OBJECT_DIRECTOR.*|SHALLOW_FILE|DEFAULT_HASH|TRACE.*)"
)
_NO_USER_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_ATTR_NOSYSTEM": "1",
    "HOME": "/nonexistent",
    "XDG_CONFIG_HOME": "/nonexistent",
}


class GitFailed(Exception):
    """git's own words for what went wrong."""


class Git:
    """git in one folder. Only commands that reach a remote get the user's settings, for credentials and proxies."""

    def __init__(self, folder: Path, supervisor: Supervisor, **environment: str) -> None:
        if shutil.which("git") is None:
            hint = "install it; `rockbuild doctor` gives the command"
            raise RockbuildError("missing-tool", "git is needed for patches and git sources", hint=hint)
        import git  # slow to import, and most runs do without it

        self._git = git.Git(folder)
        self._supervisor = supervisor
        self._environment = {"GIT_TERMINAL_PROMPT": "0", "GIT_CEILING_DIRECTORIES": str(folder.parent), **environment}

    @contextmanager
    def started(self, *arguments: str, as_user: bool = False) -> Iterator[subprocess.Popen[bytes]]:
        unset = [word for name in os.environ if _REPOSITORY_VARIABLES.fullmatch(name) for word in ("-u", name)]
        command = [*(["env", *unset] if unset else []), "git", "-c", f"core.hooksPath={os.devnull}", *arguments]
        handle = self._git.execute(
            command,
            as_process=True,
            istream=subprocess.PIPE,
            env=self._environment | ({} if as_user else _NO_USER_CONFIG),
            start_new_session=True,
        )
        assert handle.proc
        with handle.proc as process, self._supervisor.watching(process.pid):
            yield process

    def __call__(self, *arguments: str, as_user: bool = False, stdin: bytes = b"") -> bytes:
        with self.started(*arguments, as_user=as_user) as process:
            output, complaint = process.communicate(stdin)
        if process.returncode:
            raise GitFailed(without_credentials(complaint.decode(errors="replace").strip()))
        return output


def is_local(url: str) -> bool:
    return url.startswith(("/", "file:"))


def _refuse_offline(url: str, offline: bool) -> None:
    if offline and not is_local(url):
        message = f"{without_credentials(url)} is not in the cache, and --offline is set"
        raise RockbuildError("offline", message, hint="run `rockbuild fetch` with a network first")


def resolve_reference(store: Store, supervisor: Supervisor, url: str, reference: str, *, offline: bool) -> str:
    """The commit of a tag, a branch or a full commit ID, which the repository is seen to have."""
    _refuse_offline(url, offline)
    shown = without_credentials(url)
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", reference.lower()):
        fetch_commit(store, supervisor, url, reference.lower(), submodules=False, offline=offline)
        return reference.lower()
    with store.scratch() as folder:
        git = Git(folder, supervisor, GIT_ALLOW_PROTOCOL=_PROTOCOLS)
        try:
            listing = git("ls-remote", "--", url, as_user=True).decode(errors="replace")
        except GitFailed as error:
            hint = "check the repository's address and your access to it"
            raise RockbuildError("git", f"cannot read {shown}", hint=hint, details=str(error).splitlines()) from None
    commits = {name: commit for commit, _, name in (line.partition("\t") for line in listing.splitlines())}
    for name in (f"{folder}{reference}{peel}" for folder in ("", "refs/tags/", "refs/heads/") for peel in ("^{}", "")):
        if name in commits:
            return commits[name]
    known = [name.split("/", 2)[-1] for name in commits if not name.endswith("^{}")]
    hint = suggest(reference, known, "give a tag, a branch, or a commit ID in full")
    raise UsageError("unknown-reference", f'{shown} has no tag or branch "{reference}"', hint=hint)


def fetch_commit(
    store: Store, supervisor: Supervisor, url: str, commit: str, *, submodules: bool, offline: bool, depth: int = 0
) -> Tree:
    shown = without_credentials(url)
    _refuse_offline(url, offline)
    if depth > _MAX_SUBMODULE_DEPTH:
        raise RockbuildError("too-deep", f"submodules nest over {_MAX_SUBMODULE_DEPTH} deep at {shown}")
    with store.scratch() as folder:
        git = Git(folder, supervisor, GIT_ALLOW_PROTOCOL=_PROTOCOLS)
        try:
            git("init", "-q", "--bare", "--template=", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
            _fetch(git, url, commit)
            tree, gitlinks = read_commit(git, store, commit)
            urls = _submodule_urls(git, commit, url) if submodules and gitlinks and ".gitmodules" in tree else {}
        except GitFailed as error:
            hint = "check the repository's address, your access to it, and that it has this commit"
            message = f"cannot fetch commit {commit[:12]} from {shown}"
            raise RockbuildError("git", message, hint=hint, details=str(error).splitlines()[:5]) from None
    for path, pinned in gitlinks.items():
        if path in urls:
            inner = fetch_commit(
                store, supervisor, urls[path], pinned, submodules=True, offline=offline, depth=depth + 1
            )
            tree |= nested(inner, path)
    return normalised(tree, shown)


def _fetch(git: Git, url: str, commit: str) -> None:
    fetch = ["--git-dir=.", "-c", "gc.auto=0", "fetch", "-q", "--no-tags", "--no-recurse-submodules"]
    for remaining in reversed(range(_ATTEMPTS)):
        try:
            git(*fetch, "--depth=1", "--", url, commit, as_user=True)
            return
        except GitFailed as error:
            if re.search("unadvertised object|does not support shallow", str(error)):
                # An old or plain HTTP server cannot give a single commit.
                git(*fetch, "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", as_user=True)
                return
            if not remaining or not _BROKEN_TRANSFER.search(str(error)):
                raise


def read_commit(git: Git, store: Store, commit: str) -> tuple[Tree, dict[str, str]]:
    """The commit's files, and the commit of each submodule."""
    tree: Tree = {}
    gitlinks = {}
    listing = git("ls-tree", "-r", "-z", commit).split(b"\0")[:-1]
    with git.started("cat-file", "--batch") as process:
        assert process.stdin and process.stdout
        for line in listing:
            description, _, name = line.partition(b"\t")
            mode, kind, identifier = description.split()
            path = os.fsdecode(name)
            if kind == b"commit":
                tree[path], gitlinks[path] = FOLDER, identifier.decode()
            else:
                process.stdin.write(identifier + b"\n")
                process.stdin.flush()
                tree[path] = _read_blob(store, process.stdout, mode)
    return tree, gitlinks


def _read_blob(store: Store, stream: IO[bytes], mode: bytes) -> Entry:
    header = stream.readline().split()
    if len(header) != 3:
        raise GitFailed("the repository lacks a file of this commit")
    remaining = int(header[2])

    def read(limit: int) -> bytes:
        nonlocal remaining
        wanted = min(limit, remaining)
        chunk = stream.read(wanted)
        if len(chunk) < wanted:
            raise GitFailed("git stopped in the middle of a file")
        remaining -= wanted
        return chunk

    if mode == b"120000":
        entry = Entry("link", os.fsdecode(read(remaining)))
    else:
        entry = store.add_stream(read, executable=mode == b"100755")
    stream.read(1)
    return entry


def _submodule_urls(git: Git, commit: str, parent_url: str) -> dict[str, str]:
    items = os.fsdecode(git("config", "-z", "--list", f"--blob={commit}:.gitmodules")).split("\0")
    config = {name: value for name, _, value in (item.partition("\n") for item in items)}
    urls = {}
    for name, path in config.items():
        url = config.get(name.removesuffix("path") + "url")
        if name.startswith("submodule.") and name.endswith(".path") and url:
            urls[path] = _relative_to(parent_url, url)
            if is_local(urls[path]) and not is_local(parent_url):
                raise GitFailed(f"its submodule {path} points at a folder of this machine")
    return urls


def _relative_to(parent: str, url: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    parent = parent.rstrip("/") + "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            parent = re.sub(r"[^/:]+/$", "", parent)
    return parent + url
