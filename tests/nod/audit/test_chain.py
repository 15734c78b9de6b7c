import hashlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from nod.store.audit import extend_chain, verify
from nod.store.connection import Store
from nod.store.keys import AUDIT, AUDIT_CHAIN, AUDIT_LOCK
from tests.harness.processes import RedisServer, until


@pytest.fixture
def store(tmp_path):
    server = RedisServer(tmp_path)
    yield Store(server.url)
    server.process.kill()


def append(store, count):
    with store.redis.pipeline() as together:
        for number in range(count):
            together.xadd(AUDIT, {"r": f'{{"n": {number}}}'})
        return together.execute()


def rewrite(store, key, change):
    kept = change(dict(store.redis.xrange(key)))
    store.redis.delete(key)
    for id in sorted(kept):
        store.redis.xadd(key, kept[id], id)


def without(id):
    return lambda entries: {key: value for key, value in entries.items() if key != id}


def test_the_hash_is_as_documented(store):
    [id] = append(store, 1)
    extend_chain(store)
    assert verify(store).head == hashlib.sha256(bytes(32) + id + b'\n{"n": 0}').digest()


def test_many_extend_one_chain_even_without_the_lock(store):
    def work(_):
        for _ in range(10):
            append(store, 250)
            store.redis.delete(AUDIT_LOCK)
            extend_chain(store)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    until(lambda: extend_chain(store) or store.redis.xlen(AUDIT_CHAIN) == 10_000)
    report = verify(store)
    assert (report.intact, report.fault) == (10_000, "")


def test_a_process_that_died_with_the_lock_only_delays_the_chain(store):
    append(store, 3)
    store.redis.set(AUDIT_LOCK, 1, px=200)
    assert (verify(store).unchained, verify(store).fault) == (3, "")
    until(lambda: extend_chain(store) or verify(store).intact == 3)


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (lambda s: rewrite(s, AUDIT, lambda e: e | {b"3-0": {"r": "{}"}}), "3-0 .* was altered"),
        (lambda s: rewrite(s, AUDIT, lambda e: e | {b"3-1": {"r": "{}"}}), "3-1 .* was inserted"),
        (lambda s: rewrite(s, AUDIT, without(b"1-0")), "1-0 .* is missing"),
        (lambda s: s.redis.delete(AUDIT), "1-0 .* is missing"),
        (lambda s: s.redis.xdel(AUDIT, "5-0"), "5-0 .* is missing"),
        (lambda s: s.redis.xdel(AUDIT_CHAIN, "5-0"), "end of the chain is missing"),
        (lambda s: [s.redis.xdel(key, "1-0") for key in (AUDIT, AUDIT_CHAIN)], "2-0 .* start of the trail"),
        (lambda s: [s.redis.xdel(key, "3-0") for key in (AUDIT, AUDIT_CHAIN)], "4-0 .* just before it"),
        (lambda s: [s.redis.xdel(key, "5-0") for key in (AUDIT, AUDIT_CHAIN)], "end of the trail .* 5-0"),
    ],
)
def test_the_first_fault_is_named(store, tamper, fault):
    for number in range(1, 6):
        store.redis.xadd(AUDIT, {"r": f'{{"n": {number}}}'}, f"{number}-0")
    extend_chain(store)
    tamper(store)
    assert re.search(fault, verify(store).fault)
