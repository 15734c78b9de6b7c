"""Which hosts are reached with no proxy. It needs only the standard library, since the gate uses it too."""

import re
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies

LOOPBACK = ("localhost", "127.0.0.0/8", "::1")


def exceptions() -> list[str]:
    return re.findall(r"[^\s,;]+", getproxies().get("no", "").lower())


def is_direct(scheme: str, host: str, port: int | None) -> bool:
    port = port or (443 if scheme == "https" else 80)
    return any(_covers(each, host, port) for each in (*LOOPBACK, *exceptions()))


def _covers(exception: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is *, a range of addresses, or a host with its subdomains and perhaps a port."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(re.sub(r"^\[(.*)\](/\d+)?$", r"\1\2", exception), strict=False)
    with suppress(ValueError):
        named = urlsplit("//" + exception.rpartition("://")[2].lstrip("*."))
        if named.hostname and named.port in (None, port):
            return f".{host.rstrip('.')}".endswith(f".{named.hostname}")
    return exception == "*"
