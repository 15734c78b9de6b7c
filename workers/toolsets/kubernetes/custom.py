"""What custom resources say of their own trouble. A cluster may have hundreds of kinds, so the time is limited."""

import re
from collections import defaultdict
from collections.abc import Iterator

from nod.data import Json
from workers.toolsets.kubernetes.cluster import DISCOVERY, Cluster, Refused
from workers.toolsets.kubernetes.kinds import Kind, at, ref_of, some
from workers.toolsets.kubernetes.survey import Rank, Survey

SECONDS, SECONDS_FOR_EACH = 3, 1.5  # A list hangs while its kind's conversion webhook is down.
BUILT_IN = re.compile(r"\w*|\w+\.k8s\.io|\w+\.(?:apiserver|authorization)\.k8s\.io")
# Operators agree on the meaning of these alone. `Progressing`, for one, is well either way.
BAD = {
    *((name, "False") for name in ("Ready", "Available", "Healthy", "Synced", "Programmed")),
    *((name, "True") for name in ("Stalled", "Degraded", "Failed")),
}


def read_custom_resources(survey: Survey) -> str:
    """Returns what was not read. That makes no result incomplete, since the shipped roles grant no custom kind."""
    cluster, unread = survey.cluster, defaultdict[str, list[str]](list)
    whole = not survey.namespace and not cluster.limited
    with cluster.within(SECONDS):
        try:
            kinds = [each for each in custom_kinds(cluster) if each.namespaced or whole]
        except Refused:
            return "No custom resource was read, since their kinds could not be listed."
        for kind in kinds:
            try:
                with cluster.within(SECONDS_FOR_EACH):
                    for item in cluster.items(kind, survey.namespace):
                        survey.seen.add(ref := ref_of(item))
                        survey.report(ref, Rank.DEGRADED, *troubles(item))
            except Refused as refusal:
                unread["forbidden" if refusal.status == 403 else "try kubernetes_get"].append(kind.plural)
    return " ".join(f"Custom kinds not read: {some(names, 8)} ({why})." for why, names in unread.items())


def custom_kinds(cluster: Cluster) -> Iterator[Kind]:
    """Those that have a status, each in its preferred version."""
    if "items" not in (groups := cluster.get("/apis", DISCOVERY)):
        raise Refused("The server is too old to list all its kinds at once.")
    for group in groups["items"]:
        name, found = group["metadata"].get("name", ""), dict[str, Kind]()
        for version in () if BUILT_IN.fullmatch(name) else group.get("versions", []):
            for each in version.get("resources", []):
                parts = {part["subresource"] for part in each.get("subresources", [])}
                if "status" in parts and "list" in each["verbs"]:
                    kind, namespaced = at(each, "responseKind", "kind"), each["scope"] == "Namespaced"
                    found.setdefault(kind, Kind(kind, each["resource"], name, version["version"], namespaced))
        yield from found.values()


def troubles(item: Json) -> Iterator[str]:
    """Its status may have any shape."""
    conditions = at(item, "status", "conditions")
    for each in conditions if isinstance(conditions, list) else ():
        if (state := (str(at(each, "type")), str(at(each, "status")))) in BAD:
            yield f"{'='.join(state)} {each.get('reason', '')}: {each.get('message', '')}".rstrip(": ")
