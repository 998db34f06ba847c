import os
import random
import select
import socket
import ssl
import struct
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest

from aidc.client import Client
from aidc.credentials import Credentials
from aidc.errors import AidcError
from aidc.status import Reason, SwitchState
from aidc_controller.process.listening import place_of
from aidc_flowctl.agent.uplink import Uplink, list_agents
from tests.support.cases import NARROW, flows_job
from tests.support.guarded import Authority, client_of, configuration, token
from tests.support.serving import UNCABLED, eventually, refused

JOB = flows_job("copy", ("a-h0", "a-h3"))
HELLO = struct.pack("!BBHI", 4, 0, 8, 1)


def test_a_client_must_use_tls_and_trust_the_controller(guarded, ca):
    for trusted, hint in ((None, "--ca"), (ca.pem, "TLS")):
        client = client_of(guarded.address, "admin", trusted)
        with client, refused(Reason.UNREACHABLE, hint):
            client.list_jobs()


def test_mutual_tls_knows_users_by_their_certificates(serve_with, ca, tmp_path):
    content = configuration(fabric="model", tls=ca.server_tls(client_ca=ca.pem))
    content["users"] += [
        {"name": "by-name", "role": "viewer", "certificate": "ops"},
        {"name": "by-dns", "role": "viewer", "certificate": "ops.example.net"},
    ]
    address = serve_with(content).address

    def jobs(*files, token=None):
        with Client(address, credentials=Credentials(token, ca.pem, *files)) as client:
            return client.list_jobs()

    assert jobs(*ca.issue("ops")) == jobs(*ca.issue("other", "ops.example.net")) == []
    assert jobs(*ca.issue("nobody"), token=token("viewer")) == []
    with refused(Reason.UNAUTHENTICATED):
        jobs(*ca.issue("nobody"))
    with refused(Reason.UNAUTHENTICATED):
        jobs(*ca.issue("ops"), token="wrong")
    long_ago = {"not_after": datetime(2020, 1, 1, tzinfo=UTC)}
    for files in ((), Authority(tmp_path, "forger").issue("ops"), ca.issue("ops", **long_ago)):
        with refused(Reason.UNREACHABLE):
            jobs(*files, token=token("admin"))


def test_a_token_is_not_sent_beyond_loopback_in_the_clear():
    # A channel that is never called opens no connection.
    with pytest.raises(AidcError, match="in the clear"):
        Credentials(token("admin")).channel("192.0.2.1:50051", ())


def test_tokens_work_on_a_unix_socket_without_tls(serve_with, ca, tmp_path):
    content = configuration(fabric="model", tls=ca.server_tls())
    served = serve_with(content, "--listen", f"unix:{tmp_path}/api")
    with client_of(served.address, "viewer", ca.pem) as client:
        assert client.list_jobs() == []
    with refused(Reason.UNAUTHENTICATED):
        served.client.list_jobs()


def test_commands_take_credentials_from_flags_and_variables(aidc, guarded, write):
    common = ("--server", guarded.address, "--ca", guarded.ca)
    file = write(f"{token('viewer')}\r\n", "token")
    assert aidc.json("job", "list", *common, "--token-file", file) == {"jobs": []}
    variables = {"AIDC_SERVER": guarded.address, "AIDC_CA": str(guarded.ca)}
    assert "agents" in aidc.json(
        "agents", env=os.environ | variables | {"AIDC_TOKEN": token("viewer")}
    )
    assert "--token-file" in aidc.refusal("job", "list", *common)
    assert "no PEM certificate" in aidc.refusal("job", "list", *common, "--ca", file)


def garbage():
    draw = random.Random(7)
    yield from (b"GET / HTTP/1.1\r\n\r\n", bytes(64), HELLO + struct.pack("!BBHI", 4, 2, 3, 1))
    for _ in range(20):
        yield draw.randbytes(200)
    for kind in range(30):
        # Well framed, and numbered like the answer that the controller waits for.
        yield HELLO + struct.pack("!BBHI", 4, kind, 13, 2) + draw.randbytes(5) + bytes(8)


def is_hung_up_on(peer, data):
    with peer, suppress(ConnectionError, ssl.SSLError):
        peer.sendall(data)
        return any(not peer.recv(4096) for _ in range(100))
    return True


def test_an_agent_gets_its_policy_over_mutual_tls(serve_with, ca):
    content = configuration(fabric="model", tls=ca.server_tls(client_ca=ca.pem))
    content["users"].append({"name": "l0", "role": "agent", "certificate": "l0"})
    address = serve_with(content).address
    with Client(address, credentials=Credentials(token("admin"), ca.pem, *ca.issue("x"))) as admin:
        admin.apply_topology(NARROW)
        own = Client(address, credentials=Credentials(None, ca.pem, *ca.issue("l0")))
        with closing(Uplink(own, "a-l0")) as uplink:
            assert select.select([uplink], [], [], 60)[0]
            assert uplink.take().key
            assert [agent.switch for agent in list_agents(admin)] == ["a-l0"]


@pytest.mark.lab
def test_open_vswitch_over_ssl_and_garbage_beside_it(serve_with, ovs, ca, tmp_path):
    switch_ca = Authority(tmp_path, "switches")
    content = {"tls": ca.server_tls(switch_ca=switch_ca.pem), "openflow": "127.0.0.1:0"}
    served = serve_with(content, UNCABLED)
    certificate, key = switch_ca.issue("switch")

    def dial(*files):
        plain = socket.create_connection(place_of(served.openflow), timeout=20)
        if not files:
            return plain
        context = ssl.create_default_context(cafile=ca.pem)
        context.load_cert_chain(*files)
        return context.wrap_socket(plain, server_hostname="127.0.0.1")

    with Client(served.address, credentials=Credentials(ca=ca.pem)) as client:
        client.apply_topology(NARROW)
        ovs.run("ovs-vsctl", "set-ssl", key, certificate, ca.pem)
        ovs.build(NARROW, f"ssl:{served.openflow}")
        client.wait_installed()
        client.submit_job(JOB)
        client.wait_installed()
        assert ovs.walk("a-h0:eth0", "a-h3:eth0") == client.get_plan().flows[0].path
        tables = ovs.tables()

        # A client's certificate is no switch's: the controller does not even say hello.
        with dial(*ca.issue("client")) as peer, suppress(ssl.SSLError, ConnectionError):
            assert peer.recv(8) == b""
        for data in garbage():
            assert is_hung_up_on(dial(), data)
            assert is_hung_up_on(dial(certificate, key), data)

        assert {s.state for s in client.get_fabric().switches} == {SwitchState.INSTALLED}
        assert ovs.tables() == tables
    states = ("ovs-vsctl", "--columns=status", "list", "controller")
    status = eventually(lambda: "ACTIVE" in (text := ovs.run(*states)) and text)
    assert "sec_since_disconnect" not in status
