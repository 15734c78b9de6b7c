"""Requests to one cluster's API server, within the configured namespaces and one call's time."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal
from urllib.parse import quote

import httpx

from nod.config.tools import KubernetesConfig
from nod.data import Json
from nod.errors import SetupError
from workers.tools.http import may_have_acted
from workers.tools.tool import Context, Result
from workers.toolsets.kubernetes import credentials
from workers.toolsets.kubernetes.kinds import NAMESPACE, Kind
from workers.toolsets.kubernetes.redaction import scrubbed
from workers.toolsets.toolset import RequestFailed

PAGE = 500
MAX_ANSWER_BYTES = 50_000_000
JSON = "application/json"
METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;v=v1;g=meta.k8s.io,{JSON}"
DISCOVERY = f"{JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

Outcome = Literal["ok", "failed", "unknown"]


class Refused(RequestFailed):
    """Ends a call. `status` is the API server's, or 0 if it gave none."""

    def __init__(self, text: str, status: int = 0, outcome: Outcome = "failed") -> None:
        super().__init__(Result(outcome, text, rejected=status == 400))
        self.status = status


class Cluster:
    def __init__(self, config: KubernetesConfig, context: str, call: Context) -> None:
        self.config, self.context, self.stopped, self.frozen = config, context, call.stopped, call.frozen
        self.seconds = call.seconds_left(config.timeout)
        self.unread: dict[str, list[str]] = {}  # what could not be read, by the reason
        self.renew_deadline()

    def renew_deadline(self) -> None:
        self.deadline = time.monotonic() + self.seconds

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Gives some reads only a part of the call's time."""
        deadline, self.deadline = self.deadline, min(self.deadline, time.monotonic() + seconds)
        try:
            yield
        finally:
            self.deadline = deadline

    @cached_property
    def credentials(self) -> credentials.Credentials:
        try:
            return credentials.sign_in(self.context, self.seconds)
        except SetupError as error:
            raise Refused(str(error)) from None

    def close(self) -> None:
        if "credentials" in vars(self):
            self.credentials.http.close()

    @property
    def limited(self) -> bool:
        return "*" not in self.config.namespaces

    def permits(self, namespace: str) -> bool:
        return any(fnmatchcase(namespace, glob) for glob in self.config.namespaces)

    @cached_property
    def namespaces(self) -> list[str]:
        """Where to list for the whole cluster. One empty name stands for all namespaces at once."""
        if not self.limited:
            return [""]
        if not set("*?[") & set("".join(self.config.namespaces)):  # so listing them needs no right
            return sorted(set(self.config.namespaces))
        names = [each["metadata"]["name"] for each in self.items(NAMESPACE, accept=METADATA_ONLY)]
        if not (permitted := list(filter(self.permits, names))):
            raise Refused("No namespace matches tools.kubernetes.namespaces.")
        return permitted

    def path(self, kind: Kind, namespace: str = "", name: str = "", part: str = "") -> str:
        if (kind.group, kind.plural) == ("", "secrets"):
            raise Refused("Nod never reads Secrets.")
        if kind.namespaced and namespace and not self.permits(namespace):
            raise Refused(f"The namespace {namespace} is outside tools.kubernetes.namespaces.")
        within = ["namespaces", namespace] if kind.namespaced and namespace else []
        return "/".join(
            [kind.root, *(quote(each, safe="") for each in (*within, kind.plural, name, part) if each)]
        )

    def get(self, path: str, accept: str = JSON, **query: str | int) -> Any:
        return json.loads(self.send("GET", path, query, {"Accept": accept}))

    def find(self, kind: Kind, namespace: str, name: str) -> Json | None:
        try:
            found: Json = self.get(self.path(kind, namespace, name))
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None
        return found

    def items(self, kind: Kind, namespace: str = "", accept: str = JSON, **query: str) -> Iterator[Json]:
        """Yields every object, and holds one page at a time."""
        for each in [namespace] if namespace or not kind.namespaced else self.namespaces:
            yield from self.paged(kind, self.path(kind, each), accept, **query)

    def paged(self, kind: Kind, path: str, accept: str = JSON, **query: str) -> Iterator[Json]:
        while True:
            page = self.get(path, accept, limit=PAGE, **query)
            query["continue"], items = page["metadata"].get("continue"), page.pop("items") or []
            items.reverse()
            while items:
                yield items.pop() | {"kind": kind.name}
            if not query["continue"]:
                return

    def readable(self, kind: Kind, namespace: str = "", accept: str = JSON, **query: str) -> Iterator[Json]:
        """As `items`, but a list that fails or breaks off is noted in `unread`."""
        for each in [namespace] if namespace or not kind.namespaced else self.namespaces:
            with self.noting(f"{kind.plural} in {each}" if each and not namespace else kind.plural):
                yield from self.items(kind, each, accept, **query)

    @contextmanager
    def noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            why = "forbidden; `nod doctor` names the right" if refusal.status == 403 else str(refusal)
            self.unread.setdefault(why.rstrip("."), []).append(what)

    @property
    def gaps(self) -> str:
        """A sentence for each reason why something could not be read."""
        sentences = []
        for why, all_of in list(self.unread.items())[:3]:
            parts = list(dict.fromkeys(all_of))
            more = f" and {len(parts) - 15} more" if parts[15:] else ""
            sentences.append(f"Could not read {', '.join(parts[:15])}{more} ({why[:300]}).")
        return " ".join(sentences)

    def write(self, method: str, path: str, body: object, *, dry_run: bool = False) -> Any:
        media = "application/json-patch+json" if method == "PATCH" else JSON
        query = {"fieldManager": "nod"} | ({"dryRun": "All"} if dry_run else {})
        return json.loads(self.send(method, path, query, {"Content-Type": media}, json.dumps(body)))

    def send(self, method: str, path: str, query: Json, headers: Json, body: str | None = None) -> bytes:
        """Sends it once. A write that may have arrived, and has no clear answer, has an unknown outcome."""
        http, name = self.credentials.http, self.credentials.server_name
        self.check_time()
        unsure: Outcome = "failed" if method == "GET" or "dryRun" in query else "unknown"
        try:
            with http.stream(
                method,
                path,
                params=query,
                headers=headers,
                content=body,
                timeout=self.config.timeout
                if unsure == "unknown"
                else max(self.deadline - time.monotonic(), 0.1),
                extensions={"sni_hostname": name} if name else {},
            ) as response:
                content = bytearray()
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_ANSWER_BYTES:
                        raise Refused(f"The answer is over {MAX_ANSWER_BYTES / 1e6:g} MB.", outcome=unsure)
                    if unsure == "failed":
                        self.check_time()
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Refused(f"The API server at {http.base_url} cannot be reached: {error}") from None
        except httpx.HTTPError as error:
            raise Refused(
                f"The API server did not answer ({type(error).__name__}).", outcome=unsure
            ) from None
        if response.is_success:
            return bytes(content)
        if response.status_code == 401:
            credentials.load.cache_clear()
        said = f"{response.status_code}: {message_in(bytes(content))}"
        unclear = response.is_server_error or may_have_acted(response.status_code)
        of_proxy = response.status_code == 404 and b'"NotFound"' not in content  # It proves no absence.
        raise Refused(said, 0 if of_proxy else response.status_code, unsure if unclear else "failed")

    def check_time(self) -> None:
        if self.stopped():
            raise Refused("Someone said stop.")
        if time.monotonic() > self.deadline:
            setting = " (tools.kubernetes.timeout)" * (self.seconds == self.config.timeout)
            raise Refused(f"The time of {self.seconds:g} s ran out{setting}.")


def message_in(content: bytes) -> str:
    try:
        status = json.loads(content)
        causes = [each.get("message", "") for each in (status.get("details") or {}).get("causes", [])]
        text = " ".join([status["message"], *(each for each in causes if each not in status["message"])])
    except (ValueError, LookupError, TypeError, AttributeError):
        text = content.decode(errors="replace")
    return scrubbed(text)[:600]
