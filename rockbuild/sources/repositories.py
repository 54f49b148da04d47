"""This module gets things from git repositories: a reference, a commit with its submodules, or a range of history."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rockbuild.basics.errors import RockbuildError, UsageError, suggest
from rockbuild.basics.hints import Hint, Subcommand
from rockbuild.basics.proxies import proxy_variables
from rockbuild.basics.urls import public_url
from rockbuild.model.bundle import member_of, pack_member
from rockbuild.sources.git import Git, GitFailed, read_commit
from rockbuild.sources.git_server import fetch_history, fetch_one_commit, is_local_repository, list_references
from rockbuild.sources.origins import FetchPolicy
from rockbuild.sources.submodules import select_submodules, submodule_urls
from rockbuild.store.run import Run
from rockbuild.store.tree import FOLDER, Tree, nested, normalised

if TYPE_CHECKING:
    from rockbuild.sources.history import Commit

_MAX_SUBMODULE_DEPTH = 16
_PROTOCOLS = "file:git:http:https:ssh"
# Without these git would wait for ever. A server may be nearly silent for minutes while it packs a large repository.
_TIMEOUT_VARIABLES = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "600"}
_HISTORY_DEPTHS = (256, 4096, 65536)
_SHA1_LENGTH = 40
_MOST_BRANCHES_NAMED = 8


@dataclass(frozen=True)
class GitClient:
    """Reads git repositories by their URLs. Each request works in a temporary bare repository of its own."""

    run: Run
    policy: FetchPolicy
    pack_folder: Path | None = None  # If set, each fetched commit is written here, under its name in a bundle.

    def resolve(self, url: str, reference: str) -> str:
        """Return the commit that a tag, a branch or a full commit ID names, and check that the repository has it."""
        self._refuse_offline(url)
        shown_url = public_url(url)
        if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", reference.lower()):
            self.fetch_commit(url, reference.lower(), submodules=False)
            return reference.lower()
        with self._temporary_repository(url, f"cannot read {shown_url}") as git:
            references = list_references(git, url)
        for prefix in ("", "refs/tags/", "refs/heads/"):
            # An annotated tag's commit is listed under the tag's name followed by ^{}.
            if commit := references.get(f"{prefix}{reference}^{{}}") or references.get(f"{prefix}{reference}"):
                return commit
        known = [name.split("/", 2)[-1] for name in references if not name.endswith("^{}")]
        branches = [name.removeprefix("refs/heads/") for name in references if name.startswith("refs/heads/")]
        advice = "give a tag, a branch, or a commit ID in full"
        if 0 < len(branches) <= _MOST_BRANCHES_NAMED:
            advice += f"; its branches are {', '.join(branches)}"
        wanted = reference.removeprefix("refs/heads/")
        hint = suggest(wanted, known, advice)
        raise UsageError("unknown-reference", f'{shown_url} has no tag or branch "{wanted}"', hint=hint)

    def fetch_commit(self, url: str, commit: str, *, submodules: bool | tuple[str, ...], depth: int = 0) -> Tree:
        """Store a commit's files, and return their tree.

        `submodules` may name folders, and then only the submodules in them are fetched. `depth` counts how deeply
        this repository is nested as a submodule.
        """
        shown_url = public_url(url)
        if depth > _MAX_SUBMODULE_DEPTH:
            message = f"submodules nest over {_MAX_SUBMODULE_DEPTH} deep at {shown_url}"
            raise RockbuildError("too-deep", message, hint="list the ones that are needed in the pin's `submodules`")
        with self._temporary_repository(url, f"cannot fetch commit {commit[:12]} from {shown_url}", commit) as git:
            was_in_bundle = self._import_from_bundle(git, commit)
            if not was_in_bundle:
                self._refuse_offline(url)
                fetch_one_commit(git, url, commit)
            tree, submodule_commits = read_commit(git, self.run.store, commit)
            urls = {}
            if submodules and submodule_commits and tree.get(".gitmodules", FOLDER).is_file:
                urls = submodule_urls(git, self.run.store.verified_path(tree[".gitmodules"]), url)
            if self.pack_folder:
                _write_pack(git, commit, self.pack_folder / pack_member(commit))
        if isinstance(submodules, tuple):
            urls = select_submodules(urls, submodules, shown_url)
        for path, submodule_commit in submodule_commits.items():
            if path in urls:
                submodule = self.fetch_commit(urls[path], submodule_commit, submodules=True, depth=depth + 1)
                tree |= nested(submodule, path)
        return normalised(tree, shown_url)

    def history(self, url: str, old: str, new: str, folders: Sequence[str]) -> "list[Commit] | None":
        """Return the first-parent commits after `old` and up to `new` that touch the folders, oldest first.

        Return None if `new` does not descend from `old`.
        """
        self._refuse_offline(url)
        with self._temporary_repository(url, f"cannot read the history of {public_url(url)}", new) as git:
            from rockbuild.sources.history import History  # GitPython is slow to import, and fails to without git.

            history = History(git, bare=True)
            for depth in _HISTORY_DEPTHS:
                fetch_history(git, url, new, depth)
                if history.is_ancestor(old, new):
                    return history.between(old, new, folders)
                has_whole_history = not (git.folder / "shallow").exists()
                if has_whole_history:
                    break
        return None

    def _refuse_offline(self, url: str) -> None:
        if self.policy.offline and not is_local_repository(url):
            message = f"{public_url(url)} is not in the cache, and --offline is set"
            raise RockbuildError("offline", message, hint=Hint("run ", Subcommand("fetch"), " with a network first"))

    @contextlib.contextmanager
    def _temporary_repository(self, url: str, failure: str, commit: str = "") -> Iterator[Git]:
        """Create an empty bare repository that can fetch `commit` from `url`.

        If git fails inside the block, raise an error whose message is `failure`.
        """
        with self.run.store.scratch() as folder:
            timeouts = {name: os.environ.get(name, value) for name, value in _TIMEOUT_VARIABLES.items()}
            git = Git(folder, self.run.supervisor, GIT_ALLOW_PROTOCOL=_PROTOCOLS, **timeouts, **proxy_variables([url]))
            object_format = "sha256" if len(commit) > _SHA1_LENGTH else "sha1"
            try:
                git("init", "-q", "--bare", "--template=", f"--object-format={object_format}")
                yield git
            except GitFailed as error:
                hint = "check the repository's address and your access to it" + (", and the commit" if commit else "")
                raise RockbuildError("git", failure, hint=hint, details=str(error).splitlines()[:5]) from None

    def _import_from_bundle(self, git: Git, commit: str) -> bool:
        """Copy a commit from the bundle into the repository, and return whether the bundle has it.

        git computes the ID of every object in the pack, so a bundle cannot pass off other files as the commit's.
        """
        with member_of(self.policy.bundle, pack_member(commit)) as member:
            if member is None:
                return False
            with (git.folder / "objects/pack/pack-bundle.pack").open("wb") as pack:
                shutil.copyfileobj(member, pack)
        try:
            git("--git-dir=.", "index-pack", "objects/pack/pack-bundle.pack")
        except GitFailed as error:
            message = f"{self.policy.bundle} holds a damaged copy of commit {commit[:12]}"
            raise RockbuildError("checksum", message, hint="make the bundle again", details=[str(error)]) from None
        return True


def _write_pack(git: Git, commit: str, path: Path) -> None:
    """Write a git pack that holds one commit and its files."""
    path.parent.mkdir(exist_ok=True)
    objects = git("--git-dir=.", "rev-list", "--objects", "--no-walk", commit)
    # With one thread, git makes the same pack each time.
    pack_id = git("--git-dir=.", "pack-objects", "-q", "--threads=1", "--no-reuse-object", "ours", stdin=objects)
    (git.folder / f"ours-{pack_id.decode().strip()}.pack").replace(path)
