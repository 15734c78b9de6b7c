import gzip
import itertools
import json
import multiprocessing
import os
import re
import shutil
import signal
import sys

import pytest

from nod.audit.chain import BrokenArchive, time_of
from nod.store import archiving, keys
from nod.store.archiving import archive
from nod.store.audit import archive_of, entries, extend_chain, verify
from nod.store.connection import Store
from tests.format.stored import FOLDER
from tests.harness.processes import RedisServer


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(archiving, "FILE_BYTES", 24)  # three short records
    server = RedisServer(tmp_path)
    yield Store(server.url).impatient
    server.process.kill()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


def add(store, numbers):
    for number in numbers:
        store.redis.xadd(keys.AUDIT, {"r": f'{{"n": {number}}}'}, f"{number}-0")
    extend_chain(store)


def test_the_trail_reads_the_same_and_goes_on(store, folder):
    add(store, range(1, 9))
    store.redis.xadd(keys.AUDIT, {"r": b"\xff not text \n"}, "9-0")
    extend_chain(store)
    trail, head = list(entries(store)), verify(store).head
    assert archive(store, folder, time_of(b"8-0")).records == 7
    assert list(entries(store)) == trail
    for first, end in itertools.combinations(range(1, 11), 2):
        assert (
            list(entries(store, time_of(b"%d-0" % first), time_of(b"%d-0" % end)))
            == trail[first - 1 : end - 1]
        )
    archive(store, folder)
    assert (store.redis.xlen(keys.AUDIT), list(entries(store)), verify(store).fault) == (0, trail, "")
    add(store, [10])
    report = verify(store, head)
    assert (report.intact, report.fault, report.holds_kept_head) == (10, "", True)


def test_records_that_are_not_chained_yet_are_archived_too(store, folder):
    add(store, [1])
    store.redis.xadd(keys.AUDIT, {"r": "{}"})
    store.redis.set(keys.AUDIT_LOCK, 1, px=300)  # as a process that was killed leaves it
    assert (archive(store, folder).records, store.redis.xlen(keys.AUDIT)) == (2, 0)


def test_a_trail_that_the_release_began_stays_one_chain(store, folder):
    sample = json.loads((FOLDER / "ebf5831.json").read_text(encoding="utf-8"))
    for words in sample["redis"]:
        if words[1] == keys.AUDIT:
            store.command(*words)
    assert archive(store, folder).records > 50
    store.redis.xadd(keys.AUDIT, {"r": "{}"})
    extend_chain(store)
    report = verify(store, bytes.fromhex(sample["audit_head"]))
    assert (report.fault, report.holds_kept_head, report.unchained) == ("", True, 0)


def test_a_reader_misses_nothing_that_is_archived_meanwhile(store, folder, monkeypatch):
    monkeypatch.setattr("nod.store.audit.PAGE", 2)
    add(store, range(1, 9))
    trail, reader = list(entries(store)), entries(store)
    first = next(reader)
    archive(store, folder)
    assert [first, *reader] == trail


def archive_until_killed(url, folder, lines):
    counter = itertools.count(1)

    def trace(frame, *_):
        if not frame.f_code.co_filename.endswith("nod/files.py") and frame.f_code.co_name not in (
            *("archive", "write", "_take_up", "_record"),
        ):
            return None
        if next(counter) == lines:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    store = Store(url)
    sys.settrace(trace)
    archive(store, folder)


@pytest.mark.slow
def test_a_kill_at_any_line_loses_nothing(store, folder):
    for lines in itertools.count(1):
        store.redis.flushall()
        shutil.rmtree(folder, ignore_errors=True)
        add(store, range(1, 6))
        trail = list(entries(store))
        child = multiprocessing.get_context("fork").Process(
            target=archive_until_killed, args=(store.url, folder, lines)
        )
        child.start()
        child.join()
        assert (list(entries(store)), verify(store).fault) == (trail, ""), lines
        add(store, [6])
        assert archive(store, folder).records == verify(store).intact == 6
        assert (store.redis.xlen(keys.AUDIT), verify(store).fault) == (0, "")
        if child.exitcode != -signal.SIGKILL:
            break
    assert child.exitcode == 0 and lines > 50


def rewrite(path, change):
    path.write_bytes(gzip.compress(change(gzip.decompress(path.read_bytes()))))


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (lambda s, a: a.file(1).unlink(), "000001.* is missing"),
        (lambda s, a: a.file(2).unlink(), "000002.* is missing"),
        (lambda s, a: a.file(1).write_bytes(a.file(1).read_bytes()[:-9]), "000001.* damaged"),
        (lambda s, a: a.file(2).write_bytes(b""), "000002.* damaged"),
        (lambda s, a: rewrite(a.file(1), lambda text: text.replace(b": 2}", b": 0}")), "2-0 .* altered"),
        (lambda s, a: rewrite(a.file(2), lambda text: text.splitlines()[0]), "does not end at the head"),
        (lambda s, a: s.redis.delete(keys.AUDIT_ARCHIVE), "6-0 .* is missing"),
        (lambda s, a: s.redis.set(keys.AUDIT_ARCHIVE, "?"), "cannot be read"),
        (lambda s, a: s.redis.delete(keys.AUDIT, keys.AUDIT_CHAIN), "end of the chain is missing"),
        (
            lambda s, a: [s.redis.xdel(key, "7-0") for key in (keys.AUDIT, keys.AUDIT_CHAIN)],
            "8-0 .* before it",
        ),
        (lambda s, a: s.redis.xtrim(keys.AUDIT, 0, approximate=False), "7-0 .* is missing"),
    ],
)
def test_tampering_does_not_pass_for_archiving(store, folder, tamper, fault):
    add(store, range(1, 9))
    tamper(store, archive(store, folder, time_of(b"7-0")))
    assert re.search(fault, verify(store).fault)


def test_a_broken_chain_or_a_bad_disk_keeps_the_records_in_redis(store, folder, monkeypatch):
    add(store, range(1, 9))
    store.redis.xdel(keys.AUDIT, "5-0")
    with pytest.raises(BrokenArchive, match=r"5-0 .* is missing"):
        archive(store, folder)
    assert store.redis.xlen(keys.AUDIT) == 4
    write = archiving.files.write
    monkeypatch.setattr(archiving.files, "write", lambda path, _: write(path, list(entries(store))[:3]))
    with pytest.raises(BrokenArchive, match="does not hold the records that come next"):
        archive(store, folder, time_of(b"5-0"))
    assert store.redis.xlen(keys.AUDIT) == 4


def test_it_moves_only_with_all_its_files(store, folder, tmp_path):
    add(store, range(1, 9))
    archive(store, folder)
    with pytest.raises(BrokenArchive, match="is missing"):
        archive(store, tmp_path / "empty")
    archive(store, folder.rename(tmp_path / "moved"))
    assert (archive_of(store).folder.name, verify(store).intact) == ("moved", 8)


def test_the_folder_may_lie_in_one_that_cannot_be_listed(store, folder, monkeypatch):
    def guarded(path, *rest, real=os.open):  # a mode would not bind root
        if path == folder.parent:
            raise PermissionError
        return real(path, *rest)

    add(store, [1])
    monkeypatch.setattr(os, "open", guarded)
    assert archive(store, folder).records == 1


def test_it_makes_room_in_a_full_redis(store, folder):
    add(store, range(1, 9))
    store.redis.xadd(keys.AUDIT, {"r": "{}"})
    store.redis.config_set("maxmemory", 1)
    assert archive(store, folder).records == 8
    store.redis.config_set("maxmemory", 0)
    assert (verify(store).unchained, verify(store).fault) == (1, "")
