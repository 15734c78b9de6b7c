from nod.conversation.state import State
from nod.conversation.turns import Prompt
from nod.store import keys
from nod.store.blobs import save_prompt
from nod.store.connection import Store
from nod.store.retention import purge
from tests.harness.processes import RedisServer


def test_a_prompt_goes_with_its_last_conversation_unless_an_earlier_release_stored_it(tmp_path):
    server = RedisServer(tmp_path)
    try:
        store = Store(server.url)
        old = save_prompt(store, "older", Prompt(system="old"))
        server.client.delete(keys.prompt_users(old), keys.prompts_of("older"))
        for conversation in "ab":
            new = save_prompt(store, conversation, Prompt(system="new"))
            save_prompt(store, conversation, Prompt(system="old"))
        purge(store, "a", State())
        assert server.client.exists(keys.prompt(new))
        purge(store, "b", State())
        assert server.client.keys("nod:prompt*") == [keys.prompt(old)]
    finally:
        server.process.kill()
