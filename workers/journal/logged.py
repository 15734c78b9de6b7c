"""The turning points of a conversation, in the log. `nod runs show` has every step."""

import structlog

from workers.journal import events as e

log = structlog.get_logger()

FIELDS = {"id", "call", "outcome", "cause", "detail", "frozen"}  # never what people or tools wrote


def log_event(event: e.Event) -> None:
    match event:
        case e.Ended(model_failed=True):
            log.error(event.type, detail=event.text)
        case e.Finished(outcome="ok"):
            pass
        case e.Finished(outcome="unknown"):
            log.warning(event.type, call=event.call, outcome=event.outcome)
        case (
            e.Said()
            | e.Asked()
            | e.Voted()
            | e.Finished()
            | e.Switched()
            | e.Stopped()
            | e.Retried()
            | e.Ended()
        ):
            log.info(event.type, **event.model_dump(include=FIELDS, exclude_defaults=True))
