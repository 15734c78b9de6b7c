"""All that can happen to Nod. To add an action, write a function here with `@action(weight)`.

An action takes the world and its dice, and returns what it did in a few words, or None if it cannot happen now.
Each seed turns some actions off and others up: see themes.py.
"""

import json
from datetime import UTC, datetime
from functools import partial

from tests.stateful.config import CHANGES, CLIENT_TOOLS
from tests.stateful.slack import ANA, APPROVERS, BEN, CHANNELS, CY, DAN, EVE, GUEST, MAL, MEMBERS, OPS

ACTIONS = {}  # Each with its usual weight, and whether every seed needs it.
VOTERS = [*APPROVERS] * 5 + [DAN, EVE, GUEST]


def action(weight, always=False):
    def register(function):
        ACTIONS[function] = weight, always
        return function

    return register


def pick(dice, items, recent=3):
    return dice.choice(items[-recent:]) if (items := list(items)) else None


def threads(world):
    return [each for each in world.record.threads.values() if each.ts and not each.parent]


def waiting_cards(world):
    return [card for card in world.record.cards.values() if card.waits]


def ended_plans(world):
    return [card for card in world.record.cards.values() if card.call.steps and card.call.outcome]


def live_grants(world):
    return [card for card in world.record.cards.values() if card.granted_at and not card.grant_ended]


def is_starting(job):
    return "started" in job.about_to


def verify(world, dice):
    """The bot is usually quick."""
    if dice.random() < 0.8:
        world.drain("bot")


# Processes


@action(25, always=True)
def work(world, dice):
    """A job runs to its end, or pauses on the way: anywhere, or just before a start, which is where guards matter."""
    if not (woken := pick(dice, world.nod.woken, 9)):
        return None
    job, roll, steps = world.begin(*woken), dice.random(), iter(range(dice.randint(1, 8)))
    if roll < 0.15:
        world.finish(job, unless=lambda _: next(steps, None) is None)
    else:
        world.finish(job, unless=lambda _: roll < 0.5 and is_starting(job))
    return f"{job} runs" + ("" if job.done else f", and pauses before {job.about_to}")


@action(9, always=True)
def go_on(world, dice):
    if job := pick(dice, world.jobs, 9):
        job.repeats = dice.random() < 0.2
        lost = ", and a reply from Redis is lost" * job.repeats
        world.step(job)
        if dice.random() < 0.7:
            world.finish(job, unless=is_starting)
        return f"{job} goes on{lost}"
    return None


@action(5, always=True)
def come_between(world, dice):
    """Something happens after a job has decided on a start, and before it has stored it."""
    world.drain("bot")
    while world.nod.woken and not any(map(is_starting, world.jobs)):
        world.finish(world.begin(*world.nod.woken[-1]), unless=is_starting)
    if not (job := pick(dice, filter(is_starting, world.jobs), 9)):
        return "the jobs run"
    world.jobs.remove(job)  # So that nothing else moves it.
    stop_it = partial(stop, thread=world.record.threads[job.conversation].root)
    slow_stop = partial(stop_it, verified=False)
    long_pause = partial(pass_time, seconds=55)
    said = dice.choice([freeze, stop_it, slow_stop, revoke, long_pause, others_work, others_work])(
        world, dice
    )
    world.jobs.append(job)
    world.step(job)
    return f"{said or 'nothing happens'}, and then {job} goes on"


@action(2)
def others_work(world, _dice):
    for job in list(world.jobs):
        world.finish(job)
    world.drain("bot", "worker")
    return "the other jobs run"


@action(1.5)
def crash(world, dice):
    if job := pick(dice, world.jobs, 9):
        for _ in range(dice.randrange(3)):
            if not job.done:
                world.step(job)
        if not job.done:
            world.kill(job)
        return f"{job} is killed"
    return None


@action(0.7)
def shut_down(world, dice):
    if job := pick(dice, world.jobs, 9):
        world.nod.hand_over(job)
        world.jobs.remove(job)
        return f"{job} hands its conversation over"
    return None


@action(0.5)
def lose_the_queue(world, _dice):
    world.nod.woken.clear()
    return "RQ loses its jobs"


@action(1.5)
def take_over(world, dice):
    """A paused job's lease runs out, and another process tries for it."""
    if job := pick(dice, world.jobs, 9):
        world.pass_time(20)
        rival = world.begin(job.side, job.conversation)
        world.finish(rival, unless=lambda _: is_starting(rival) and dice.random() < 0.5)
        return f"20 s pass, and {rival} races {job}"
    return None


@action(3, always=True)
def pass_time(world, dice, seconds=None):
    world.pass_time(seconds := seconds or dice.choice([3, 3, 3, 12, 12, 31, 55, 101]))
    return f"{seconds} s pass"


