"""Sending many mentions or alerts from a process of its own, so that the Slack stand-in does not slow the clock."""

import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

from nod_demo.slack.http_mode import deliver
from tests.harness.alerts import SECRET

PATIENCE = 30  # longer than Slack's, so that a late acknowledgement is measured


def send_all(url, secret, events, connections):
    def timed(event):
        sent = time.monotonic()
        assert deliver(url, secret, event, 0, PATIENCE).ok, "an event was not acknowledged"
        return time.monotonic() - sent

    with ThreadPoolExecutor(connections) as pool:
        return time.monotonic(), sorted(pool.map(timed, events))


def deliver_alerts(url, bodies, connections, rate):
    """At most `rate` a second. Returns the seconds for all, and those to each acknowledgement, sorted."""
    address, encoded, began = urlsplit(url), [json.dumps(body).encode() for body in bodies], time.monotonic()

    def share(first):
        connection, acks = HTTPConnection(address.netloc, timeout=PATIENCE), []
        for number in range(first, len(encoded), connections):
            time.sleep(max(began + number / rate - time.monotonic(), 0))
            sent = time.monotonic()
            connection.request("POST", address.path, encoded[number], {"Authorization": f"Bearer {SECRET}"})
            answer = connection.getresponse()
            assert answer.read() and answer.status == 202, "a delivery was not acknowledged"
            acks.append(time.monotonic() - sent)
        return acks

    with ThreadPoolExecutor(connections) as pool:
        acks = sorted(ack for each in pool.map(share, range(connections)) for ack in each)
    return time.monotonic() - began, acks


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
    ended = nod.wait_for("answer", messages, 300)
    nod.played.completed(plans)
    return ended - started, acks
