"""Nod's bots and workers in this process, on a real Redis. No other file of this test imports the product.

The listeners, routes, intake, loop, tools and Lua are the real ones. The model, Alertmanager and Slack's
directory are played. A list takes the place of RQ, which only wakes, and nothing is delivered to Slack.
"""

import json
import math
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import structlog
from werkzeug.test import Client

from bot.api.calls import client_routes
from bot.api.triggers import trigger_routes
from bot.slack.api import SlackRejected, SlackRetryable
from bot.slack.directory import Directory, Identity
from bot.slack.escalation import keep_watch
from bot.slack.frontend import SlackFrontend, tell_of_long_wait
from bot.slack.listeners import MessageListeners
from bot.slack.views.card import card_blocks
from bot.triggers.incidents import admit_held
from bot.triggers.schedules import Ticker
from nod.config.schema import Config, ModelConfig
from nod.conversation import reverification, undo_requests
from nod.conversation.events import OnHold, Stopped, Tapped, Updated
from nod.conversation.grants import Grant
from nod.conversation.plans import Plan
from nod.conversation.silences import silence_messages
from nod.conversation.turns import Reply, ToolCall
from nod.conversation.values import Place, Preview
from nod.policy import checks, gate, plans, votes
from nod.runtime.service import Service
from nod.store import commit, connection, journal, keys, trust
from nod.store.commit import LeaseLost, receive
from nod_demo.model import check_request
from nod_demo.slack.block_kit import check_message
from tests.stateful.clock import Clock, ClockedRedis
from tests.stateful.config import SILENCE
from tests.stateful.jobs import InlinePool, Job, current_job
from tests.stateful.slack import BOT, TEAM
from tests.workers.models.bodies import body_of
from workers.agent import execution, planning
from workers.agent.assembly import open_toolbox
from workers.agent.run import Agent
from workers.agent.runbook_tool import runbooks_in
from workers.models.client import Model
from workers.models.errors import ModelError
from workers.serve import work
from workers.tools.function import FunctionTool
from workers.tools.tool import CannotCompute, Result
from workers.toolsets.alertmanager import Alertmanager, muted_by

TOKEN = "the-token-of-every-trigger-and-client"
TOOLBOXES = {}  # Loading one takes as long as a hundred appends.
FOLDERS = {}  # By the runbooks that each holds.
RECORDS = keys.record("*"), keys.fixes("*", "*"), keys.RUNBOOKS
JOURNAL = keys.journal("")
RELAY = "nod.store.effects.silence_messages"


def unguarded(condition):
    """Skip each guard for which this Lua holds. `key` is the key that the guard reads."""
    loop = "for number, guard in ipairs(a.guards) do\n"
    return (
        loop,
        f"{loop} local key = guard.read and guard.read[2] or '' if {condition} then guard = {{}} end\n",
    )


def undo_for_ever(card, now, real=undo_requests.undo_of):
    if card.call.plan:
        card.call.plan.undo_request = None
    return real(card, now)


def on_hold(command, real=commit.effects_of):
    """A hold also sends this command to Redis, which is given the name under which the hold is listed."""

    def changes(conversation, state, event, now):
        yield from real(conversation, state, event, now)
        if isinstance(event, OnHold):
            yield command(f"{conversation}:{event.id}")

    return changes


def relaying(change, real=silence_messages):
    """What an incident and its Silence tell each other is changed so, or dropped."""
    return lambda *given: [(to, new) for to, event in real(*given) if (new := change(event))]


def always_muted(event):
    muted = muted_by(["alertname=~.+"], "1h")
    return event.model_copy(update={"muted": muted}) if isinstance(event, Updated) else event


def watching_unless(blind, real=gate.is_overtaken):
    return lambda state, *more: not blind(state) and real(state, *more)


