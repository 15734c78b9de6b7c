import json
import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import pytest

from tests.harness.processes import until
from workers.registry import load_tools
from workers.tools.tool import Context

pytestmark = pytest.mark.slow


def answers(address):
    try:
        psycopg.connect(address).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.fixture(scope="module")
def cluster():
    """The address, less a user, of a new cluster that listens only on a socket."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(initdb).resolve().parent
    with TemporaryDirectory() as folder:  # pytest's own are closed to other users
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        create = [
            programs / "initdb",
            "-D",
            "data",
            "-U",
            "admin",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run(create, check=True, **options)
        serve = [programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-p", "5432", "-F"]
        with subprocess.Popen(serve, **options) as server:
            try:
                address = f"host={folder} port=5432 dbname=postgres"
                until(lambda: answers(f"{address} user=admin"))
                yield address
            finally:
                server.send_signal(signal.SIGINT)


@pytest.fixture
def call(cluster, example, monkeypatch):
    # One role that may write does both jobs, so that only the transaction guards a read.
    with psycopg.connect(f"{cluster} user=admin") as admin:
        admin.execute("""
            DROP TABLE IF EXISTS orders; DROP ROLE IF EXISTS app; CREATE ROLE app LOGIN;
            CREATE TABLE orders AS SELECT generate_series(1, 3) AS id; GRANT ALL ON orders TO app;
            CREATE OR REPLACE FUNCTION wipe() RETURNS void LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders; END'
        """)
    for name in ("POSTGRES_READ_URL", "POSTGRES_WRITE_URL"):
        monkeypatch.setenv(name, f"{cluster} user=app")
    tools = load_tools(example("postgresql"))
    return lambda tool, **arguments: tools[tool].run(arguments, Context("c1"))


def count(call):
    return json.loads(call("read_rows", query="SELECT count(*) FROM orders").text)["rows"][0][0]


def test_a_read_returns_a_bounded_number_of_rows(call):
    found = json.loads(call("read_rows", query="SELECT id, NULL AS note FROM orders WHERE id % 2 = 0;").text)
    assert found == {"columns": ["id", "note"], "rows": [["2", None]], "more": False}
    many = json.loads(call("read_rows", query="SELECT generate_series(1, 100000)").text)
    assert (len(many["rows"]), many["more"]) == (500, True)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "SELECT wipe()",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM orders; COMMIT",
        "SELECT set_config('transaction_read_only', 'off', true), wipe()",
        "DO 'BEGIN COMMIT; DELETE FROM orders; END'",
    ],
)
def test_a_read_cannot_write(call, query):
    assert call("read_rows", query=query).outcome == "failed"
    assert count(call) == "3"


def test_a_read_refuses_a_superuser(call, cluster, monkeypatch):
    monkeypatch.setenv("POSTGRES_READ_URL", f"{cluster} user=admin")
    assert "superuser" in call("read_rows", query="SELECT 1").text


def test_a_write_commits_exactly_one_statement(call):
    assert call("execute_statement", statement="DELETE FROM orders WHERE id = 1").text == "DELETE 1"
    assert call("execute_statement", statement="SELECT 1; DELETE FROM orders").outcome == "failed"
    assert count(call) == "2"


@pytest.mark.parametrize("password", ["Zq8%vLw9", "Zq8 vLw9"])
def test_a_faulty_address_does_not_reveal_its_password(example, monkeypatch, tmp_path, password):
    monkeypatch.setenv("POSTGRES_READ_URL", f"postgresql://app:{password}@/shop?host={tmp_path}")
    result = load_tools(example("postgresql"))["read_rows"].run({"query": "SELECT 1"}, Context("c1"))
    assert "vLw9" not in result.text
    assert result.outcome == "failed" and "POSTGRES_READ_URL" in result.text
