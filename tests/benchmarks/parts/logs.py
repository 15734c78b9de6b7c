"""Log lines to patterns."""

import random
import time

from tests.benchmarks.figures import figure
from tests.harness.logs import KINDS, log_of
from workers.toolsets.log_patterns import patterns


def measure(model, quick):
    size = 10_000 if quick else 100_000
    figures, tokens = [], 0
    for kind in KINDS:
        seconds, text = timed(log_of(kind, size, random.Random(1)))
        figures.append(figure(f"{size:,} lines: {kind}", seconds, "s", "at most", 2))
        tokens = max(tokens, len(text) / 4)
    small, large = (timed(log_of("text", each, random.Random(1)))[0] for each in (size, 4 * size))
    figures.append(figure("The time for four times the lines", large / small, "times", "at most", 5))
    return {"figures": [*figures, figure("The longest result", tokens, "tokens", "at most", 1000)]}


def timed(lines):
    began = time.process_time()
    text = patterns(lines)
    return time.process_time() - began, text
