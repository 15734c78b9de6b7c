"""The kinds of conversation. To add one, add an entry to SCENARIOS."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.chaos.holds import UNDO, by_hand, choose_undo, read_hold, roll
from tests.chaos.interruptions import ASIDE, STOPPED, ask_aside, steer_during, stop
from tests.chaos.lockdown import NOTICES, while_frozen
from tests.chaos.people import GRANT, Edit, LateTap, Tap, keep_tapping, read_answer, read_card, say
from tests.chaos.triggers import RESOLVED, fire, grow, resolve, sleep_through_every_tier, tick
from tests.chaos.trust import FAILURE, FIX, RACE, approve_if_asked, draw_on_a_limit, heal
from tests.harness.world import ANA, BEN, CARL, DORA, calls, plan, step

ANSWER = ()  # a turn without calls, in which the model reports every result so far

FORMAT_1_RULES = """
[[rules]]
tool = "restart"
when = 'args.name.endsWith("-pair")'
action = "ask"
quorum = 2

[[rules]]
tool = "restart"
when = 'args.name.endsWith("-brief")'
action = "ask"
expires = "4s"
"""
FORMAT_2_RULES = """
[[rules]]
tool = "restart"
when = 'args.name.endsWith("-granted")'
action = "ask"
grant = "1h"
grant_any = ["name"]
grant_uses = 1

