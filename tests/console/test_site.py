"""The HTTP server's rules, without a browser."""

import asyncio
import json
import socket
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from aidc_cli.commands.serve import _http_addresses
from aidc_controller.access.gate import Gate
from aidc_controller.access.settings import Security
from aidc_controller.web.site import Site
from tests.support.guarded import (
    FABRIC,
    Authority,
    client_of,
    configuration,
    token,
    write_configuration,
)
from tests.support.serving import Served

GUARDED = ("/api/view", "/api/page", "/metrics")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guarded")
    ca = Authority(directory)
    content = configuration(state="state", fabric="model", http="127.0.0.1:0", tls=ca.server_tls())
    served = Served("--config", write_configuration(directory, content))
    try:
        with client_of(served.address, "admin", ca.pem) as admin:
            admin.apply_topology(FABRIC)
        served.ca, served.audit_log = ca.pem, directory / "state" / "audit.log"
        yield served
    finally:
        served.kill()


def ask(served, path, user=None, method="GET"):
    """The response and its text, or a stream's first line."""
    context = ssl.create_default_context(cafile=served.ca)
    with closing(HTTPSConnection(urlsplit(served.console).netloc, context=context)) as connection:
        headers = {"Authorization": f"Bearer {token(user)}"} if user else {}
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        if response.headers["Content-Type"] != "text/event-stream":
            return response, response.read().decode()
        return response, next(line for line in response if line.startswith(b"data:")).decode()


@pytest.mark.parametrize("path", GUARDED)
def test_only_viewers_and_admins_see_the_fabric(guarded, path):
    expected = {None: 401, "stranger": 401, "red": 403, "agent": 403, "viewer": 200, "admin": 200}
    assert {user: ask(guarded, path, user)[0].status for user in expected} == expected
    assert f"HTTP {path}" in guarded.audit_log.read_text()


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_nothing_can_be_changed(guarded, method):
    assert {ask(guarded, path, "admin", method)[0].status for path in ("/", *GUARDED)} == {405}


def test_the_pages_own_files_are_public_and_no_others(guarded):
    assert guarded.console.startswith("https://")
    response, _ = ask(guarded, "/")
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert ask(guarded, "/main.js")[0].headers.get_content_type() == "text/javascript"
    for path in ("/../site.py", "/%2e%2e/site.py", "/static/main.js", "/api/"):
        assert ask(guarded, path)[0].status == 404


def test_metrics_parse(guarded):
    families = text_string_to_metric_families(ask(guarded, "/metrics", "viewer")[1])
    assert "aidc_link_lost_packets" in {family.name for family in families}


@pytest.mark.parametrize(
    "query", ["job=", "src=a-l0:1", "link=a-l0", "node=%00", "group=x", "from=a-l0", "to=a-l0"]
)
def test_a_ref_to_nothing_gets_an_answer(guarded, query):
    parts = json.loads(ask(guarded, f"/api/view?{query}", "viewer")[1].removeprefix("data:"))
    assert parts["map"]["boxes"]
    assert parts["detail"] is None or parts["detail"]["kind"] == "not found"


@pytest.mark.parametrize("seconds", ["nan", "-1", "1e9", ""])
def test_a_bad_window_is_refused(guarded, seconds):
    assert ask(guarded, f"/api/view?seconds={seconds}", "viewer")[0].status == 400


async def test_without_users_it_answers_only_to_this_machines_names(tmp_path):
    def status(bound, host):
        with closing(HTTPConnection(bound)) as connection:
            connection.request("GET", "/metrics", headers={"Host": host})
            response = connection.getresponse()
            return response.status, response.read().decode()

    standby = SimpleNamespace(is_running=False)
    site = Site(Gate(Security(), tmp_path), standby, lambda: "another replica leads")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        addresses = [f"127.0.0.1:{taken.getsockname()[1]}", "127.0.0.1:0"]
        async with site.listening(addresses) as bound:
            assert bound != addresses[0]
            for host in (bound, "localhost:1", "[::1]:1"):
                assert await asyncio.to_thread(status, bound, host) == (
                    503,
                    "another replica leads",
                )
            for host in ("rebound.test", "localhost.rebound.test:80", "a:b:c"):
                assert (await asyncio.to_thread(status, bound, host))[0] in (400, 421)


def test_it_is_opened_no_wider_than_was_asked(aidc, tmp_path):
    assert _http_addresses(None, "unix:/run/aidc.sock") == _http_addresses("none", "[::1]:1") == []
    arguments = "--state", tmp_path, "--listen", "127.0.0.1:0", "--fabric", "model"
    assert "not a loopback address" in aidc.refusal("serve", *arguments, "--http", "0.0.0.0:0")
