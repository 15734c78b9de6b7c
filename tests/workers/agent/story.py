"""Tells the real loop a story such as "work, ana approve, after 50", and sees what it does next."""

import itertools
from collections import defaultdict
from pathlib import Path

from tests.stateful.product import Nod
from tests.stateful.slack import ANA, BEN, BOT, DAN, EVE, OPS, Slack

PEOPLE = {"ana": ANA, "ben": BEN, "dan": DAN, "eve": EVE}  # Dan asks, and Eve may break the glass.
TOOLS = str(Path(__file__).with_name("tools.py"))
GRANT = {"grant": "200s", "grant_uses": 2}
RULES = {
    "read": {"action": "allow", "read_only": True},
    "free": {"action": "allow"},
    "write": {"action": "allow", "lock": "args.n"},
    "locked": {"action": "ask", "lock": "args.n", "break_glass": [EVE], **GRANT},
    "one": {"action": "ask", "break_glass": [EVE], **GRANT},
    "two": {"action": "ask", "quorum": 2, **GRANT},
    "others": {"action": "ask", "self_approve": False},
    "urgent": {"action": "ask", "approvers": [ANA], "escalate_after": "30s", "escalate_to": [BEN]},
    "apply": {"action": "allow"},
    "schedule_request": {"action": "ask", **GRANT},
    "banned": {"action": "deny"},
}
CHANGES = {
    "apply asks": {"apply": {"action": "ask"}},
    "one needs two": {"one": RULES["one"] | {"quorum": 2}},
    "one waits longer": {"one": RULES["one"] | {"expires": "1h"}},
    "one is locked": {"one": RULES["locked"]},
    "plans are locked": {"run_plan": {"action": "allow", "lock": "0"}},
}
ARGUMENTS = {
    "delegate": {"role": "helper", "task": "Help."},
    "schedule_request": {"prompt": "Look.", "cron": "0 9 * * *", "timezone": "UTC"},
}
CARDS = ("asked", "on_hold")
PASSED_OVER = {"heard", "planned", "probing", "previewing", "previewed", "objected", "announced"}


def call(tool):
    """`a/b` is a call of a, which b undoes."""
    if tool == "check":
        return call("read") | {"until": 'result == "well"', "within": "20s"}
    tool, _, undo = tool.partition("/")
    return {"tool": tool, "arguments": ARGUMENTS.get(tool, {"n": 0})} | ({"undo": call(undo)} if undo else {})


