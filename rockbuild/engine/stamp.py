"""Answer "nothing to do" without loading a manifest.

A finished build leaves a stamp, which lists everything that it read and wrote. If the request is the same and no
file on that list has a new status (what `stat` reports), the answer is the same too. This module is on the start-up
path, so it imports little.
"""

import hashlib
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rockbuild.basics.hints import hint_from_json, hint_to_json
from rockbuild.model.events import UP_TO_DATE, Listener, Notice
from rockbuild.model.outcome import ComponentOutcome, Outcome
from rockbuild.model.settings import Settings
from rockbuild.sources.local import ignore_filter
from rockbuild.store.file_status import Signature, is_settled, settles_at, signature, wait_until_settled
from rockbuild.store.files import read_json, walk, write_json
from rockbuild.store.host_files import metadata_state

STAMP_FORMAT = 1


@dataclass(frozen=True)
class Watched:
    """The paths whose statuses a stamp depends on."""

    files: list[str]  # These may be absent. Of a folder, only its own status counts.
    sources: list[str]  # These folders count with their contents, except what is not source.
    trees: list[str]  # These folders count with all their contents.


def _stamp_path(settings: Settings) -> Path:
    return settings.folders.state / "unchanged.json"


def _request(settings: Settings, names: Sequence[str], dependents: bool) -> str:
    """Return a text that is the same for two builds that ask for the same tree from this copy of rockbuild.

    Settings that change only how a build runs are left out, and so is the order of --set and `develop`.
    """
    decisive = replace(settings, jobs=None, memory=None, offline=False, keep_going=False, mirrors=(), verify=True)
    decisive = replace(
        decisive, overrides=dict(sorted(settings.overrides.items())), develop=dict(sorted(settings.develop.items()))
    )
    return repr((STAMP_FORMAT, __file__, decisive, list(names), dependents))


def _snapshot(watched: Watched, settings: Settings) -> tuple[str, int]:
    """Return a digest of the statuses of all watched paths, and the time of their latest change in nanoseconds."""
    files = {path: _status(path) for path in watched.files}
    folders = {}
    for top in watched.sources + watched.trees:
        skip = ignore_filter(top, settings.folders) if top in watched.sources else None
        found = walk(top, skip)
        for path, status in [("", os.stat(top)), *found]:
            if stat.S_ISDIR(status.st_mode):
                folders[f"{top}/{path}"] = status
            else:
                files[f"{top}/{path}"] = status
    # A folder's time moves with files that do not count, so it stays out of the digest. It is the only trace of when
    # a file was removed or a folder renamed, though.
    signatures = [(path, status and signature(status)) for path, status in files.items()]
    text = repr([signatures, [(path, status.st_mode) for path, status in folders.items()]])
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
    dated = [*(status or _status_above(path) for path, status in files.items()), *folders.values()]
    return digest, max(status.st_ctime_ns for status in dated)


def checkouts_digest(settings: Settings, *, settles: bool = False) -> str | None:
    """Return a digest of the statuses in all developed sources, or None if one changed while it was read.

    With `settles`, it waits so long that any edit after it returns gives another digest.
    """
    try:
        digest, last_edit = _snapshot(Watched([], list(settings.develop.values()), []), settings)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if settles:
        wait_until_settled(last_edit)
    return digest


def steady_statuses(
    settings: Settings, more: Iterable[Path], since_ns: int
) -> dict[tuple[str, bool], Signature | None] | None:
    """Return the signature of every file and folder that the stamp watches, of the stamp, and of `more`.

    `cli/replay.py` repeats an answer while these stay the same. Each is keyed by its path and by whether a link there
    is followed, and is None for an absent path. Return None if one has changed since `since_ns`, or if statuses do not
    tell the whole story, as with --host and --against.
    """
    stamp = read_json(_stamp_path(settings))
    if stamp.get("host") or settings.against:
        return None
    followed = [str(_stamp_path(settings)), *map(str, more)]
    found: dict[tuple[str, bool], os.stat_result] = {}
    for fields, _ in stamp.get("surveys", ()):
        watched = Watched(**fields)
        followed += [*watched.files, *watched.sources, *watched.trees]
        for top in watched.sources + watched.trees:
            skip = ignore_filter(top, settings.folders) if top in watched.sources else None
            found |= {(f"{top}/{path}", False): status for path, status in walk(top, skip, skipped_too=True)}
    statuses = {(path, True): _status(path) for path in followed} | found
    if not all(is_settled(status or _status_above(path), since_ns) for (path, _), status in statuses.items()):
        return None
    return {subject: status and signature(status) for subject, status in statuses.items()}


