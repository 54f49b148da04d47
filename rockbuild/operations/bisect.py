"""This module does `bisect`, which finds the component and then the commit that turned a good lock into a bad one."""

import enum
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rockbuild.basics.digests import digest_json
from rockbuild.basics.errors import RockbuildError, UsageError
from rockbuild.basics.redaction import secrets_of_environment
from rockbuild.basics.secrets import REDACTED, concealed
from rockbuild.config.locks import Lockfile, read_lockfile, settings_for_lock
from rockbuild.engine.session import Session, opened
from rockbuild.model.events import Listener, Notice, ignore
from rockbuild.model.release import load_release
from rockbuild.model.settings import Settings
from rockbuild.operations.build import build
from rockbuild.operations.gate import run_against_tree
from rockbuild.package.nightlies.folder import is_published
from rockbuild.package.nightlies.repository import read_nightly
from rockbuild.package.nightlies.storage import open_storage
from rockbuild.planner.graph import Graph
from rockbuild.planner.plan import load_project
from rockbuild.sources.repositories import GitClient
from rockbuild.store.files import claim_folder

SKIP_CODE = 125
# Errors with these reasons come from the machine, and say nothing about the candidate under test.
_MACHINE_REASONS = {"checksum", "disk-full", "download", "git", "missing-tool", "offline", "permission", "system"}
# Errors with these reasons may only mean that a new pin's patches or paths do not fit an older commit.
_MISMATCH_REASONS = {"patch", "bad-source"}


@dataclass(frozen=True)
class Candidate:
    """A lock on the way from the good one to the bad one. Its label names the last change that it has."""

    label: str
    document: Lockfile
    component: str | None = None
    commit: str | None = None
    is_mixed: bool = False  # A mixed lock has new patches on an older commit than they were made for.


