"""Named blobs in a folder, an S3 bucket or on a web server, through obstore."""

import contextlib
import io
import os
import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import BaseError
from obstore.store import HTTPStore, LocalStore, S3Store

TOKEN_VARIABLE = "ROCKBUILD_REMOTE_TOKEN"
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", TOKEN_VARIABLE)
# With none of these, obstore would ask the cloud's metadata address for keys.
_CREDENTIALS = re.compile(r"AWS_(ACCESS_KEY_ID|WEB_IDENTITY_TOKEN_FILE|CONTAINER_CREDENTIALS_\w+|METADATA_ENDPOINT)")
_PART = 8 << 20


class Unreachable(Exception):
    """The bucket did not answer as it should. The message holds no credential."""


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        text = str(error).partition("\n\nDebug source")[0]
        for secret in filter(None, map(os.environ.get, _SECRETS)):
            text = text.replace(secret, "***")
        raise Unreachable(" ".join(text.split())[:300]) from None


class Bucket:
    def __init__(self, url: str, timeout: float) -> None:
        waiting = timedelta(seconds=timeout)
        # A transfer may take any time while it moves; only silence ends it.
        client: Any = {"allow_http": True, "connect_timeout": waiting, "read_timeout": waiting, "timeout": "24h"}
        retry: Any = {"max_retries": 2, "retry_timeout": waiting / 2}
        self._store: Any
        with _translated():
            if url.startswith("s3://"):
                anonymous = not any(_CREDENTIALS.fullmatch(name) and value for name, value in os.environ.items())
                self._store = S3Store.from_url(url, skip_signature=anonymous, client_options=client, retry_config=retry)
            elif url.startswith(("http://", "https://")):
                if token := os.environ.get(TOKEN_VARIABLE):
                    client["default_headers"] = {"Authorization": f"Bearer {token.strip()}"}
                self._store = HTTPStore.from_url(url, client_options=client, retry_config=retry)
            else:
                self._store = LocalStore(url)

    def has(self, name: str) -> bool:
        with _translated(), contextlib.suppress(FileNotFoundError):
            obstore.head(self._store, name)
            return True
        return False

    def open(self, name: str) -> io.BufferedReader | None:
        with _translated(), contextlib.suppress(FileNotFoundError):
            return io.BufferedReader(_Chunks(obstore.get(self._store, name).stream(min_chunk_size=1 << 20)), 1 << 18)
        return None

    def put(self, name: str, content: bytes | Path) -> None:
        """The blob appears whole or not at all."""
        with _translated():
            obstore.put(self._store, name, content, chunk_size=_PART, max_concurrency=2)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Any) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            with _translated():
                self._rest = memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