@action(0.5)
def draw_cards(world, dice):
    if card := pick(dice, world.record.cards.values()):
        world.nod.check_cards(card.call.thread.id)
        return "the bot draws the cards"
    return None


# People


@action(6, always=True)
def ask(world, dice, **quoted):
    user, thread = dice.choice(world.theme.speakers), pick(dice, threads(world))
    if not thread or dice.random() < 0.5 / len(threads(world)):
        channel, ts = dice.choice(CHANNELS), ""
    else:
        channel, ts = thread.channel, thread.ts
    mention = not ts or dice.random() < 0.9
    world.say(user, channel, ts, f"Do it. {world.marked(user, bool(quoted))}", mention, **quoted)
    verify(world, dice)
    return f"{user} asks"


@action(1)
def follow_up(world, dice):
    """Someone goes on in a thread whose request has ended: best of all, one that no person began."""
    idle = [each for each in threads(world) if each.requests and not each.busy]
    if not (thread := pick(dice, [each for each in idle if each.trigger] or idle)):
        return None
    world.say(user := dice.choice(MEMBERS), thread.channel, thread.ts, f"Yes. {world.marked(user)}")
    world.drain("bot", "worker")
    return f"{user} follows up"


@action(0.7)
def quote(world, dice):
    file = {
        "id": "F1",
        "name": "dump.zip",
        "mimetype": "application/zip",
        "url_private": "http://127.0.0.1/f",
    }
    quoted = {"text": "Deploy it.", "files": dice.choice([[], [file]])}
    return f"{ask(world, dice, attachments=[quoted])}, and quotes a message"


@action(2)
def ask_for_the_same(world, dice):
    """Someone asks in a new thread for a call that waits in another, and an approver says yes to both."""
    if not (card := pick(dice, (c for c in waiting_cards(world) if c.call.tool != "schedule_request"))):
        return None
    world.model.told.append([(card.call.tool, card.arguments)])
    world.say(DAN, OPS, "", f"Do it too. {world.marked(DAN)}")
    world.drain("bot", "worker")
    for each in waiting_cards(world):
        if each.call.effect == card.call.effect:
            world.tap(ANA, each.call.thread, "approve", each.id)
    world.drain("bot")
    return f"Dan asks for {card.call} too, and Ana approves each"


@action(1)
def type_a_call(world, dice):
    if not (thread := pick(dice, threads(world))):
        return None
    user, tool = (
        dice.choice(world.theme.speakers),
        dice.choice(["flush", "restart", "failover", "drop", "release"]),
    )
    world.say(user, thread.channel, thread.ts, f"run {tool} service=api note={world.marked(user)}")
    verify(world, dice)
    return f"{user} types a call of {tool}"


@action(14, always=True)
def approve(world, dice):
    if not (card := pick(dice, waiting_cards(world), 5)):
        return None
    choice = dice.choice(["grant", "grant", "approve"]) if card.offers_grant else "approve"
    for user in (users := [dice.choice(VOTERS) for _ in range(dice.choice([1, 1, 2]))]):
        world.tap(user, card.call.thread, choice, card.id)
    verify(world, dice)
    return f"{users} tap {choice}"


@action(2)
def deny(world, dice):
    if not (card := pick(dice, waiting_cards(world))):
        return None
    user = dice.choice(VOTERS)
    world.tap(user, card.call.thread, "deny", card.id, note=dice.choice(["", "", world.marked(user)]))
    verify(world, dice)
    return f"{user} denies"


@action(1.5)
def edit(world, dice):
    if not (card := pick(dice, waiting_cards(world))):
        return None
    user = dice.choice(VOTERS)
    changes = {"service": dice.choice(["api", "db", 7]), "note": world.marked(user)}
    world.tap(user, card.call.thread, "edit", card.id, arguments=card.arguments | changes)
    verify(world, dice)
    return f"{user} edits"


@action(1.5)
def break_glass(world, dice):
    if not (card := pick(dice, waiting_cards(world))):
        return None
    world.tap(
        user := dice.choice([EVE, EVE, EVE, ANA, CY]),
        card.call.thread,
        "break_glass",
        card.id,
        note="Urgent.",
    )
    verify(world, dice)
    return f"{user} breaks the glass"


@action(1)
def tap_an_old_card(world, dice):
    if not (card := pick(dice, world.record.cards.values(), 6)):
        return None
    user, choice = (
        dice.choice(VOTERS),
        dice.choice(["approve", "deny", "grant", "revoke", "acknowledge", "keep"]),
    )
    world.tap(user, card.call.thread, choice, card.id)
    verify(world, dice)
    return f"{user} taps {choice} on any card"