class _Verdict(enum.StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"  # The candidate cannot be tested.


@dataclass
class _Trials:
    """Builds and tests candidates, each distinct lock only once."""

    session: Session
    command: Sequence[str]
    verdicts: dict[str, _Verdict] = field(default_factory=dict)  # The key is the digest of the lock.
    # Once the bad lock is known to build, a candidate that does not build has some other fault.
    skips_failed_builds: bool = False
    last_build_passed: bool = False

    def judge(self, candidate: Candidate) -> _Verdict:
        """Return a candidate's verdict. If it has none yet, try it and tell the user."""
        digest = digest_json(candidate.document.as_tables())
        if digest not in self.verdicts:
            self.session.listener(Notice(f"trying {candidate.label}"))
            verdict, explanation = self._build_and_test(candidate)
            self.verdicts[digest] = verdict
            suffix = f" ({explanation})" if explanation else ""
            self.session.listener(Notice(f"{candidate.label}: {verdict}{suffix}"))
        return self.verdicts[digest]

    def check_ends(self, good: Candidate, bad: Candidate) -> None:
        """Fail unless the two ends are good and bad. How the bad end fails decides what counts as bad from then on."""
        hint = "the good lock comes first, and COMMAND must exit with 0 for it alone"
        if self.judge(good) is not _Verdict.GOOD:
            raise RockbuildError("bisect", f"{good.label} is not good", hint=hint)
        if self.judge(bad) is not _Verdict.BAD:
            if not self.command:
                hint = "it builds and passes its checks; if a test of yours fails on it, give that command after --"
            raise RockbuildError("bisect", f"{bad.label} is not bad", hint=hint)
        self.skips_failed_builds = self.last_build_passed

    def search(self, candidates: Sequence[Candidate]) -> tuple[int, int]:
        """Return the indexes of the last good candidate and of the first bad one.

        The first candidate must be good and the last bad. Any that lie between the two results could not be tested.
        """
        good = 0
        bad = len(candidates) - 1
        skipped: set[int] = set()
        while untried := [index for index in range(good + 1, bad) if index not in skipped]:
            middle = untried[len(untried) // 2]
            verdict = self.judge(candidates[middle])
            if verdict is _Verdict.GOOD:
                good = middle
            elif verdict is _Verdict.BAD:
                bad = middle
            else:
                skipped.add(middle)
        return good, bad

    def _build_and_test(self, candidate: Candidate) -> tuple[_Verdict, str]:
        """Build a candidate and run the user's command on it. Return the verdict and its explanation, if any."""
        base = self.session.settings
        settings = settings_for_lock(base, candidate.document, base.build_dir / "bisect")
        settings = replace(settings, overrides=secret_overrides(base.overrides))
        try:
            outcome = build(settings, [], False, self.session.listener)
        except UsageError as error:  # Half of one lock and half of the other need not make a valid release.
            if error.reason == "redacted":  # Every candidate would lack that secret.
                raise
            return _Verdict.SKIPPED, error.message
        for failure in outcome.errors:
            if failure.reason in _MACHINE_REASONS:
                raise failure
            if candidate.is_mixed and failure.reason in _MISMATCH_REASONS:
                return _Verdict.SKIPPED, failure.message
        self.last_build_passed = outcome.ok
        if not outcome.ok:
            verdict = _Verdict.SKIPPED if self.skips_failed_builds else _Verdict.BAD
            return verdict, str(outcome.errors[0])
        if not self.command:
            return _Verdict.GOOD, ""
        return self._run_command(settings)

    def _run_command(self, settings: Settings) -> tuple[_Verdict, str]:
        log = settings.folders.logs / f"command-{len(self.verdicts) + 1}.log"
        try:
            code = run_against_tree(self.session.run.supervisor, settings, self.command, log)
        except RockbuildError as error:
            return _Verdict.BAD, error.message
        if code == 0:
            return _Verdict.GOOD, ""
        verdict = _Verdict.SKIPPED if code == SKIP_CODE else _Verdict.BAD
        return verdict, f"exit status {code}; see {log}"


def secret_overrides(overrides: Mapping[str, str]) -> dict[str, str]:
    """Return the values of --set that hold secrets, which a published lock lacks."""
    public = concealed(overrides, lambda text: REDACTED, secrets_of_environment())
    return {name: value for name, value in overrides.items() if value != public[name]}


def bisect(
    settings: Settings, good: str, bad: str, command: Sequence[str], listener: Listener
) -> tuple[list[Candidate], int]:
    """Return the changes that may be the first bad one, and the number of trials.

    `good` and `bad` are paths or s3:// URLs. There are several such changes only if some candidates were skipped.
    """
    with tempfile.TemporaryDirectory() as temporary:
        good_file = _lockfile_at(good, settings, Path(temporary, "good.lock"))
        bad_file = _lockfile_at(bad, settings, Path(temporary, "bad.lock"))
        good_end = Candidate(good, read_lockfile(good_file))
        bad_end = Candidate(bad, read_lockfile(bad_file))
        order = Graph(load_release(str(bad_file))).order
    candidates = [good_end, *_candidates_by_component(good_end.document, bad_end.document, order)]
    if len(candidates) == 1:
        hint = "give the lock files of two different nightlies"
        raise UsageError("usage", f"{good} and {bad} pin the same things", hint=hint)
    # For someone who runs this inside the repository of nightlies, ./build is a published folder.
    if is_published(settings.build_dir):
        settings = replace(settings, build_dir=settings.cache_dir / "bisect")
    with opened(load_project(settings), listener, holding=True) as session:
        claim_folder(settings.build_dir / "bisect", "--build-dir")
        trials = _Trials(session, command)
        trials.check_ends(good_end, bad_end)
        last_good, first_bad = trials.search(candidates)
        if first_bad == last_good + 1 and candidates[first_bad].component:
            commits = _candidates_by_commit(session.fetcher.repositories, candidates[last_good], candidates[first_bad])
            candidates = [candidates[last_good], *commits]
            last_good, first_bad = trials.search(candidates)
    return candidates[last_good + 1 : first_bad + 1], len(trials.verdicts)


def _lockfile_at(place: str, settings: Settings, copy: Path) -> Path:
    """Return the lockfile of a place, which is that file itself, a nightly's folder, or a link to one.

    Unless the place is a file of this machine, the lockfile is written to `copy`.
    """
    if os.path.isfile(place):
        return Path(place).resolve()
    parent, _, name = place.rpartition("/")
    content = None
    if parent.removeprefix("s3:/"):
        storage = open_storage(parent, settings, ignore)
        if not name.endswith(".lock"):
            name = storage.follow(name) or name
            nightly = read_nightly(storage, name)
            name = f"{name}/{nightly.lock}" if nightly and nightly.lock else ""
        content = storage.read(name) if name else None
    if content is None:
        hint = "give a lock, or the folder of a nightly that has one"
        raise UsageError("bad-lock", f"there is no lock at {place}", hint=hint)
    copy.write_bytes(content)
    return copy


def _candidates_by_component(good: Lockfile, bad: Lockfile, order: list[str]) -> Iterator[Candidate]:
    """Yield locks that each take one more change from the bad lock.

    What all components share comes first. Then comes each component, dependencies first, and last the choice of
    components.
    """
    shared_files = {name: content for name, content in bad.files.items() if not name.startswith("patches/")}
    current = replace(good, settings=bad.settings, files=good.files | shared_files)
    if current != good:
        yield Candidate("the settings, the sandbox's Debian packages or another file of toolchain/", current)
    for name in order:
        patches = {f"patches/{patch}" for patch in bad.components[name].patches} & bad.files.keys()
        changed = replace(
            current,
            components=current.components | {name: bad.components[name]},
            recipes=current.recipes | {name: bad.recipes[name]},
            files=current.files | {file: bad.files[file] for file in patches},
        )
        if changed != current:
            current = changed
            yield Candidate(name, current, name)
    if (current.profiles, current.version, current.exclude_targets) != (bad.profiles, bad.version, bad.exclude_targets):
        yield Candidate("the release's version or its choice of components", bad)


def _candidates_by_commit(git: GitClient, good: Candidate, bad: Candidate) -> list[Candidate]:
    """Return locks that lead from `good` to `bad`, which differ in one component.

    The component's other changes come first, on the old commits. Then comes each commit of each of its repositories.
    """
    name = bad.component
    assert name
    old_sources = good.document.components[name].all_sources if name in good.document.components else ()
    new_sources = bad.document.components[name].all_sources
    document = bad.document
    commits_by_source = {}
    for index, (old, new) in enumerate(zip(old_sources, new_sources, strict=False)):
        if not (new.git and new.commit and old.commit) or old.commit == new.commit:
            continue
        commits = git.history(new.git, old.commit, new.commit, new.folders_taken)
        if commits:
            commits_by_source[index] = commits
            document = document.with_source(name, index, commit=old.commit)
    if not commits_by_source:
        return [Candidate(f"the pin, patches or recipe of {name}", bad.document, name)]

    candidates = []
    is_mixed = document != good.document
    if is_mixed:
        candidates.append(Candidate(f"the patches or recipe of {name}", document, name, is_mixed=True))
    for index, commits in commits_by_source.items():
        for commit in commits:
            document = document.with_source(name, index, commit=commit.id)
            label = f"{name} {commit.id[:12]} {commit.subject}"
            candidates.append(Candidate(label, document, name, commit.id, is_mixed))
    return candidates
