"""What formats 1 and 2 left unstored, worked out for the fold."""

import re

from nod.conversation import events as e
from nod.conversation.alerts import Alert

WHOLE_GROUP = Alert(id="group")  # Format 2 knew a sender's group, and not each of its alerts.


def upgraded(event: e.Event) -> e.Event:
    if isinstance(event, e.Planned):  # It keeps the meaning with which it was shown.
        steps = tuple(step.model_copy(update={"on_error": "undo"}) for step in event.steps)
        return event.model_copy(update={"steps": steps, "with_trials": False})
    if isinstance(event, e.Triggered | e.Updated):
        return event.model_copy(update={"alerts": (WHOLE_GROUP,)})
    if not isinstance(event, e.Said):
        return event
    # Only Nod wrote at the start of a line of material, so each heading tells of one source.
    headings = re.findall(r"(?m)^(File|Message from|The message|Part of the message) ", event.material)
    file = "File" in headings or bool(event.pictures)
    thread = bool(set(headings) - {"File"} or (event.material and not file))
    return event.model_copy(update={"sources": ("file",) * file + ("thread",) * thread})