[[rules]]
tool = "drain"
when = 'args.name.endsWith("-locked")'
action = "allow"
lock = '"shared by all"'
"""
RULES = FORMAT_1_RULES + FORMAT_2_RULES


@dataclass(frozen=True)
class End:
    """How a call must end."""

    runs: bool
    result: str = ""  # words in what the model is told; a call that runs is told of by its target's name
    card: str = ""  # words on its card; empty if it has none
    read_only: bool = False
    edited: bool = False  # it runs on another target, and has a second card


READ = End(runs=True, read_only=True)
ALLOWED = End(runs=True)
APPROVED = End(runs=True, card="succeeded")
DENIED = End(runs=False, result="Denied by", card="Denied by")
FORBIDDEN = End(runs=False, result="Denied by rule")
WITHDRAWN = End(runs=False, result="Withdrawn", card="Withdrawn")
EXPIRED = End(runs=False, result="Expired", card="Expired")
NOT_REACHED = End(runs=False)
EDITED = End(runs=True, card="succeeded", edited=True)


@dataclass(frozen=True)
class Scenario:
    script: list[tuple[str, ...]]  # the tools that the model calls, turn by turn; each tool once
    people: list  # steps, each called with the case, in order
    ends: dict[str, End]
    weight: float = 1
    suffix: str = ""  # of its targets, which selects one of RULES
    in_python: bool = False  # the model makes all the calls from one script
    notices: tuple[str, ...] = ()  # words that the thread must show once each
    held: str = ""  # a tool that does not return until a step closes the case's gate
    trigger: Callable | None = None  # the step that begins it, if no person does
    together: int = 1  # how many of it a storm begins at once

    @property
    def tools(self):
        return [tool for turn in self.script for tool in turn]


@dataclass(frozen=True)
class Series(Scenario):
    """Calls that one permit or lock covers. They run in one order, which only an unknown outcome cuts short."""

    turns: Callable = list  # given the prefix of its targets, the model's replies before its answer
    runs: tuple[str, ...] = ()  # each a tool, and its target without that prefix
    result: str = ""
    # Runs that nothing but a person's choice may cause, each with the count under which it is otherwise found.
    by_choice: dict[str, str] = field(default_factory=dict)


def series(turns, people, runs, result, **more):
    return Series([ANSWER], people, {}, turns=turns, runs=tuple(runs.split(", ")), result=result, **more)


def rollout(tag, fail):
    steps = [step("restart", tag + node, undo=("notify", tag + node)) for node in "ab"]
    check = step("get_runs", f"{tag}b") | {"until": "result > 0", "every": "1s"}
    return [plan(*steps, check, step("drain", {"name": f"{tag}c", "fail": fail}), title="run_plan")]


SCENARIOS = {
    "a plan succeeds": series(
        lambda tag: rollout(tag, fail=False),
        [Tap(ANA, "run_plan")],
        "restart a, restart b, drain c",
        "The plan succeeded",
    ),
    "a plan rolls back": series(
        lambda tag: rollout(tag, fail=True),
        [Tap(ANA, "run_plan")],
        "restart a, restart b, drain c, notify b, notify a",
        "Its undos ran",
    ),
    "two calls want a grant's last use": series(
        lambda tag: [calls(*(("restart", f"{tag}{node}-granted") for node in turn)) for turn in ("a", "bc")],
        [Tap(ANA, "restart", GRANT), keep_tapping(BEN, "Deny", unless="a-granted")],
        "restart a-granted, restart b-granted",
        "Denied by",
    ),
    "a plan takes the lock that others want": series(
        lambda tag: [plan(*(step("drain", f"{tag}{node}-locked") for node in "ab"))],
        [keep_tapping(ANA, "Release")],
        "drain a-locked, drain b-locked",
        "The plan succeeded",
        weight=2,
    ),
    "an undo goes stale while its card waits": series(
        roll("bad"),
        [read_card("roll"), by_hand("v7"), Tap(ANA, "roll"), keep_tapping(ANA, "Approve")],
        "roll a-bad, roll a-v7",
        "Its undos ran",
        by_choice={UNDO: "stale"},
    ),
    "a hold is kept": series(
        roll("mute"),
        [Tap(ANA, "roll"), keep_tapping(BEN, "Keep")],
        "roll a-mute",
        "Ben chose to keep it",
        by_choice={UNDO: "blind"},
    ),
    "a hold is undone": series(
        roll("mute"),
        [Tap(ANA, "roll"), read_hold, choose_undo],
        f"roll a-mute, {UNDO}",
        "Its undos ran",
        by_choice={UNDO: "blind"},
    ),
    "a hold is tried again": series(
        roll("mute"),
        [Tap(ANA, "roll"), read_hold, by_hand("good"), keep_tapping(BEN, "Try again")],
        "roll a-mute",
        "The change is verified",
        by_choice={UNDO: "blind"},
    ),
    "a step is late, and its card expires": series(
        lambda tag: [
            plan(
                step("notify", f"{tag}a-free", undo=("notify", f"{tag}undo")),
                step("roll", {"name": f"{tag}a-free", "to": "late"}),
            )
        ],
        [],
        "notify a-free",
        "was not approved in time",
        by_choice={"roll a-free-late": "lapsed", "notify undo": "lapsed"},
    ),
    RACE: series(
        draw_on_a_limit, [approve_if_asked], "restart a, restart b", "The plan succeeded", together=3
    ),
    FIX: series(heal(fail=False), [approve_if_asked], "drain a", "The change is verified", weight=5),
    FAILURE: series(heal(fail=True), [approve_if_asked], "drain a", "The plan failed"),
    # A person could have `notify` run unasked.
    "an alert is fixed, and resolves": Scenario(
        [("get_status",), ("notify",), ANSWER],
        [grow, Tap(ANA, "notify"), read_answer, resolve],
        {"get_status": READ, "notify": APPROVED},
        weight=2,
        notices=(RESOLVED,),
        trigger=fire,
    ),
    "an alert resolves by itself": Scenario(
        [("restart",), ANSWER],
        [read_card("restart"), resolve],
        {"restart": WITHDRAWN},
        notices=(RESOLVED,),
        trigger=fire,
    ),
    "nobody answers a page": Scenario(
        [("restart",), ANSWER],
        [read_card("restart"), sleep_through_every_tier, resolve],
        {"restart": WITHDRAWN},
        weight=2,
        notices=(RESOLVED,),
        trigger=fire,
    ),
    "a schedule has missed its ticks": Scenario(
        [("notify",), ANSWER], [Tap(ANA, "notify")], {"notify": APPROVED}, trigger=tick
    ),
    "chat": Scenario([ANSWER], [], {}),
    "look": Scenario([("get_status",), ANSWER], [], {"get_status": READ}),
    "look, then act": Scenario(
        [("get_status",), ("wipe",), ("notify",), ANSWER],
        [],
        {"get_status": READ, "wipe": FORBIDDEN, "notify": ALLOWED},
    ),
    "approve": Scenario([("restart",), ANSWER], [Tap(ANA, "restart")], {"restart": APPROVED}, weight=4),
    "deny, then approve too late": Scenario(
        [("restart",), ANSWER],
        [Tap(BEN, "restart", "Deny"), Tap(ANA, "restart", refused="already settled")],
        {"restart": DENIED},
    ),
    "a non-approver taps first": Scenario(
        [("restart",), ANSWER],
        [Tap(CARL, "restart", refused="not an approver"), Tap(DORA, "restart")],
        {"restart": APPROVED},
    ),
    "approve two out of order": Scenario(
        [("drain", "restart"), ANSWER],
        [Tap(BEN, "restart"), Tap(ANA, "drain")],
        {"drain": APPROVED, "restart": APPROVED},
    ),
    "deny the first of two": Scenario(
        [("drain", "restart"), ANSWER],
        [Tap(ANA, "restart"), Tap(BEN, "drain", "Deny")],
        {"drain": DENIED, "restart": WITHDRAWN},
    ),
    "follow up": Scenario(
        [("get_status",), ANSWER, ("restart",), ANSWER],
        [read_answer, say("now restart it"), Tap(ANA, "restart")],
        {"get_status": READ, "restart": APPROVED},
    ),
    "a quorum of two": Scenario(
        [("restart",), ANSWER],
        [
            Tap(ANA, "restart", enough=False),
            Tap(ANA, "restart", refused="needs another"),
            Tap(BEN, "restart"),
        ],
        {"restart": APPROVED},
        suffix="-pair",
    ),
    "expire, then approve too late": Scenario(
        [("restart",), ANSWER],
        [LateTap(ANA, "restart", refused="expired")],
        {"restart": EXPIRED},
        suffix="-brief",
    ),
    "edit": Scenario([("restart",), ANSWER], [Edit(DORA, "restart")], {"restart": EDITED}),
    "approve during a freeze": Scenario(
        [("restart",), ANSWER],
        [read_card("restart"), while_frozen(Tap(ANA, "restart"), read_card("restart", "Held"))],
        {"restart": APPROVED},
        weight=0.3,  # it holds every other conversation too
        notices=NOTICES,
    ),
    "a script pauses at two cards": Scenario(
        [("notify",), ("drain",), ("restart",), ANSWER],
        [Tap(ANA, "drain"), Tap(BEN, "restart")],
        {"notify": ALLOWED, "drain": APPROVED, "restart": APPROVED},
        in_python=True,
    ),
    "stop, then approve too late": Scenario(
        [("restart",)],
        [LateTap(ANA, "restart", refused="already settled", meanwhile=(stop,))],
        {"restart": WITHDRAWN},
        notices=(STOPPED,),
    ),
    # The second call waits for the message to be verified, so the answer cannot overtake it.
    "steer": Scenario(
        [("get_status",), ("notify",), ANSWER],
        [steer_during("get_status")],
        {"get_status": READ, "notify": ALLOWED},
        held="get_status",
    ),
    "ask while a card waits": Scenario(
        [("restart",), ANSWER],
        [read_card("restart"), ask_aside, Tap(ANA, "restart")],
        {"restart": APPROVED},
        notices=(ASIDE,),
    ),
}
