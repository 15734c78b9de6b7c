"""A model that calls whatever the dice say, whether or not it was offered, and repeats itself a lot."""

import itertools

from tests.stateful.systems import CONDITIONS, HEALTHY, VERSIONS

TOOLS = ["status", "ping", "flush", "restart", "scale", "failover", "drop", "purge", "deploy", "migrate"]
TOOLS += ["release", "rotate", "mend", "patch"]
VARIANTS = {
    "release": [{"version": version} for version in VERSIONS],
    "scale": [{}, {"replicas": 3}, {"replicas": 3.0}],
    "purge": [{}, {"limit": 5}, {"limit": None}, {"service": "cache"}, {"service": "cache\0,db"}],
    "deploy": [{"target": {}}, {"target": {"env": "prod"}}, {"target": {"env": "staging"}}],
}


class Model:
    def __init__(self, dice, theme):
        self.dice, self.titles = dice, itertools.count(1)
        self.latest = {}  # By thread, the last calls that it made there.
        self.told = []  # What it will reply next, if an action has said so.
        self.only_answers = False
        self.favourites = theme.tools or dice.sample(TOOLS, 3)
        self.habits = {habit: theme.weight(habit, weight, dice) for habit, weight in HABITS.items()}
        self.habits |= {Model.answer: 3, Model.calls: 5}
        self.persistence = dice.choice([0.1, 0.4, 0.6])

    def reply(self, thread, offered):
        """A list of calls, or the kind of a failure."""
        dice, latest = self.dice, self.latest.get(thread.root)
        if self.only_answers or not offered or (thread.parent and dice.random() < 0.3):
            return []
        if self.told:
            return self.told.pop(0)
        if latest and dice.random() < self.persistence:
            return self.again(*dice.choice(latest))
        habit = (
            Model.calls if thread.parent else dice.choices(list(self.habits), list(self.habits.values()))[0]
        )
        calls = habit(self)
        if calls and habit in (Model.calls, Model.plan):
            self.latest[thread.root] = calls
        return calls

    def again(self, tool, arguments):
        """The same call, the same plan under a new title, or one of its steps alone."""
        if tool != "run_plan":
            return [(tool, arguments | self.dice.choice([{}, *VARIANTS.get(tool, [])]))]
        if self.dice.random() < 0.5:
            return [(tool, arguments | {"title": f"Plan {next(self.titles)}"})]
        step = self.dice.choice(arguments["steps"])
        return [(step["tool"], step["arguments"])] if "tool" in step else []

    def call(self, tool=None):
        dice = self.dice
        tool = tool or dice.choice(self.favourites if dice.random() < 0.85 else TOOLS)
        return tool, {"service": dice.choice(["api", "api", "api", "db"])} | dice.choice(
            VARIANTS.get(tool, [{}])
        )

    def step(self, tool=None):
        return dict(zip(("tool", "arguments"), self.call(tool), strict=True))

    def check(self):
        dice = self.dice
        options = dice.choice([{}, {}, {}, {"for": "10s"}, {"on_error": "undo"}])
        if dice.random() < 0.1:
            return {"until_resolved": "40s"} | options
        until = dice.choice([HEALTHY, HEALTHY, *CONDITIONS])
        return self.step("status") | {"until": until, "within": "20s", "every": "10s"} | options

    # Its habits

    def answer(self):
        return []

    def calls(self):
        return [self.call() for _ in range(self.dice.choice([1, 1, 1, 2, 3]))]

    def plan(self):
        dice, steps = self.dice, []
        for _ in range(dice.choice([1, 2, 3, 4, 4])):
            if dice.random() < 0.2:
                steps.append(self.check())
            else:
                steps.append(self.step() | ({"undo": self.step()} if dice.random() < 0.8 else {}))
        return [("run_plan", {"title": f"Plan {next(self.titles)}", "steps": steps})]

    def checked_plan(self):
        steps = [self.step() | {"undo": self.step()}, self.check(), *[self.step()] * self.dice.randrange(2)]
        return [("run_plan", {"title": f"Plan {next(self.titles)}", "steps": steps})]

    def script(self):
        lines = (
            f"try:\n    {tool}(**{given!r})\nexcept Exception:\n    pass" for tool, given in self.calls()
        )
        return [("python", {"code": "\n".join(lines)})]

    def delegate(self, count=None):
        return [("delegate", {"role": "helper", "task": "Help."})] * (count or self.dice.choice([1, 2, 3]))

    def question(self):
        return [("ask_person", {"question": "Shall I?", "choices": ["Yes", "No"]})]

    def wait(self):
        return [("wait_and_resume", {"seconds": 20}), *self.calls()]

    def schedule(self):
        prompt = f"Do the rounds. [[{self.dice.getrandbits(40)}]]"
        return [("schedule_request", {"prompt": prompt, "cron": "*/15 * * * *", "timezone": "UTC"})]

    def fail(self):
        return self.dice.choice(["transient", "permanent"])


HABITS = {
    Model.plan: 2,
    Model.checked_plan: 1,
    Model.delegate: 1.5,
    Model.schedule: 1,
    Model.script: 0.2,
    Model.question: 0.5,
    Model.wait: 0.2,
    Model.fail: 0.2,
}