# For the mutation tests: what to replace in commit.lua and by what, and which attributes to replace in Python.
GUARDS = {
    "freeze": unguarded("guard.freeze"),
    "journal unchanged": unguarded("key == a.journal"),
    "parent's journal": unguarded(f"a.lease and key ~= a.journal and key:find('{JOURNAL}', 1, true)"),
    "lock": unguarded(f"key:find('{keys.lock('')}', 1, true) and guard.expected == ''"),
    "same-call start": unguarded(f"key:find('{keys.same_call('')}', 1, true)"),
    "permit time": unguarded("guard.before"),
    "limit": unguarded(f"key:find('{keys.uses('')}', 1, true)"),
    "record": unguarded(f"key:find('{keys.record('')}', 1, true)"),
    "lease": ("not holds_lease(a) or", "not redis.call('HSETNX', a.lease, 'number', 0) or"),
}
SAFEGUARDS = {
    "the end of a grant": [(Grant, "end", lambda grant, why: None if "time" not in why else END(grant, why))],
    "the order of undos": [(Plan, "rollback_calls", property(lambda plan: ROLLBACK(plan)[::-1]))],
    "the escalation": [("bot.slack.escalation.needs_person", lambda _: False)],
    "one Undo": [("bot.intake.undo_of", undo_for_ever)],
    "every step's own terms": [(plans, "verdict_on", lambda *given: replace(VERDICT_ON(*given), also=()))],
    "who may break the glass": [(module, "may_break_glass", lambda *_: True) for module in (votes, gate)],
    "the hold": [(checks, "cannot_tell", lambda _, result: result)],
    "a hold's locks": [(commit, "effects_of", on_hold(lambda *_: ["DEL", keys.lock("api")]))],
    "a hold's listing": [(commit, "effects_of", on_hold(lambda name: ["ZREM", keys.WAITING, name]))],
    "who may decide a hold": [("bot.intake.may_decide_hold", lambda *_: True)],
    "a plan's clock": [(Plan, "attended_at", lambda *_: math.inf)],
    "a fresh undo": [(execution, "changed_undos", lambda *given: planning.changed_undos(*given)[:0])],
    "the watch on an Undo": [(gate, "is_overtaken", watching_unless(lambda state: state.undoes))],
    "the watch on a model's undo": [(gate, "is_overtaken", watching_unless(lambda state: not state.undoes))],
    "false before true": [(Plan, "verified", property(lambda plan: bool(plan.checks) and not plan.setback))],
    "the reset after a restore": [(trust, "after_restore", lambda *_: None)],
    "the reset after an edit": [(trust, "note_versions", lambda *_: None)],
    "a receipt": [(execution, "receipts", lambda *_: ())],
    "staying true": [(Plan, "must_last", lambda *_: 0)],
    "a second verification": [(reverification, "is_due", lambda *_: False)],
    "the present groups": [(reverification.Verification, "latest_of", lambda _, person: person)],
    "the stop of a Silence": [(RELAY, relaying(lambda event: not isinstance(event, Stopped) and event))],
    "word of a failed Silence": [(RELAY, relaying(always_muted))],
    "word of a wait for Slack": [("workers.agent.planner.SILENT_FOR", inf)],
}
END, ROLLBACK, VERDICT_ON = Grant.end, Plan.rollback_calls.fget, plans.verdict_on


