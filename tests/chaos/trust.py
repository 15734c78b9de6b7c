"""Plans that race for a rule's limit, a runbook that earns its trust, and the count of what ran unasked."""

import math
import time
from collections import defaultdict
from contextlib import suppress

from redis import RedisError

from nod.store import keys
from tests.chaos.people import keep_tapping
from tests.harness.world import ANA, calls, plan, step

USES, EARN = 2, 2
POOLS, THREADS_PER_POOL = 10, 40  # Each pool has a limit of its own, so that there are many last uses.
LIMITED = """
[[rules]]
tool = "restart"
when = 'args.note == "pool {}"'
action = "allow"
limit = "{}/24h"
"""
RULES = "".join(LIMITED.format(pool, USES) for pool in range(POOLS))
RULES += f"""
[[rules]]
tool = "drain"
when = 'runbook == "heal"'
action = "allow"
earn = {EARN}
"""
RUNBOOK = """
description = "Drain a node."
params.name = { type = "string" }
params.fail = { type = "boolean" }

[[steps]]
tool = "drain"
arguments = { name = "{name}", fail = "{fail}" }

[[steps]]
tool = "get_runs"
arguments = { name = "{name}" }
until = "result > 0"
every = "1s"
"""
RACE, FIX, FAILURE = "plans race for a limit", "a runbook is verified", "a runbook fails"


def pool_of(tag):
    return int(tag.split("-")[1]) // THREADS_PER_POOL % POOLS


def draw_on_a_limit(tag):
    return [plan(*(step("restart", {"name": tag + node, "note": f"pool {pool_of(tag)}"}) for node in "ab"))]


def heal(fail):
    return lambda tag: [calls(("heal", {"name": f"{tag}a", "fail": fail}))]


def approve_if_asked(case):
    def asks():
        return any("Approve" in post.buttons for post in case.posts)

    case.world.wait(lambda: asks() or case.answered)
    if asks():
        case.note_approval("plan")
        keep_tapping(ANA, "Approve")(case)


def lose_records(world):
    began = time.monotonic()
    with suppress(RedisError):
        world.redis.client.delete(keys.record("heal"))
        world.record.trust_lost.append((began, time.monotonic()))


def hear_trust(world, ledger, verdict):
    ran_at = {}  # by case, the position of its first run
    for case in (case for case in world.cases if case.name in (RACE, FIX, FAILURE)):
        own = (at for at, entry in enumerate(ledger) if entry["name"].startswith(case.thread.tag))
        ran_at[case] = next(own, math.inf)
    unasked = [case for case, at in ran_at.items() if at < case.approved_at.get("plan", math.inf)]
    pools = defaultdict(list)
    for case in (case for case in ran_at if case.name == RACE):
        pools[pool_of(case.thread.tag)].append(case)
    for pool, cases in pools.items():
        ran = [case for case in cases if case in unasked]
        asked = [case for case in cases if case.approved_at]
        # A plan that was cut before its first run has had its use, and left no trace in the ledger.
        drew = [case for case in cases if case in ran or case not in asked or case.shows("outcome unknown")]
        verdict.limits += bool(asked)
        if len(ran) > USES or (asked and len(drew) < USES):
            verdict.add("limit", f"pool {pool}", f"{len(ran)} plans ran unasked, and {len(asked)} asked")
    for case in (case for case in unasked if case.name != RACE):
        verdict.trusted += 1
        if (streak := longest_possible_streak(case, ran_at)) < EARN:
            verdict.add("unearned", case, f"it ran unasked after at most {streak} verified runs")


def longest_possible_streak(case, ran_at):
    """Runs overlap, so a verified one counts unless a reset certainly came between it and this case."""
    failures = (each for each, at in ran_at.items() if each.name == FAILURE and at < math.inf)
    resets = [*((each.began, each.ended) for each in failures), *case.world.record.trust_lost]
    since = max((began for began, ended in resets if ended < case.began), default=0)
    return sum(
        at < ran_at[case] and each.ended > since and each.shows("The change is verified")
        for each, at in ran_at.items()
        if each.name == FIX
    )
