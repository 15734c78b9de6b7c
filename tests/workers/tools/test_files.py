"""Which bytes are text, which are a file, and which are dropped."""

import tarfile
from base64 import b64decode

import pytest

from nod_demo.http_server import HttpServer, Response
from workers.tools.files import MAX_FILE_BYTES, plain_text
from workers.tools.tool import Context, Result

PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)
WIDE = PNG[:16] + (9000).to_bytes(4) + PNG[20:]


@pytest.fixture
def returned(load, tmp_path):
    tool = load("def get():\n    return open('data', 'rb').read()")["get"]

    def returned(data):
        (tmp_path / "data").write_bytes(data)
        return tool.run({}, Context("c"))

    return returned


@pytest.mark.parametrize(
    ("data", "name", "for_model"),
    [
        (PNG, "get.png", True),
        (WIDE, "get.png", False),
        (b"%PDF-1.4", "get.pdf", False),
        (b"\xff\x00", "get.bin", False),
    ],
)
def test_a_functions_bytes(returned, data, name, for_model):
    result = returned(data)
    [file] = result.files
    assert (file.name, file.for_model, b64decode(file.data)) == (name, for_model, data)
    assert name in result.text


def test_text_stays_text(returned):
    assert returned("né".encode()) == Result("ok", "né")


def test_what_is_not_kept(returned):
    large = returned(bytes(MAX_FILE_BYTES + 1))
    secret = returned(("key xoxb-" + "1234567890-" * 2 + "abcdefghijklmnopqrstuvwx").encode("utf-16"))
    assert not large.files and "at most 10 MB" in large.text
    assert not secret.files and "holds a secret" in secret.text


@pytest.mark.parametrize(
    ("kind", "body", "name"),
    [
        ("image/png", PNG, "get.png"),
        ("text/plain", PNG, "get.png"),
        ("application/x-tar", b"a\0b", "get.tar"),
        ("application/octet-stream", b"words", None),
    ],
)
def test_an_http_response(load, kind, body, name):
    server = HttpServer(0, lambda request: Response(200, kind, body))
    server.start()
    try:
        result = load(http={"get": {"description": "Get", "url": server.url}})["get"].run({}, Context("c"))
    finally:
        server.stop()
    assert [(file.name, b64decode(file.data)) for file in result.files] == ([(name, body)] if name else [])
    assert name or result.text == "words"


def test_a_log_with_holes_is_text_and_an_archive_of_logs_is_not(tmp_path):
    log = b"served an order\n" * 900
    assert plain_text(bytes(9000) + log + b"\0\0" + log) == 2 * log.decode()
    (tmp_path / "a.log").write_bytes(log)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "a.log")
    assert plain_text((tmp_path / "a.tar").read_bytes()) is None
