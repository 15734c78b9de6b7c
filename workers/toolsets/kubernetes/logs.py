"""The logs of a pod, or of a workload's pods, as patterns."""

from nod.data import Json
from workers.tools.tool import Result
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.cluster import Cluster, Refused
from workers.toolsets.kubernetes.pods import has_run, log_lines, statuses, symptoms
from workers.toolsets.log_patterns import Line, patterns

MAX_PODS, MAX_LINES = 5, 10_000  # the latter for each log


def read_logs(
    cluster: Cluster, namespace: str, name: str, container: str, seconds: float, search: str
) -> Result:
    """Reads each container, and its run before the last restart, where a crash's cause is."""
    if pod := cluster.find(k.POD, namespace, name):
        pods = [pod]
    else:
        pods = [each for each in cluster.items(k.POD, namespace) if k.owner_of(each).name == name]
    if not pods:
        raise Refused(
            f"{namespace} has no pod named {name}, and none that belongs to a workload of that name."
        )
    names = {
        each["name"]
        for pod in pods
        for key in ("containers", "initContainers")
        for each in pod["spec"].get(key, [])
    }
    if container and container not in names:
        raise Refused(f"{name} has no container {container}. It has {', '.join(sorted(names))}.")
    pods.sort(key=lambda pod: not symptoms(pod))
    gaps = (
        [f"Only {MAX_PODS} of {len(pods)} pods were read, the unhealthy ones first."]
        if pods[MAX_PODS:]
        else []
    )
    lines: list[Line] = []
    read = 0
    for pod in pods[:MAX_PODS]:
        for status in filter(has_run, statuses(pod)):
            runs = [True] * bool(status.get("lastState")) + [False] * ("waiting" not in status["state"])
            for previous in runs if container in ("", status["name"]) else ():
                source = f"{pod['metadata']['name']}/{status['name']}{' (previous)' if previous else ''}"
                query: Json = {
                    "previous": str(previous).lower(),
                    "sinceSeconds": int(seconds),
                    "tailLines": MAX_LINES,
                }
                with cluster.noting(source):
                    found = list(log_lines(cluster, pod, status["name"], **query))
                    lines += [
                        each._replace(source=source)
                        for each in found
                        if search.casefold() in each.text.casefold()
                    ]
                    gaps += [f"Only the last {MAX_LINES:,} lines of {source} were read."] * (
                        len(found) >= MAX_LINES
                    )
                    read += 1
    if not read:
        raise Refused(cluster.gaps or f"No container of {name} has started. kubernetes_diagnose says why.")
    gap = " ".join(filter(None, [*gaps, cluster.gaps]))
    lines.sort(key=lambda line: line.at or 0)
    text = patterns(lines) if lines else f"No line in the window{' has that text' if search else ''}."
    return Result("ok", "\n".join(filter(None, [gap, text])), incomplete=gap)
