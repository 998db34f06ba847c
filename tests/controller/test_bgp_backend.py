"""Pins as host routes. tests/lab/test_routers.py shows what FRR makes of them."""

from dataclasses import replace
from ipaddress import IPv4Network

import numpy as np
import pytest

from aidc.anchors import Anchors, with_anchors
from aidc.formats import load_topology
from aidc.job import Flow, Job
from aidc.topology import node_of
from aidc_controller.forwarding.compilation import compile_intents
from aidc_controller.southbound.bgp.backend import BgpBackend, limitations
from aidc_te import planning
from aidc_te.routing import Routes
from aidc_te.traffic import expand

SITES = """\
capacity: 1G
driver: bgp
sites:
  - &site {name: a, leaves: 2, hosts_per_leaf: 1, spines: 2, gateways: 2}
  - {<<: *site, name: b}
long_links: [{between: [a, b], links: 2}]
"""
NUMBERED = """\
nodes:
  - {name: h0, role: host}
  - {name: h1, role: host}
  - {name: l0, role: leaf, driver: bgp}
  - {name: l1, role: leaf, driver: bgp}
  - {name: s0, role: spine, driver: none, loopback: 10.9.0.1}
  - {name: s1, role: spine, driver: none, loopback: 10.9.0.2}
links:
  - {a: "h0:eth0", b: "l0:1", capacity: 1G, a_address: 172.16.0.1/31}
  - {a: "h1:eth0", b: "l1:1", capacity: 1G, a_address: 172.16.1.1/31}
  - {a: "l0:2", b: "s0:1", capacity: 1G, a_address: 10.0.0.0/31, b_address: 10.0.0.1/31}
  - {a: "l0:3", b: "s1:1", capacity: 1G, a_address: 10.0.0.2/31, b_address: 10.0.0.3/31}
  - {a: "l1:2", b: "s0:2", capacity: 1G}
  - {a: "l1:3", b: "s1:2", capacity: 1G}
"""
ANCHORS = IPv4Network("10.8.0.0/16")


def pinned(topology):
    """A flow each way between the first NIC and the last: their paths, Intents and host routes."""
    ends = topology.nics[0], topology.nics[-1]
    job = Job("both-ways", flows=(Flow(*ends, 10**9), Flow(*ends[::-1], 10**9)))
    plan = planning.plan(topology, [expand(topology, job)])
    intents = compile_intents(topology, plan)
    routes = {n: [e.value for e in BgpBackend().lower(i).values()] for n, i in intents.items()}
    return [flow.path for flow in plan.flows], intents, {n: r for n, r in routes.items() if r}


def kinds(topology):
    return [(each.kind, each.subject) for each in limitations(topology)]


def test_a_pin_names_the_anchor_of_its_port_at_the_destinations_leaf(write):
    topology = with_anchors(load_topology(write(SITES)), ANCHORS)
    anchors, (paths, _, routes) = Anchors(topology), pinned(topology)
    for path in paths:
        prefix = f"{topology.address[topology.peer(path[-1])]}/32"
        own = [route for each in routes.values() for route in each if route.prefix == prefix]
        # Only the last spine and the last leaf have no choice.
        assert {route.port for route in own} == set(path[1:-2])
        for route in own:
            assert route.next_hop == anchors.of(node_of(path[-1]))[anchors.number[route.port]]
            assert route.is_anchored
    assert kinds(topology) == []


@pytest.mark.parametrize(
    "shape",
    [
        "spines: 3, leaf_uplinks: {links: 2}",
        "pods: 2, spines: 2, cores: 4, planes: 2, spine_uplinks: {links: 2}",
        "rails: 2, spines: 2, gateways: 2, otns: 2",
        "gateways: 3",
    ],
)
def test_no_two_next_hops_to_a_leaf_share_an_anchor(write, shape):
    topology = load_topology(write(SITES.replace("spines: 2, gateways: 2", shape)))
    routes, number = Routes(topology), Anchors(topology).number
    for switch in range(len(topology.switches)):
        arcs, taken, _ = routes.shortest.distinct_choices(switch, np.arange(len(topology.nics)))
        for column in taken.T:
            numbers = [number[routes.graph.ports[arc]] for arc in arcs[column]]
            assert len(numbers) == len(set(numbers))


def test_without_anchors_a_pin_names_the_neighbour(write):
    topology = load_topology(write(NUMBERED))
    _, _, routes = pinned(topology)
    neighbour = {"l0:2": "10.0.0.1", "l0:3": "10.0.0.3", "l1:2": "10.9.0.1", "l1:3": "10.9.0.2"}
    assert routes.keys() == {"l0", "l1"}
    for [route] in routes.values():
        assert (route.next_hop, route.is_anchored) == (neighbour[route.port], False)
    assert kinds(topology) == [("no_anchors", "l0")]


def test_without_anchors_a_loopback_cannot_choose_among_parallel_links(write):
    topology = load_topology(write(SITES))
    switches = {s.name: replace(s, loopback=f"10.9.0.{n}") for n, s in enumerate(topology.switches)}
    topology = replace(topology, nodes=tuple(switches.get(n.name, n) for n in topology.nodes))
    ports = {route.port for each in pinned(topology)[2].values() for route in each}
    assert ports
    assert ports.isdisjoint(topology.long_ports)
    assert kinds(topology) == [("no_anchors", "a-l0"), ("pins_refused", "a-gw0:3")]


def test_a_pin_that_is_not_more_specific_is_refused(write):
    topology = with_anchors(load_topology(write(NUMBERED.replace("1.1/31", "1.1/32"))), ANCHORS)
    assert pinned(topology)[2].keys() == {"l1"}
    assert kinds(topology) == [("pins_refused", "h1:eth0")]


def test_a_pin_that_is_no_next_hop_of_the_underlay_is_refused(write):
    topology = with_anchors(load_topology(write(NUMBERED)), ANCHORS)
    intent = pinned(topology)[1]["l0"]
    [pin] = intent.pins
    astray = pin._replace(underlay=pin.underlay._replace(is_next_hop=False))
    assert BgpBackend().lower(intent._replace(pins=(astray,))) == {}
