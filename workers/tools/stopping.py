"""Giving up on async work once someone has said stop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.05


class Stopped(Exception):
    """The work was cancelled, and may have had effects."""


def never() -> bool:
    return False


async def unless_stopped(work: Awaitable[T], stopped: Callable[[], bool]) -> T:
    async def watch(limit: asyncio.Timeout) -> None:
        while not stopped():
            await asyncio.sleep(POLL_SECONDS)
        limit.reschedule(0)

    try:
        async with asyncio.timeout(None) as limit:
            watching = asyncio.create_task(watch(limit))
            try:
                return await work
            finally:
                watching.cancel()
    except TimeoutError:
        if limit.expired():
            raise Stopped from None
        raise
