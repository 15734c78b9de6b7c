import csv
import io
import json
import subprocess
import sys

from nod.store import keys
from nod.store.audit import extend_chain

DAY = 86_400_000
HOSTILE = " =1+1\x1b[2J\u202e\x9b\r\n@x"


def record(store, id="*", **fields):
    store.redis.xadd(keys.AUDIT, {"r": json.dumps(fields)}, id)


def exported(nod, *options):
    return [json.loads(line) for line in nod("audit", "export", *options).stdout.splitlines()]


def test_export_filters_by_time_person_and_tool(nod, store):
    record(store, DAY, kind="request", person="U0CARL001")
    record(store, 2 * DAY, kind="vote", person="U0ANA0001", tool="restart")
    extend_chain(store)
    record(store, kind="start", person="U0CARL001", tool="restart", approved_by=["U0ANA0001"])

    def kinds(*options):
        return [row["kind"] for row in exported(nod, *options)]

    first, _, last = exported(nod)
    assert (first["time"], len(first["hash"]), last["hash"]) == ("1970-01-02T00:00:00.000Z", 64, None)
    assert kinds("--since", "1970-01-02T01:00+01:00", "--until", "1970-01-03") == ["request"]
    assert kinds("--since", "7d") == ["start"]
    assert kinds("--person", " <@u0ana0001|ana>") == kinds("--tool", "re*") == ["vote", "start"]
    assert "Copy member ID" in nod("audit", "export", "--person", "ana").stderr
    assert "is not a time" in nod("audit", "export", "--since", "soon").stderr


def test_text_acts_in_neither_a_spreadsheet_nor_a_terminal(nod, store):
    record(store, kind="request", text=HOSTILE)
    lines, table = nod("audit", "export").stdout, nod("audit", "export", "--format", "csv").stdout
    assert json.loads(lines)["text"] == HOSTILE
    [row] = csv.DictReader(io.StringIO(table))
    assert row["text"].startswith("' =1+1")
    assert (lines + table).replace("\n", "").isprintable()


def test_a_table_is_exact_in_an_ascii_locale(store, clean_env, tmp_path):
    record(store, kind="request", text="Zoë")
    env = clean_env | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    argv = [sys.executable, "-m", "nod_cli", "audit", "export", "--format", "csv"]
    assert "Zoë".encode() in subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True).stdout


def test_a_kept_head_outlives_growth_but_not_a_rewrite(nod, store):
    record(store, kind="freeze")
    extend_chain(store)
    head = nod("audit", "verify").stdout.split()[-1]
    record(store, kind="unfreeze")
    extend_chain(store)
    record(store, kind="freeze")
    grown = nod("audit", "verify", "--head", head)
    assert grown.returncode == 0 and "1 newer record(s) are not chained yet" in grown.stdout

    store.redis.delete(keys.AUDIT)
    assert nod("audit", "verify").returncode == 1
    store.redis.delete(keys.AUDIT_CHAIN)
    assert nod("audit", "verify", "--head", head).returncode == 1


def test_an_archive_is_read_like_redis_and_a_missing_file_is_an_error(nod, store, tmp_path):
    record(store, DAY, kind="freeze")
    record(store, kind="unfreeze")
    assert "--to FOLDER" in nod("audit", "archive").stderr
    assert "Archived 1 record" in nod("audit", "archive", "--to", "old", "--until", "7d").stdout
    trail = exported(nod)
    assert "Archived 1 record" in nod("audit", "archive").stdout
    assert exported(nod) == trail and [row["kind"] for row in trail] == ["freeze", "unfreeze"]
    assert nod("audit", "verify", "--head", trail[0]["hash"]).returncode == 0

    (tmp_path / "old/audit-000001.jsonl.gz").unlink()
    for command in ("verify", "export", "archive"):
        done = nod("audit", command)
        assert done.returncode and "audit-000001.jsonl.gz is missing" in done.stdout + done.stderr


def test_the_folder_is_remembered_even_if_no_record_was_old_enough(nod, store, tmp_path):
    record(store, kind="freeze")
    for folder in ("first", "second"):
        assert "Archived 0 record" in nod("audit", "archive", "--to", folder, "--until", "7d").stdout
    assert nod("audit", "verify").returncode == 0
    assert "Archived 1 record" in nod("audit", "archive").stdout
    assert (tmp_path / "second/audit-000001.jsonl.gz").exists()


def test_a_threads_export_says_when_a_purged_conversation_may_be_missing(nod, store):
    record(store, kind="request", conversation="lost", channel="C0OPS0001")
    record(store, kind="request", conversation="placed", channel="C0DEV0001")
    record(store, kind="purge", conversation="placed", thread="https://slack.com/archives/C0DEV0001/p1")
    ops, dev = (
        nod("audit", "export", "--thread", f"https://slack.com/archives/{channel}/p1700000000000001")
        for channel in ("C0OPS0001", "C0DEV0001")
    )
    assert "may be incomplete" in ops.stderr and not (ops.stdout or dev.stderr)