class Story:
    """It has the threads "main" and "other", and "child" once there is a subagent."""

    def __init__(self, url, patch, without=None):
        self.slack, self.numbers = Slack(), itertools.count(1)
        self.journals, self.ids = defaultdict(list), {}
        self.replies = []  # What the model says next. After those, it only answers.
        self.paused, self.stored = {}, []
        self.outcome, self.output = "ok", "well"
        self.settings = {
            "model": {"provider": "anthropic", "name": "m"},
            "approvals": {"approvers": [ANA, BEN], "expires": "100s", "start_within": "50s"},
            "workers": {"rollout": "20s"},
            "tools": {"functions": [TOOLS]},
            "subagents": {"helper": {"description": "Helps.", "tools": ["*"]}},
        }
        self.nod = Nod(url, patch, 0, self, without)
        self.configure()

    def close(self):
        for job in self.paused.values():
            job.kill()
        self.nod.close()

    def configure(self, **changed):
        self.settings["rules"] = [{"tool": tool, **rule} for tool, rule in (RULES | changed).items()]
        self.nod.start(self.settings)

    def tell(self, turn, story=""):
        for what in filter(None, [f"begin {turn}", *story.split(", ")]):
            thread, _, what = what.rpartition(": ")
            self.happen(thread or "main", what)
        return self

    def happen(self, thread, what):
        match what.split():
            case ["begin", "plan", *steps]:
                self.begin(thread, [("run_plan", {"title": "t", "steps": list(map(call, steps))})])
            case ["begin", *tools]:
                self.begin(thread, [tuple(call(tool).values()) for tool in tools])
            case ["calls", tool]:
                self.replies.append([tuple(call(tool).values())])
                self.work(thread)
            case ["work"]:
                self.work(thread)
            case ["fail"]:
                self.work(thread, "failed")
            case ["ok" | "failed" | "unknown" as outcome]:  # A start, and its result.
                self.work(thread)
                self.work(thread, outcome)
            case ["it", "reads", output]:
                self.output = output
            case ["lapse"]:
                assert self.work(thread) == "lapsed"
            case ["decide"]:  # The worker is about to store a start, or a result.
                job = self.paused[thread] = self.job(thread)
                while not {"started", "finished"} & set(job.about_to):
                    job.step()
            case ["crash"]:
                self.nod.hand_over(self.paused.pop(thread))
            case ["takeover"]:
                self.take_over(thread)
            case ["after", seconds]:
                self.nod.clock.advance(int(seconds))
            case ["freeze"]:
                self.say("freeze", ANA, "freeze")
            case ["stop"]:
                self.say(thread, DAN, "stop")
            case ["unverified"]:
                self.say(thread, DAN, "stop", verified=False)
            case ["deploy"]:
                self.nod.start(self.settings, release="2")
            case ["old", "worker"]:
                self.nod.start(self.settings, release="0", age=3600)
            case [user, "loses", "access"]:
                self.settings["access"] = {"users": sorted({ANA, BEN, DAN} - {PEOPLE.get(user, DAN)})}
                self.configure()
            case [user, "speaks"]:
                self.say(thread, PEOPLE[user], "And one more thing.")
            case ["verify"]:
                self.verify(thread)
            case ["a", "hook", "asks"]:
                self.settings["hooks"] = {"before_tool": f"{TOOLS}:_ask"}
                self.configure()
            case [user, action] if user in PEOPLE:
                self.tap(thread, PEOPLE[user], action)
            case _:
                self.configure(**CHANGES[what])

    def begin(self, thread, calls):
        """A request that is under way in the thread goes on with these calls."""
        self.say(thread, DAN, "Do it.")
        self.replies.append(calls)
        assert self.work(thread) == "replied"

    def say(self, thread, user, text, verified=True):
        ts = f"{self.nod.clock.time() + next(self.numbers) / 1e6:.6f}"
        root = next((each["place"]["thread"] for each in self.journals[self.ids.get(thread)][:1]), ts)
        event = {"type": "message", "user": user, "channel": OPS, "ts": ts, "thread_ts": root}
        self.nod.message(event | {"text": f"<@{BOT}> {text}"})
        self.ids[thread] = self.stored[-1][0]
        if verified:
            self.verify(thread)

    def tap(self, thread, user, action):
        """On the latest card, or on the call that waits for a lock."""
        on = self.last(thread, "queued")["call"] if action == "release" else self.last(thread, *CARDS)["id"]
        fields = {"user": user, "action": action, "approval": on, "arguments": {"n": 5}, "note": "Why."}
        self.nod.tap(self.ids[thread], OPS, "", id=f"tap{next(self.numbers)}", **fields)
        self.verify(thread)

    def last(self, thread, *kinds):
        return [event for event in self.journals[self.ids[thread]] if event["type"] in kinds][-1]

    def verify(self, thread):
        self.settle(thread, "bot")

    def settle(self, thread, side="worker"):
        job = self.nod.job(side, self.ids[thread])
        while not job.done:
            job.step()

    def job(self, thread, process=0):
        return self.paused.pop(thread, None) or self.nod.job("worker", self.ids[thread], process)

    def take_over(self, thread):
        frozen = self.paused.pop(thread)
        for gap in (20, 1.1, 1.1):
            self.nod.clock.advance(gap)
            self.nod.sweep()
        rival = self.paused["rival"] = self.job(thread, process=1)
        while not rival.about_to:
            rival.step()
        self.paused[thread] = frozen

    def work(self, thread="main", outcome="ok"):
        """Let a worker take one step, and say which. Only a worker that has a tool to run is kept."""
        job, self.outcome, before, news = self.job(thread), outcome, len(self.stored), []
        while not (news or job.done or job.has_planned):
            job.step()
            own = (event for id, event in self.stored[before:] if id == job.conversation)
            news = [event for event in own if event["type"] not in (*PASSED_OVER, "covered")]
        if job.done:
            return "nothing"
        if news and news[0]["type"] == "started" and job.about_to in (("run",), ("suspended", "delegated")):
            self.paused[thread] = job
        else:
            self.nod.hand_over(job)
        if not news:
            return f"wait {job.until - self.nod.clock.time():.1f}".removesuffix(".0") if job.until else "wait"
        return self.described(job.conversation, news)

    def described(self, conversation, events):
        match events[0]["type"]:
            case "started":
                names = self.tools_in(conversation)
                return "start " + " ".join(
                    f"{names[each['call']]}:{each['permit']['kind']}" for each in events
                )
            case "asked":
                return "ask " + " ".join(each["definition"]["spec"]["name"] for each in events)
        return events[0].get("outcome") or events[0]["type"]

    def tools_in(self, conversation):
        """By the id of each call."""
        names = {}
        for position, event in enumerate(self.journals[conversation], 1):
            for number, each in enumerate(event.get("reply", {}).get("calls", ())):
                names[f"{position}.{number}"] = each["name"]
            for number, step in enumerate(event["steps"] if event["type"] == "planned" else ()):
                names[f"{position}.{number}"] = step["tool"]
                names[f"{position}.{number}u"] = (step.get("undo") or {}).get("tool")
            if event["type"] == "probing":
                names[f"{position}.0t"] = "read"
        return names

    # What Nod tells and asks the world

    def note(self, what, *details):
        if what == "stored":
            _, conversation, event = details
            self.stored.append((conversation, event))
            self.journals[conversation].append(event)
            if event["type"] == "delegated":
                self.ids["child"] = conversation

    def reply(self, *_):
        return f"reply{next(self.numbers)}", self.replies.pop(0) if self.replies else []

    def run(self, *_):
        return self.outcome, self.output, False

    def preview(self, *_):
        return "now"

    def checks_history(self):
        return False
