from nod.store import locks
from nod.store.connection import Store
from tests.harness.processes import RedisServer


def test_a_script_that_redis_forgets_just_after_loading_it_is_loaded_again(tmp_path, monkeypatch):
    """So it is when Redis restarts or fails over at that moment."""
    server = RedisServer(tmp_path)
    try:
        store, loads = Store(server.url), []

        def load(script):
            loads.append(server.client.script_load(script))
            if len(loads) == 1:
                server.client.script_flush()
            return loads[-1]

        monkeypatch.setattr(store.redis, "script_load", load)
        assert locks.waiters(store) == locks.waiters(Store(server.url)) and len(loads) == 2
    finally:
        server.process.kill()
