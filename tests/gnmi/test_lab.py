"""FRR routers that have no driver, watched by gNMI, against what the lab really did."""

import json
import sys

import pytest

from aidc.telemetry_client import TelemetryClient
from aidc_lab import counters
from aidc_lab.experiments import watching
from aidc_lab.hosts import Hosts
from tests.support.serving import eventually

pytestmark = pytest.mark.lab

LAST_FIBRE, LAST_HOP = "otn0:3", "b-g0:1"

PYGNMI = """
import json, sys
from pygnmi.client import gNMIclient
with gNMIclient(tuple(sys.argv[1].split(":")), insecure=True) as client:
    leaf = "/interfaces/interface[name=swp3]/state/counters/out-pkts"
    wanted = {"subscription": [{"path": leaf}], "mode": "once", "encoding": "proto"}
    answers = {
        "models": [model["name"] for model in client.capabilities()["supported_models"]],
        "once": next(iter(client.subscribe2(wanted)))["update"]["update"],
    }
    for name, path in (("lldp", "/lldp"), ("routes", "/network-instances")):
        answers[name] = client.get(path=[path], encoding="json_ietf")["notification"][0]["update"]
print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def lab(lab_home):
    with watching.start_lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def hosts(lab):
    with Hosts(lab) as hosts:
        yield hosts


@pytest.fixture
def telemetry(lab):
    return TelemetryClient(lab.client)


def kinds_after(telemetry, number):
    return [(event.kind, event.subject) for event in telemetry.events(number)]


def latest(telemetry):
    return max((event.number for event in telemetry.events()), default=0)


def test_lldp_finds_every_cable_between_routers_and_nothing_is_wrong(aidc, lab, telemetry):
    trunks = {
        (k.a, k.b) for k in lab.topology.links if {k.a, k.b} <= lab.topology.port_number.keys()
    }
    eventually(lambda: len(telemetry.discover().cables) == len(trunks))
    assert all(cable.as_declared for cable in telemetry.discover().cables)
    said = aidc.text("status", "--server", lab.server)
    assert said.startswith("Nothing is wrong")
    assert "No switch has a driver; counters are read from 6." in said


def test_pygnmi_reads_what_the_kernel_holds(lab):
    def sent():
        (link,) = json.loads(lab.run("a-l0", ["ip", "-json", "-stats", "link", "show", "swp3"]))
        return link["stats64"]["tx"]["packets"]

    before = sent()
    found = json.loads(lab.run("a-l0", [sys.executable, "-c", PYGNMI, lab.gnmi.address("a-l0")]))
    assert "openconfig-interfaces" in found["models"]
    assert 0 < before <= found["once"][0]["val"] <= sent()
    neighbours = {u["val"] for u in found["lldp"] if u["path"].endswith("state/system-name")}
    assert neighbours == {"a-l0", "a-s0", "a-s1"}
    prefixes = {u["val"] for u in found["routes"] if u["path"].endswith("state/prefix")}
    assert prefixes == lab.routers.routes()["a-l0"].keys()


def test_a_link_that_silently_drops_is_named_and_its_range_holds_the_truth(lab, hosts, telemetry):
    """A busy machine widens the ranges, so the benchmark holds the time to its limit."""
    number, before = latest(telemetry), lab.counters()
    with watching.traffic(lab, hosts, 240):
        port = watching.busiest(lab, ("a-l0:3", "a-l0:4"))
        lab.gnmi.clear_counters("otn0")
        # The first sign of a loss may be one packet, which is too little for a quarantine.
        watching.drop_until(lab, port, "quarantine_refused", 200)
    dropped = counters.since(before, lab.counters())[port].injected_drops

    def link():
        return next(link for link in telemetry.loss(3600).links if link.port == port)

    eventually(lambda: dropped <= link().max_silent_packets)
    assert 0 < link().silent_packets <= dropped
    assert kinds_after(telemetry, number) == [("silent_loss", port), ("quarantine_refused", port)]
    assert lab.client.get_operations().drains == ()


def test_the_drops_of_full_queues_are_exact_even_on_the_last_hop(lab, hosts, telemetry):
    ports = LAST_FIBRE, LAST_HOP

    def overflow(port):
        before = lab.counters()
        lab.shape(port, rate=1e6, queue_bytes=4000)
        eventually(lambda: counters.since(before, lab.counters())[port].queue_drops > 50)
        lab.shape(port)

    # In turn, as a full fibre may drop all the packets of the one flow that takes the last hop.
    with watching.traffic(lab, hosts, 60):
        for port in ports:
            overflow(port)

    def reported():
        loss = telemetry.loss(3600)
        rows = [link for link in (*loss.links, *loss.edges) if link.port in ports]
        return {link.port: (link.congestion_packets, link.silent_packets) for link in rows}

    def really():
        return {port: (lab.counters()[port].queue_drops, 0) for port in ports}

    eventually(lambda: reported() == really(), 20)


def test_a_cut_under_traffic_is_one_event(lab, hosts, telemetry):
    number = latest(telemetry)
    with watching.traffic(lab, hosts, 60):
        port = watching.busiest(lab, ("a-g0:3", "a-g0:4"))
        lab.set_link(port, up=False)
        eventually(lambda: port in lab.client.get_fabric().down_ports)
        lab.set_link(port, up=True)
        eventually(lambda: not lab.client.get_fabric().down_ports)
    for _ in zip(range(6), telemetry.watch_loss(timeout=60), strict=False):
        pass
    assert kinds_after(telemetry, number) == [("link_down", port), ("link_up", port)]
