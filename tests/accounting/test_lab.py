"""Accounting on Open vSwitch in Mininet, against what the lab really did. One lab serves all."""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from aidc.formats import load_topology
from aidc.topology import Topology
from aidc_controller.southbound.openflow.pipeline import FIRST_VLAN
from aidc_lab import counters
from aidc_lab.capture import capture
from aidc_lab.experiments import accounting
from aidc_lab.experiments.accounting import FIBRE, LAST_FIBRE, UPLINK, Trial
from aidc_lab.hosts import Hosts
from aidc_lab.lab import Lab
from tests.support.serving import eventually

pytestmark = pytest.mark.lab

VLAN = b"\x81\x00"


@pytest.fixture(scope="module")
def lab(lab_home):
    with Lab.start(load_topology(accounting.TOPOLOGY), accounting.SETTINGS) as lab:
        yield lab


@pytest.fixture(scope="module")
def trial(lab):
    with Hosts(lab) as hosts:
        yield Trial(lab, hosts)


def told(trial, kind):
    return [event for event in trial.telemetry.events() if event.kind == kind]


def test_loss_is_exact_on_three_links_at_once_across_a_reroute(aidc, lab, trial):
    first, second = trial.paths()
    drops = {first[UPLINK]: 50, second[UPLINK + 1]: 700, first[LAST_FIBRE]: 10}
    case = trial.loss("three links", 3000, drops, reroutes=1)
    assert case.exact, case
    assert {link.port for link in case.links if link.reported_packets} == drops.keys()

    links = aidc.json("loss", "--no-wait", "--server", lab.server)["links"]
    really = {port: count.injected_drops for port, count in lab.counters().items()}
    assert {k["port"]: k["lost_packets"] for k in links if k["lost_packets"]} == {
        port: really[port] for port in drops
    }
    assert not trial.telemetry.accounting().quarantined, "healing is off"


def test_a_full_queue_is_congestion_and_not_silent_loss(lab, trial):
    port = trial.paths()[0][UPLINK + 1]
    before = next(link for link in trial.totals().links if link.port == port)
    lab.shape(port, rate=500_000, queue_bytes=4000)
    case = trial.loss("a full queue", 1000, {})
    lab.shape(port)
    after = next(link for link in trial.totals().links if link.port == port)
    assert case.exact, case
    assert after.congestion_packets - before.congestion_packets == case.missing_packets > 0


def test_the_colour_keeps_the_class_and_reaches_no_host(lab, trial):
    path = trial.paths()[0]
    with (
        capture(lab, path[:1]) as sent,
        capture(lab, path[1:2]) as inside,
        # At the switch's end, as a host's kernel would hide a tag.
        capture(lab, path[-1:]) as delivered,
    ):
        trial.send(300, pace=100)
    sent, inside, delivered = (
        [frame for _, frame in frames if len(frame) > 256] for frames in (sent, inside, delivered)
    )
    assert len(sent) == 150
    assert sorted(delivered) == sorted(sent)
    tags = {frame[12:16] for frame in inside if frame[:12] + frame[16:] in sent}
    priority = sent[0][15] >> 5
    assert priority
    assert tags
    assert tags <= {VLAN + (priority << 13 | FIRST_VLAN + c).to_bytes(2) for c in (0, 1)}


def test_a_colour_that_a_host_sends_goes_nowhere(lab, trial):
    path = trial.paths()[0]
    with capture(lab, path[:1]) as sent:
        trial.send(2)
    frame, before = sent[0][1], lab.counters()
    with lab.open_socket("a-h0", socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.bind((lab.layout.interface(path[0]), 0))
        raw.send(frame[:12] + VLAN + FIRST_VLAN.to_bytes(2) + frame[12:])
        raw.send(frame)
    eventually(lambda: counters.since(before, lab.counters())[path[-1]].sent_packets)
    assert counters.since(before, lab.counters())[path[UPLINK]].sent_packets == 1


def test_a_switch_that_loses_its_counters_makes_a_gap_and_no_loss(lab, trial):
    def lost_and_unknown():
        links = trial.totals().links
        return sum(k.lost_packets for k in links), sum(k.unknown_periods for k in links)

    lost, unknown = lost_and_unknown()
    lab.ofctl("otn0", "del-meters")
    assert trial.send(400).lost_packets == 0
    now_lost, now_unknown = lost_and_unknown()
    assert now_lost == lost
    assert now_unknown > unknown


def test_a_lossy_link_is_left_and_the_last_path_is_not(lab, trial):
    path = trial.paths()[0]
    trial.telemetry.set_healing(True)
    refusals = len(told(trial, "quarantine_refused"))
    for place in (FIBRE, LAST_FIBRE):
        lab.drop_every(path[place], 10)
    trial.send(1000)
    (event,) = eventually(lambda: told(trial, "quarantined"))
    assert (event.subject, event.jobs) == (path[FIBRE], ("copy",))
    (event,) = eventually(lambda: told(trial, "quarantine_refused")[refusals:])
    assert event.subject == path[LAST_FIBRE]
    lab.client.wait_drains()
    assert all(path[FIBRE] not in other for other in trial.paths())
    for place in (FIBRE, LAST_FIBRE):
        lab.drop_every(path[place], 0)


def test_a_flapping_link_is_quarantined_and_then_moves_nothing(trial):
    found = trial.flapping(flaps=5)
    assert found.flaps_until_quarantine
    assert found.reroutes_in_quarantine == 0


def test_agents_time_the_fibres(trial):
    """A busy machine adds delay, so the experiment holds the upper bound."""
    short, long, both = trial.delays(packets=200)
    assert 0.005 <= short.delay_seconds < both.delay_seconds
    assert 0.020 <= long.delay_seconds < both.delay_seconds


def test_links_that_pass_their_probes_come_back(trial):
    assert trial.restored() is not None
    assert eventually(lambda: told(trial, "restored"))


def test_a_cut_under_traffic_is_one_event(lab, trial):
    port, before = trial.paths()[1][FIBRE], trial.telemetry.events()[-1].number
    sent = lab.counters()[port].sent_packets
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(trial.send, 2000)
        eventually(lambda: lab.counters()[port].sent_packets > sent + 200)
        lab.set_link(port, up=False)
        assert sending.result().lost_packets
    trial.totals()
    lab.set_link(port, up=True)
    eventually(lambda: [event for event in told(trial, "link_up") if event.number > before])
    trial.totals()
    kinds = [event.kind for event in trial.telemetry.events() if event.number > before]
    # A busy machine does add delay.
    assert [kind for kind in kinds if kind != "added_delay"] == ["link_down", "link_up"]


def test_lldp_finds_the_cables_and_flags_two_that_are_crossed(lab, trial):
    found = trial.telemetry.discover()
    trunks = {k for k in lab.topology.links if {k.a, k.b} <= lab.topology.port_number.keys()}
    assert set(found.topology.links) == trunks
    assert not told(trial, "miscabled")

    crossed = {"otn0:1": "otn0:2", "otn0:2": "otn0:1"}
    links = (replace(link, b=crossed.get(link.b, link.b)) for link in lab.topology.links)
    lab.client.apply_topology(Topology(lab.topology.nodes, tuple(links)))
    eventually(
        lambda: {event.subject for event in told(trial, "miscabled")} == {"a-g0:3", "a-g0:4"}
    )
