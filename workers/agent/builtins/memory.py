"""A channel's memory: the notes that it keeps, and the search of its earlier requests."""

import re

from pydantic import Field

from nod.conversation.calls import Call
from nod.conversation.events import Event, Finished
from nod.conversation.values import Note
from nod.policy.rules import Traits
from nod.store import channel_items
from nod.store.connection import new_id
from workers.agent.builtins.builtin import Builtin
from workers.agent.run import Run, finished
from workers.agent.transcript import Transcripts
from workers.tools.tool import Result

LONGEST_NOTE, MAX_NOTES = 500, 20
MAX_FOUND, MAX_READ, MAX_BYTES = 10, 200, 5_000_000  # threads and their journals, for one search


class Remember(Builtin):
    """Keep a short note that every later request in this channel will read. For lasting facts, such as who
    owns a service."""

    tool_name = "remember"
    traits = Traits(allowed_by_name=True, for_subagents="never")
    text: str = Field(max_length=LONGEST_NOTE, pattern=r"\S")

    def perform(self, run: Run, call: Call) -> Event:
        asked = run.state.under_way.instruction
        channel, text = asked.place.channel, " ".join(self.text.split())
        guard = channel_items.none_added(run.conversation.store)
        notes = channel_items.notes(run.conversation.store, channel)
        if any(note.text == text for note in notes):
            return Finished(call=call.id, outcome="ok", text="This channel has that note already.")
        if len(notes) >= MAX_NOTES:
            full = f"Not kept: a channel has at most {MAX_NOTES} notes. People forget them with /nod memory."
            return Finished(call=call.id, outcome="failed", text=full)
        note = Note(id=new_id(), channel=channel, text=text, author=asked.person, at=run.now)
        return Finished(
            call=call.id, outcome="ok", text="Kept. /nod memory lists the notes.", keeps=note, guards=(guard,)
        )


def notes_to_read(run: Run) -> tuple[Note, ...] | None:
    """A request begins by reading the channel's notes, unless the history holds just these."""
    if run.state.request or run.state.parent:
        return None
    notes = tuple(channel_items.notes(run.conversation.store, run.state.inbox[0].place.channel)[-MAX_NOTES:])
    return None if {note.id for note in notes} == set(run.history.note_ids) else notes


class SearchHistory(Builtin):
    """Find this channel's other threads with Nod, newest first: who asked, what ran, who approved and how it
    ended, with times and links. It has only what the channel was shown."""

    tool_name = "search_history"
    query: str = Field(default="", max_length=200)
    """Words that must all be in the thread, in any letter case. Leave it out for every thread."""
    days: float = Field(default=30, gt=0, le=3650)
    """How far back to look."""
    offset: int = Field(default=0, ge=0, le=channel_items.INDEXED)
    """Where an earlier search said to go on."""

    def perform(self, run: Run, call: Call) -> Event:
        store, channel = run.conversation.store, run.state.under_way.instruction.place.channel
        ids = channel_items.conversations_in(
            store, channel, run.now - self.days * 86400, self.offset, MAX_READ + 1
        )
        words = re.findall(r"\w+", self.query.casefold())
        transcripts, found, read = Transcripts(store, channel), [], 0
        for id in ids[:MAX_READ]:
            read += 1
            if id != run.conversation.id and (text := transcripts.of(id, words)):
                found.append(text)
            if len(found) == MAX_FOUND or transcripts.bytes_read > MAX_BYTES:
                break
        rest = f"Older threads remain: go on with offset {self.offset + read}." if ids[read:] else "No more."
        if self.offset + read >= channel_items.INDEXED:
            rest = f"Only a channel's latest {channel_items.INDEXED:,} threads can be searched."
        text = "\n\n".join([*(found or ["Nothing found."]), f"[Searched {read} thread(s). {rest}]"])
        event = finished(run, call, Result("ok", text), read_only=True)
        return event.model_copy(update={"sources": tuple(sorted(transcripts.sources))})