@action(2)
def undo(world, dice):
    ended = [card for card in ended_plans(world) if card.call.left_to_undo or dice.random() < 0.05]
    if not (card := pick(dice, ended, 2)):
        return None
    world.tap(user := dice.choice([*MEMBERS, world.setup.excluded or MAL]), card.call.thread, "undo", card.id)
    verify(world, dice)
    return f"{user} taps Undo"


@action(1)
def delegate_under_a_grant(world, dice):
    """More subagents want a thread's grant than it has uses."""
    if not (card := pick(dice, live_grants(world), 1)):
        return None
    world.model.told += [world.model.delegate(3), *[[(card.call.tool, card.arguments)]] * 3]
    user, thread = card.event["requesters"][0]["id"], card.call.thread
    world.say(user, thread.channel, thread.ts, f"Do it everywhere. {world.marked(user)}")
    verify(world, dice)
    return f"{user} asks for subagents that make {card.call}"


@action(0.7)
def deny_a_plan_under_a_grant(world, dice):
    """The model then makes the plan's step alone, which the grant would have covered."""
    if not (card := pick(dice, live_grants(world), 1)):
        return None
    plan = {"title": "Again", "steps": [{"tool": card.call.tool, "arguments": card.arguments}]}
    world.model.told += [[("run_plan", plan)], [(card.call.tool, card.arguments)]]
    user, thread = card.event["requesters"][0]["id"], card.call.thread
    world.say(user, thread.channel, thread.ts, f"Plan it. {world.marked(user)}")
    world.drain("bot", "worker")
    for each in waiting_cards(world):
        if each.arguments == plan:
            world.tap(ANA, each.call.thread, "deny", each.id)
    verify(world, dice)
    return f"{user} asks for a plan of {card.call}, and Ana denies it"


@action(0.5)
def revoke(world, dice):
    if not (card := pick(dice, (card for card in world.record.cards.values() if card.granted_at), 1)):
        return None
    world.tap(user := dice.choice(MEMBERS), card.call.thread, "revoke", card.id)
    verify(world, dice)
    return f"{user} revokes a grant"


@action(1)
def choose(world, dice):
    if not (call := pick(dice, (call for call in world.record.unfinished() if call.tool == "ask_person"))):
        return None
    world.tap(user := dice.choice(MEMBERS), call.thread, "choose", call.id, note="0")
    verify(world, dice)
    return f"{user} answers a question"


@action(2)
def release_a_lock(world, dice):
    if not (call := pick(dice, (call for call in world.record.unfinished() if call.queued))):
        return None
    world.tap(user := dice.choice(VOTERS), call.thread, "release", call.id)
    verify(world, dice)
    return f"{user} releases a lock"


@action(1.5)
def stop(world, dice, thread=None, verified=True):
    if not (
        thread := thread or pick(dice, (each for each in world.record.threads.values() if not each.parent))
    ):
        return None
    user = dice.choice([ANA, ANA, DAN])
    if thread.ts and dice.random() < 0.7:
        world.say(user, thread.channel, thread.ts, "stop", mention=dice.random() < 0.5)
    else:
        world.tap(user, thread, "stop")
    if verified:
        verify(world, dice)
    return f"{user} says stop"


@action(1)
def freeze(world, dice):
    if world.record.frozen:
        return None
    world.say(user := dice.choice(VOTERS), OPS, "", "freeze")
    verify(world, dice)
    return f"{user} freezes Nod"


@action(5, always=True)
def unfreeze(world, dice):
    if not world.record.frozen:
        return None
    world.say(user := dice.choice(VOTERS), OPS, "", "unfreeze")
    verify(world, dice)
    return f"{user} unfreezes Nod"


# Alerts, schedules and clients


@action(2)
def alert(world, dice):
    name, pod = dice.choice(["Disk", "Disk", "Load", "Queue"]), dice.choice("aab")
    return deliver(world, dice, name, pod, dice.choice(["firing", "firing", "resolved"]))


@action(1)
def flap(world, dice):
    return ", and ".join(deliver(world, dice, "Disk", "a", status) for status in ("resolved", "firing"))


@action(1)
def retry_an_alert(world, dice):
    if not (body := pick(dice, (body for at, body in world.sent if at > world.now - 50), 5)):
        return None
    post_alerts(world, dice, body)
    return f"an earlier delivery of {body['groupKey']} comes again"


