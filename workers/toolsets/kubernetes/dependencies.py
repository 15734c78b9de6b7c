"""What a pod's template relies on: the Services that its settings name, and its ConfigMaps."""

import re
from collections.abc import Iterator

from nod.data import Json
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.cluster import Cluster
from workers.toolsets.kubernetes.kinds import Ref, ago, at, moment, some
from workers.toolsets.kubernetes.redaction import redacted, scrubbed, secrets_of
from workers.toolsets.kubernetes.rollouts import last_write

HOST = re.compile(r"(?:^|[@=]|//)([a-z][a-z0-9.-]*)(?!://)(?:[:/][^@]*)?$")
MAX_CONFIG_MAPS, LONGEST_VALUE = 5, 60


def services_named(namespace: str, spec: Json) -> Iterator[tuple[Ref, bool]]:
    """Yields each Service that a setting may name, and whether it surely does: `db.data` may be any host."""
    for container in spec["containers"]:
        for value in (
            *(each.get("value", "") for each in container.get("env", [])),
            *container.get("args", []),
        ):
            labels = host[1].split(".") if (host := HOST.search(value[:300])) else []
            if "svc" in labels[2:]:
                name, elsewhere = labels[: labels.index("svc", 2)][-2:]
                yield Ref(k.SERVICE.name, elsewhere, name), True
            elif len(labels) <= 2:  # Two labels are POD.SERVICE or SERVICE.NAMESPACE.
                yield from ((Ref(k.SERVICE.name, namespace, name), False) for name in labels[-1:])
                yield from ((Ref(k.SERVICE.name, other, labels[0]), False) for other in labels[1:] if other)


def config_maps(spec: Json) -> list[str]:
    containers = (*spec["containers"], *spec.get("initContainers", []))
    volumes = spec.get("volumes", [])
    sources = (*volumes, *(each for volume in volumes for each in at(volume, "projected", "sources") or []))
    names = [
        *(at(each, "configMapRef", "name") for one in containers for each in one.get("envFrom", [])),
        *(
            at(each, "valueFrom", "configMapKeyRef", "name")
            for one in containers
            for each in one.get("env", [])
        ),
        *(at(each, "configMap", "name") for each in sources),
    ]
    return list(dict.fromkeys(filter(None, names)))


def edited_config_maps(cluster: Cluster, workload: Json, since: float) -> Iterator[str]:
    """An edit makes no revision, and may do its harm only when a pod next starts."""
    spec = workload["spec"]["template"]["spec"]
    for name in config_maps(spec)[:MAX_CONFIG_MAPS]:
        if not (found := cluster.find(k.CONFIG_MAP, workload["metadata"]["namespace"], name)):
            continue
        entry, data = last_write(found), redacted(found).get("data", {})
        if (edited := moment(entry.get("time"))) <= max(
            since, moment(found["metadata"]["creationTimestamp"])
        ):
            continue
        settings = [
            f"{key}={value}" if len(value) <= LONGEST_VALUE and "\n" not in value else key
            for key, value in data.items()
            if f"f:{key}" in (at(entry, "fieldsV1", "f:data") or {})
        ]
        what = (
            f", which has set {some([scrubbed(each, secrets_of(spec)) for each in settings], 5)}"
            if settings
            else ""
        )
        yield f"Its ConfigMap {name} was edited {ago(edited)} by {entry.get('manager')}{what}. No rollback undoes that."
