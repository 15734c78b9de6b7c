"""What changed in a window. Only workloads keep their earlier versions; other objects say when and by whom."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from nod.data import Json
from workers.tools.tool import Activity, Result
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.cluster import METADATA_ONLY, Cluster, Refused
from workers.toolsets.kubernetes.diffs import shortened, template_differences
from workers.toolsets.kubernetes.kinds import Ref, ago, moment, ref_of, some
from workers.toolsets.kubernetes.redaction import scrubbed
from workers.toolsets.kubernetes.rollouts import last_write, revisions

WATCHED = (
    k.CONFIG_MAP,
    k.SERVICE,
    k.INGRESS,
    k.NETWORK_POLICY,
    k.AUTOSCALER,
    k.BUDGET,
    k.QUOTA,
    k.LIMIT_RANGE,
    k.CRON_JOB,
)
NODE_EVENTS = ("NodeNotReady", "NodeNotSchedulable", "NodeSchedulable", "Rebooted", "RemovingNode")
MAX_ENTRIES, MAX_WORKLOADS = 30, 30
UNSEEN = (
    "This list cannot be complete. Kubernetes keeps no record of a deletion, so one shows only while it waits, or "
    "if it stopped pods. That and scaling come from events, which last about 1h. "
    "Secrets, custom and cluster-wide objects are not read."
)

Entry = tuple[float, str]


def recent_changes(cluster: Cluster, namespace: str, since: float, activity: Activity) -> Result:
    cluster.path(k.POD, namespace)  # it refuses one that is not permitted
    cluster.get("/version")  # if the server is away, that is the whole answer
    every = [
        each for kind in k.WORKLOADS.values() for each in cluster.readable(kind, namespace, METADATA_ONLY)
    ]
    entries = [entry for each in every for entry in deletion(each, since)]
    if not cluster.unread:
        entries += vanished(cluster, namespace, since, set(map(ref_of, every)))
    workloads = [each for each in every if written(each) >= since or not last_write(each)]
    workloads.sort(key=written, reverse=True)
    for each in workloads[:MAX_WORKLOADS]:
        with cluster.noting(f"the revisions of {each['metadata']['name']}"):
            entries += rollouts(cluster, ref_of(each), since)
    entries += scalings(cluster, namespace, since)
    for kind in WATCHED:
        for each in cluster.readable(kind, namespace, METADATA_ONLY):
            entries += [*edits(each, since), *deletion(each, since)]
    if not entries and namespace and not cluster.unread and not exists(cluster, namespace):
        raise Refused(f"There is no namespace {namespace}.")
    cut = len(entries) > MAX_ENTRIES or len(workloads) > MAX_WORKLOADS
    entries = sorted(entries, reverse=True)[:MAX_ENTRIES] + [
        (at, f"Through Nod: {text}") for at, text in activity.calls
    ]
    gaps = [
        "Older changes are left out: narrow the window or the namespace." * cut,
        cluster.gaps,
        activity.gap,
    ]
    gap = " ".join(filter(None, gaps))
    lines = [
        f"{datetime.fromtimestamp(at, UTC):%m-%d %H:%M:%S} ({ago(at)}) {text}"
        for at, text in sorted(entries, reverse=True)
    ]
    heading = "Changes, newest first, in UTC:" if lines else "Found no change in the window."
    return Result("ok", "\n".join(filter(None, [heading, gap, *lines, UNSEEN])), incomplete=gap)


def exists(cluster: Cluster, namespace: str) -> bool:
    """True as well if Nod may not look."""
    try:
        return bool(cluster.find(k.NAMESPACE, "", namespace))
    except Refused:
        return True


def written(item: Json) -> float:
    return moment(last_write(item).get("time") or item["metadata"]["creationTimestamp"])


def rollouts(cluster: Cluster, ref: Ref, since: float) -> Iterator[Entry]:
    if not (workload := cluster.find(k.WORKLOADS[ref.kind], ref.namespace, ref.name)):
        return
    history, entries = revisions(cluster, workload), []
    for before, revision in zip([None, *history], history, strict=False):
        if revision.at < since:
            continue
        if not before:
            images = some([each.get("image", "") for each in revision.template["spec"]["containers"]])
            what = f"{'created with' if revision.number == 1 else 'the oldest that is kept, with'} {images}"
        elif before.id == revision.id:
            what = "restarted"
        else:
            what = "; ".join(shortened(template_differences(before.template, revision.template), 6))
        by = last_write(workload, "f:template").get("manager") if revision is history[-1] else ""
        how = f"{' by ' + by if by else ''}{', back to an earlier template, at or before this time' * revision.reused}"
        entries.append((revision.at, f"{ref}, revision {revision.number}{how}: {what}"))
    explained = any(abs(at - written(workload)) < 5 for at, _ in entries)
    yield from entries
    yield from () if explained else edits(workload, since)


def edits(item: Json, since: float) -> Iterator[Entry]:
    """The server keeps, for each writer, the time of its last write and all the fields that it has set."""
    entry, created = last_write(item), moment(item["metadata"]["creationTimestamp"])
    if (at := written(item)) < since or item["metadata"]["name"] == "kube-root-ca.crt":
        return
    by = f" by {entry['manager']}" if entry.get("manager") else ""
    owned = [
        f"{top[2:]}.{name[2:]}"
        for top, below in entry.get("fieldsV1", {}).items()
        for name in below
        if name.startswith("f:")
    ]
    what = f"created{by}" if at == created else f"edited{by}, which has set {some(owned, 5)}"
    yield at, f"{ref_of(item)} {what}"


def deletion(item: Json, since: float) -> Iterator[Entry]:
    if (at := moment(item["metadata"].get("deletionTimestamp"))) >= since:
        yield at, f"{ref_of(item)} deleted, and waits for {some(item['metadata'].get('finalizers', []))}"


def vanished(cluster: Cluster, namespace: str, since: float, workloads: set[Ref]) -> Iterator[Entry]:
    """A deleted workload leaves only the events of its stopped pods, whose names begin with its own."""
    stopped: dict[str, dict[str, Entry]] = defaultdict(dict)  # by namespace, and then by the likely owner
    for event in cluster.readable(k.EVENT, namespace, fieldSelector="reason=Killing"):
        place, pod = (event["involvedObject"].get(key, "") for key in ("namespace", "name"))
        if (at := k.event_time(event)) >= since and workloads.isdisjoint(k.possible_owners(place, pod)):
            name = stem(place, pod)
            stopped[place][name] = max(stopped[place].get(name, (0, "")), (at, pod))
    for place, names in stopped.items():
        with cluster.noting(f"what is left in {place}"):
            left = (
                each["metadata"]["name"]
                for kind in (k.POD, k.JOB, k.CRON_JOB)
                for each in cluster.items(kind, place, METADATA_ONLY)
                if not each["metadata"].get("deletionTimestamp")
            )
            for name in names.keys() - {form for each in left for form in (each, stem(place, each))}:
                at, pod = names[name]
                why = f"its pod {pod} was stopped, and no workload or pod of that name is left"
                yield at, f"{place}/{name} was probably deleted: {why}"


def stem(namespace: str, pod: str) -> str:
    return next((each.name for each in k.possible_owners(namespace, pod)), pod)


def scalings(cluster: Cluster, namespace: str, since: float) -> Iterator[Entry]:
    """The latest of each object, since a rollout scales its ReplicaSets many times."""
    latest: dict[Ref, Entry] = {}
    for reason in (
        "ScalingReplicaSet",
        "SuccessfulRescale",
        *(() if namespace or cluster.limited else NODE_EVENTS),
    ):
        for event in cluster.readable(k.EVENT, namespace, fieldSelector=f"reason={reason}"):
            about, at = event["involvedObject"], k.event_time(event)
            ref = Ref(about["kind"], about.get("namespace", ""), about["name"])
            if (
                at >= since
                and at >= latest.get(ref, (0, ""))[0]
                and (ref.kind == k.NODE.name) == (reason in NODE_EVENTS)
            ):
                latest[ref] = at, f"{ref}: {scrubbed(event.get('message', ''))[:200]}"
    yield from latest.values()
