"""The rest of an output that was cut."""

import re
from collections.abc import Iterator

from pydantic import Field

from nod.conversation.calls import Call
from nod.conversation.events import Event, Finished
from nod.data import is_json, parse_json
from nod.policy.rules import Traits
from workers.agent.builtins.builtin import Builtin
from workers.agent.run import Run, whole_output
from workers.toolsets.log_entries import lines_of
from workers.toolsets.log_patterns import ROOM, patterns

AROUND_MATCH = 300
MIDDLE_CUT = "\n[Output cut: "


class ReadOutput(Builtin):
    """Page through or search an output that was cut."""

    tool_name = "read_output"
    traits = Traits(harmless=True, for_subagents="always")
    id: str
    offset: int = Field(default=0, ge=0)
    """The character to start from."""
    search: str = Field(default="", max_length=1000)
    """Show only the lines that hold this text, in any letter case."""
    patterns: bool = False
    """Group all the lines, or those found, into patterns with counts, worst first. Start with this for a log."""

    def perform(self, run: Run, call: Call) -> Event:
        source = run.state.calls.get(self.id)
        if not source or not source.result:
            return no_such_output(call, self.id)
        text, room = whole_output(run, source), run.agent.config.tools.output_limit - 100
        if self.patterns:
            return Finished(call=call.id, outcome="ok", text=as_patterns(text, self.search, min(room, ROOM)))
        page, end = "", min(self.offset + room, len(text))
        if self.search:
            end = len(text)
            for start, line in matches(text, self.search, self.offset):
                if page and len(page) + len(line) > room:
                    end = start
                    break
                page += line
        else:
            page = text[self.offset : end]
        rest = f"Go on with offset {end}." if end < len(text) else "This is the end."
        answer = f"{page or 'Nothing found.'}\n[{len(text)} characters in all. {rest}]"
        return Finished(call=call.id, outcome="ok", text=answer)


class ShareOutput(Builtin):
    """Put the whole of an output that was cut in the thread, as a file for people."""

    tool_name = "share_output"
    id: str

    def perform(self, run: Run, call: Call) -> Event:
        source = run.state.calls.get(self.id)
        if not (source and source.result and source.result.cut) or source.outer:  # a script keeps none
            return no_such_output(call, self.id)
        return Finished(
            call=call.id, outcome="ok", text="The file is on its way to the thread.", shares=self.id
        )


def as_patterns(text: str, wanted: str, room: int) -> str:
    lines = lines_of(parse_json(text) if is_json(text) else text)
    found = patterns((line if wanted.lower() in line.lower() else "" for line in lines), room)
    return found + (
        "\nThe middle of the output was not kept, and is not counted." if MIDDLE_CUT in text else ""
    )


def matches(text: str, wanted: str, offset: int) -> Iterator[tuple[int, str]]:
    pattern = re.compile(re.escape(wanted), re.IGNORECASE)
    while found := pattern.search(text, offset):
        before = text[max(found.start() - AROUND_MATCH, 0) : found.start()].rpartition("\n")[2]
        after = text[found.end() : found.end() + AROUND_MATCH].partition("\n")[0]
        yield found.start(), f"{found.start() - len(before)}: {before}{found[0]}{after}\n"
        offset = found.end() + len(after)


def no_such_output(call: Call, id: str) -> Finished:
    text = f"This conversation has no cut output with the id {id[:50]!r}."
    return Finished(call=call.id, outcome="failed", text=text, read_only=True)
