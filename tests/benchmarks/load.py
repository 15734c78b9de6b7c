"""Sending many mentions from a process of its own, so that the Slack stand-in does not slow the clock."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from nod_demo.slack.http_mode import deliver

PATIENCE = 30  # longer than Slack's, so that a late acknowledgement is measured


def send_all(url, secret, events, connections):
    def timed(event):
        sent = time.monotonic()
        assert deliver(url, secret, event, 0, PATIENCE).ok, "an event was not acknowledged"
        return time.monotonic() - sent

    with ThreadPoolExecutor(connections) as pool:
        return time.monotonic(), sorted(pool.map(timed, events))


def mention_all(nod, plans, connections):
    """Returns the messages, when the first was sent, and the seconds to each acknowledgement, sorted."""
    messages = [nod.mention(plan) for plan in plans]
    events = [event for message in messages for event in message.events]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        sending = pool.submit(send_all, nod.slack.request_url, nod.slack.signing_secret, events, connections)
        return messages, *sending.result()


def work_off(nod, plans, connections=8):
    """Returns the seconds from the first mention to the last answer, and those to each acknowledgement."""
    messages, started, acks = mention_all(nod, plans, connections)
    ended = nod.wait_for("answer", messages, 180)
    nod.played.completed(plans)
    return ended - started, acks
