"""A throwaway certificate authority, for the HTTPS hosts that the proxy serves. Only sandboxes trust it."""

import ssl
import threading
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from selfrelease.sandbox.spec import public_certificates

if TYPE_CHECKING:
    import trustme

_lock = threading.Lock()


def trusted_certificates(*, with_public_ones: bool) -> bytes:
    """The PEM bundle for a sandbox. A client reads a short one far sooner."""
    public = public_certificates() if with_public_ones else b""
    with _lock:
        return _authority().cert_pem.bytes() + public


@lru_cache(maxsize=256)
def context_for(host: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    with _lock:
        _authority().issue_cert(host).configure_cert(context)
    return context


@cache
def _authority() -> "trustme.CA":
    import trustme

    return trustme.CA(organization_name="selfrelease")
