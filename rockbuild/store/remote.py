"""Read and write the remote cache: trees and downloads by digest, and small signed records that name them.

Nothing here raises when the remote cache fails. The failure is reported once, and the answer is "not there". The
remote cache is then left alone for a pause, and asked again afterwards.
"""

from __future__ import annotations

import contextlib
import json
import shutil
import threading
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rockbuild.basics.digests import canonical_json, digest_file, digest_json, is_digest
from rockbuild.basics.errors import UsageError
from rockbuild.basics.extras import require_extra
from rockbuild.basics.redaction import secrets_of_environment
from rockbuild.model.events import Notice, Transfer
from rockbuild.store.packs import DamagedPack, read_pack, write_pack
from rockbuild.store.records import as_record
from rockbuild.store.remote_connection import NoAnswer, RemoteConnection
from rockbuild.store.run import Run
from rockbuild.store.store import Result

if TYPE_CHECKING:
    from rockbuild.store.bucket import Bucket
    from rockbuild.store.signing import Keys

LAYOUT = "v1"
_MAX_RECORD = 4 << 20


def connect(
    run: Run,
    url: str | None,
    *,
    sign_key: Path | None,
    trust: Sequence[str],
    timeout: float,
    offline: bool,
    writing: bool,
) -> RemoteCache | None:
    """Return the remote cache at `url`, or None if there is none to use. No request is sent yet.

    Also tell the store which keys to trust, which matters without a remote cache too.
    """
    if offline and url and "://" in url:  # A remote cache that is a folder still works offline.
        url = None
    if not (url or trust or sign_key):
        return None
    require_extra("remote", "--trust" if trust or sign_key else "--remote-cache")
    from rockbuild.store.signing import Keys

    keys = Keys(sign_key, trust)
    run.store.trusted_keys = sorted(set(keys.trusted))
    if url and writing:
        if url.startswith(("http://", "https://")):
            hint = "write to the folder or the s3:// bucket behind it"
            raise UsageError("usage", f"cannot push to {url}, since an HTTP cache can only be read", hint=hint)
        if "://" not in url:
            with contextlib.suppress(OSError):  # The first request reports it.
                Path(url).mkdir(parents=True, exist_ok=True)
    return RemoteCache(run, url, keys, timeout) if url else None


class _SignedRecord(NamedTuple):
    record: dict[str, Any]
    signed_bytes: bytes
    signature: object