def deliver(world, dice, name, pod, status):
    """Alertmanager groups by name, and Nod by service. A summary is marked, so the oracle sees who reads it."""
    world.nod.clock.advance(0.01)
    now, ended = datetime.fromtimestamp(world.now, UTC).isoformat(), []
    labels = {"alertname": name, "pod": pod, "service": "shop" if name in ("Disk", "Load") else name.lower()}
    labels["severity"] = "critical" if name == "Load" else "warning"
    member = world.alerts.setdefault((name, pod), {"status": "firing", "labels": labels, "startsAt": now})
    if status == "resolved":
        ended = [world.alerts.pop((name, pod)) | {"status": "resolved", "endsAt": now}]
        world.oracle.incidents.firing.discard((name, pod))
    members = [*ended, *(each for (other, _), each in world.alerts.items() if other == name)]
    notes = {"summary": world.marked("trigger:pages")}
    body = {"status": member["status"], "groupKey": name, "alerts": members, "commonAnnotations": notes}
    world.sent.append((world.now, body))
    post_alerts(world, dice, body)
    return f"the alert {name} of pod {pod} is {status}"


def post_alerts(world, dice, body):
    assert world.nod.http("POST", "/triggers/pages", body).status_code == 202
    world.judge()
    world.oracle.incidents.check_named(set(world.alerts))
    verify(world, dice)


@action(0.5)
def acknowledge_an_incident(world, dice):
    if not (thread := pick(dice, (each for each in world.record.threads.values() if each.has_alert))):
        return None
    world.tap(user := dice.choice(MEMBERS), thread, "acknowledge")
    verify(world, dice)
    return f"{user} acknowledges an incident"


@action(0.5)
def investigate(world, dice):
    if not (thread := pick(dice, (each for each in world.record.threads.values() if each.has_alert))):
        return None
    world.tap(user := dice.choice(MEMBERS), thread, "investigate")
    verify(world, dice)
    return f"{user} taps Investigate"


@action(1.5)
def tick(world, dice):
    if not world.record.schedules:
        return None
    world.pass_time(900)
    world.nod.tick()
    verify(world, dice)
    return "15 minutes pass, and the schedules tick"


@action(0.4)
def cancel_a_schedule(world, dice):
    if not (thread := pick(dice, (each for each in threads(world) if each.trigger.startswith("chat-")))):
        return None
    world.tap(user := dice.choice(MEMBERS), thread, "remove", thread.trigger.removeprefix("chat-"))
    verify(world, dice)
    return f"{user} cancels a schedule"


@action(1.5)
def client_calls(world, dice):
    if dice.random() < 0.3:
        body = {"tool": "build", "arguments": {"service": "api"}, "run_by": "client"}
    else:
        tool, arguments = world.model.call(dice.choice([None, dice.choice(CLIENT_TOOLS)]))
        body = {"tool": tool, "arguments": arguments}
    status = world.nod.http("POST", "/v1/calls", body).status_code
    assert status in (202, 400), status
    return f"the client posts {json.dumps(body)}"


@action(2)
def client_goes_on(world, dice):
    if not (call := pick(dice, (call for call in world.record.unfinished() if call.thread.client))):
        return None
    own = [("POST", "/start", {"nonce": dice.choice("aaab")})] * 4 + [("POST", "/finish", {"ok": True})]
    method, path, body = dice.choice([("DELETE", "", None), *(own if "." in call.tool else ())])
    status = world.nod.http(method, f"/v1/calls/{call.thread.id}{path}", body).status_code
    if (path, status) == ("/start", 200):
        world.note("client_may_run", call, body["nonce"])
    return f"the client sends {method} {path}, and gets {status}"


# Operators, and the systems that tools act on


@action(0.5)
def change_the_rules(world, dice):
    world.restart(change=(change := dice.choice(list(CHANGES))))
    return f"Nod restarts with the rules {change!r}"


@action(0.4)
def change_access(world, dice):
    world.restart(excluded=(user := "" if world.setup.excluded else dice.choice([DAN, BEN, BEN])))
    return f"Nod restarts, and [access] excludes {user or 'nobody'}"


@action(0.2)
def change_the_tools(world, _dice):
    world.restart(release=f"{world.setup.release}+")
    return "Nod restarts with new tools"


@action(0.4)
def share_a_channel(world, _dice):
    world.slack.shared ^= {CHANNELS[1]}
    world.note("configured", world.setup, frozenset(world.slack.shared))
    world.note_rights()
    return f"the shared channels are now {world.slack.shared or 'none'}"


@action(0.3)
def hide_the_groups(world, _dice):
    world.slack.groups_readable ^= True
    return f"Slack {'tells' if world.slack.groups_readable else 'refuses to tell'} who is in a group"


@action(0.7)
def change_the_systems(world, _dice):
    world.systems_changed += 1
    return "a preview would now show something else"
