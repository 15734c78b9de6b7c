"""One log format for Nod and its libraries."""

import logging
import sys
import threading
import traceback
from contextlib import suppress
from types import TracebackType

import structlog

from nod.masking import mask, mask_json


class MaskingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except Exception:  # logging's own report of this would print the arguments unmasked
            line = f"Could not format a log line from {record.name}:\n{traceback.format_exc()}"
        with suppress(OSError, ValueError):  # a closed stderr must not fail the work that logged
            sys.stderr.write(mask(line) + "\n")
            sys.stderr.flush()


def log_uncaught(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    if error and not issubclass(kind, SystemExit):
        logging.getLogger(__name__).error("uncaught exception", exc_info=(kind, error, trace))


def configure_logs() -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    handler = MaskingHandler()
    rendering: list[structlog.typing.Processor] = [
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        lambda _logger, _level, event: mask_json(event),  # before escapes can disguise a secret
        renderer,
    ]
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=rendering, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    sys.excepthook = log_uncaught
    threading.excepthook = lambda crash: log_uncaught(crash.exc_type, crash.exc_value, crash.exc_traceback)
    for chatty in ("waitress.queue", "rq.worker"):  # RQ's threads would each report every outage
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    for package in ("nod", "bot", "workers", "nod_cli"):
        logging.getLogger(package).setLevel(logging.INFO)
