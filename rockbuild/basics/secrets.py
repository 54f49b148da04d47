"""Recognise secrets.

A secret is a value whose name says so, that stands where credentials do, or that has the form of a well-known
service's token.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

from rockbuild.basics.urls import public_url

REDACTED = "<redacted>"

_SECRET_NAME = re.compile(
    r"TOKEN(?!I[SZ])|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE|LICEN[CS]E)[_-]?KEY|AUTHORIZATION"
    r"|(^|[_.-])(KEYS?|PASS|PAT|AUTH|CREDS|COOKIE|WEBHOOK([_-]URL)?|DSN)$|[_.-]PWD$|[_-](KEY|AUTH)[_-]",
    re.IGNORECASE,
)
_SWITCHES = {"", "0", "1", "on", "off", "true", "false", "yes", "no"}
_WORD = r"""(?:'[^'\n]*'|\\?"[^"\n]*"|[^\s'"])+"""
# This finds the name in NAME=VALUE (with or without a CMake type), in "NAME": "VALUE" and in --NAME VALUE.
# The value is not consumed, since it may hold another name.
_NAME = re.compile(r"""(?<![\w.-])([\w.-]++)(?::[A-Z]++)?(=| = (?=['"])|['"]?: ?(?=['"])|(?<=\w) (?=[^\s-]))""")
_VALUE = re.compile(_WORD)
_REST_OF_QUOTE = {"'": re.compile(r"""(?:'"'"'|[^'\n])+"""), '"': re.compile(r'(?:\\.|[^"\n])+')}
_CREDENTIAL = re.compile(
    r"(?i:\b(?:authorization|cookie): ) *([^\n'\"]{8,})"
    r"|(?i:(?:token|password|secret|api[_-]?key): ) *([^\s'\"]{8,})"
    r"|\bBearer ([\w.~+/=-]{8,})"
    r"|\b((?:gh[pousr]_|github_pat_|glpat-|hf_|pypi-|xox[abprs]-|sk-)[\w-]{20,}|A[KS]IA[A-Z0-9]{16}\b)"
    r"|\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"  # This is a JSON Web Token.
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----((?s:.*?))-----END"
)
_URL = re.compile(r"\b\w++://[^\s'\"#]+")


def is_secret(name: str, value: str) -> bool:
    """Say whether an option or a variable holds a secret, going by its name."""
    name = name.partition(":")[0].removeprefix("-D")
    return value.strip().lower() not in _SWITCHES and _SECRET_NAME.search(name) is not None


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret that the text itself gives away. They may overlap."""
    for named in _NAME.finditer(text):
        name, separator = named.groups()
        if (separator == " " and not name.startswith("--")) or not _SECRET_NAME.search(name.removeprefix("-D")):
            continue
        # A shell quotes the whole of '-DNAME=two words'.
        opening = text[named.start() - 1 : named.start()] if separator == "=" else ""
        value = _REST_OF_QUOTE.get(opening, _VALUE).match(text, named.end())
        if value and is_secret(name, value[0]):
            yield value.span()
    for credential in _CREDENTIAL.finditer(text):
        yield credential.span(credential.lastindex or 0)


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """Yield the secrets in a text, or in tables and lists of texts. `name` is that of the value."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from secrets_in(each, key)
    elif isinstance(value, list | tuple):
        for before, each in zip(["", *value], value, strict=False):
            follows_option = isinstance(before, str) and re.fullmatch(r"--[\w-]+", before)
            yield from secrets_in(each, before if follows_option else name)
    elif isinstance(value, str):
        yield from _listed_secrets(value, name)


@lru_cache(maxsize=1024)  # Most options are the same for every step.
def _listed_secrets(text: str, name: str) -> tuple[str, ...]:
    return tuple(_secrets_in_text(text, name))


def _secrets_in_text(text: str, name: str) -> Iterator[str]:
    """Yield the secrets in one text: all of it if `name` says so, the value that it assigns, and any inside it."""
    key, _, assigned = text.partition("=")
    if is_secret(name, text):
        yield text
    elif re.fullmatch(r"[\w.:-]+", key) and is_secret(key, assigned):
        yield assigned
    yield from (text[start:end].strip("\\'\"") for start, end in secret_spans(text))
    for url in _URL.findall(text):
        # The secrets are the parts that the public form of the URL lacks.
        public = public_url(url)
        yield from (part for part in re.findall(r"[^:/@?&;=]+(?=[@&;]|$)", url) if part not in public)


def concealed(value: Any, replace: Callable[[str], str], known: Collection[str] = (), name: str = "") -> Any:
    """Copy tables and lists of texts, and replace each text that holds a secret, or one of those that are `known`."""
    if isinstance(value, Mapping):
        return {key: concealed(each, replace, known, key) for key, each in value.items()}
    if isinstance(value, list | tuple):
        found = {*known, *secrets_in(value, name)}
        return [concealed(each, replace, found, name) for each in value]
    if isinstance(value, str) and (any(secrets_in(value, name)) or any(each and each in value for each in known)):
        return replace(value)
    return value
