"""The queries that ask whether a check's answer can be trusted after a change. Times are relative, since clocks differ."""

import json
import re

from nod.conversation.alerts import OF_A_POD, Alert, Selection, identity_of, is_whole, pattern_of
from nod.policy.checks import LASTING_LABELS
from workers.toolsets.query_inputs import Input

TARGET, ALIKE = "on (job, instance)", f"on ({', '.join(LASTING_LABELS)})"


def span(seconds: float) -> str:
    return f"{max(int(seconds * 1000), 1)}ms"


def behind(source: Input, targets: str, then: str = "") -> str:
    """Those of the targets that may have fed a series with no instance: the ones of its job, or with no job all."""
    if source.traced:
        return ""
    series = f"{source.selector} {then}"
    return (
        f" or ({targets} and on (job) ({series} and on (instance) vector(1)))"
        f" or ({targets} and on () ({series} and on (job, instance) vector(1)))"
    )


def not_sampled(source: Input, seconds: float) -> str:
    """The series that the server still serves, though they got no sample in the last seconds.

    After a long outage it serves none at all until the first scrape, so those that it had stand for them.
    """
    own, up = (f"({each} unless {lately(each, seconds)})" for each in (source.selector, "up"))
    return f"{own}{behind(source, up)} or (up offset {span(seconds)} unless on () up)"


def too_new(source: Input) -> str:
    """The targets that the answer leaves out, as they have no rate yet, or had none when a rule last read them."""
    selector, then = source.selector, f"offset {span(source.lag)}" * bool(source.lag)
    seen = (
        f"(count_over_time({selector}[{source.rated}] {then}) > 1)" if source.rated else f"{selector} {then}"
    )
    return f"{selector} unless {TARGET} {seen}" if source.rated or source.lag else ""


def stopped_feeding(source: Input, seconds: float) -> str:
    then = f"offset {span(seconds)}"
    return f"(up {then} and {TARGET} {source.selector} {then} unless {TARGET} {source.selector})"


def gone_down(source: Input, seconds: float) -> str:
    """The targets that went down in the last seconds, where one like them has stopped feeding the selector.

    So a new pod that is down answers for the one that it replaced. A removed target is no loss while one like it is left.
    """
    then, lost = f"offset {span(seconds)}", stopped_feeding(source, seconds)
    suspects = f"({lost}{behind(source, f'up {then}', then)})"
    return f"((up == 0 unless up {then} == 0) and {ALIKE} {suspects}) or ({lost} unless {ALIKE} up)"


def unproven(source: Input, seconds: float, ago: float) -> str:
    """The successors with too few scrapes `ago`. An error's counter may come with the second, its rate with the third."""
    ago += source.lag
    scraped = f"(sum_over_time(up[{span(seconds - ago)}] offset {span(ago)}) > 2)"
    query = f"(up == 1 and {ALIKE} {stopped_feeding(source, seconds)}) unless {TARGET} {scraped}"
    return query if source.rated else ""


def pending(source: Input) -> str:
    """For a selector of firing alerts, those that wait out their `for` anew, as after a restart of their pod."""
    selector, changed = re.subn(r"(alertstate\s*=~?\s*.)firing", r"\1pending", source.selector)
    return selector if changed and source.metric == "ALERTS" else ""


def paused(seconds: float) -> str:
    """Finds something if the server stopped scraping in the last seconds, for long enough that alerts expire."""
    before, after = (f"count(last_over_time(up[90s]{then}))" for then in (" offset 90s", ""))
    return f"max_over_time(({before} unless {after})[{span(seconds)}:15s])"


def lately(selector: str, seconds: float) -> str:
    return f"last_over_time({selector}[{span(seconds)}])"


def just_ended(alerts: str, seconds: float) -> str:
    """Each of those alerts that has ended in the last seconds, whether or not others go on."""
    return f"{lately(alerts, seconds)} unless ignoring (alertstate) {alerts}"


def begun_beside(alert: Selection, seconds: float) -> str:
    """Its namesakes that did not yet fire so long ago. A successor may differ in any label, such as a revision."""
    lasting = tuple(each for each in alert if each[0] in ("alertname", *LASTING_LABELS))
    fired = f"{alerts_with(lasting)[:-1]}, alertstate='firing'}} offset {span(seconds)}"
    query = f"{alerts_with(lasting)} unless ignoring (alertstate) {fired}"
    return query if any(name == "alertname" for name, _, _ in alert) else ""


def like(alert: Alert) -> Selection:
    """The alert or its successor, which waits out its `for` anew after a restart of its pod or of the server."""
    passing = OF_A_POD if "pod" in alert.labels else ()
    labels = sorted(each for each in identity_of(alert)[1] if each[0] not in passing)
    return tuple((name, "=", v) if is_whole(v) else (name, "=~", pattern_of(v)) for name, v in labels)


def alerts_with(matchers: Selection, loosely: bool = False) -> str:
    """A named alert may lack a label, since the server adds its external ones only as it sends. `loosely`, any may."""
    found = []
    loosely |= any(name == "alertname" for name, _, _ in matchers)
    for name, sign, value in matchers:
        if loosely and name != "alertname" and sign.startswith("="):
            sign, value = "=~", f"{pattern_of(value) if sign == '=' else value}|"
        found += [f"{name}{sign}{json.dumps(value, ensure_ascii=False)}"] * name.isidentifier()
    return f"ALERTS{{{', '.join(found)}}}"
