"""Several conversations under the real rules, planner, intake and effects, with a dict for Redis."""

import itertools
from types import SimpleNamespace

from bot.intake import Intake
from nod.config.schema import Config
from nod.conversation import events as e
from nod.conversation.turns import Reply, ToolCall
from nod.conversation.values import Definition, Guard, Person, Preview, ToolSpec
from nod.policy.gate import ReadSharedState, Situation
from nod.policy.plans import after_try
from nod.policy.rules import Policy, Traits, Verdict
from nod.store import keys
from nod.store.effects import commands_with, cross_posts
from tests.workers.agent.simulation import Simulation
from workers.agent.builtins.plans import RunPlan, steps_of
from workers.agent.execution import card
from workers.agent.planner import Execute, ListSteps, Planner, PostCards, Recheck
from workers.tools.tool import Tool

ANA, BEN, DAN, EVE = "U0ANA0001", "U0BEN0001", "U0DAN0001", "U0EVE0001"  # Dan asks; Eve may break the glass
GRANT_SECONDS, GRANT_USES = 200, 2
GRANT = {"grant": f"{GRANT_SECONDS}s", "grant_uses": GRANT_USES, "grant_any": ["tag"]}
RULES = {
    "read": {"action": "allow", "read_only": True},
    "write": {"action": "allow", "lock": "args.n"},
    "locked": {"action": "ask", "lock": "args.n", "break_glass": [EVE], **GRANT},
    "one": {"action": "ask", "break_glass": [EVE], **GRANT},
    "two": {"action": "ask", "quorum": 2, **GRANT},
    "apply": {"action": "allow"},
    "save": {"action": "ask", **GRANT},
    "banned": {"action": "deny"},
}
TRAITS = {"spawn": Traits(harmless=True, pauses=True, starts_subagent=True), "save": Traits(always_asks=True)}


def plain_tool(name):
    return SimpleNamespace(
        definition=Definition(spec=ToolSpec(name=name, description=name, parameters={}), implementation="1"),
        traits=TRAITS.get(name, Traits()),
        has_preview=name == "apply",
        recheck=True,
        check=lambda _: None,
        render=lambda _: "",
    )


class Installation:
    def __init__(self, threads=1, watcher=lambda thread, event: None):
        self.now, self.frozen_by, self.redis, self.watcher = 1000.0, "", {}, watcher
        self.ids = (f"id{number}" for number in itertools.count())
        self.tools: dict[str, Tool] = {name: plain_tool(name) for name in (*RULES, "spawn")}
        self.tools["run_plan"] = RunPlan()
        self.configure()
        self.threads = {f"c{number}": Thread(self, f"c{number}") for number in range(threads)}

    def configure(self, **changed):
        rules = [{"tool": name, **rule} for name, rule in (RULES | changed).items()]
        approvals = {"approvers": [ANA, BEN], "expires": "100s", "start_within": "50s"}
        model = {"provider": "anthropic", "name": "m"}
        config = Config.model_validate({"model": model, "approvals": approvals, "rules": rules})
        self.policy, self.intake = (
            Policy(config),
            Intake(config, None, SimpleNamespace(admit=lambda *_: None)),
        )

    def run(self, command, key, *rest):
        if command == "SET":
            self.redis[key] = rest[0]
        elif command == "DEL":
            self.redis.pop(key, None)
        elif command == "HSET":
            self.redis.setdefault(key, {})[rest[0]] = rest[1]
        elif command == "HDEL":
            self.redis.get(key, {}).pop(rest[0], None)

    def read(self, guard):
        if guard.subject == "journal":
            return str(self.threads[guard.name].state.length)
        if guard.subject == "freeze":
            return self.frozen_by
        _, key, *field = keys.guarded(guard)
        return self.redis.get(key, {}).get(*field, "") if field else self.redis.get(key, "")

    def script(self, _sightings, options):
        return list(self.redis.get(options["key"], {}).values())


