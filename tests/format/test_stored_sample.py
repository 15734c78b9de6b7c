import json

from nod.conversation.events import FORMAT_VERSION
from nod_demo.slack import Message
from tests.format import sample
from tests.harness.world import World


def test_approvals_that_wait_in_stored_data_can_be_given(tmp_path):
    stored = json.loads(sample.path(1).read_text())
    with World(tmp_path, sample.CONFIG) as world:
        threads = {ending: world.thread(*replies) for ending, replies in sample.CONVERSATIONS.items()}
        for command in stored["redis"]:
            world.redis.client.execute_command(*command)
        for message in stored["slack"]:
            world.slack.store(Message(**message))
        world.start()
        for ending, thread in threads.items():
            thread.root = world.slack.messages(thread.channel)[0]
            thread.tap()
            thread.sees(ending)
        world.settle()
        assert [entry["tool"] for entry in world.ledger()] == ["restart"] * len(threads)
        assert all(
            len(thread.cards) == 1 and "succeeded" in thread.card().shown for thread in threads.values()
        )
        assert world.redis.client.get("nod:format") == str(FORMAT_VERSION)