class RemoteCache:
    """A remote cache shares results, trees and downloads between machines, through a folder, S3 or a web server.

    Each `put` method returns whether the remote cache holds the thing afterwards.
    """

    def __init__(self, run: Run, url: str, keys: Keys, timeout: float) -> None:
        self.keys = keys
        self.fault: str | None = None  # This is the latest warning, for a caller that has to explain a failure.
        self._store = run.store
        self._supervisor = run.supervisor
        self._listener = run.listener
        self._connection = RemoteConnection(url, timeout, run.supervisor, self._warn)
        self._mutex = threading.Lock()
        self._warned_topics: set[str] = set()
        self._records: dict[str, dict[str, Any] | None] = {}
        # The blobs with these digests are damaged or failed twice, and are replaced when we push.
        self._unusable: set[str] = set()
        self._requested_trees: set[str] = set()
        self._known_blobs: set[str] = set()  # The remote cache is known to hold blobs of these names.

    def reset_failures(self) -> None:
        """Forget what has failed so that it is tried again, for a caller that cannot do without the remote cache."""
        self.end_pause()
        self._unusable.clear()

    def end_pause(self) -> None:
        """Let the next request go out at once, and with its full patience."""
        self._connection.end_pause()

    def _warn(self, topic: str, message: str) -> None:
        """Warn the user, but only once for each topic."""
        with self._mutex:
            self.fault = message
            is_first = topic not in self._warned_topics
            self._warned_topics.add(topic)
        if is_first:
            self._listener(Notice(message, warning=True))

    def _read_record(self, name: str) -> _SignedRecord | None:
        """Download a record without checking its signature. Return None if it is absent or damaged."""

        def read(bucket: Bucket) -> bytes | None:
            stream = bucket.open(name)
            return stream.read(_MAX_RECORD) if stream else None

        data = self._connection.ask(read)
        if data is None:
            return None
        with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
            envelope = json.loads(data)
            record = dict(envelope["record"])
            if envelope["digest"] == digest_json([name, record]) and is_digest(record["tree"]):
                return _SignedRecord(record, canonical_json([name, record]), envelope["signature"])
        self._warn("record", f"the remote cache holds a damaged record, {name}, which is not used")
        return None

    def _is_trusted(self, signed: _SignedRecord) -> bool:
        return self.keys.accepts(signed.signed_bytes, signed.signature)

    def record(self, kind: str, subject: str) -> dict[str, Any] | None:
        """Return a trusted record, or None. Every record names a tree, and is ignored if that tree is unusable."""
        name = f"{LAYOUT}/{kind}/{subject}.json"
        if name not in self._records:
            try:
                signed = self._read_record(name)
            except NoAnswer:
                return None
            if signed and not self._is_trusted(signed):
                self._warn("signature", "the remote cache holds builds that no trusted key signed; they are not used")
                signed = None
            self._records[name] = signed.record if signed else None
        found = self._records[name]
        return found if found and found["tree"] not in self._unusable else None

    def put_record(self, kind: str, subject: str, record: dict[str, Any], *, replace: bool = False) -> bool:
        """Sign and upload a record.

        Unless `replace` is given, an earlier trusted and usable one stays, so that everyone builds on the same bytes.
        """
        name = f"{LAYOUT}/{kind}/{subject}.json"
        try:
            present = self._read_record(name)
        except NoAnswer:
            return False
        if present and self._is_trusted(present):
            must_replace = replace or present.record["tree"] in self._unusable
            if present.record == record or not must_replace:
                return True
        signature = self.keys.sign(canonical_json([name, record]))
        envelope = {"record": record, "digest": digest_json([name, record]), "signature": signature}
        return self._put_blob(name, canonical_json(envelope))

    def _put_blob(self, name: str, content: bytes | Path) -> bool:
        def write(bucket: Bucket) -> bool:
            bucket.put(name, content)
            self._known_blobs.add(name)
            return True

        return self._connection.try_request(write, "write")

    def _has_usable_blob(self, name: str, digest: str) -> bool:
        if name not in self._known_blobs:
            exists = self._connection.try_request(lambda bucket: bucket.has(name))
            if not exists:
                return False
            self._known_blobs.add(name)
        return digest not in self._unusable

    def result(self, key: str) -> Result | None:
        """Return the result under `key` if it holds on this machine, or None. Its files are not downloaded."""
        if self._connection.is_pausing("read"):  # Its files could not be had either.
            return None
        result = as_record(Result, self.record("results", key))
        if result is None or not result.has_key(key) or self._store.changed_host_files(result):
            return None
        return replace(result, believed=self._store.trusted_signers)

    def put_result(self, result: Result) -> bool:
        """Upload a result's tree and then its record, unless the record would give a credential away."""
        # A key conceals a secret by its name alone, since it cannot depend on the environment.
        given = str([result.document.get(table) for table in ("options", "environment", "build")])
        if any(secret in given for secret in secrets_of_environment()):
            component = result.document["component"]
            self._warn(
                result.key, f"an option of {component} holds a credential from the environment, so it is not pushed"
            )
            return False
        has_tree = self.put_tree(result.tree)
        if not has_tree:
            return False
        return self.put_record("results", result.key, asdict(result))

    def get_tree(self, digest: str, label: str) -> bool:
        """Download a tree unless the store has it, and return whether the store has it afterwards.

        `label` names the tree in progress events and warnings.
        """

        def report(done: int, total: int) -> None:
            self._supervisor.check()
            self._listener(Transfer(label, done, total, finished=done == total))

        def read(bucket: Bucket) -> bool:
            # A second failure is final, or a plan could count on this tree for ever. Success takes the mark off again.
            if digest in self._requested_trees:
                self._unusable.add(digest)
            self._requested_trees.add(digest)
            try:
                stream = bucket.open(f"{LAYOUT}/trees/{digest}.zst")
                if stream is None:
                    raise DamagedPack("it is missing")
                read_pack(self._store, digest, stream, report)
            except DamagedPack as error:
                self._unusable.add(digest)
                self._warn(digest, f"the remote cache's copy of {label} is damaged, and is not used: {error}")
                return False
            self._unusable.discard(digest)
            return True

        if self._store.has_tree(digest):
            return True
        downloaded = self._connection.try_request(read)
        if not downloaded:
            self._listener(Transfer(label, 0, None, finished=True))
        return downloaded

    def put_tree(self, digest: str, *, replace: bool = False) -> bool:
        """Upload a stored tree as a pack. Unless `replace` is given, a usable copy that is there already stays."""
        name = f"{LAYOUT}/trees/{digest}.zst"
        if not replace and self._has_usable_blob(name, digest):
            return True
        if self._connection.is_pausing("write") or not self._store.has_tree(digest):
            return False
        with self._store.scratch() as scratch:
            try:
                write_pack(self._store, digest, scratch / "pack", self._supervisor.check)
            except DamagedPack as error:
                self._warn(digest, f"a set of files, {digest[:12]}, is not pushed: {error}")
                return False
            pushed = self._put_blob(name, scratch / "pack")
        if pushed:
            self._unusable.discard(digest)
        return pushed

    def get_file(self, sha256: str, path: Path) -> bool:
        """Download a file to `path`, and return whether it arrived with the right digest."""

        def read(bucket: Bucket) -> bool:
            stream = bucket.open(f"{LAYOUT}/files/{sha256}")
            if stream is None:
                return False
            with path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
            if digest_file(path) != sha256:
                self._unusable.add(sha256)
                self._warn(sha256, f"the remote cache's copy of the download {sha256[:12]} is damaged, and is not used")
            return sha256 not in self._unusable

        return self._connection.try_request(read)

    def put_file(self, sha256: str, path: Path) -> bool:
        """Upload a downloaded file if the remote cache lacks it, and if it really has this digest."""
        name = f"{LAYOUT}/files/{sha256}"
        if self._has_usable_blob(name, sha256):
            return True
        if not path.exists() or digest_file(path) != sha256:
            return False
        return self._put_blob(name, path)