class Nod:
    """`outside` plays the model, the tools' effects and Slack, and is told all that happens."""

    def __init__(self, url, patch, seed, outside, without=None):
        self.outside, self.clock, self.patch = outside, Clock(), patch
        self.woken = []  # Each a side and a conversation.
        self.jobs_begun = 0
        self._take_over(patch, random.Random(seed))
        client = ClockedRedis.from_url(url)
        client.clock, client.run_script = self.clock, self._run_script
        if without in GUARDS:
            client.edit = partial(dropped, without)
        for replacement in SAFEGUARDS.get(without, ()):
            patch.setattr(*replacement)
        client.flushall()
        patch.setattr(connection, "connect", lambda _: client)
        self.store = connection.Store(url).impatient
        self.store.enqueue = self._enqueue
        self.close = client.connection_pool.disconnect

    def start(self, settings, release="1", age=0, runbooks=None):
        """Start a bot and two workers. Each tool's definition depends on `release`.

        The workers claim to have run for `age` seconds, as those of the last release have in a rolling deploy.
        """
        config = Config.model_validate(settings)
        config._folder = folder_with(runbooks or {})
        for variable in config.secret_variables:
            self.patch.setenv(variable, TOKEN)
        self.outside.slack.Rejected, self.outside.slack.Retryable = SlackRejected, SlackRetryable
        identity = Identity(BOT, "B0NOD0001", TEAM, None)
        frontend = SlackFrontend(config, self.store, Directory(self.outside.slack, identity))
        self.listeners = MessageListeners(self.store, frontend.directory, config, frontend.directory)
        self.routes = trigger_routes(config, self.store) | client_routes(config, self.store)
        self.admit_held = partial(admit_held, self.store, config)
        self.tick = Ticker(config, self.store, frontend.intake.admit_again).look
        if (declared := repr((config.tools, config.subagents, runbooks))) not in TOOLBOXES:
            TOOLBOXES[declared] = open_toolbox(config)
        toolbox = TOOLBOXES[declared]
        for tool in toolbox.fixed.values():
            if isinstance(tool, FunctionTool):
                self._wire(tool, release)
            elif tool.name == SILENCE:
                self._wire_silence(tool, release)
        trust.note_versions(self.store, {each.name: each.book.version for each in runbooks_in(toolbox.fixed)})
        agents = [Agent(config, toolbox) for _ in range(2)]
        for agent in agents:
            agent.loaded_at -= age
        sides = {"bot": [partial(bot_work, frontend)] * 2, "worker": [partial(work, a) for a in agents]}
        self.services = {
            side: [self._service(side, each, config.workers.lease) for each in works]
            for side, works in sides.items()
        }

    # What comes from outside

    def message(self, event):
        self.listeners.message(event)

    def tap(self, conversation, channel, thread, **fields):
        tap = Tapped(place=Place(channel=channel, thread=thread), **fields)
        receive(self.store, tap, once=tap.id, conversation=conversation)

    def posted_root(self, conversation, channel, ts):
        self.store.command("SET", keys.thread(channel, ts), conversation)

    def http(self, method, path, body=None):
        route = next(route for prefix, route in self.routes.items() if path.startswith(prefix))
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return Client(route).open(path, method=method, json=body, headers=headers)

    def lose_records(self):
        for key in self._keys(*RECORDS):
            self.store.command("DEL", key)

    def back_up_trust(self):
        return {key: self.store.command("DUMP", key) for key in self._keys(*RECORDS, keys.uses("*"))}

    def restore_trust(self, backup):
        for key in self._keys(*RECORDS, keys.uses("*"), keys.RESTORED_AT):
            self.store.command("DEL", key)
        for key, value in backup.items():
            self.store.command("RESTORE", key, 0, value)
        trust.after_restore(self.store, self.clock.time())

    def _keys(self, *patterns):
        return [key for pattern in patterns for key in self.store.command("KEYS", pattern)]

    # What Nod does by itself

    def sweep(self):
        for side in self.services:
            self.store.sweep(side, "test", "")

    def stay_up(self):
        """The bot has been running since its last sweep, however long ago that was."""
        self.store.command("HSETNX", keys.pulse("bot"), "since", self.clock.time())
        self.store.command("HSET", keys.pulse("bot"), "last", self.clock.time())

    def job(self, side, conversation, process=0):
        self.jobs_begun += 1
        look = partial(self.services[side][process].look, conversation)
        return Job(self.jobs_begun, side, conversation, look)

    def hand_over(self, job):
        """As at a shutdown: the job lets go where it is, and its conversation is due at once."""
        with suppress(LeaseLost):  # The job may have lost its lease, and be letting go already.
            job.interrupt(LeaseLost())

    def is_listed(self, conversation, card):
        """Whether `/nod pending` would find the card."""
        entries = map(bytes.decode, self.store.command("ZRANGE", keys.WAITING, 0, -1))
        return any(conversation in entry and card in entry for entry in entries)

    def posts(self, conversation):
        """Returns the ids of the cards that delivery would post, and the text of each notice."""
        posts = journal.read(self.store, conversation).outbox.posts
        notices = [post.text for post in posts.values() if post.kind == "notice"]
        return {key for key, post in posts.items() if post.kind == "card"}, notices

    def is_locked(self, name):
        return bool(self.store.command("EXISTS", keys.lock(name)))

    # What the stand-ins for Slack and the model would reject

    def check_cards(self, conversation):
        """Returns the blocks of the latest cards."""
        cards = list(journal.read(self.store, conversation).state.approvals.values())[-3:]
        for blocks in (drawn := [card_blocks(card, "0") for card in cards]):
            check_message(blocks)
        return drawn

    def _check_history(self, prompt, history):
        for provider in ("anthropic", "openai"):
            check_request(provider, body_of(ModelConfig(provider=provider, name="m"), history, prompt))

    def _take_over(self, patch, dice):
        """Remove every cause of chance but the seed: clocks, ids and threads."""
        stand_ins = {"time": (time, self.clock), "random": (random, dice)}
        stand_ins |= {
            "ThreadPoolExecutor": (ThreadPoolExecutor, InlinePool),
            "as_completed": (as_completed, iter),
        }
        for name, module in list(sys.modules.items()):
            if name.startswith(("nod.store", "nod.runtime", "bot.", "workers.agent")):
                for attribute, (real, played) in stand_ins.items():
                    if vars(module).get(attribute) is real:
                        patch.setattr(module, attribute, played)
                if "log" in vars(module):
                    patch.setattr(module, "log", SILENT)
        ids = SimpleNamespace(token_hex=lambda size: dice.randbytes(size).hex())
        patch.setattr(connection, "secrets", ids)
        patch.setattr(execution, "LAST_TRY", nullcontext())  # A paused job would keep it.
        patch.setattr(Model, "complete", self._complete)
        patch.setattr(Alertmanager, "request", lambda *_: self.outside.list_alerts())

    def _service(self, side, work, lease):
        def attend(conversation):
            job = current_job()
            self.outside.note("leased", job)
            job.until, job.has_planned = work(conversation), True
            return job.until

        service = Service(self.store, side, attend, lease)
        service.after_fault = reraise
        return service

    def _enqueue(self, side, conversations):
        self.woken += [(side, each) for each in conversations if (side, each) not in self.woken]

    def _run_script(self, run, args):
        if job := current_job():
            job.pause(*(json.loads(event).get("type", "prompt") for event in args[1:]))
        pushed, answer = run(args)
        if job and job.repeats:  # The reply was lost, so the client sends the script again.
            job.repeats, (again, answer) = False, run(args)
            pushed += again
        for key, *events in pushed:
            for event in events if key.decode().startswith(JOURNAL) else ():
                self.outside.note("stored", job, key.decode().removeprefix(JOURNAL), json.loads(event))
        return answer

    def _wire(self, tool, release):
        def run(arguments, context):
            current_job().pause("run")
            received = FunctionTool.run(tool, arguments, replace(context, stopped=lambda: False))
            assert received.outcome == "ok", received.text
            outcome, text, cut = self.outside.run(
                current_job(), tool.name, json.loads(received.text), release
            )
            return Result(outcome, text, incomplete="A shard did not answer." * cut)

        def undo(arguments):
            if not (found := self.outside.undo(current_job(), arguments)):
                raise CannotCompute("The inventory does not answer.")
            return found

        def preview(arguments):
            text = self.outside.preview(current_job(), tool.name)
            return Preview(ok=True, text=text, digest=text)

        tool.definition = tool.definition.model_copy(update={"implementation": release})
        tool.run, tool.preview, tool.undo = run, preview, undo

    def _wire_silence(self, tool, release):
        def run(arguments, _context):
            current_job().pause("run")
            outcome, text, _ = self.outside.run(current_job(), tool.name, arguments, release)
            muted = muted_by(arguments["matchers"], arguments["duration"]) if outcome == "ok" else None
            return Result(outcome, text, muted=muted)

        tool.definition = tool.definition.model_copy(update={"implementation": release})
        tool.run, tool.preview = run, lambda _: None

    def _complete(self, prompt, history, tools_allowed=True, **_):
        if self.outside.checks_history():
            self._check_history(prompt, history)
        read = [turn.text for turn in history if not isinstance(turn, Reply)]
        offered = [tool.name for tool in prompt.tools] if tools_allowed else []
        text, calls = self.outside.reply(current_job(), read, offered)
        if not text:
            raise ModelError(fault=calls, message="The model failed.")
        calls = [
            ToolCall(id=f"{text}-{n}", name=name, arguments=given) for n, (name, given) in enumerate(calls)
        ]
        return Reply(stop="tools" if calls else "done", text=text, calls=calls)


SILENT = structlog.wrap_logger(structlog.ReturnLogger(), processors=[])


def folder_with(runbooks):
    if (key := repr(runbooks)) not in FOLDERS:
        FOLDERS[key] = TemporaryDirectory()
        Path(FOLDERS[key].name, "runbooks").mkdir()
        for name, text in runbooks.items():
            Path(FOLDERS[key].name, f"runbooks/{name}.toml").write_text(text)
    return Path(FOLDERS[key].name)


def bot_work(frontend, conversation):
    try:
        frontend.intake.verify_arrivals(conversation)
        timer = keep_watch(conversation, frontend.config, frontend.directory)
    except SlackRetryable:
        tell_of_long_wait(conversation)
        return conversation.now + 5
    return conversation.now if conversation.state.needs_verifying else None if timer == inf else timer


def reraise(_conversation, error):
    raise error


def dropped(guard, source):
    if "a.guards" not in source:  # It is another script.
        return source
    old, new = GUARDS[guard]
    assert source.count(old) == 1, f"commit.lua no longer has {old!r}."
    return source.replace(old, new)
