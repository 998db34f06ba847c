"""Real agents on Open vSwitch. Times and utilisation are in benchmarks/agent.py."""

import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from aidc.formats import load_topology
from aidc.job import Flow, Job
from aidc_flowctl import law, notification
from aidc_lab import Hosts, Lab, Transfer
from aidc_lab.capture import capture
from aidc_lab.experiments import flow_control
from aidc_lab.experiments.flow_control import LONG_PORT, SENDERS, UPLINK
from aidc_lab.experiments.result import INPUTS
from tests.support.serving import eventually

pytestmark = pytest.mark.lab

TOPOLOGY = load_topology(INPUTS / "flow-control-topology.yaml")
# Slow enough that a stall of a busy machine does not fill the queue.
SETTINGS = replace(flow_control.SETTINGS, nic_rate=1e6, agents=True)
LEAF = "a-l0"
SOL_PACKET, PACKET_QDISC_BYPASS = 263, 20


@pytest.fixture(scope="module")
def lab(lab_home):
    with Lab.start(TOPOLOGY, SETTINGS) as lab:
        yield lab


@pytest.fixture
def hosts(lab):
    with Hosts(lab) as hosts:
        yield hosts


def is_notification(frame):
    return frame[36:38] == notification.UDP_PORT.to_bytes(2)


def test_control_goes_on_with_the_controller_dead(lab, hosts):
    flow_control.announce(lab, queue_pairs_known=False)
    lab.agents.wait()
    lab.stop_controller()
    try:
        run = flow_control.measure(lab, hosts, "first hop", 2)
    finally:
        lab.start_controller()
    assert run.lost_packets == 0
    assert run.least_share > 0.15
    lab.agents.wait()
    assert lab.agents.counters()[LEAF]["notifications_accepted"] > 0


def test_bad_notifications_on_the_wire_are_counted_and_none_reaches_a_host(lab, hosts):
    def notifications():
        with capture(lab, [UPLINK]) as passed, capture(lab, [SENDERS[0].src]) as at_host:
            hosts.send(SENDERS, timeout=0.3)
        assert not any(is_notification(frame) for _, frame in at_host)
        return [frame for _, frame in passed if is_notification(frame)]

    real = eventually(notifications)[-1]
    forged, cut = real[:-1] + bytes([real[-1] ^ 1]), real[:-10]
    with lab.open_socket("a-g0", socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.setsockopt(SOL_PACKET, PACKET_QDISC_BYPASS, 1)  # the queue would drop part of a flood
        raw.bind((lab.layout.interface(TOPOLOGY.peer(UPLINK)), 0))
        for frame in [real] * 3 + [cut] * 5 + [forged] * 1000:
            raw.send(frame)
    eventually(lambda: lab.agents.counters()[LEAF].get("dropped_forged") == 1000, seconds=20)
    counters = lab.agents.counters()[LEAF]
    assert counters["dropped_malformed"] == 5
    assert counters.get("dropped_replayed", 0) + counters.get("dropped_stale", 0) >= 3


def test_ceilings_hold_and_end_with_the_agent(lab, hosts):
    """The receiver's link is declared slow but stays fast, so only the ceiling holds the flow."""
    narrow = (replace(k, capacity=100e9) if k.a == "b-h0:eth0" else k for k in TOPOLOGY.links)
    transfer = Transfer("a-h0:eth0", "b-h0:eth0", 60_000)
    lab.client.delete_job("incast", allow_missing=True)
    lab.client.apply_topology(replace(TOPOLOGY, links=tuple(narrow)))
    lab.client.submit_job(Job("copy", flows=(Flow(transfer.src, transfer.dst, 10**9),)))
    lab.agents.wait()
    [flow] = lab.client.get_plan().flows
    assert flow.ceiling_bps == pytest.approx(100e9)
    lab.agents.stop("a-g0", "b-g0")

    # Without ACKs the sender is paused. With them it gets CNPs, and may be a little ahead.
    patience = law.CNP_PATIENCE_PERIODS * lab.layout.period * lab.layout.rate(transfer.src)
    for reliable, ahead in ((False, 0), (True, patience)):
        [held] = hosts.send([replace(transfer, reliable=reliable)]).deliveries
        rate = (8 * lab.layout.wire_bytes(transfer.bytes) - ahead) / held.finish_seconds
        assert rate <= 1.1 * flow.ceiling_bps / lab.layout.scale

    # The first hop dies in mid-transfer. At its ceiling the transfer would take 17 s.
    with ThreadPoolExecutor() as pool:
        before = lab.counters()[LONG_PORT].sent_packets
        sending = pool.submit(hosts.send, [replace(transfer, bytes=500_000)], 12)
        eventually(lambda: lab.counters()[LONG_PORT].sent_packets > before + 5)
        lab.agents.stop(LEAF)
        [freed] = sending.result().deliveries
    assert freed.slowed_seconds is not None
    assert freed.finish_seconds is not None


@pytest.mark.usefixtures("lab_home")
def test_the_experiment_and_its_capture(tmp_path, monkeypatch):
    monkeypatch.setattr(flow_control, "SETTINGS", replace(SETTINGS, nic_rate=2e6, agents=False))
    result = flow_control.run(seconds=1, path=tmp_path / "run.pcap")
    none, end_to_end, by_cnp, by_pfc = result.runs
    assert none.lost_packets > 0
    assert none.slowed_seconds is None
    assert end_to_end.slowed_seconds > 2 * result.delay_seconds
    assert by_cnp.lost_packets == by_pfc.lost_packets == 0
    if not shutil.which("tshark"):
        pytest.skip("tshark is not installed")

    def shown(condition):
        command = ["tshark", "-r", result.pcap, "-Y", condition]
        return subprocess.run(command, capture_output=True, check=True).stdout.count(b"\n")

    assert shown("infiniband.bth.opcode == 0x81 && infiniband.bth.destqp == 0x100")
    assert shown("macc.opcode == 0x0101 && macc.cbfc.pause_time.c3 > 0")
    assert shown("udp.dstport == 61791 && udp.length == 64")
    assert not shown("_ws.malformed")
