"""A thousand runs at once in one worker, with a model that takes 10 s."""

from tests.benchmarks.parts.concurrent import at_once


def measure(model, quick):
    return at_once(model, runs=300 if quick else 1000, requests=2 if quick else 10, delay=10, target=1.39)
