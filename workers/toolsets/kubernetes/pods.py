"""What a pod says of its own trouble, and its logs."""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from nod.data import Json
from workers.toolsets.kubernetes.cluster import Cluster, Refused
from workers.toolsets.kubernetes.kinds import POD, ago, at, is_ready, moment, pairs, ref_of
from workers.toolsets.kubernetes.redaction import scrubbed, secrets_of
from workers.toolsets.log_patterns import Line

RECENT = 3600  # a restart in this time is worth reporting, even if the pod is ready again
WAITING_ITS_TURN = ("PodInitializing", "ContainerCreating")


class Symptom(NamedTuple):
    """Pods with the same symptoms are reported once."""

    container: str  # empty for the pod as a whole
    state: str
    last_exit: str = ""


def statuses(pod: Json) -> list[Json]:
    return [
        *(at(pod, "status", "initContainerStatuses") or []),
        *(at(pod, "status", "containerStatuses") or []),
    ]


def container_spec(pod: Json, name: str) -> Json:
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
    return next((each for each in containers if each["name"] == name), {})


def symptoms(pod: Json) -> tuple[Symptom, ...]:
    """Empty for a pod that is well, has finished, or is still within its time to shut down."""
    status = pod.get("status", {})
    if deadline := pod["metadata"].get("deletionTimestamp"):
        # Once its kubelet has let it go, only finalizers keep it. A Job's is lifted at once.
        finalizers = set(pod["metadata"].get("finalizers", [])) - {"batch.kubernetes.io/job-tracking"}
        held = finalizers and not pod["metadata"].get("deletionGracePeriodSeconds")
        return (Symptom("", "stuck terminating"),) if held or time.time() > moment(deadline) + 30 else ()
    if status.get("phase") == "Succeeded":
        return ()
    if status.get("reason"):
        return (Symptom("", status["reason"]),)
    found = tuple(symptom for each in statuses(pod) if (symptom := container_symptom(each)))
    if found or is_ready(pod):
        return found
    waits = [reason for each in statuses(pod) if (reason := at(each, "state", "waiting", "reason"))]
    reasons = [each.get("reason") for each in status.get("conditions", []) if each["status"] != "True"]
    phase = status.get("phase", "Pending")
    return (
        Symptom("", next(filter(None, [*waits, *reasons]), "not ready" if phase == "Running" else phase)),
    )


def container_symptom(status: Json) -> Symptom | None:
    state, last = status.get("state", {}), at(status, "lastState", "terminated")
    if ended := state.get("terminated"):
        return Symptom(status["name"], "ended", exit_of(ended)) if ended["exitCode"] else None
    if (reason := at(state, "waiting", "reason")) in WAITING_ITS_TURN and not last:
        return None
    if not status.get("ready"):
        return Symptom(status["name"], reason or "running but not ready", exit_of(last) if last else "")
    if last and time.time() - moment(last.get("finishedAt")) < RECENT:
        return Symptom(status["name"], "ready again", exit_of(last))
    return None


def is_failing(pod: Json, patience: float) -> bool:
    """Whether it is not ready, and has either failed at something or taken more than `patience` seconds."""
    if is_ready(pod) or pod["metadata"].get("deletionTimestamp"):
        return False
    waits = (at(each, "state", "waiting", "reason") for each in statuses(pod))
    failed = any(each["restartCount"] for each in statuses(pod)) or set(waits) - {None, *WAITING_ITS_TURN}
    return bool(failed) or time.time() - moment(pod["metadata"]["creationTimestamp"]) > patience


def exit_of(ended: Json) -> str:
    return f"{ended.get('reason', 'exit')} (code {ended['exitCode']})"


def explain(pod: Json, found: tuple[Symptom, ...]) -> str:
    """The symptoms with this pod's own messages, and the settings that bear on them."""
    return scrubbed(" | ".join(described(pod, each) for each in found), secrets_of(pod["spec"]))


def described(pod: Json, symptom: Symptom) -> str:
    if not symptom.container:
        status, spec = pod.get("status", {}), pod["spec"]
        failing = [each.get("message") for each in status.get("conditions", []) if each["status"] != "True"]
        times = [each.get("lastTransitionTime") or "" for each in status.get("conditions", [])]
        deleted = pod["metadata"].get("deletionTimestamp")
        since = moment(deleted or max([pod["metadata"]["creationTimestamp"], *times]))
        parts = [
            f"{symptom.state} since {ago(since)}",
            status.get("message") or next(filter(None, failing), ""),
        ]
        if finalizers := pod["metadata"].get("finalizers"):
            parts.append(f"finalizers {', '.join(finalizers)}")
        if not spec.get("nodeName"):
            requests = (pairs(at(each, "resources", "requests") or {}) for each in spec["containers"])
            parts.append(f"it requests {' + '.join(filter(None, requests)) or 'nothing'}")
            parts.append(f"nodeSelector {pairs(spec['nodeSelector'])}" if "nodeSelector" in spec else "")
        return "; ".join(part.rstrip(". ") for part in parts if part)
    status = next(each for each in statuses(pod) if each["name"] == symptom.container)
    spec = container_spec(pod, symptom.container)
    parts = [f"{symptom.container} ({spec.get('image')}) {symptom.state}"]
    if ended := at(status, "state", "terminated") or at(status, "lastState", "terminated"):
        when = f" {ago(moment(ended['finishedAt']))}" if ended.get("finishedAt") else ""
        parts += [f"last exit {symptom.last_exit}{when}", ended.get("message", "")]
        parts.append(f"{status['restartCount']} restarts" if status["restartCount"] else "")
        parts.append(f"limits {pairs(at(spec, 'resources', 'limits') or {}) or 'none'}")
    elif not re.match("back-off", message := at(status, "state", "waiting", "message") or "", re.IGNORECASE):
        parts.append(message)
    if "running" in status["state"] and (probe := at(spec, "readinessProbe", "httpGet")):
        parts.append(f"readiness probe on port {probe['port']}, {probe.get('path', '/').partition('?')[0]}")
    return "; ".join(filter(None, parts))


def has_run(status: Json) -> bool:
    return "waiting" not in status.get("state", {"waiting": {}}) or bool(status.get("lastState"))


def log_lines(cluster: Cluster, pod: Json, container: str, **query: str | int) -> Iterator[Line]:
    """`limitBytes` would cut off the newest lines, so only `tailLines` bounds the answer."""
    ref, known = ref_of(pod), secrets_of(pod["spec"])
    path = cluster.path(POD, ref.namespace, ref.name, "log")
    content = cluster.send("GET", path, {"container": container, "timestamps": "true", **query}, {})
    if content.startswith(b"unable to retrieve container logs"):  # the kubelet says this with a 200
        raise Refused("The node no longer has that log.")
    for line in scrubbed(content.decode(errors="replace"), known).split("\n"):
        stamp, _, text = line.partition(" ")
        if re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)", stamp):
            yield Line(text, moment(stamp), ref.name)
        elif line:
            yield Line(line, None, ref.name)
