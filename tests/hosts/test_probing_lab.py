"""Real daemons probe real routers, whose ICMP limits are Linux's own."""

import os
import socket
import subprocess
from dataclasses import replace
from ipaddress import IPv4Address

import pytest

from aidc.formats import load_topology
from aidc.topology import Topology
from aidc_flowctl import frames
from aidc_flowctl.host import programs
from aidc_flowctl.host.calls import list_hosts
from aidc_flowctl.host.labels import source_port_of
from aidc_lab import Lab, Settings, Switches, counters
from aidc_lab.experiments.result import INPUTS
from tests.support.cases import flows_job
from tests.support.hosts import steered_by_hosts
from tests.support.serving import eventually

pytestmark = pytest.mark.lab

SRC, DST = "a-h0:eth0", "b-h0:eth0"


def two_sites():
    """Two choices on the way: a gateway, and one of its parallel long links, which are numbered."""
    topology = load_topology(INPUTS / "bgp-sites.yaml")
    first = IPv4Address("198.18.4.0")
    links = (
        replace(link, a_address=f"{first + 2 * n}/31", b_address=f"{first + 2 * n + 1}/31")
        if topology.is_long(link)
        else link
        for n, link in enumerate(topology.links)
    )
    return Topology(steered_by_hosts(topology).nodes, tuple(links))


@pytest.fixture(scope="module")
def lab(lab_home):
    with Lab.start(two_sites(), Settings(switches=Switches.FRR), shared=True) as lab:
        lab.host_daemons.start("a-h0")
        lab.client.submit_job(flows_job("one", (SRC, DST)))
        lab.client.wait_job("one", 120)
        yield lab


def connect(lab, wrapper, queue_pair):
    """Say what the wrapper says, and return the source port that the queue pair then has."""
    ends = [socket.inet_aton(lab.topology.address[nic]) for nic in (SRC, DST)]
    wrapper.sendall(programs.MESSAGE.pack(1, programs.Kind.ASK, *ends, queue_pair, 1, 0))
    *_, label = programs.MESSAGE.unpack(wrapper.recv(programs.MESSAGE.size))
    wrapper.sendall(programs.MESSAGE.pack(1, programs.Kind.OPENED, *ends, queue_pair, 1, label))
    return source_port_of(label, queue_pair, 1)


def ports_passed(lab, source_port, count=50):
    before = lab.counters()
    with (
        lab.open_socket("a-h0", socket.AF_INET, socket.SOCK_DGRAM) as sender,
        lab.open_socket("b-h0", socket.AF_INET, socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind(("", frames.ROCE_PORT))
        receiver.settimeout(30)
        eventually(lambda: is_bound(sender, source_port))
        for _ in range(count):
            sender.sendto(bytes(1000), (lab.topology.address[DST], frames.ROCE_PORT))
        for _ in range(count):
            receiver.recv(1000)
    sent = counters.since(before, lab.counters())
    return {port for port, each in sent.items() if each.sent_bytes > 1000 * count}


def is_bound(udp, port):
    """The daemon holds a port while it probes with it."""
    try:
        udp.bind(("", port))
    except OSError:
        return False
    return True


def test_a_host_resolves_the_labs_names_and_no_others(lab):
    assert lab.run("a-h0", ["hostname"]) == "a-h0\n"
    assert lab.run("a-h0", ["getent", "hosts", "b-h0"]).split()[0] == lab.topology.address[DST]
    assert lab.run("a-h0", ["grep", "^hosts", "/etc/nsswitch.conf"]) == "hosts: files\n"
    assert subprocess.run(lab.command("a-h0", ["getent", "hosts", "a-h9"])).returncode == 2


def test_packets_stay_in_order_whichever_cpu_sends_them(lab):
    cpus, count = sorted(os.sched_getaffinity(0)), 100
    with (
        lab.open_socket("a-h0", socket.AF_INET, socket.SOCK_DGRAM) as sender,
        lab.open_socket("b-h0", socket.AF_INET, socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind(("", 9))
        receiver.settimeout(30)
        for burst in range(100):
            os.sched_setaffinity(0, [cpus[burst % len(cpus)]])
            for number in range(count):
                sender.sendto(bytes([number]) * 100, (lab.topology.address[DST], 9))
            os.sched_setaffinity(0, cpus)
            assert [receiver.recv(100)[0] for _ in range(count)] == list(range(count))


def test_one_command_sends_the_job_along_its_plan(aidc, lab):
    before = lab.counters()
    sent = aidc.json("lab", "send", "one", "--length", "0.5s")
    moved = counters.since(before, lab.counters())
    assert (sent["flows"], sent["lost_packets"]) == (1, 0)
    carrying = {port for port, each in moved.items() if each.sent_bytes > 500_000}
    assert carrying == set(lab.client.get_plan().flows[0].path)
    assert "there is no job named 'two'" in aidc.refusal("lab", "send", "two")


def test_after_a_cut_new_connections_take_the_new_path_and_the_old_one_is_named(lab):
    def on_plan():
        return [each.on_plan for each in list_hosts(lab.client, "a-h0")[0].connections]

    with socket.socket(socket.AF_UNIX) as wrapper:
        wrapper.connect(str(lab.host_daemons.socket("a-h0")))
        old_port, old_path = connect(lab, wrapper, 17), lab.client.get_plan().flows[0].path
        assert ports_passed(lab, old_port) == set(old_path)
        eventually(lambda: on_plan() == [True])

        # With its long link drained, the plan moves and the routers go on as before.
        lab.client.drain(old_path[2])
        eventually(lambda: on_plan() == [False])
        eventually(lambda: "off_plan" in {t.kind for t in lab.client.get_status().troubles})

        lab.set_link(old_path[1], up=False)
        eventually(lambda: old_path[1] in lab.client.get_fabric().down_ports)
        lab.routers.wait_converged(lab.topology, [old_path[1]])
        lab.client.wait_job("one", 120)
        new_path = lab.client.get_plan().flows[0].path
        assert ports_passed(lab, connect(lab, wrapper, 18)) == set(new_path) != set(old_path)
    eventually(lambda: on_plan() == [])
