"""The alert that the demo opens with. Like many real ones, it has attachments and no text."""

from nod_demo.cast import CHANNEL_ID
from nod_demo.slack import Message, Slack

QUESTION = "what is this?"
ATTACHMENT = {
    "color": "danger",
    "title": "[FIRING] HighLatency",
    "text": "The slowest requests have taken over 2 s for 5 minutes.",
    "fields": [{"title": "Service", "value": "api"}, {"title": "Severity", "value": "critical"}],
}


def post_alert(slack: Slack) -> Message:
    monitor = slack.add_user("U0DEMOMON", "Monitor", bot=True)
    return slack.store(
        Message(CHANNEL_ID, slack.new_ts(), monitor.id, bot_id="B0DEMOMON", attachments=[ATTACHMENT])
    )
