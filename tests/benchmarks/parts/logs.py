"""Log lines to patterns."""

import random
import time
from statistics import median

from tests.benchmarks.figures import figure
from tests.harness.logs import KINDS, log_of
from workers.toolsets.log_patterns import patterns

RUNS = 3


def measure(model, quick):
    size = 10_000 if quick else 100_000
    figures, tokens = [], 0
    for kind in KINDS:
        log = log_of(kind, size, random.Random(1))
        times, texts = zip(*(timed(log) for _ in range(RUNS)), strict=True)
        figures.append(figure(f"{size:,} lines: {kind}", median(times), "s", "at most", 2))
        tokens = max(tokens, len(texts[0]) / 4)
    logs = [log_of("text", each, random.Random(1)) for each in (size, 4 * size)]
    small, large = (
        median(each) for each in zip(*([timed(log)[0] for log in logs] for _ in range(RUNS)), strict=True)
    )
    figures.append(figure("The time for four times the lines", large / small, "times", "at most", 5))
    return {"figures": [*figures, figure("The longest result", tokens, "tokens", "at most", 1000)]}


def timed(lines):
    began = time.process_time()
    text = patterns(lines)
    return time.process_time() - began, text
