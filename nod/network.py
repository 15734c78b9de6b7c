"""Builds every outgoing HTTP client, so that all trust the same authorities and use the same proxies."""

import os
import ssl
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies

import certifi
import httpx
import truststore

from nod.errors import SetupError
from nod.no_proxy import exceptions, is_direct

if TYPE_CHECKING:
    import httpx2

HTTP = ("http", "https")

_loading = threading.Lock()


def client(url: httpx.URL | str, **options: Any) -> httpx.Client:
    """The client is only for this URL's scheme, host and port, which decide its proxy."""
    return httpx.Client(**_settings(url, httpx.Proxy), **options)


def async_client(url: httpx.URL | str, **options: Any) -> httpx.AsyncClient:
    return httpx.AsyncClient(**_settings(url, httpx.Proxy), **options)


def mcp_client(url: str, **options: Any) -> "httpx2.AsyncClient":
    import httpx2  # only the MCP SDK needs it

    return httpx2.AsyncClient(**_settings(url, httpx2.Proxy), **options)


def _settings(url: httpx.URL | str, proxy_class: type[Any]) -> dict[str, Any]:
    """Keeps httpx from reading the variables itself, since it fails on values that other programs set."""
    settings: dict[str, Any] = {"verify": ssl_context(), "trust_env": False}
    if proxy := proxy_for(url):
        settings["proxy"] = proxy_class(
            proxy, ssl_context=ssl_context() if proxy.startswith("https:") else None
        )
    return settings


def slack_settings(url: str) -> dict[str, Any]:
    """Returns `ssl` and `proxy` for Slack's SDK, which speaks no SOCKS, and takes HTTP_PROXY for any address."""
    proxy = proxy_for(url, ("https", "http"), HTTP)
    known = getproxies()
    # Given no proxy, the SDK reads the variables again, and of NO_PROXY it understands only plain names.
    if not proxy and known.keys() & {*HTTP} and (host := urlsplit(url).netloc) not in exceptions():
        os.environ["no_proxy"] = ",".join([*exceptions(), host])
    return {"proxy": proxy, "ssl": ssl_context() if url.startswith("https") else None}


def proxy_for(
    url: httpx.URL | str,
    variables: tuple[str, ...] = (),
    speaks: tuple[str, ...] = (*HTTP, "socks5", "socks5h"),
) -> str | None:
    url, known = httpx.URL(url), getproxies()
    name = next((name for name in variables or (url.scheme, "all") if known.get(name, "").strip()), None)
    if not name or is_direct(url.scheme, url.host, url.port):
        return None
    scheme, _, rest = known[name].strip().rpartition("://")
    scheme = {"": "http", "socks": "socks5"}.get(scheme.lower(), scheme.lower())  # GNOME writes socks://
    with suppress(httpx.InvalidURL):
        if scheme in speaks and httpx.URL(proxy := f"{scheme}://{rest}").host:
            return proxy
    raise SetupError(  # the value is not quoted, since it may hold a password
        f"{name.upper()}_PROXY is no proxy that Nod can use for {url.host}. "
        "Write it as http://HOST:PORT, or add that host to NO_PROXY."
    )


def ssl_context() -> ssl.SSLContext:
    """One for the process, because loading the certificates takes about 50 ms."""
    with _loading:
        return _authorities(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _authorities(file: str | None, folder: str | None) -> ssl.SSLContext:
    # On Linux the standard library reads the system's store, and truststore would reload it for each connection.
    context = (
        ssl.create_default_context()
        if sys.platform == "linux"
        else truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    )
    # With this flag, Python 3.13 rejects many companies' authorities.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    try:
        if file or not folder:
            context.load_verify_locations(Path(file or certifi.where()))  # a slim image may have no store
    except OSError as error:
        raise SetupError(
            f"SSL_CERT_FILE cannot be used: {error.strerror}. Name a file of PEM certificates."
        ) from None
    return context
