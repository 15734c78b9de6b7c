"""Reads a namespace or the cluster once, and finds what is unhealthy.

Kubernetes reports trouble in five ways, and each is read for every object that has it: conditions, counts that fall
short, the states of containers, warning events, and references that lead nowhere.
"""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import IntEnum

from nod.data import Json
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.cluster import Cluster
from workers.toolsets.kubernetes.dependencies import services_named
from workers.toolsets.kubernetes.kinds import Ref, at, bad_conditions, moment, pairs, ref_of, selects, some
from workers.toolsets.kubernetes.pods import Symptom, symptoms
from workers.toolsets.kubernetes.redaction import scrubbed, secrets_of
from workers.toolsets.kubernetes.rollouts import rollout

WARNINGS_KEPT = 4  # for each object
# These events are of the type Normal, though they say why a pod was taken away.
REMOVALS = ("Preempted", "TaintManagerEviction")


class Rank(IntEnum):
    NODE = 0  # first, since one node can explain many workloads
    FAILING = 1
    DEGRADED = 2
    NOTE = 3  # it may well be intended


@dataclass
class LikePods:
    example: Json
    count: int = 0
    nodes: set[str] = field(default_factory=set)


@dataclass
class Finding:
    ref: Ref
    rank: Rank = Rank.NOTE
    facts: list[str] = field(default_factory=list)
    # by symptoms and revision
    pods: dict[tuple[tuple[Symptom, ...], str], LikePods] = field(default_factory=dict)
    workload: Json | None = None


@dataclass
class Labelled:
    """The pods that have one set of labels, or a template that would give them."""

    labels: Json
    owner: Ref
    ports: set[int | str] = field(default_factory=set)
    pods: int = 0
    ready: int = 0


@dataclass
class Warned:
    reason: str
    message: str
    at: float
    count: int
    uid: str


