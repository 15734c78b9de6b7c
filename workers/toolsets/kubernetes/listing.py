"""Any kind of object, custom ones included: a list as the server's own table, or one object as JSON."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache, partial
from itertools import islice
from typing import Any

from nod.data import Json, spelled
from nod.masking import MARKER
from workers.tools.tool import Result
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.cluster import DISCOVERY, JSON, Cluster, Refused
from workers.toolsets.kubernetes.drain import pods_to_evict, recovery
from workers.toolsets.kubernetes.kinds import Kind
from workers.toolsets.kubernetes.redaction import SECRET_NAME, redacted, scrubbed, secrets_of
from workers.toolsets.kubernetes.rollouts import rollout, success
from workers.toolsets.toolset import as_result

ROWS = 50
NOISE = ("resourceVersion", "uid", "terminationMessagePath", "terminationMessagePolicy")
TABLE = f"{JSON};as=Table;v=v1;g=meta.k8s.io"


def kind_named(cluster: Cluster, written: str) -> Kind:
    """Takes what kubectl does: `Deployment`, `deploy` or `deployments.apps`. The core group goes first."""
    wanted, names = written.strip().lower(), set[str]()
    # a check asks for these every few seconds
    if usual := (k.WORKLOADS | {k.NODE.name: k.NODE}).get(written):
        return usual
    for root in ("/api", "/apis"):
        for group in cluster.get(root, DISCOVERY)["items"]:
            for version in group.get("versions", []):
                for each in version.get("resources", []):
                    name, group_name = (
                        k.at(each, "responseKind", "kind") or "",
                        group["metadata"].get("name", ""),
                    )
                    own = {each["resource"], name.lower(), *each.get("shortNames", [])}
                    if name and (wanted in own or wanted in {f"{alias}.{group_name}" for alias in own}):
                        return Kind(
                            name,
                            each["resource"],
                            group_name,
                            version["version"],
                            each["scope"] == "Namespaced",
                        )
                    names.add(each["resource"])
    guess = "".join(f" Did you mean {near}?" for near in get_close_matches(wanted, names, 1))
    raise Refused(f"This cluster has no kind {written!r}.{guess}")


def show(cluster: Cluster, kind: Kind, namespace: str, name: str, expect: dict[str, int]) -> Result:
    if kind.namespaced and not namespace:
        raise Refused(f"Give the namespace of the {kind.name} {name}.")
    if kind == k.NAMESPACE and not cluster.permits(name):
        raise Refused(f"The namespace {name} is outside tools.kubernetes.namespaces.")
    item = cluster.get(cluster.path(kind, namespace, name))
    shown = without_noise(redacted(item))
    if kind == k.POD:  # a program's last words are in its status
        shown["status"] = without_noise(shown["status"], secrets_of(item["spec"]))
    if kind.name == k.EVENT.name:
        shown = without_noise(shown, secrets_in(cluster, namespace))
    if k.WORKLOADS.get(kind.name) == kind:
        shown = {"rollout": rollout(item)} | shown
        with cluster.noting("its pods"):
            shown["rollout"] |= success(cluster, item)
    if kind == k.NODE:
        shown.get("status", {}).pop("images", None)
        drain: Json = {"cordoned": bool(item["spec"].get("unschedulable"))}
        with cluster.noting("the node's pods"):
            drain["pods_left"] = len(pods_to_evict(cluster, name))
            drain |= recovery(cluster, expect) if expect else {}
        shown = {"drain": drain} | shown
    return as_result(shown, cluster.gaps)


def secrets_in(cluster: Cluster, namespace: str) -> list[str]:
    """An event may quote a pod's command or output, and outlives the pod."""
    found = {
        secret
        for kind in (k.POD, *k.WORKLOADS.values(), k.REPLICA_SET)
        for each in cluster.readable(kind, namespace)
        for secret in secrets_of(each["spec"].get("template", each)["spec"])
    }
    return sorted(found, key=len, reverse=True)


def without_noise(value: Any, secrets: Sequence[str] = ()) -> Any:
    if isinstance(value, dict):
        kept = (key for key in value if key not in NOISE and value[key] is not None)
        return {key: without_noise(value[key], secrets) for key in kept}
    if isinstance(value, list):
        return [without_noise(each, secrets) for each in value]
    return scrubbed(value, secrets) if secrets and isinstance(value, str) else value


def table(cluster: Cluster, kind: Kind, namespace: str, selector: str, page: int) -> Result:
    """A page is a number, since the server's own token expires in minutes and is long."""
    first = (page - 1) * ROWS
    found = rows(cluster, kind, namespace, selector)
    if kind == k.EVENT:  # the server lists them by name, and the newest matter most
        found = iter(sorted(found, key=lambda row: age(row["Last Seen"])))
    shown = list(islice(found, first, first + ROWS + 1))
    gap = f"This list is cut: go on with page {page + 1}." if shown[ROWS:] else ""
    if not (shown := shown[:ROWS]):
        if kind.namespaced and namespace and page == 1:
            with cluster.noting("namespaces"):
                known = cluster.find(k.NAMESPACE, "", namespace)
            if not cluster.unread and not known:
                raise Refused(f"There is no namespace {namespace}.")
        return Result("ok", f"No {kind.plural} {'match' if page == 1 else f'are on page {page}'}.")
    columns = [name for name in shown[0] if any(row[name] not in ("", "<none>") for row in shown)]
    lines = [" | ".join(columns), *(" | ".join(row[name] for name in columns) for row in shown)]
    heading = f"{kind.plural} {first + 1} to {first + len(shown)}. {gap or 'There are no more.'}"
    return Result("ok", "\n".join([heading, *lines]), incomplete=gap)


def rows(cluster: Cluster, kind: Kind, namespace: str, selector: str) -> Iterator[dict[str, str]]:
    everywhere, secrets = kind.namespaced and not namespace, cache(partial(secrets_in, cluster))
    for each in cluster.namespaces if everywhere else [namespace]:
        query = {"labelSelector": selector, "includeObject": "Metadata" if everywhere else "None"}
        while query.get("continue") != "":
            answer = cluster.get(
                cluster.path(kind, each), TABLE, limit=ROWS if kind != k.EVENT else 10 * ROWS, **query
            )
            query["continue"] = answer["metadata"].get("continue", "")
            for row in answer["rows"] or []:
                if kind != k.NAMESPACE or cluster.permits(row["cells"][0]):
                    place = {"Namespace": row["object"]["metadata"]["namespace"]} if everywhere else {}
                    known = secrets(place.get("Namespace", each)) if kind.name == k.EVENT.name else []
                    yield place | cells(answer["columnDefinitions"], row, known)


def cells(columns: list[Json], row: Json, secrets: list[str]) -> dict[str, str]:
    """The columns that kubectl shows by default, and a pod's node."""
    return {
        column["name"]: MARKER
        if SECRET_NAME.search(column["name"]) and isinstance(cell, str)
        else " ".join(scrubbed("" if cell is None else spelled(cell), secrets).split())[:300]
        for column, cell in zip(columns, row["cells"], strict=False)
        if not column.get("priority") or column["name"] in ("Node", "Images")
    }


def age(written: str) -> float:
    """The seconds in a table's cell, such as `3m20s`."""
    sizes = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}
    return sum(int(amount) * sizes[unit] for amount, unit in re.findall(r"(\d+)([smhdy])", written))