class Thread(Simulation):
    """It decides on a start in one step and stores it in the next, so that others can come in between."""

    def __init__(self, world, id):
        self.world, self.id = world, id
        super().__init__()
        self.ids, self.starting = world.ids, None
        self.conversation, self.fresh_previews = SimpleNamespace(id=id, store=world), {}

    now = property(lambda self: self.world.now, lambda *_: None)

    @property
    def root(self):
        return self.world.threads[self.state.parent.conversation] if self.state.parent else self

    def tool(self, call):
        return self.world.tools[call.name]

    def append(self, *events):
        world, state = self.world, self.state
        commands = [each for event in events for each in commands_with(self.id, state, event, self.now)]
        posts = [each for event in events for each in cross_posts(self.id, state, event)]
        for event in events:
            self.store(event)
        for to, post in posts:
            if to not in world.threads:
                world.threads[to] = Thread(world, to)
            world.threads[to].store(post)
        for command in commands:
            world.run(*command)

    def store(self, event):
        event = event.model_copy(update={"at": self.now})
        self.world.watcher(self, event)
        self.journal.append(event)
        self.fold.apply(e.decode(b'{"v":2,' + e.encode(event)[1:]))

    def judge(self, call, edit=None):
        policy = self.world.policy
        if self.state.parent and call.name in ("run_plan", "spawn"):
            return Verdict("invalid", policy.terms[0], "There is no such tool.")
        return policy.judge(self.tool(call), self.state.request.facts(call, self.now, edit))

    def next_step(self):
        world, shared = self.world, {}
        parent, rules = self.root.state if self.state.parent else None, world.policy.granting_rules
        situation = Situation(self.now, world.frozen_by, parent, self.fresh_previews, shared, rules, self.id)
        planner = Planner(self.judge, lambda message: message.call, rollout=20)
        while isinstance(step := planner.next_step(self.fold, situation), ReadSharedState):
            shared |= {guard: world.read(guard) for guard in step.at}
        return step

    def verify(self):
        tap = next(iter(self.state.arrivals.values()), None)
        if not isinstance(tap, e.Tapped):
            return super().verify()
        event = self.world.intake.judge_tap(self.state, tap, Person(id=tap.user, name=tap.user))
        if isinstance(event, e.Released):
            holder = self.world.read(Guard(subject="lock", name=event.lock))
            event = event if holder == event.holder.model_dump_json() else e.HandledByBot(of=tap.id)
        return self.append(event)

    def crash(self):
        self.running, self.starting = [], None

    def work(self, reply=(), outcome="ok"):
        if self.starting:
            return self.start()
        if self.running:
            return self.append(self.result(self.running.pop(), outcome))
        match self.next_step():
            case ListSteps(plan):
                return self.append(steps_of(plan))
            case Recheck(call):
                self.fresh_previews[call.id] = Preview(ok=True, text="now", digest="now")
            case PostCards(calls):
                return self.append(*(card(self, call, *each) for call, each in calls.items()))
            case Execute(calls):
                self.starting = calls, self.state.length
            case _:
                return super().work(reply, outcome)
        return None

    def start(self):
        (calls, length), self.starting = self.starting, None
        guards = [guard for _, permit in calls.values() for guard in permit.guards]
        in_time = all(self.now < permit.until for _, permit in calls.values() if permit.until)
        if (
            in_time
            and length == self.state.length
            and all(self.world.read(each) == each.expected for each in guards)
        ):
            self.append(*(self.started(call, *each) for call, each in calls.items()))
            self.running = [call for call in calls if not call.plan]

    def started(self, call, verdict, permit):
        same = "" if verdict.repeatable else verdict.definition.fingerprint(call.arguments)
        return e.Started(call=call.id, permit=permit, repeatable=verdict.repeatable, fingerprint=same)

    def result(self, call, outcome):
        if call.name == "spawn":
            return e.Suspended(call=call.id, child=next(self.ids), role="r", text="task")
        result = e.Finished(call=call.id, outcome=outcome, text="well", read_only=call.name == "read")
        return after_try(call, result, self.now) if call.check else result

    def think(self, reply):
        inbox = self.state.inbox
        if words := list(itertools.takewhile(lambda message: not message.call, inbox)):
            self.append(e.Heard(count=len(words), prompt="p"))
        elif not self.state.request:
            return self.append(e.Commanded(tool=inbox[0].call.tool, arguments=inbox[0].call.arguments))
        calls = tuple(ToolCall(id=next(self.ids), name=name, arguments=given) for name, given in reply)
        return self.append(
            e.Replied(reply=Reply(stop="tools" if calls else "done", text="text", calls=calls))
        )