class Survey:
    def __init__(self, cluster: Cluster, namespace: str, name: str) -> None:
        self.cluster, self.namespace, self.name = cluster, namespace, name
        self.findings: dict[Ref, Finding] = {}
        self.seen: set[Ref] = set()
        self.links: dict[Ref, set[Ref]] = defaultdict(set)  # from an object to those that bear on it
        self.warnings: dict[Ref, dict[str, Warned]] = defaultdict(dict)
        self.labelled: dict[str, dict[object, Labelled]] = defaultdict(dict)  # by namespace
        self.owners: dict[Ref, Ref] = {}  # of pods
        self.service_ports: dict[Ref, set[int | str]] = {}
        self.secrets: dict[Ref, list[str]] = defaultdict(list)  # that a workload or its pods spell out
        self.taints: Counter[str] = Counter()  # how many nodes have each
        self.last_success: dict[Ref, float] = {}  # of CronJobs
        self.policies: dict[Ref, list[Json]] = defaultdict(list)  # by the workload that they select
        self.surely_named: set[Ref] = set()  # Services that a setting names in full

    def read(self, namespace: str) -> None:
        """Each kind comes after those that it refers to. A later call adds another namespace."""
        readers = (
            (k.POD, self.pod),
            *((kind, self.workload) for kind in k.WORKLOADS.values()),
            (k.CRON_JOB, self.cron_job),
            (k.JOB, self.job),
            (k.SERVICE, self.service),
            (k.INGRESS, self.ingress),
            (k.CLAIM, self.claim),
            (k.AUTOSCALER, self.autoscaler),
            (k.BUDGET, self.budget),
            (k.QUOTA, self.quota),
            (k.NETWORK_POLICY, self.network_policy),
            *([(k.NODE, self.node)] if namespace == self.namespace else []),
        )
        for kind, reader in readers:
            for item in self.cluster.readable(kind, namespace):
                self.seen.add(ref := ref_of(item))
                if deleted := kind is not k.POD and moment(item["metadata"].get("deletionTimestamp")):
                    waits = ", ".join(item["metadata"].get("finalizers", []))
                    self.report(ref, Rank.DEGRADED, f"deleted {k.ago(deleted)}, and waits for {waits}")
                reader(ref, item)
        self.isolation()
        self.policies.clear()
        removals = REMOVALS if namespace else ()  # For each, the server would scan all the cluster's events.
        for selector in ("type=Warning", *(f"type=Normal,reason={reason}" for reason in removals)):
            for event in self.cluster.readable(k.EVENT, namespace, fieldSelector=selector):
                self.warning(event)

    def owner_of(self, ref: Ref) -> Ref | None:
        """The workload of a pod that has gone is known only by the pod's name."""
        possible = k.possible_owners(ref.namespace, ref.name) if ref.kind == k.POD.name else []
        return self.owners.get(ref) or next((each for each in possible if each in self.seen), None)

    def has_all(self, kind: k.Kind, namespace: str) -> bool:
        """A reference leads nowhere only if the whole list was read."""
        unread = {each for all_of in self.cluster.unread.values() for each in all_of}
        return not unread & {kind.plural, f"{kind.plural} in {namespace}"}

    def report(self, ref: Ref, rank: Rank, *facts: str) -> None:
        if facts:
            finding = self.findings.setdefault(ref, Finding(ref))
            finding.rank = min(finding.rank, rank)
            finding.facts += [scrubbed(each, self.secrets.get(ref, ())) for each in facts if each]

    def link(self, one: Ref, other: Ref) -> None:
        self.links[one].add(other)
        self.links[other].add(one)

    def with_labels(self, owner: Ref, template: Json) -> Labelled:
        labels = at(template, "metadata", "labels") or {}
        known, key = self.labelled[owner.namespace], (owner, frozenset(labels.items()))
        if key not in known:
            containers = (*template["spec"]["containers"], *template["spec"].get("initContainers", []))
            ports = [port for each in containers for port in each.get("ports", [])]
            named = {port[key] for port in ports for key in ("name", "containerPort") if key in port}
            self.secrets[owner] += [s for s in secrets_of(template["spec"]) if s not in self.secrets[owner]]
            known[key] = Labelled(labels, owner, named)
        return known[key]

    def selected(self, namespace: str, selector: Json | None) -> list[Labelled]:
        return [each for each in self.labelled[namespace].values() if selects(selector, each.labels)]

    def pod(self, ref: Ref, pod: Json) -> None:
        owner = self.owners[ref] = k.owner_of(pod)
        self.seen.add(owner)
        if node := pod["spec"].get("nodeName"):
            self.links[owner].add(host := Ref(k.NODE.name, "", node))
            if node == self.name:
                self.links[host].add(owner)
        for volume in pod["spec"].get("volumes", []):
            if claim := at(volume, "persistentVolumeClaim", "claimName"):
                self.link(owner, Ref(k.CLAIM.name, ref.namespace, claim))
        if ref.name == self.name:
            self.links[ref].add(owner)
        alike, ended = self.with_labels(owner, pod), at(pod, "status", "phase") in ("Succeeded", "Failed")
        alike.pods += not ended
        alike.ready += k.is_ready(pod)
        if found := symptoms(pod):
            self.report(owner, Rank.DEGRADED if ended or k.is_ready(pod) else Rank.FAILING, "")
            pod["metadata"].pop("managedFields", None)
            like = self.findings[owner].pods.setdefault((found, k.revision_label(pod)), LikePods(pod))
            like.count += 1
            like.nodes |= {node} if node else set()

    def workload(self, ref: Ref, workload: Json) -> None:
        template, state = workload["spec"]["template"], rollout(workload)
        self.with_labels(ref, template)
        for service, surely in services_named(ref.namespace, template["spec"]):
            self.links[ref].add(service)
            self.surely_named |= {service} if surely else set()
        conditions = bad_conditions(workload)
        if state["complete"] and not conditions and ref not in self.findings and ref.name != self.name:
            return
        counts = f"{state['available']}/{state['replicas']} available"
        # A StatefulSet that has one revision counts a terminating pod as not updated.
        current, update = (at(workload, "status", key) for key in ("currentRevision", "updateRevision"))
        if state["old"] and not (current and current == update and state["available"] < state["replicas"]):
            counts += f", {state['updated']} updated, {state['old']} old"
        late = "" if state["observed"] else "its controller has not yet seen the latest change"
        paused = "paused" if workload["spec"].get("paused") else ""
        short = state["available"] < state["replicas"]
        rank = Rank.FAILING if short or conditions else Rank.NOTE if state["complete"] else Rank.DEGRADED
        self.report(ref, rank, counts, late, paused, *conditions)
        self.findings[ref].workload = workload

    def cron_job(self, ref: Ref, cron_job: Json) -> None:
        self.last_success[ref] = moment(at(cron_job, "status", "lastSuccessfulTime"))
        self.report(ref, Rank.NOTE, *(["suspended"] if cron_job["spec"].get("suspend") else []))

    def job(self, ref: Ref, job: Json) -> None:
        parent = Ref(k.CRON_JOB.name, ref.namespace, k.controller_of(job).get("name", ""))
        self.links[parent].add(ref)
        overtaken = self.last_success.get(parent, 0) > moment(job["metadata"]["creationTimestamp"])
        if at(job, "status", "completionTime") or (overtaken and not at(job, "status", "active")):
            self.findings.pop(ref, None)  # its failed pods are history
            return
        self.report(ref, Rank.DEGRADED, *bad_conditions(job)[-1:])
        if not any(at(job, "status", key) for key in ("active", "failed", "succeeded", "conditions")):
            self.report(ref, Rank.DEGRADED, "it has no pods")

    def service(self, ref: Ref, service: Json) -> None:
        spec = service["spec"]
        self.service_ports[ref] = {
            port[key] for port in spec.get("ports", []) for key in ("name", "port") if key in port
        }
        if spec.get("type") == "LoadBalancer" and not at(service, "status", "loadBalancer", "ingress"):
            self.report(ref, Rank.DEGRADED, "its load balancer has no address")
        if (
            not spec.get("selector")
            or spec.get("type") == "ExternalName"
            or not self.has_all(k.POD, ref.namespace)
        ):
            return
        behind = self.selected(ref.namespace, {"matchLabels": spec["selector"]})
        owners = sorted({each.owner for each in behind})
        for owner in owners:
            self.link(ref, owner)
        if not behind:
            labels = [each.labels for each in self.labelled[ref.namespace].values() if each.pods]
            near = {pairs({key: each[key] for key in spec["selector"] if key in each}) for each in labels} - {
                ""
            }
            hint = f"pods here have {some(sorted(near))}" if near else ""
            self.report(ref, Rank.FAILING, f"its selector {pairs(spec['selector'])} matches no pod", hint)
        elif not any(each.ready for each in behind):
            names = some([f"{owner.kind} {owner.name}" for owner in owners])
            empty = "" if any(each.pods for each in behind) else " (0/0 pods)"
            self.report(ref, Rank.DEGRADED, f"no ready pod behind it, from {names}{empty}")
        declared = {port for each in behind for port in each.ports}
        for port in spec.get("ports", []) if behind else ():
            target = port.get("targetPort", port["port"])
            if target not in declared and (declared or isinstance(target, str)):
                # A program may listen on a number that it does not declare.
                rank = Rank.FAILING if isinstance(target, str) else Rank.NOTE
                have = some(sorted(map(str, declared)), 6) or "none"
                self.report(ref, rank, f"targetPort {target} is not among its pods' declared ports: {have}")

    def ingress(self, ref: Ref, ingress: Json) -> None:
        paths = [
            path for rule in ingress["spec"].get("rules", []) for path in at(rule, "http", "paths") or []
        ]
        backends = [
            at(ingress, "spec", "defaultBackend", "service"),
            *(at(p, "backend", "service") for p in paths),
        ]
        wanted = {
            (each["name"], each["port"].get("number") or each["port"].get("name"))
            for each in backends
            if each
        }
        for name, port in sorted(wanted, key=str):
            self.link(ref, service := Ref(k.SERVICE.name, ref.namespace, name))
            if service not in self.service_ports and self.has_all(k.SERVICE, ref.namespace):
                self.report(ref, Rank.FAILING, f"it routes to the Service {name}, which does not exist")
            elif (ports := self.service_ports.get(service)) and port not in ports:
                self.report(ref, Rank.FAILING, f"it routes to port {port}, which the Service {name} lacks")

    def claim(self, ref: Ref, claim: Json) -> None:
        if (phase := at(claim, "status", "phase")) != "Bound":
            rank = Rank.FAILING if self.links[ref] else Rank.NOTE
            self.report(ref, rank, f"{phase}, storage class {claim['spec'].get('storageClassName', 'none')}")
        self.report(ref, Rank.DEGRADED, *bad_conditions(claim))

    def autoscaler(self, ref: Ref, autoscaler: Json) -> None:
        target = autoscaler["spec"]["scaleTargetRef"]
        self.link(ref, Ref(target["kind"], ref.namespace, target["name"]))
        if conditions := bad_conditions(autoscaler):
            counts = f"{at(autoscaler, 'status', 'currentReplicas') or 0} of at most {autoscaler['spec']['maxReplicas']}"
            self.report(ref, Rank.DEGRADED, f"{counts} replicas", *conditions)

    def budget(self, ref: Ref, budget: Json) -> None:
        for each in self.selected(ref.namespace, budget["spec"].get("selector")):
            self.link(ref, each.owner)
        status = budget.get("status", {})
        if status.get("expectedPods") and not status.get("disruptionsAllowed"):
            reason = next((each.get("reason", "") for each in status.get("conditions", [])), "")
            counts = f"{status['currentHealthy']} healthy, {status['desiredHealthy']} required"
            rank = Rank.DEGRADED if status["currentHealthy"] < status["desiredHealthy"] else Rank.NOTE
            self.report(ref, rank, f"it allows no eviction ({reason}): {counts}")

    def quota(self, ref: Ref, quota: Json) -> None:
        hard, used = at(quota, "status", "hard") or {}, at(quota, "status", "used") or {}
        if full := {name: limit for name, limit in hard.items() if used.get(name) == limit != "0"}:
            self.report(ref, Rank.NOTE, f"used up: {pairs(full)}")
            for each in self.labelled[ref.namespace].values():
                self.links[each.owner].add(ref)

    def network_policy(self, ref: Ref, policy: Json) -> None:
        for owner in {
            each.owner for each in self.selected(ref.namespace, policy["spec"].get("podSelector", {}))
        }:
            self.policies[owner].append(policy["spec"] | {"ref": ref})

    def isolation(self) -> None:
        """Policies add up, so traffic is wholly cut off only if none of those that apply has a rule."""
        cut_off: dict[tuple[Ref, str], list[str]] = defaultdict(list)
        for owner, policies in sorted(self.policies.items()):
            served = any(
                each.kind == k.SERVICE.name and each in self.seen and owner in self.links[each]
                for each in list(self.links[owner])
            )
            for direction in ("Ingress", "Egress") if served else ("Egress",):
                applying = [each for each in policies if direction in each.get("policyTypes", [])]
                if applying and not any(each.get(direction.lower()) for each in applying):
                    cut_off[applying[0]["ref"], direction.lower()].append(owner.name)
                    self.links[owner].add(applying[0]["ref"])
            if owner.name == self.name:
                self.report(
                    owner, Rank.NOTE, f"NetworkPolicies: {some([each['ref'].name for each in policies])}"
                )
        for (policy, direction), names in cut_off.items():
            if self.has_all(k.NETWORK_POLICY, policy.namespace):
                self.report(policy, Rank.DEGRADED, f"no policy allows any {direction} for {some(names)}")

    def node(self, ref: Ref, node: Json) -> None:
        self.taints.update(f"{each['key']}:{each['effect']}" for each in node["spec"].get("taints", []))
        self.report(ref, Rank.NODE, *bad_conditions(node))
        self.report(ref, Rank.NOTE, *(["cordoned"] if node["spec"].get("unschedulable") else []))

    def warning(self, event: Json) -> None:
        about = event["involvedObject"]
        ref = Ref(about.get("kind", ""), about.get("namespace", ""), about.get("name", ""))
        if ref.kind == k.REPLICA_SET.name:
            parent = Ref(k.DEPLOYMENT.name, ref.namespace, ref.name.rpartition("-")[0])
            ref = parent if parent in self.seen else ref
        secrets = self.secrets.get(owner := self.owner_of(ref) or ref, ())
        if event.get("reason") in REMOVALS:
            if event.get("message", "").startswith("Cancelling"):  # The pod may stay after all.
                return
            self.links[owner].add(ref)
        message, reason = scrubbed(event.get("message", ""), secrets)[:2000], event.get("reason", "")
        count = at(event, "series", "count") or event.get("count") or 1
        new = Warned(reason, message, k.event_time(event) or time.time(), count, about.get("uid", ""))
        kept, key = self.warnings[ref], f"{reason} {message[:20]}"
        if old := kept.get(key):
            new = max(old, new, key=lambda each: each.at)
            new.count = old.count + count
        kept[key] = new
        if len(kept) > WARNINGS_KEPT:
            del kept[min(kept, key=lambda key: kept[key].at)]
