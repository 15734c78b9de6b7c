"""A waiting card is asked again if its tool's definition changes, so an upgrade must not change one."""

import shutil

import pytest
from pydantic import create_model

from nod.config.tools import CommandConfig, HttpConfig, McpConfig, ShellConfig
from nod.config.values import Header
from workers.tools.command import CommandTool
from workers.tools.http import HttpTool
from workers.tools.mcp.tool import source_of

# Each `implementation` is what release 0.1.0 stored for these settings.
RELEASED = [
    (
        "http",
        {"description": "d", "url": "http://127.0.0.1/a"},
        '{"method": "GET", "url": "http://127.0.0.1/a", "query": {}, "body": null, "headers": {}}',
    ),
    (
        "http",
        {
            "description": "d",
            "method": "post",
            "url": "http://127.0.0.1/{a}",
            "query": {"q": "é", "n": 1.5},
            "body": {"b": ["{a}", True]},
            "params": {"a": {"type": "string"}},
            "headers": {
                "X-Team": "ops",
                "X-Key": {"env": "KEY"},
                "Authorization": {"env": "KEY", "prefix": "Bearer"},
            },
            "timeout": "5s",
        },
        '{"method": "POST", "url": "http://127.0.0.1/{a}", "query": {"q": "\\u00e9", "n": 1.5},'
        ' "body": {"b": ["{a}", true]}, "headers": {"X-Team": "ops", "X-Key": {"env": "KEY",'
        ' "prefix": ""}, "Authorization": {"env": "KEY", "prefix": "Bearer"}}}',
    ),
    ("commands", {"description": "d", "argv": ["true"], "recheck": False}, '{"argv": [["true"]], "env": []}'),
    (
        "commands",
        {
            "description": "d",
            "argv": ["echo", ["-n", "{a}"]],
            "params": {"a": {"type": "string"}},
            "env": ["B", "A"],
            "timeout": "5s",
            "preview": ["cat", "{a}"],
            "preview_ignore": "^é",
        },
        '{"argv": [["echo"], ["-n", "{a}"]], "env": ["A", "B"], "preview": [["cat"], ["{a}"]],'
        ' "preview_ok": [0], "preview_ignore": ["^\\u00e9"], "recheck": true}',
    ),
    (
        "shell",
        {"enabled": True},
        '{"enabled":true,"network":false,"timeout":null,"memory_mb":2048,"file_mb":512,"tmp_mb":256,'
        '"processes":256}',
    ),
    (
        "shell",
        {"enabled": True, "network": True, "timeout": "1m", "memory_mb": 1024, "processes": 64},
        '{"enabled":true,"network":true,"timeout":60.0,"memory_mb":1024,"file_mb":512,"tmp_mb":256,'
        '"processes":64}',
    ),
]


def with_new_key(section):
    return create_model(section.__name__, __base__=section, retries=(int, 3))


@pytest.mark.parametrize(("kind", "settings", "implementation"), RELEASED)
def test_the_released_bytes_stay(load, monkeypatch, kind, settings, implementation):
    if kind == "shell" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    monkeypatch.setenv("KEY", "some-key-value")
    monkeypatch.delenv("REDIS_URL", raising=False)
    [tool] = load(**{kind: settings if kind == "shell" else {"t": settings}}).values()
    assert tool.definition.implementation == implementation


@pytest.mark.parametrize(("kind", "settings", "implementation"), RELEASED)
def test_a_new_key_counts_only_when_it_is_not_at_its_default(
    monkeypatch, tmp_path, kind, settings, implementation
):
    def implementation_with(**new):
        if kind == "shell":
            return with_new_key(ShellConfig)(**settings, **new).model_dump_json()
        if kind == "http":
            tool = HttpTool("t", with_new_key(HttpConfig)(**settings, **new), 1, 200)
        else:
            tool = CommandTool("t", with_new_key(CommandConfig)(**settings, **new), tmp_path, 1, 200)
        return tool.definition.implementation

    monkeypatch.setenv("KEY", "some-key-value")
    assert implementation_with() == implementation_with(retries=3) == implementation
    assert implementation_with(retries=0) != implementation


def test_a_new_key_of_a_header_changes_no_definition():
    later = create_model("Mcp", __base__=McpConfig, headers=(dict[str, with_new_key(Header)], ...))
    config = later(url="http://127.0.0.1/mcp", headers={"X-Key": {"env": "KEY"}})
    assert source_of(config) == {"url": config.url, "headers": {"X-Key": {"env": "KEY", "prefix": ""}}}
