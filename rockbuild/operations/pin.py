"""This module does `pin`, which points a component at another source and fills in the commit or checksum."""

import os
import re
from pathlib import Path
from typing import Any

import tomlkit

from rockbuild.basics.errors import UsageError
from rockbuild.engine.session import opened
from rockbuild.model.component import Component
from rockbuild.model.events import Listener, Notice
from rockbuild.model.release import Release
from rockbuild.model.settings import Settings
from rockbuild.operations.manifest_edits import editable_root, editing_pin
from rockbuild.planner.plan import load_project

_ORIGIN_KEYS = ("url", "debian", "sha256", "git", "commit", "path", "packages")


def move_pin(
    settings: Settings, spelling: str, reference: str, repository: str | None, into: str | None, listener: Listener
) -> tuple[str, dict[str, str]]:
    """Pin a component to `reference`, and return the component's name and the keys that were written.

    The reference is a tag, a branch, a commit, a version, or an archive's URL or path. Of several sources the first
    moves, unless `into` names a folder for an added one.
    """
    project = load_project(settings)
    component = project.release.component(spelling)
    editable_root(project.release)  # This refuses a release that the user cannot edit.
    old_address = component.pin.source[0].git if component.pin.source and not into else None
    repository = repository and _address(repository)
    is_archive = "://" in reference or (os.path.isfile(reference) and not old_address)
    if into and not (is_archive or repository):
        hint = "give an archive's URL, or a repository with --git"
        raise UsageError("usage", "--into needs a full URL", hint=hint)
    address = repository or (None if is_archive else old_address)
    with opened(project, listener, writing=True) as session:
        if address:
            commit = session.fetcher.repositories.resolve(address, reference)
            origin = {"git": address, "commit": commit}
        else:
            url = _archive_url(component, reference, is_archive)
            checksum = session.fetcher.downloader.fetch_unpinned(url)
            origin = {"url": url, "sha256": checksum}

    if into:
        source = origin | {"into": into}
        _add_source(project.release, component, source)
        return component.name, source
    version = _version_key(reference)
    with editing_pin(project.release, component) as pin:
        _write_origin(pin, component, origin, keep_address=not repository)
        pin.update(version)
        if "prebuilt" in pin:
            message = f"{component.name} is still installed from prebuilt binaries, whose version has not changed"
            listener(
                Notice(
                    message,
                    f"update or remove its `prebuilt` entry in the manifest, or pass --from-source {component.name}",
                    warning=True,
                )
            )
    return component.name, origin | version


def _version_key(reference: str) -> dict[str, str]:
    """Return the pin's `version` key, if the last part of the reference holds a dotted number."""
    numbers = re.findall(r"\d+(?:\.\d+)+", reference.rpartition("/")[2])
    return {"version": numbers[-1]} if numbers else {}


def _address(repository: str) -> str:
    """Return a repository's URL as it is, or its path made absolute."""
    return os.path.abspath(repository) if os.path.exists(repository) else repository


def _add_source(release: Release, component: Component, source: dict[str, str]) -> None:
    """Add a source to a component's pin, in place of any that goes into the same folder."""
    with editing_pin(release, component) as pin:
        sources = pin.get("source", _sources_as_written(component))
        listed = sources if isinstance(sources, list) else [sources]
        kept = [dict(each) for each in listed if each.get("into") != source["into"]]
        pin.pop("source", None)
        pin["source"] = [*kept, source]


def _archive_url(component: Component, reference: str, is_archive: bool) -> str:
    """Return the URL to download. Unless the reference itself `is_archive`, it is made from the pinned URL."""
    pin = component.pin
    if is_archive:
        return reference if "://" in reference else Path(reference).resolve().as_uri()
    if not pin.source or not pin.source[0].url:
        hint = "give the archive's whole URL as REF, or a repository with --git"
        raise UsageError("usage", f"{component.name} is not pinned to a repository or a URL", hint=hint)
    return _moved_url(pin.source[0].url[0], pin.version, reference)


def _moved_url(url: str, version: str | None, reference: str) -> str:
    """Return the URL that an archive has for another reference.

    A version replaces the old version. Any other reference replaces the archive's name, since forges name them by tag.
    """
    if version and version in url and re.fullmatch(r"\d+(\.\d+)+\S*", reference):
        return re.sub(rf"(?<![\d.]){re.escape(version)}(?!\.?\d)", lambda _: reference, url)
    url = url.replace("/refs/tags/", "/")
    return re.sub(r"[^/]+?(?=(\.tar(\.\w+)?|\.tgz|\.zip)$)", lambda _: reference, url)


def _sources_as_written(component: Component) -> list[dict[str, Any]]:
    """Return a component's sources as manifest tables, including those that come from an extended release."""
    return [each.model_dump(by_alias=True, mode="json", exclude_unset=True) for each in component.pin.source]


def _write_origin(pin: Any, component: Component, origin: dict[str, str], *, keep_address: bool) -> None:
    """Replace the keys that say where the pin's first source comes from, and keep its other keys."""
    if "source" not in pin:
        # The source comes from an extended release. It can only be overridden whole, so it is copied first.
        sources = _sources_as_written(component) or [{}]
        pin["source"] = sources if len(sources) > 1 else sources[0]
    source = pin["source"][0] if isinstance(pin["source"], list) else pin["source"]
    earlier_keys = set(source)
    outdated_keys = _ORIGIN_KEYS if "git" in origin else (*_ORIGIN_KEYS, "branch")
    for key in outdated_keys:
        if key in source and key not in origin:
            del source[key]
    # An address that stays keeps its spelling, which may be a relative path.
    source.update({key: value for key, value in origin.items() if not (keep_address and key == "git")})
    # Adding or removing a key leaves the spacing of an inline table ragged.
    if isinstance(pin["source"], tomlkit.items.InlineTable) and set(source) != earlier_keys:
        tidy = tomlkit.inline_table()
        tidy.update(source.unwrap())
        pin["source"] = tidy
