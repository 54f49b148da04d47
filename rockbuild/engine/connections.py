"""Addresses and TLS of a Dask cluster. A scheduler runs whatever it is sent, so it is never spoken to in the open."""

import ipaddress
import ssl
from urllib.parse import urlsplit

from distributed.security import Security

from rockbuild.model.errors import UsageError
from rockbuild.model.settings import Settings

_FILES = ("ca.pem", "cert.pem", "key.pem")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def secured(settings: Settings, address: str, *also_on: str) -> tuple[str, Security]:
    """The address in full, and how to connect to it. `also_on` are hosts that we will listen on."""
    scheme = "tls" if settings.tls else "tcp"
    try:
        parts = urlsplit(address if "://" in address else f"{scheme}://{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or not port or parts.scheme not in ("tcp", "tls"):
        raise UsageError("bad-setting", f'"{address}" is not the address of a scheduler', hint="write tls://HOST:PORT")
    if parts.scheme != scheme or not (settings.tls or all(map(is_loopback, (host, *also_on)))):
        hint = f"use a tls:// address with --tls DIR, a folder of {', '.join(_FILES)}"
        raise UsageError("tls-required", "a cluster needs TLS on both sides, unless all is on loopback", hint=hint)
    if settings.tls is None:
        return parts.geturl(), Security(require_encryption=False)  # type: ignore[no-untyped-call]
    authority, certificate, key = (str(settings.tls / name) for name in _FILES)
    try:
        ssl.create_default_context(cafile=authority).load_cert_chain(certificate, key, password="")
    except OSError as error:
        hint = f"it needs {', '.join(_FILES)}, the key without a password"
        raise UsageError("bad-key", f"cannot use --tls {settings.tls}: {error}", hint=hint) from None
    files = {
        f"tls_{role}_{kind}": path
        for role in ("client", "worker")
        for kind, path in (("cert", certificate), ("key", key))
    }
    return parts.geturl(), Security(require_encryption=True, tls_ca_file=authority, **files)  # type: ignore[no-untyped-call]
