"""Every kind of client, in a company's network."""

import os
import ssl
from contextlib import closing
from unittest.mock import patch
from urllib.request import ProxyHandler

import pytest

from bot.slack.api import DirectApi
from nod import network
from nod.config.schema import Config, ModelConfig
from nod.conversation.turns import Prompt, UserText
from nod.errors import SetupError
from nod_cli.clients.api import opener
from nod_demo.http_server import HttpServer
from nod_demo.model import ModelServer, Say
from nod_demo.prometheus import PrometheusServer
from nod_demo.slack import Slack
from tests.harness.network import Network
from tests.harness.world import World
from tests.workers.tools.mcp.test_refusals import Server
from workers.models.client import Model
from workers.models.errors import ModelError
from workers.registry import load_tools
from workers.tools.mcp.servers import McpServers
from workers.tools.tool import Context

ORBSTACK = "localhost,127.0.0.1,::1/128,fd07:b51a:cc66::/64,*.orb.local"


@pytest.fixture
def environment():
    others = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    with patch.dict(os.environ, others, clear=True):
        for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
            os.environ.pop(name, None)
        network._authorities.cache_clear()
        yield os.environ
    network._authorities.cache_clear()


@pytest.fixture
def company(environment, tmp_path):
    with Network(tmp_path) as company:
        yield company


def config(**tools):
    required = {"model": {"provider": "openai", "name": "m"}, "approvals": {"approvers": ["U012AB3CD"]}}
    return Config.model_validate(required | {"tools": tools})


def ask_model(address):
    with ModelServer(lambda request: Say("ok")) as server:
        model = Model(ModelConfig(provider="openai", name="m", base_url=address(server.base_url("openai"))))
        return model.complete(Prompt(system=""), [UserText("hello")]).text == "ok"


def ask_toolset(address):
    with PrometheusServer(list) as server:
        tool = load_tools(config(prometheus={"url": address(server.url)}))["prometheus_query"]
        return tool.run({"query": "1"}, Context("c")).outcome == "ok"


def ask_mcp(address):
    server = HttpServer(0, Server().answer)
    server.start()
    with closing(McpServers(config(mcp={"s": {"url": address(server.url + "/mcp")}}))) as servers:
        servers.start()
        found = "s__act" in servers.tools
    server.stop()
    return found


def ask_slack(address):
    with Slack() as slack:
        return DirectApi(slack.bot_token, address(slack.api_url)).respond("auth.test")["ok"]


CLIENTS = [ask_model, ask_toolset, ask_mcp, ask_slack]


@pytest.mark.parametrize("ask", CLIENTS)
def test_a_working_proxy_beside_values_that_other_programs_set(company, environment, ask):
    environment.update(
        HTTPS_PROXY=f"http://{company.proxy}", NO_PROXY=ORBSTACK, ALL_PROXY="socks://127.0.0.1:1/"
    )
    environment["SSL_CERT_FILE"] = str(company.authority)
    assert ask(company.secured) and company.proxied


@pytest.mark.parametrize("ask", CLIENTS)
def test_the_systems_store_is_trusted_and_loopback_needs_no_proxy(company, environment, monkeypatch, ask):
    monkeypatch.setattr(
        ssl.SSLContext, "set_default_verify_paths", lambda self: self.load_verify_locations(company.authority)
    )
    environment["HTTPS_PROXY"] = company.proxy  # which refuses loopback
    assert ask(lambda url: company.secured(url, "localhost"))


@pytest.mark.parametrize("ask", CLIENTS[:3])
def test_a_socks_proxy_alone(company, environment, ask):
    environment.update(ALL_PROXY=f"socks://{company.proxy}/", SSL_CERT_FILE=str(company.authority))
    assert ask(company.secured) and company.proxied


@pytest.mark.parametrize(
    ("variables", "host", "cause"),
    [
        ({}, "localhost", "is not trusted"),
        ({"SSL_CERT_FILE": "absent.pem"}, "localhost", "SSL_CERT_FILE cannot be used"),
        ({"HTTPS_PROXY": "PROXY"}, "other.test", "through the proxy .*403"),
        ({"HTTPS_PROXY": "ftp://ada:hunter2@PROXY"}, "other.test", "^HTTPS_PROXY is no proxy(?!.*hunter2)"),
    ],
)
def test_a_failure_names_its_cause(company, environment, variables, host, cause):
    environment.update({name: value.replace("PROXY", company.proxy) for name, value in variables.items()})
    with pytest.raises(ModelError, match=cause):
        ask_model(lambda url: company.secured(url, host))


@pytest.mark.parametrize(
    ("exceptions", "direct", "proxied"),
    [
        ("", "127.0.0.2", "a.test"),
        ("a.test", "b.A.test", "ba.test"),
        (" x, .A.TEST ;y", "a.test", "a.test.b"),
        ("*.a.test", "b.a.test", "b.test"),
        ("a.test:8443", "a.test:8443", "a.test"),
        ("https://a.test:443", "a.test", "a.test:1"),
        ("192.0.2.0/25", "192.0.2.3", "192.0.2.200"),
        ("2001:db8::/64", "[2001:db8::1]", "[2001:db8:1::1]"),
        ("[2001:db8::1]", "[2001:db8::1]", "192.0.2.3"),
        ("::1/128,[,a:b,<local>,/", "[::1]", "a.test"),
    ],
)
def test_no_proxy(environment, exceptions, direct, proxied):
    environment.update(https_proxy="proxy.test:3128", NO_PROXY=exceptions)
    assert network.proxy_for(f"https://{direct}") is None
    assert network.proxy_for(f"https://{proxied}") == "http://proxy.test:3128"
    environment["NO_PROXY"] += ",*"
    assert network.proxy_for(f"https://{proxied}") is None


def test_the_clients_commands_know_ranges_too(company, environment):
    environment.update(HTTP_PROXY=f"http://{company.proxy}", NO_PROXY="192.0.2.0/25")

    def is_proxied(host):
        handlers = opener.__wrapped__(f"http://{host}").handlers
        return any(isinstance(each, ProxyHandler) for each in handlers)

    assert [is_proxied(host) for host in ("192.0.2.3", "127.0.0.2", "192.0.2.200")] == [False, False, True]


def test_slack_takes_http_proxy_for_any_address_and_speaks_no_socks(environment):
    environment.update(HTTP_PROXY="proxy.test:3128")
    assert network.slack_settings("https://a.test/api/")["proxy"] == "http://proxy.test:3128"
    environment.update(HTTPS_PROXY="socks5://proxy.test")
    with pytest.raises(SetupError, match="HTTPS_PROXY"):
        network.slack_settings("https://a.test/api/")


@pytest.mark.slow
def test_an_installation_on_loopback_works_under_a_proxy_with_a_token_in_curly_quotes(company, tmp_path):
    with World(tmp_path, socket=True) as world:
        variables = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://{company.proxy}")
        world.start(**variables, NO_PROXY="::1/128", SLACK_BOT_TOKEN=f"\u201c{world.slack.bot_token}\u201d")
        world.ask(Say("hello there")).sees("hello there")
