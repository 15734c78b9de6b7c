"""Every firing alert is named in an open incident, and one that needs a person has an owner or is being escalated."""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.stateful.config import TIERS


@dataclass
class Incident:
    alerts: dict = field(default_factory=dict)  # Each one's name and pod by its id, until it resolves.
    listed: bool = False
    resolved: bool = False
    tiers_told: int = 0
    may_start_over: bool = False
    acknowledged: bool = False  # Someone has, and nothing has happened since.
    acted: bool = False  # Someone has acted on its last card, stopped its run, or silenced it.
    doubted: bool = False  # An alert was said to fire just after it had resolved.

    def doubt(self):
        if self.doubted and self.resolved:
            self.acknowledged, self.may_start_over = False, True


class Incidents:
    def __init__(self):
        self.by_thread = defaultdict(Incident)
        self.firing = set()  # The truth: each alert's name and pod.

    def stored(self, thread, event):
        if event["type"] == "triggered" and "alerts" in event:
            self.by_thread[thread.id] = Incident(listed="held" in event)
        if thread.silence_of and event["type"] == "finished" and event["outcome"] == "ok":
            muted = self.by_thread[thread.silence_of.id]
            muted.acted = muted.may_start_over = True
        if not (incident := self.by_thread.get(thread.root.id)):
            return
        if incident.acknowledged and event["type"] not in ("paged", "tapped"):
            incident.acknowledged = False
        for alert in event.get("alerts", ()):
            incident.alerts[alert["id"]] = alert["name"], alert.get("labels", {}).get("pod")
        match event["type"]:
            case "repeated":
                for id in event.get("resolved", ()):
                    del incident.alerts[id]
                incident.may_start_over |= "worse" in event or "stale" in event
                incident.doubted = bool(event.get("doubted", incident.doubted))
                if event.get("doubted"):
                    incident.doubt()
            case "resolved" if not (thread.parent or "relayed" in event):
                assert not (left := self.firing & set(incident.alerts.values())), (
                    f"resolved while {left} fire"
                )
                incident.resolved = True
                incident.doubt()
            case "investigated" | "admitted":
                incident.listed = False
            case "owned" if "of" in event:
                incident.acknowledged = not incident.may_start_over  # A fix may be under watch.
                incident.acted = incident.may_start_over = True
            case "voted" | "stopped" | "hold_decided" | "chose" if "refusal" not in event:
                incident.acted = incident.may_start_over = True
            case "finished" if "said" in event:
                incident.acted = incident.may_start_over = True
            case "paged":
                self.paged(incident, event)

    def paged(self, incident, event):
        assert not incident.acknowledged, "a tier was told of a need that someone had acknowledged"
        if event["tier"] == 0 and incident.may_start_over:
            incident.tiers_told = 0
        assert event["tier"] == incident.tiers_told, f"tier {event['tier']} skips another, or is told twice"
        incident.tiers_told += 1

    def check_named(self, firing):
        self.firing = firing
        named = {
            alert for each in self.by_thread.values() if not each.resolved for alert in each.alerts.values()
        }
        assert not (lost := firing - named), f"firing, and in no open incident: {lost}"

    def unattended(self):
        """Call it once every run has ended."""
        return [
            f"the incident in {id} fires, has no owner, and only {each.tiers_told} tier(s) were told"
            for id, each in self.by_thread.items()
            if not (each.resolved or each.listed or each.acted) and each.tiers_told < len(TIERS)
        ]
