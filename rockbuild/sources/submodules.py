"""This module finds the URLs of a commit's submodules, and selects those that a pin asks for."""

import re

from rockbuild.basics.errors import UsageError, suggest
from rockbuild.sources.git import Git, GitFailed
from rockbuild.sources.git_server import is_local_repository


def submodule_urls(git: Git, gitmodules: str, parent_url: str) -> dict[str, str]:
    """Return the URL of each submodule by its path, as the .gitmodules file at the path `gitmodules` lists them.

    A repository on a server may not have a submodule on this machine.
    """
    from rockbuild.sources.history import read_config  # GitPython is slow to import, and most runs do without it.

    try:
        config = read_config(git, gitmodules)
    except GitFailed:
        raise GitFailed("git cannot read its .gitmodules") from None
    urls = {}
    for name, path in config.items():
        if not (name.startswith("submodule.") and name.endswith(".path")):
            continue
        url = config.get(name.removesuffix("path") + "url")
        if not url:
            continue
        urls[path] = _absolute_url(parent_url, url)
        if is_local_repository(urls[path]) and not is_local_repository(parent_url):
            raise GitFailed(f"its submodule {path} points at a folder of this machine")
    return urls


def select_submodules(urls: dict[str, str], folders: tuple[str, ...], shown_url: str) -> dict[str, str]:
    """Return those of `urls` whose paths lie in the folders. Each folder must hold a submodule."""
    selected: dict[str, str] = {}
    for folder in folders:
        inside = {path: url for path, url in urls.items() if folder == "." or f"{path}/".startswith(f"{folder}/")}
        if not inside:
            hint = suggest(folder, urls, "paths are relative to the top of the repository")
            raise UsageError("bad-source", f'{shown_url} has no submodule in "{folder}"', hint=hint)
        selected |= inside
    return selected


def _absolute_url(parent_url: str, url: str) -> str:
    """Return a submodule's URL, which is relative to its parent's if it starts with ./ or ../."""
    if not url.startswith(("./", "../")):
        return url
    base = parent_url.rstrip("/") + "/"
    while url.startswith(("./", "../")):
        first_part, _, url = url.partition("/")
        if first_part == "..":
            base = re.sub(r"[^/:]+/$", "", base)
    return base + url
