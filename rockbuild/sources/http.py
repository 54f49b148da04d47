"""Downloading one URL into a partial file, with resume and retry."""

import http.client
import re
import socket
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from rockbuild.basics.processes import Supervisor
from rockbuild.basics.units import GIB

MAX_DOWNLOAD = 256 * GIB
_ATTEMPTS = 4  # in a row without progress
_TIMEOUT_SECONDS = 60
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
# What forges use to choose an archive.
_HARMLESS_PARAMETER = re.compile(
    r"(at|download|file|filename|format|inline|path|raw|ref|ref_type|sha|tag|version)(=[^;]*)?"
)

OnProgress = Callable[[int, int | None], None]


class Unavailable(Exception):
    """This URL will not give the file; another may."""


def is_local(url: str) -> bool:
    return url.startswith("file:")


def public_url(url: str) -> str:
    """Without a password, and without any parameter that may be a token. Over SSH the name is needed, and no secret."""
    parts = re.fullmatch(r"(?s)(\w+://)(?:([^/?#:]*)[^/?#]*@)?([^?#]*)\??([^#]*).*", url)
    if parts is None or is_local(url):
        return url
    scheme, name, place, query = parts.groups()
    kept = "&".join(word for word in query.split("&") if _HARMLESS_PARAMETER.fullmatch(word))
    login = f"{name}@" if name and scheme == "ssh://" else ""
    return scheme + login + re.sub(r";[^/]*=[^/]*", "", place) + (kept and f"?{kept}")


def without_credentials(text: str) -> str:
    return re.sub(r"\w+://[^\s'\"]+", lambda match: public_url(match[0]), text)


def download(url: str, partial: Path, supervisor: Supervisor, on_progress: OnProgress) -> None:
    """Continue `partial` from `url` to its end."""
    try:
        scheme = urlsplit(url).scheme
    except ValueError as error:
        raise Unavailable(str(error)) from None
    if scheme not in ("http", "https", "file"):
        raise Unavailable("only http, https and file URLs are supported")
    failures = 0
    furthest = _size(partial)
    while True:
        try:
            return _transfer(url, partial, supervisor, on_progress)
        except urllib.error.HTTPError as error:
            problem, passing = f"HTTP {error.code} {error.reason}", error.code in _PASSING_STATUSES
            if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                partial.unlink(missing_ok=True)
                passing = True
        except urllib.error.URLError as error:
            lasting = socket.gaierror | ssl.SSLCertVerificationError | ConnectionRefusedError
            problem, passing = str(error.reason), not is_local(url) and not isinstance(error.reason, lasting)
        except (http.client.InvalidURL, ValueError) as error:
            problem, passing = "not a valid URL" + ("" if "?" in url else f": {error}"), False
        except (http.client.HTTPException, ConnectionError, TimeoutError, ssl.SSLError) as error:
            problem, passing = f"the transfer broke off ({error})", True
        failures = 0 if _size(partial) > furthest else failures + 1
        furthest = max(furthest, _size(partial))
        if not passing or failures >= _ATTEMPTS:
            raise Unavailable(problem)
        supervisor.cancelled.wait(0.1 * 3**failures)
        supervisor.check()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _open(url: str, start: int) -> http.client.HTTPResponse:
    plain = quote(re.sub(r"^(\w+://)[^/?#]*@", r"\1", url), safe="%/:?&=#+,;@!$'()*[]~")
    request = urllib.request.Request(plain, headers={"User-Agent": "rockbuild"})
    if start:
        request.add_header("Range", f"bytes={start}-")
    passwords = urllib.request.HTTPPasswordMgrWithPriorAuth()
    if (parts := urlsplit(url)).username:
        passwords.add_password(None, plain, unquote(parts.username), unquote(parts.password or ""), True)
    opener = urllib.request.build_opener(urllib.request.HTTPBasicAuthHandler(passwords))
    response: http.client.HTTPResponse = opener.open(request, timeout=_TIMEOUT_SECONDS)
    return response


def _transfer(url: str, partial: Path, supervisor: Supervisor, on_progress: OnProgress) -> None:
    done = _size(partial)
    with _open(url, done) as response:
        if response.status != http.HTTPStatus.PARTIAL_CONTENT:
            done = 0
        length = response.headers.get("Content-Length", "")
        total = done + int(length) if length.isdigit() else None
        with partial.open("ab" if done else "wb") as stream:
            while chunk := response.read1(1 << 20):
                supervisor.check()
                done += stream.write(chunk)
                if max(done, total or 0) > MAX_DOWNLOAD:
                    raise Unavailable(f"the file is over {MAX_DOWNLOAD // GIB} GiB")
                on_progress(done, total)
    if total is not None and done < total:
        raise ConnectionError(f"{done} of {total} bytes")
