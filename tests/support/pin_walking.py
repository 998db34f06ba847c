"""Where packets go, by the pins and the default routes beneath them."""

import math
from collections import Counter
from functools import cache

import networkx as nx

from aidc.topology import Role, node_of
from aidc_te.pins import pins
from aidc_te.routing import Routes
from tests.support.plan_checks import demands, heaviest


def shortest_next_hops(topology):
    """A function from a switch and a NIC to the ports that BGP would spread over."""
    ends = [(node_of(link.a), node_of(link.b)) for link in topology.links if link.up]
    graph = nx.Graph(e for e in ends if all(topology.node[n].role is not Role.HOST for n in e))
    graph.add_nodes_from(switch.name for switch in topology.switches)

    @cache
    def next_hops(switch, dst):
        last = topology.peer(dst)
        hops = nx.shortest_path_length(graph, node_of(last))
        if not topology.link[dst].up or switch not in hops:
            return ()
        ports = (port for port in topology.ports[switch] if topology.link[port].up)
        nearer = (p for p in ports if hops.get(node_of(topology.peer(p))) == hops[switch] - 1)
        return tuple(nearer) if hops[switch] else (last,)

    return next_hops


class Tables:
    def __init__(self, topology, plan, undrained=None):
        self.topology, self.routes = undrained or topology, Routes(topology)
        self.pins = pins(topology, plan, undrained=undrained)
        self.own_routes = shortest_next_hops(self.topology)

    def next_hops(self, switch, src, dst, source_port):
        matching = [
            pin
            for pin in self.pins.get(switch, ())
            if pin.dst == dst and pin.src in (None, src) and pin.source_port in (None, source_port)
        ]
        assert len({pin.specificity for pin in matching}) == len(matching)
        if matching:
            return (max(matching, key=lambda pin: pin.specificity).out,)
        is_ours = self.topology.node[switch].abilities.routes
        return (self.routes.next_hops if is_ours else self.own_routes)(switch, dst)

    def shares(self, src, dst, source_port=None):
        """How much of a flow leaves by each port, if every switch spreads evenly."""
        found, walks = Counter(), [(src, 1.0)]
        while walks:
            port, share = walks.pop()
            found[port] += share
            if (arrival := self.topology.peer(port)) != dst:
                hops = self.next_hops(node_of(arrival), src, dst, source_port)
                walks += [(hop, share / len(hops)) for hop in hops]
        return found

    def loads(self, flows, rates):
        """By port, if every switch spreads evenly."""
        total = heaviest(
            (port, flow, rate * share)
            for flow, rate in zip(flows, rates, strict=True)
            for port, share in self.shares(flow.src, flow.dst, flow.source_port).items()
        )
        return {port: rate / self.topology.link[port].capacity for port, rate in total.items()}

    def paths(self, src, dst, source_port=None):
        """Every path that hashing might give a packet."""
        found, walks = set(), [(src,)]
        while walks:
            path = walks.pop()
            assert len(path) < 32
            if (arrival := self.topology.peer(path[-1])) == dst:
                found.add(path)
                continue
            hops = self.next_hops(node_of(arrival), src, dst, source_port)
            assert hops or len(path) == 1, f"a dead end after {path}"
            walks += [(*path, hop) for hop in hops]
        return found


def check_pins(topology, plan, undrained=None):
    """Pinned flows have exactly their path, by pins that every switch can hold."""
    tables = Tables(topology, plan, undrained)
    for switch, own in tables.pins.items():
        node = topology.node[switch]
        assert len(own) <= node.rule_budget
        assert all(pin.specificity < node.abilities.matching for pin in own)
        if not node.abilities.routes:
            assert all(pin.out in tables.own_routes(switch, pin.dst) for pin in own)
    for flow in plan.flows:
        taken = tables.paths(flow.src, flow.dst, flow.source_port)
        assert taken == {flow.current_path} if flow.pinned else taken
    return tables


def check_spread(topology, plan, undrained=None):
    """The plan's loads, rates and expected links are those of walked packets. Returns the loads."""
    tables, summary = check_pins(topology, plan, undrained), plan.summary
    shares = [tables.shares(flow.src, flow.dst, flow.source_port) for flow in plan.flows]
    load = tables.loads(plan.flows, demands(topology, plan.flows))
    assert math.isclose(summary.max_load, max(load.values(), default=0), rel_tol=1e-6)
    booked = tables.loads(plan.flows, [flow.rate_bps for flow in plan.flows])
    assert max(booked.values(), default=0) < 1 + 1e-6
    uncertain = {port for own in shares for port, share in own.items() if share < 1 - 1e-9}
    assert set(plan.expected_links) == uncertain
    for flow, own in zip(plan.flows, shares, strict=True):
        assert own.keys() >= set(flow.path)
        assert flow.pinned == (own.keys() == set(flow.path))
    return load
