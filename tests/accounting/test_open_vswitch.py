"""One real switch's meters, on the dummy datapath."""

import re

import pytest

from aidc.telemetry_client import TelemetryClient
from aidc_controller.southbound.openflow.counting import meter
from aidc_flowctl.accounting.marking import COLOURS, Points, Tally
from tests.support.cases import NARROW, flows_job
from tests.support.serving import eventually

pytestmark = pytest.mark.lab

SRC = "a-h0:eth0"


def test_a_first_hop_counts_the_tags_bytes_by_output_failover_group_and_ecmp_group(serve, ovs):
    served = serve()
    ovs.build(NARROW, served.openflow)
    served.client.apply_topology(NARROW)
    served.client.submit_job(flows_job("pinned", (SRC, "a-h3")))
    served.client.wait_installed()
    eventually(lambda: TelemetryClient(served.client).accounting().counting)
    for dst in ("a-h1:eth0", "a-h3:eth0", "a-h4:eth0"):
        ovs.forward(NARROW.peer(SRC), SRC, dst, [50000])

    (received,) = re.findall(r"rx pkts=3, bytes=(\d+)", ovs.ofctl("dump-ports", "a-l0"))
    pattern = r"meter:(\d+) flow_count:\d+ packet_in_count:\d+ byte_in_count:(\d+)"
    counted = {int(m): int(n) for m, n in re.findall(pattern, ovs.ofctl("meter-stats", "a-l0"))}
    for tally in (Tally.ARRIVED, Tally.LEFT):
        slots = (Points(NARROW).slot(port, tally) for port in NARROW.ports["a-l0"])
        total = sum(counted[meter(slot, colour)] for slot in slots for colour in COLOURS)
        assert total == int(received) + 3 * 4


def test_a_link_that_went_down_before_a_restart_is_logged_as_it_comes_up(serve, ovs):
    served = serve()
    ovs.build(NARROW, served.openflow)
    served.client.apply_topology(NARROW)
    ovs.set_port("a-l0:4", up=False)
    eventually(lambda: "a-l0:4" in served.client.wait_installed().down_ports)
    served.kill()

    client = serve().client
    telemetry = TelemetryClient(client)
    eventually(lambda: telemetry.accounting().counting)
    ovs.set_port("a-l0:4", up=True)
    eventually(lambda: not client.wait_installed().down_ports)
    eventually(lambda: "link_up" in [event.kind for event in telemetry.events()])


def test_a_port_that_bfd_holds_down_is_down(serve, ovs):
    served = serve()
    ovs.build(NARROW, served.openflow)
    client = served.client
    client.apply_topology(NARROW)
    client.submit_job(flows_job("pinned", (SRC, "a-h3")))
    client.wait_installed()
    port = client.get_plan().flows[0].path[1]
    ovs.set_bfd(port, enable=True)
    eventually(lambda: client.wait_installed().down_ports == (port,))
    assert port not in client.get_plan().flows[0].path
    served.kill()

    client = serve().client
    assert client.wait_installed().down_ports == (port,), "and a new connection finds it so"
    ovs.set_bfd(port, enable=False)
    eventually(lambda: not client.wait_installed().down_ports)
