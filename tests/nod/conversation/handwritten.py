"""A journal that a test writes by hand, event by event, to see what the fold makes of it."""

import itertools

from nod.conversation import events as e
from nod.conversation.fold import Fold
from nod.conversation.turns import Reply, ToolCall
from nod.conversation.values import Definition, Person, Place, Terms, ToolSpec

PLACE = Place(channel="C1", thread="1.0")


class Handwritten:
    def __init__(self):
        self.fold, self.ids = Fold(), map("id{}".format, itertools.count())
        self.state = self.fold.state

    def append(self, *events):
        self.fold.read(b'{"v":%d,"at":1,%s' % (e.FORMAT_VERSION, e.encode(event)[1:]) for event in events)

    def say(self, user):
        id, text = next(self.ids), f"<{user}>"
        self.append(
            e.Received(id=id, user=user, place=PLACE, text=text),
            e.Said(of=id, person=Person(id=user), text=text),
        )

    def call(self, tool):
        self.append(e.Replied(reply=Reply(stop="tools", calls=[ToolCall(id=next(self.ids), name=tool)])))
        return self.state.request.in_hand

    def question(self, call):
        return e.Asked(
            id=next(self.ids),
            call=call.id,
            definition=Definition(
                spec=ToolSpec(name=call.name, description="", parameters={}), implementation=""
            ),
            arguments=call.arguments,
            requesters=self.state.request.requesters(call),
            terms=Terms(approvers=("ana",)),
        )

    def verified_tap(self, user, verified, **tap):
        self.append(e.Tapped(id="t", user=user, place=PLACE, **tap), verified(of="t", person=Person(id=user)))
