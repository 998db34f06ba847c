"""The lab on FRR, and what real routers make of aidc's pins. Times are in benchmarks/bgp_lab.py."""

import pytest

from aidc.errors import InputError
from aidc.formats import load_topology
from aidc.topology import Driver
from aidc_lab.experiments.bgp import adoption, steering
from aidc_lab.experiments.bgp.traffic import SOURCE_PORTS
from aidc_lab.experiments.result import INPUTS
from aidc_lab.routed import as_routed

GIVEN = """\
nodes:
  - {name: h0, role: host}
  - {name: l0, role: leaf, asn: 4200000001, management: 192.0.2.1}
  - {name: s0, role: spine, driver: none, management: 127.0.0.1, bgp_port: 1179}
links:
  - {a: "h0:eth0", b: "l0:1", capacity: 1G}
  - {a: "l0:2", b: "s0:1", capacity: 1G}
"""


def test_the_lab_adds_only_what_the_topology_lacks(write):
    leaf, spine = as_routed(load_topology(write(GIVEN))).switches
    assert (leaf.driver, leaf.asn, leaf.management) == (Driver.BGP, 4200000001, "192.0.2.1")
    assert (spine.driver, spine.asn, spine.management) == (Driver.NONE, 4200000002, "198.18.1.2")
    assert (leaf.anchor, spine.anchor, spine.bgp_port) == ("198.19.0.1/24", None, None)


def test_frr_is_no_openflow_switch(write):
    with pytest.raises(InputError, match="s0 has driver: openflow"):
        as_routed(load_topology(write(GIVEN.replace("none", "openflow"))))


def check(steered):
    assert steered.on_path_by_ecmp < SOURCE_PORTS == steered.on_path
    assert steered.lost_packets == steered.leaked_pins == 0
    assert [cut.port for cut in steered.cuts] == list(steered.path[1:-1])
    for cut in steered.cuts:
        assert (cut.lost_afterwards, cut.has_loop) == (0, False)
        assert cut.on_path_when_mended == SOURCE_PORTS


@pytest.mark.lab
@pytest.mark.usefixtures("lab_home")
@pytest.mark.parametrize("fabric", ["two-tiers", "three-tiers"])
def test_pins_steer_every_source_port_and_outlive_any_cut(fabric):
    check(steering.run(fabric, load_topology(INPUTS / f"bgp-{fabric}.yaml")))


@pytest.mark.lab
@pytest.mark.usefixtures("lab_home")
def test_aidc_comes_and_goes_without_loss_or_trace():
    adopted, across_sites = adoption.run(outage_seconds=1)
    check(across_sites)
    watching = adopted.watching
    assert watching.route_changes == watching.changed_lines == watching.bgp_packets == 0
    assert watching.named_ports == (watching.lossy_port,)
    events = {event.event: event for event in adopted.events}
    assert {event.lost_packets for event in events.values()} == {0}
    assert events["kill -9 and restart"].route_changes == 0 < events["bypass"].route_changes
    assert adopted.changed_lines_after_bypass == adopted.changed_lines_after_removal == 0
