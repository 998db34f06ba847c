"""`aidc serve` as a process: restarts, crashes, addresses, sizes and bad peers."""

import os
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from aidc.status import JobState, Reason
from aidc.topology import Topology
from tests.support.cases import BACK, COPY, NARROW, SPLIT
from tests.support.serving import eventually, process_stat, refused

HELLO = struct.pack("!BBHI", 4, 0, 8, 1)


def connect(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), timeout=30)


def read_until(peer, wanted):
    """Whether these bytes come before the connection ends."""
    data = b""
    try:
        while wanted not in data and (more := peer.recv(4096)):
            data += more
    except ConnectionResetError:
        return False
    return wanted in data


def test_what_was_acknowledged_survives_kill_9_and_the_planners_do_not(serve, two_sites):
    first = serve()
    with refused(Reason.NO_TOPOLOGY, "aidc topology apply"):
        first.client.submit_job(COPY)
    first.client.apply_topology(two_sites)
    status = first.client.submit_job(COPY)
    assert status.state is JobState.ACCEPTED
    assert "to connect" in status.reason
    with refused(Reason.TIMED_OUT, "16 switches are behind"):
        first.client.wait_installed(0.01)
    plan, (planner,) = first.client.get_plan(), first.children()
    # A stopped planner cannot notice its closed pipe, like one that is deep in a solver.
    os.kill(planner, signal.SIGSTOP)
    first.kill()
    eventually(lambda: not process_stat(planner))

    second = serve()
    assert (second.client.list_jobs(), second.client.get_plan()) == ([status], plan)
    second.process.terminate()
    assert second.process.wait() == 0


def test_calls_and_echoes_are_answered_while_the_planner_works_or_dies(serve, two_sites):
    served = serve("--openflow", "127.0.0.1:0")
    client = served.client
    client.apply_topology(two_sites)
    client.submit_job(COPY)
    (planner,) = served.children()
    os.kill(planner, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool, connect(served.openflow) as switch:
        waiting = pool.submit(client.submit_job, BACK)
        switch.sendall(HELLO + struct.pack("!BBHI4s", 4, 2, 12, 7, b"ping"))
        assert read_until(switch, struct.pack("!BBHI4s", 4, 3, 12, 7, b"ping"))
        assert [job.name for job in client.list_jobs()] == ["copy"]
        assert not waiting.done()
        os.kill(planner, signal.SIGKILL)
        assert waiting.exception() is None or waiting.exception().reason is Reason.PLANNER_FAILED
    client.submit_job(BACK)
    assert {flow.job for flow in client.get_plan().flows} == {"copy", "back"}

    for garbage in (b"GET / HTTP/1.1\r\n\r\n" * 2000, HELLO + bytes(8), b"\x01" + HELLO[1:]):
        with connect(served.openflow) as peer:
            peer.sendall(garbage)
            assert not read_until(peer, b"never")
    assert len(client.list_jobs()) == 2


def test_controllers_share_a_machine_but_no_state_or_address(serve, aidc, tmp_path):
    first = serve()
    second = serve("--listen", f"unix:{tmp_path}/api", state=tmp_path / ("deep" * 30))
    second.client.apply_topology(NARROW)
    second.client.submit_job(SPLIT)
    assert first.client.list_jobs() == []

    for state, listen, words in (
        ("state", "127.0.0.1:0", "another controller is using it"),
        ("other", first.address, "Address already in use"),
        ("other", second.address, "another server is using it"),
        ("other", "50051", "HOST:PORT"),
    ):
        assert words in aidc.refusal("serve", "--state", tmp_path / state, "--listen", listen)


def test_messages_beyond_grpcs_default_limit_fit(client, two_sites):
    groups = tuple(f"{'duct' * 250}{number}" for number in range(100))
    large = Topology(
        two_sites.nodes, tuple(replace(k, risk_groups=groups) for k in two_sites.links)
    )
    client.apply_topology(large)
    assert client.get_topology() == large
