"""One log format for Nod and its libraries, with secrets masked in all that a worker prints."""

import io
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import TextIO

import structlog

from nod.masking import StreamMask, mask, mask_json

LONGEST_LINE = 10_000
DRAIN_SECONDS = 0.5  # a tool's subprocess may hold the pipe open for ever


def write(stream: TextIO, text: str) -> None:
    with suppress(OSError, ValueError):  # a closed stream must not fail the work that logged
        stream.write(text)
        stream.flush()


def masked_lines(descriptor: int) -> Iterator[str]:
    """Read a pipe to its end. A secret may span lines."""
    stream = StreamMask()
    with os.fdopen(descriptor, errors="replace") as pipe:
        while line := pipe.readline(LONGEST_LINE):
            yield stream.feed(line)
    yield stream.flush()


@contextmanager
def masked_descriptor(descriptor: int, stream: TextIO) -> Iterator[TextIO]:
    """Mask all that this process and its children write there. Yields the way round the mask."""
    direct = os.fdopen(os.dup(descriptor), "w", errors="backslashreplace")
    reading, writing = os.pipe()

    def relay() -> None:
        for text in masked_lines(reading):
            write(direct, text)

    thread = threading.Thread(target=relay, name="masked-output", daemon=True)
    thread.start()
    os.dup2(writing, descriptor)
    os.close(writing)
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(line_buffering=True)
    try:
        yield direct
    finally:
        write(stream, "")
        os.dup2(direct.fileno(), descriptor)
        thread.join(DRAIN_SECONDS)


@contextmanager
def masked_output() -> Iterator[None]:
    """Set up the log of a process that runs the operator's code, which may print anything."""
    with masked_descriptor(1, sys.stdout), masked_descriptor(2, sys.stderr) as direct:
        configure_logs(direct)  # Nod's own lines skip the pipe, so that a crash loses none
        yield


class MaskingHandler(logging.StreamHandler[TextIO]):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except Exception:  # logging's own report of this would print the arguments unmasked
            line = f"Could not format a log line from {record.name}:\n{traceback.format_exc()}"
        write(self.stream, mask(line) + "\n")


def log_uncaught(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    if error and not issubclass(kind, SystemExit):
        logging.getLogger(__name__).error("uncaught exception", exc_info=(kind, error, trace))


def configure_logs(stream: TextIO | None = None) -> None:
    handler = MaskingHandler(stream or sys.stderr)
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
    renderer = (
        structlog.dev.ConsoleRenderer() if handler.stream.isatty() else structlog.processors.JSONRenderer()
    )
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
