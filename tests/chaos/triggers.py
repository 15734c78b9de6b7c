"""Runs that an alert or a schedule begins, and the count of those that were lost or doubled."""

import random
import time
from collections import Counter
from contextlib import suppress

import httpx
from redis import RedisError

from nod.conversation.values import Person, Schedule
from nod.store import keys
from nod_demo.model import Say
from tests.chaos.people import ATTEMPTS, TRY_AGAIN_AFTER
from tests.harness.alerts import SECRET, group
from tests.harness.world import BEN, CARL, DORA

ALERTS, PROMPT, RESOLVED = "C0ALERTS1", "Find the cause.", "The alert has resolved"
ENVIRONMENT = {"PAGES_SECRET": SECRET}
TRIGGER = f"""
[triggers.pages]
source = "alertmanager"
secret_env = "PAGES_SECRET"
channel = "{ALERTS}"
prompt = "{PROMPT}"
runs_per_hour = 100000
"""
TIERS = (CARL, BEN, DORA)
ESCALATE = "escalate = [{}]\n".format(", ".join(f'{{ to = "{id}", after = "1s" }}' for id in TIERS))
CLOCK = """
[triggers.clock]
source = "schedule"
cron = "* * * * *"
channel = "{channel}"
prompt = "Tick {tag}"
"""
TICK_SHOWN_WITHIN = 45


def roots(thread):
    return [
        message
        for message in thread.slack.messages(thread.channel)
        if not (message.thread_ts or message.only_for) and thread.tag in str(message.blocks)
    ]


def find_thread(case):
    """A doubled first message is deleted again, so the thread is the one that gets replies."""
    thread = case.thread

    def replied_to():
        return [root for root in roots(thread) if thread.slack.messages(thread.channel, root.ts)[1:]]

    thread.root = next(iter(case.world.wait(replied_to)), None)


def send(case, body):
    """As Alertmanager does, until a bot takes it. Doubled, it comes from two of them."""
    world = case.world
    for _ in range(1 + case.doubles):
        for _ in range(ATTEMPTS):
            bot = random.choice([bot for bot in world.bots if bot.alive] or world.bots)
            with suppress(httpx.TransportError):
                answer = world.sender.post(f"{bot.url}/triggers/pages", json=body)
                assert answer.status_code in (202, 503), answer.text
                if answer.status_code == 202:
                    break
            if world.over.wait(TRY_AGAIN_AFTER):
                return


def sender():
    return httpx.Client(headers={"Authorization": f"Bearer {SECRET}"}, trust_env=False, timeout=30)


def fire(case):
    case.thread.channel = ALERTS
    send(case, group(case.thread.tag))
    case.requests.append(PROMPT)
    find_thread(case)


def grow(case):
    send(case, group(case.thread.tag, "one", "two"))


def resolve(case):
    send(case, group(case.thread.tag, "one", "two", status="resolved"))


def pages(case):
    return [post for post in case.posts if "needs a person." in post.shown]


def sleep_through_every_tier(case):
    case.world.wait(lambda: any(TIERS[-1] in page.pings for page in pages(case)))


def tick(case):
    """A yearly schedule that has missed three ticks, so that every bot finds the last one due at once."""
    thread = case.thread
    schedule = Schedule(
        id=thread.tag,
        channel=thread.channel,
        text=f"Hand over {thread.tag}",
        author=Person(id=case.requester),
        at=time.time() - 3 * 366 * 86400,
        cron="0 0 1 1 *",
        timezone="Europe/Berlin",
    )

    def stored():
        with suppress(RedisError):
            case.world.redis.client.hset(keys.SCHEDULES, schedule.id, schedule.model_dump_json())
            return True

    case.world.wait(stored)
    case.requests.append(schedule.text)
    find_thread(case)


def faults_of(case):
    """One thread and one run; each tier is told once, in order; and the first message says how it ended."""
    found, record = roots(case.thread), case.world.record
    late = {str(write.subject) for write in record.beyond_repair(case.thread.channel)}
    if len(found) != 1 and not any(str(root.metadata) in late for root in found):
        yield f"it has {len(found)} threads"
    excused = {str(page.metadata): page for page in pages(case) if str(page.metadata) in late}
    once = [page for page in pages(case) if excused.get(str(page.metadata), page) is page]
    told = tuple(id for page in once for id in page.pings)
    climbed = sleep_through_every_tier in case.scenario.people and not case.playing
    if told != (TIERS if climbed else TIERS[: len(told)]):
        yield f"its tiers were told as {told}"
    root = case.thread.root
    over = resolve in case.scenario.people and not case.playing
    if over and root and "Resolved" not in root.shown and root.ts not in late:
        yield f"it is not shown as resolved: {root.shown[-80:]!r}"


class Clock:
    """A schedule in the config that ticks each minute. Make it before the bots start."""

    def __init__(self, world):
        self.thread = world.thread(Say("Tock."))
        world.configure(world.extra_config + CLOCK.format(channel=self.thread.channel, tag=self.thread.tag))
        self.since = None

    def faults(self):
        minutes = Counter(int(float(root.ts) // 60) for root in roots(self.thread))
        due = range(int(self.since // 60) + 1, int((time.time() - TICK_SHOWN_WITHIN) // 60) + 1)
        for minute in sorted({*minutes, *due}):
            if minutes[minute] != 1:
                yield f"the tick at {time.strftime('%H:%M', time.gmtime(minute * 60))} has {minutes[minute]} threads"