def _status_above(path: str) -> os.stat_result:
    """Return the status of the nearest existing folder above a path. It changed when that path was removed."""
    folder = os.path.dirname(path) or "."
    return _status(folder) or _status_above(folder)


def _status(path: str) -> os.stat_result | None:
    """Return a path's status, following links, or None if it cannot be had."""
    try:
        return os.stat(path)
    except OSError:
        return None


def _host_fingerprint(settings: Settings) -> str:
    """Return a digest that stands for the host's compilers and libraries."""
    from rockbuild.builder.host_system import fingerprint

    return fingerprint(settings.host_path, settings.system.values())


def forget(settings: Settings) -> None:
    """Remove the stamp, so that the next build looks at everything."""
    _stamp_path(settings).unlink(missing_ok=True)


def leave_stamp(
    settings: Settings,
    names: Sequence[str],
    dependents: bool,
    outcome: Outcome,
    notices: Iterable[Notice],
    *,
    inputs: Watched,
    outputs: Watched,
    started_ns: int,
    host: str | None,
    looks: list[tuple[str, str]],
) -> None:
    """Write the stamp of a finished build, unless one of its inputs changed while it ran.

    `names` and `dependents` are what the build was asked for. `outcome` and `notices` are stored to be repeated, with
    every step that was not skipped as cached. `host` is the host's fingerprint under --host, and `looks` are the paths
    of the host that steps looked for, each with its state.
    """
    inputs_digest, last_edit = _snapshot(inputs, settings)
    if settles_at(last_edit) >= started_ns:  # An input changed about when the build read it, or later.
        return
    outputs_digest, last_write = _snapshot(outputs, settings)
    wait_until_settled(last_write)  # An edit within the same clock tick would leave the status as it is.
    repeated = {
        name: each if each.status == "skipped" else replace(each, status="cached", reason=UP_TO_DATE, seconds=None)
        for name, each in outcome.components.items()
    }
    stamp = {
        "request": _request(settings, names, dependents),
        "host": host,
        "looks": looks,
        "surveys": [[vars(inputs), inputs_digest], [vars(outputs), outputs_digest]],
        "components": [[name, vars(each)] for name, each in repeated.items()],
        "out_of_date": outcome.out_of_date,
        "notices": [vars(notice) | {"hint": hint_to_json(notice.hint)} for notice in notices],
    }
    write_json(_stamp_path(settings), stamp)


def recall_outcome(settings: Settings, names: Sequence[str], dependents: bool, listener: Listener) -> Outcome | None:
    """Return the stamp's outcome and send its notices again, if the request and all that it watches are the same.

    Return None if anything differs, or if the stamp is missing or damaged.
    """
    try:
        stamp = read_json(_stamp_path(settings))
        if stamp.get("request") != _request(settings, names, dependents):
            return None
        if stamp["host"] and stamp["host"] != _host_fingerprint(settings):
            return None
        if any(_snapshot(Watched(**watched), settings)[0] != digest for watched, digest in stamp["surveys"]):
            return None
        if any(metadata_state(path) != state for path, state in stamp["looks"]):
            return None
        notices = [Notice(**notice | {"hint": hint_from_json(notice["hint"])}) for notice in stamp["notices"]]
        components = {
            name: ComponentOutcome(**each | {"targets": tuple(each["targets"])}) for name, each in stamp["components"]
        }
        outcome = Outcome(settings.dist, components, out_of_date=stamp["out_of_date"], seconds=0.0, from_stamp=True)
    except (OSError, KeyError, TypeError, ValueError):
        return None
    for notice in notices:
        listener(notice)
    return outcome
