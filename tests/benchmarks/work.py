"""The two tools, the same for Nod and its peers."""

import random
import time

# Random, so that nobody gains by storing one page a thousand times.
TEXT = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz     ", k=200_000))


def get_page(number: int) -> str:
    """Read one page of the log."""
    start = number * 997 % (len(TEXT) - 1000)
    return f"page {number} {TEXT[start : start + 1000]}"[:999] + "."


def deploy(service: str) -> str:
    """Deploy a service."""
    return f"began at {time.monotonic():.6f}"
