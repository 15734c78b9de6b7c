"""Puts a survey into words: the worst first, like things once, and within a fixed size."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from workers.tools.tool import Result
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.cluster import Cluster, Refused
from workers.toolsets.kubernetes.custom import read_custom_resources
from workers.toolsets.kubernetes.dependencies import edited_config_maps
from workers.toolsets.kubernetes.diffs import shortened, template_differences
from workers.toolsets.kubernetes.kinds import Ref, ago, ref_of, some
from workers.toolsets.kubernetes.pods import explain, has_run, log_lines, statuses
from workers.toolsets.kubernetes.rollouts import Revision, revisions, template_id
from workers.toolsets.kubernetes.survey import REMOVALS, Finding, LikePods, Rank, Survey, Warned
from workers.toolsets.log_patterns import patterns

IN_FULL, IN_BRIEF = 3200, 4700  # characters, after which findings are given in brief, and then only counted
LONGEST_LINE, LOG_CHARACTERS, LOG_LINES, WARNINGS_SHOWN = 450, 500, 500, 3
BOILERPLATE = re.compile(
    r"\(combined from similar events\): |\.(?: no new claims to deallocate,)? preemption: [^;]*"
)
MAX_LOOKUPS, MAX_NAMESPACES = 10, 3  # of the Services that a workload names in other namespaces
RECENT = 900  # a warning about something that looks well is reported for this long
RECENT_EDIT = 3600  # an edit of a ConfigMap is reported for this long, and until the next rollout
# Many workloads share these, so what else uses them has no bearing on the one that was asked about.
SHARED = (k.NODE.name, k.INGRESS.name, k.QUOTA.name, k.NETWORK_POLICY.name)


def diagnose(cluster: Cluster, namespace: str, name: str) -> Result:
    cluster.get("/version")  # if the server is away, that is the whole answer
    survey = Survey(cluster, namespace, name)
    survey.read(namespace)
    skipped = read_custom_resources(survey)
    gone = Ref(k.POD.name, namespace, name)
    if heir := None if any(each.name == name for each in survey.seen) else survey.owner_of(gone):
        survey.name = name = heir.name
        survey.links[heir].add(gone)
    if namespace and name:
        read_other_namespaces(survey)
    where = namespace or ("the configured namespaces" if cluster.limited else "the cluster")
    scope = in_scope(survey)
    if not survey.seen and cluster.unread:
        raise Refused(f"{cluster.gaps} {skipped}".rstrip())
    if not scope or (namespace and not name and not any(each.namespace for each in survey.seen)):
        missing = f"Found nothing named {name} in {where}." if name else f"Found nothing in {where}."
        names = sorted({each.name for each in survey.seen if each.kind in k.WORKLOADS})
        hint = f"Its workloads: {some(names, 20)}." if names else "Check the namespace's name."
        raise Refused(" ".join(filter(None, [missing, cluster.gaps or hint, skipped])))
    findings = sorted(
        (each for each in survey.findings.values() if each.ref in scope), key=lambda f: (f.rank, f.ref)
    )
    lines = list(Report(survey).lines(findings))
    lines += other_warnings(survey, scope)
    if name and (
        rest := [
            str(f.ref)
            for f in survey.findings.values()
            if f.ref not in scope
            and f.ref.namespace
            and namespace in ("", f.ref.namespace)
            and f.rank < Rank.NOTE
        ]
    ):
        lines.append(f"Also unhealthy in {where}: {some(rest)}.")
    related = "what runs on it" if Ref(k.NODE.name, "", name) in scope else "what it depends on"
    subject = f"{name} and {related}" if name else f"{where} ({len(survey.owners):,} pods)"
    if count := sum(each.rank < Rank.NOTE for each in findings):
        heading = f"{count} unhealthy in {subject}:"
    elif cluster.unread:
        heading = f"Cannot tell whether {subject} is healthy."
    elif name and not scope & survey.seen:
        heading = f"Only the warnings about {name} were read: it has gone, or is a custom resource."
    elif lines:
        heading = f"Kubernetes reports nothing unhealthy in {subject}, but these may matter:"
    else:
        heading = f"Kubernetes reports nothing unhealthy in {subject}. That says nothing of errors inside a program."
    if heir:
        heading = f"The pod {gone.name} is gone. By its name, it belonged to {heir}.\n{heading}"
    text = "\n".join(filter(None, [heading, cluster.gaps, *lines, skipped]))
    return Result("ok", text, incomplete=cluster.gaps)


def read_other_namespaces(survey: Survey) -> None:
    """Follows the Services that the workload names there, by one step."""
    cluster, found = survey.cluster, set[str]()
    named = (each for each in in_scope(survey) if each.namespace not in ("", survey.namespace))
    for service in sorted(named, key=lambda each: (each not in survey.surely_named, each))[:MAX_LOOKUPS]:
        surely = service in survey.surely_named
        with cluster.noting(str(service)) if surely else suppress(Refused):
            if cluster.find(k.SERVICE, service.namespace, service.name):
                found.add(service.namespace)
            elif surely:
                survey.report(service, Rank.NOTE, "a setting names it, but it does not exist")
    for namespace in sorted(found)[:MAX_NAMESPACES]:
        survey.read(namespace)
    for namespace in sorted(found)[MAX_NAMESPACES:]:
        cluster.unread.setdefault("too many namespaces; diagnose it by itself", []).append(namespace)


def in_scope(survey: Survey) -> set[Ref]:
    known = survey.seen | set(survey.warnings)
    if not survey.name:
        hosts = {each for linked in survey.links.values() for each in linked}
        whole = not survey.namespace and not survey.cluster.limited
        return {each for each in known if each.namespace or whole or each in hosts}
    here = (each for each in known if not survey.namespace or each.namespace in ("", survey.namespace))
    pending = [each for each in here if each.name == survey.name]
    scope = set(pending)
    while pending:
        linked = survey.links[pending.pop()] - scope
        scope |= linked
        pending += [each for each in linked if each.kind not in SHARED]
    return scope


def one_line(text: str) -> str:
    text = BOILERPLATE.sub("", " ".join(text.split()))
    half = LONGEST_LINE // 2  # a chain of errors ends with its cause
    return text if len(text) <= LONGEST_LINE else f"{text[:half]}…{text[-half:]}"


def likeness(finding: Finding) -> object:
    """Findings that differ only in their names and counts are reported once."""
    facts = re.sub(r"\b\d+\b", "", " ".join(finding.facts).replace(finding.ref.name, ""))
    states = frozenset((each.state, each.last_exit) for found, _ in finding.pods for each in found)
    return finding.ref.kind, finding.rank, facts, states


class Report:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.cluster = survey, survey.cluster

    def lines(self, findings: list[Finding]) -> Iterator[str]:
        groups: dict[object, list[Finding]] = defaultdict(list)
        for finding in findings:
            groups[likeness(finding)].append(finding)
        # One of each group comes first. The others may have other causes, so they follow while there is room.
        firsts = [group[0] for group in groups.values()]
        queue = firsts + [each for group in groups.values() for each in group[1:]]
        size, left = 0, []
        for finding in queue:
            if size > (IN_BRIEF if finding in firsts else IN_FULL):
                left.append(finding)
                continue
            text = "\n".join(self.in_full(finding)) if size < IN_FULL else in_brief(finding)
            if size + len(text) > IN_BRIEF:
                text = in_brief(finding)
            group = groups[likeness(finding)]
            if group[0] is finding and len(group) > 1 and len(findings) > 6:
                text += f"\n  The same symptoms: {some([str(each.ref).split()[1] for each in group[1:]])}"
            size += len(text)
            yield text
        if left:
            places = Counter(each.ref.namespace or "nodes" for each in left)
            counts = some([f"{place} ({count})" for place, count in places.most_common()], 8)
            yield f"{len(left)} more are not explained here. Diagnose a namespace or a name: {counts}."

    def in_full(self, finding: Finding) -> Iterator[str]:
        yield (said := one_line(heading_of(finding)))
        yield from self.warnings(finding.ref, "  ", said)
        history: list[Revision] = []
        if finding.workload:
            with self.cluster.noting(f"the revisions of {finding.ref.name}"):
                history = revisions(self.cluster, finding.workload)
            yield from latest_change(history)
            since = min([time.time() - RECENT_EDIT, *(each.at for each in history[-1:])])
            with self.cluster.noting(f"the ConfigMaps of {finding.ref.name}"):
                yield from (f"  {each}" for each in edited_config_maps(self.cluster, finding.workload, since))
        groups = sorted(finding.pods.items(), key=lambda pair: -pair[1].count)
        for (found, label), like in groups[:3]:
            pod = like.example
            revision = next((f", revision {each.number}" for each in history if each.label == label), "")
            nodes = f", on {some(sorted(like.nodes), 2)}" if like.nodes else ""
            which = f"{like.count} pods like" if like.count > 1 else "Pod"
            said = one_line(explain(pod, found))
            yield f"  {which} {pod['metadata']['name']}{revision}{nodes}: {said}"
            if "untolerated taint" in said and self.survey.taints:
                yield f"    Taints: {some([f'{taint} on {count}' for taint, count in self.survey.taints.most_common()])}"
            if ref_of(pod) != finding.ref:
                yield from self.warnings(ref_of(pod), "    ", said, pod["metadata"]["uid"])
            yield from self.log(like, next((each.container for each in found if each.container), ""))
        if rest := groups[3:]:
            yield f"  {sum(like.count for _, like in rest)} more pods: {some(sorted({s[0].state for (s, _), _ in rest}))}"

    def warnings(self, ref: Ref, indent: str, said: str, uid: str = "") -> Iterator[str]:
        """Leaves out those that only repeat a state."""
        for each in sorted(self.survey.warnings.get(ref, {}).values(), key=lambda each: -each.at):
            gist = re.sub(r"^Error(?: creating)?: ", "", one_line(each.message)).rstrip(". ")
            repeats = gist[-40:] in said  # a message ends with its cause
            stale = uid and each.uid and each.uid != uid  # a StatefulSet's pod takes the name of the last one
            if not (
                repeats or stale or each.reason == "BackOff" or gist in ("ErrImagePull", "ImagePullBackOff")
            ):
                said += gist
                yield f"{indent}{warning_text(each)}"

    def log(self, like: LikePods, container: str) -> Iterator[str]:
        status = next((each for each in statuses(like.example) if each["name"] == container), None)
        if not status or not has_run(status):
            return
        previous = bool(status.get("lastState")) and "terminated" not in status["state"]
        with self.cluster.noting(f"the log of {like.example['metadata']['name']}"):
            lines = list(
                log_lines(
                    self.cluster, like.example, container, tailLines=LOG_LINES, previous=str(previous).lower()
                )
            )
            text = (
                patterns([each._replace(source="") for each in lines], LOG_CHARACTERS)
                if lines
                else "It is empty."
            )
            yield f"    Log{' before that exit' if previous else ''}: " + text.replace("\n", "\n      ")


def heading_of(finding: Finding) -> str:
    note = "Note: " if finding.rank is Rank.NOTE else ""
    return f"{note}{finding.ref}: {'; '.join(finding.facts)}".rstrip(": ")


def in_brief(finding: Finding) -> str:
    states = {" ".join(filter(None, each[1:])) for found, _ in finding.pods for each in found}
    return one_line(heading_of(finding))[:160] + (f"; pods {some(sorted(states))}" if states else "")


def latest_change(history: list[Revision]) -> Iterator[str]:
    """Looks past restarts, which change nothing."""
    if not history:
        return
    current = template_id(history[-1].template)
    same = next((index for index in range(len(history), 0, -1) if history[index - 1].id != current), 0)
    if same:
        before, first = history[same - 1], history[same]
        changes = "; ".join(shortened(template_differences(before.template, first.template), 4))
        restarted = f" Restarted {ago(history[-1].at)}." if first is not history[-1] else ""
        yield f"  Revision {before.number} → {first.number}, {ago(first.at)}: {changes}.{restarted}"


def warning_text(warning: Warned) -> str:
    times = f"{warning.count} times, " if warning.count > 1 else ""
    return f"{warning.reason} ({times}{ago(warning.at)}): {one_line(warning.message)}"


def other_warnings(survey: Survey, scope: set[Ref]) -> list[str]:
    """Recent warnings about what has no finding, such as a custom resource, or a pod that fails a probe now and then."""
    latest: dict[tuple[Ref, str], Warned] = {}
    for ref, warnings in survey.warnings.items():
        owner = survey.owners.get(ref, ref)
        finding = survey.findings.get(owner)
        if owner in scope and not (finding and (finding.pods or owner == ref)):
            # An alert may fire long after a pod was taken away.
            recent = (
                each
                for each in warnings.values()
                if time.time() - each.at < RECENT or each.reason in REMOVALS
            )
            latest |= {(owner, each.reason): each for each in recent}
    ranked = sorted(
        latest.items(),
        key=lambda pair: (pair[1].reason not in REMOVALS, pair[0][0].kind == k.POD.name, -pair[1].at),
    )
    for _, warning in ranked[:WARNINGS_SHOWN]:
        name_preemptor(survey.cluster, warning)
    lines = [
        f"  {ref}{' (gone)' if ref.kind == k.POD.name and ref not in survey.seen else ''}: {warning_text(each)[:200]}"
        for (ref, _), each in ranked
    ]
    return ["Other recent warnings:", *shortened(lines, WARNINGS_SHOWN)] if lines else []


def name_preemptor(cluster: Cluster, warning: Warned) -> None:
    """The scheduler gives only the uid of the pod that took another's place."""
    if not (found := re.fullmatch(r"Preempted by (pod (\S+)) on node ([a-z0-9.-]+)", warning.message)):
        return
    with suppress(Refused):
        for pod in cluster.items(k.POD, fieldSelector=f"spec.nodeName={found[3]}"):
            if pod["metadata"]["uid"] == found[2]:
                who = f"{k.owner_of(pod)} (priority class {pod['spec'].get('priorityClassName')})"
                warning.message = warning.message.replace(found[1], who)
