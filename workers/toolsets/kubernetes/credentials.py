"""Where a context's API server is, and how to sign in. The official client reads the kubeconfig and renews tokens."""

import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import httpx
from cachetools import TTLCache, cached

from nod.errors import SetupError
from nod.network import proxy_for
from workers.tools.function import result_of

IN_CLUSTER = "in-cluster"  # the context's name when there is no kubeconfig
RELOAD_SECONDS = 300


@dataclass(frozen=True)
class Credentials:
    http: httpx.Client  # it follows no redirect, and repeats no request
    server_name: str | None


def require_client() -> None:
    if not find_spec("kubernetes"):
        raise SetupError(
            "[tools.kubernetes] needs the official Kubernetes client. In Nod's checkout, start with ./run, "
            "or run `pip install -r requirements-kubernetes.txt` in Nod's environment."
        )


def kubeconfig() -> str:
    return os.environ.get("KUBECONFIG", "").strip() or "~/.kube/config"


def current_context() -> str:
    """A KUBECONFIG that names a missing file is an error, and never a way to another cluster."""
    if not os.environ.get("KUBECONFIG", "").strip() and not Path(kubeconfig()).expanduser().exists():
        return IN_CLUSTER
    from kubernetes.config import list_kube_config_contexts  # it takes half a second to import

    with explained(f"The current context cannot be read from {kubeconfig()}"):
        return str(list_kube_config_contexts(kubeconfig())[1]["name"])


@contextmanager
def explained(trouble: str) -> Iterator[None]:
    from kubernetes.config import ConfigException

    try:
        yield
    except Exception as error:
        # Any other error, such as YAML's, may quote a line with a token in it.
        cause = str(error) if isinstance(error, ConfigException | OSError) else type(error).__name__
        raise SetupError(
            f"{trouble}: {cause.rstrip('.')}. Check KUBECONFIG and tools.kubernetes.contexts. "
            "In a pod, mount the service account's token."
        ) from None


@cached(TTLCache(100, RELOAD_SECONDS), lock=threading.Lock())
def load(file: str, context: str) -> tuple[Any, ssl.SSLContext]:
    from kubernetes.client import Configuration
    from kubernetes.config import load_incluster_config, load_kube_config

    settings = Configuration(proxy="")
    if context == IN_CLUSTER and not Path(file).expanduser().exists():
        load_incluster_config(settings)
    else:
        load_kube_config(file, context, settings, persist_config=False)
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the authorities of older EKS clusters fail it
    if not settings.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    return settings, tls


def sign_in(context: str, seconds: float) -> Credentials:
    """Raises SetupError. A credential plugin has no time limit of its own, so this runs on a thread."""
    found: list[Credentials] = []

    def work() -> None:
        with explained(f"The context {context} cannot be loaded"):
            settings, tls = load(kubeconfig(), context)
            token = settings.get_api_key_with_prefix("BearerToken")
        if not (token or settings.cert_file) and settings.host.startswith("https:"):
            load.cache_clear()
            raise SetupError(
                f"The context {context} gave no credentials. Check that its plugin is installed and works."
            )
        http = httpx.Client(
            base_url=settings.host,
            headers={"User-Agent": "nod"} | ({"Authorization": token.strip()} if token else {}),
            verify=tls,
            proxy=settings.proxy or (None if context == IN_CLUSTER else proxy_for(settings.host)),
            trust_env=False,
        )
        found.append(Credentials(http, settings.tls_server_name))

    result = result_of(work, "kubernetes-credentials", seconds)
    if result.outcome == "unknown":
        raise SetupError(f"The credential plugin of the context {context} did not answer in {seconds:g} s.")
    if not found:
        raise SetupError(result.text.removeprefix(f"{SetupError.__module__}.SetupError: "))
    return found[0]
