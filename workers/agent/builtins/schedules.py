"""`schedule_request`. The bot begins each run."""

from pydantic import Field

from nod.conversation.calls import Call
from nod.conversation.events import Event, Finished
from nod.conversation.origin import TERMINAL
from nod.conversation.values import Schedule
from nod.cron import Cron, next_tick
from nod.data import Json
from nod.errors import InvalidArguments
from nod.policy.rules import Traits
from nod.store import channel_items
from nod.store.connection import new_id
from workers.agent.builtins.builtin import Builtin, BuiltinTool
from workers.agent.run import Run

LONGEST_PROMPT, MAX_IN_CHANNEL, MAX_IN_ALL, SHORTEST_GAP = 2000, 10, 200, 900


class ScheduleRequest(Builtin):
    """Make a request again and again in this channel, until someone cancels it. Each run has a new thread and
    knows nothing of this one."""

    tool_name = "schedule_request"
    traits = Traits(always_asks=True, for_subagents="never")
    prompt: str = Field(max_length=LONGEST_PROMPT, pattern=r"\S")
    cron: str = Field(max_length=200)
    """Minute, hour, day, month and weekday: "0 9 * * MON-FRI". At least 15 minutes apart."""
    timezone: str = Field(max_length=100)
    """Such as "Europe/Berlin". Ask if you do not know it."""

    def perform(self, run: Run, call: Call) -> Event:
        request, cron = run.state.under_way, Cron.read(self.cron, self.timezone)
        guard = channel_items.none_added(run.conversation.store)
        channel, existing = request.instruction.place.channel, channel_items.schedules(run.conversation.store)
        if channel == TERMINAL:
            return Finished(call=call.id, outcome="failed", text="Not scheduled: a schedule needs Slack.")
        if len(existing) >= MAX_IN_ALL or sum(each.channel == channel for each in existing) >= MAX_IN_CHANNEL:
            full = (
                f"Not scheduled: the limit is {MAX_IN_CHANNEL} schedules in a channel and {MAX_IN_ALL} in all. "
                "People cancel them with /nod schedules."
            )
            return Finished(call=call.id, outcome="failed", text=full)
        schedule = Schedule(
            id=new_id(),
            channel=channel,
            text=self.prompt,
            author=request.instruction.person,
            at=run.now,
            cron=cron.expression,
            timezone=cron.timezone,
            people=request.requesters(call),
            tools=request.first.tools,
            sources=request.facts(call, run.now).sources,
        )
        first = cron.local(next_tick(cron, schedule.at))
        text = f"Scheduled. The first run is {first}. /nod schedules lists and cancels schedules."
        return Finished(call=call.id, outcome="ok", text=text, keeps=schedule, guards=(guard,))


class Scheduling(BuiltinTool):
    def __init__(self) -> None:
        super().__init__(ScheduleRequest)

    def check(self, arguments: Json) -> None:
        super().check(arguments)
        try:
            cron = Cron.read(arguments["cron"], arguments["timezone"])
        except ValueError as error:
            raise InvalidArguments(f"{error}.") from None
        if cron.shortest_gap < SHORTEST_GAP:
            raise InvalidArguments(f"cron: runs must be at least {SHORTEST_GAP // 60} minutes apart.")

    def render(self, arguments: Json) -> str:
        return f"{Cron.read(arguments['cron'], arguments['timezone']).in_words}, until it is cancelled"
