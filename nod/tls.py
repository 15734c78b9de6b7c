"""What every outgoing HTTP client shares."""

import ssl
import threading
from functools import cache

import httpx

LOOPBACK = ("127.0.0.1", "localhost", "::1")  # never through a proxy

_load_certificates = cache(httpx.create_ssl_context)
_loading = threading.Lock()


def ssl_context() -> ssl.SSLContext:
    """One for the process, because loading the certificates takes about 50 ms."""
    with _loading:
        return _load_certificates()
