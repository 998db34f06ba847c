"""Works out each part of one switch's Intent: its routes, its pins and its detours.

The routing itself is in `aidc_te`, on arrays of arcs (the two directions of each link). This module
turns that into ports and prefixes, and chooses what a switch does when a next hop fails.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from aidc.abilities import Abilities
from aidc.anchors import Anchors
from aidc.fields import Port
from aidc.topology import Role, Topology, node_of
from aidc_controller.forwarding.fences import NOBODY, Fences, Tenants
from aidc_controller.forwarding.intent import (
    Detour,
    DetourRoute,
    Fence,
    Intent,
    Interface,
    Pin,
    Route,
    Switch,
)
from aidc_controller.forwarding.prefixes import address_number, blocks, prefixes
from aidc_controller.forwarding.underlay import underlays
from aidc_te import pins as planned
from aidc_te.detours import NO_EXIT, Detours
from aidc_te.flows import Ints
from aidc_te.graph import Bools, Graph
from aidc_te.routing import Routes

DETOUR_DSCPS = (7, 9, 11, 13, 15, 17, 19)
"""The mark of each set of detour routes. No standard class has these, and by their top three bits
they fall below RoCE's priority 3. Those under 7 will not do: SONiC's usual map puts 3 and 4 in
lossless classes."""

_Arcs = tuple[int, ...]
_TOP = Role.OTN.tier


class Compiler:
    """Compiles Intents for one declared topology, and keeps the arrays that they all need.

    A method that takes `routes` works on the links that are in use, which may be fewer.
    """

    def __init__(
        self,
        topology: Topology,
        isolated: Tenants = NOBODY,
        abilities: Mapping[str, Abilities] | None = None,
    ) -> None:
        """`abilities` is by switch. One that is left out has those of its driver."""
        self.topology = topology
        self.abilities = {s.name: s.abilities for s in topology.switches} | dict(abilities or {})
        address = {nic: address_number(text) for nic, text in topology.address.items()}
        first_hops = [node_of(topology.peer(nic)) for nic in topology.nics]
        unable = {switch for switch, can in self.abilities.items() if not can.fences}
        hops = zip(topology.nics, first_hops, strict=True)
        self.fences = Fences(isolated, address, {nic for nic, hop in hops if hop in unable})
        self._blocks = blocks([address[nic] for nic in topology.nics], first_hops)
        self._block_nics = np.array([block.nic for block in self._blocks], np.int64)
        starts, ends = [b.start for b in self._blocks[1:]], [b.end for b in self._blocks[:-1]]
        self._gap_follows = np.not_equal(starts, ends)
        self._own_prefixes = defaultdict[str, list[str]](list)
        for block in self._blocks:
            self._own_prefixes[first_hops[block.nic]] += prefixes(block.start, block.end)

    def fixed_part(self, switch: str) -> Intent:
        """The part of a switch's Intent that no job, drain or failure changes."""
        topology, can = self.topology, self.abilities[switch]
        ports = {port: _interface(topology, port) for port in topology.ports[switch]}
        intent = Intent(Switch(topology.node[switch], ports, tuple(self._own_prefixes[switch])))
        if can.fences:
            nics = ((port, each.peer) for port, each in ports.items() if each.faces_nic)
            fences = (Fence(port, self.fences.barred_to(nic)) for port, nic in nics)
            intent = intent._replace(fences=tuple(fence for fence in fences if fence.prefixes))
        if can.failover:
            marks = DETOUR_DSCPS[: len(self._detours.views)]
            intent = intent._replace(detour_marks=marks, detour_routes=self._detour_routes(switch))
        return intent

    def default_routes(self, routes: Routes, switch: str) -> tuple[Route, ...]:
        """The routes that carry all traffic which no pin matches."""
        if not self.abilities[switch].routes:
            return ()
        graph, here = routes.graph, routes.graph.number[switch]
        arcs, taken = routes.choices(here, self._block_nics)
        at_risk = np.full(len(self._blocks), NO_EXIT)
        for first, last, hops in self._runs(arcs, taken) if self.abilities[switch].failover else ():
            if self._detours.fail_together(hops):
                at_risk[first : last + 1] = hops[0]
        exits = self._exits(here, at_risk, self._block_nics, graph)
        remote = (
            Route(self._prefixes(first, last), self._ports(hops), self._detour(*exits[:, first]))
            for first, last, hops in self._runs(arcs, taken, exits)
        )
        return *self._to_nics(switch, graph), *remote

    def pins(self, routes: Routes, switch: str, pins: Sequence[planned.Pin]) -> tuple[Pin, ...]:
        """The plan's pins, each with a way on for when its port is down."""
        if not self.abilities[switch].holds_pins:
            return ()
        address = self.topology.address

        def completed(pin: planned.Pin, alternates: tuple[Port, ...], last: Detour | None) -> Pin:
            src = address[pin.src] if pin.src else None
            return Pin(src, address[pin.dst], pin.source_port, pin.out, alternates, last)

        # A fixed order makes equal plans give equal Intents.
        pins = sorted(pins, key=lambda pin: (pin.dst, pin.src or "", pin.source_port or 0))
        if self.topology.has_own_addresses and not self.abilities[switch].routes:
            # An address that aidc has assigned may be someone else's in the operator's network.
            pins = [pin for pin in pins if pin.dst in self.topology.given_address]
        if pins and not self.abilities[switch].routes:
            pairs = zip(pins, underlays(routes, self._anchors, pins), strict=True)
            return tuple(completed(pin, (), None)._replace(underlay=own) for pin, own in pairs)
        if not pins or not self.abilities[switch].failover:
            return tuple(completed(pin, (), None) for pin in pins)

        graph, here = routes.graph, routes.graph.number[switch]
        outs = np.array([self._graph.arc[pin.out] for pin in pins])
        nics = np.array([self.topology.nic_index[pin.dst] for pin in pins])
        arcs, taken, columns = routes.distinct_choices(here, nics)
        usable = taken[:, columns] & ~self._lead_back(here, arcs, pins)
        # Many pins have the same port and the same default next hops, and so the same alternates.
        kinds = list(zip(outs.tolist(), (column.tobytes() for column in usable.T), strict=True))
        alternates, arc_at_risk = {}, {}
        for out, pattern in set(kinds):
            hops = self._equivalents(out, arcs, np.frombuffer(pattern, bool))
            alternates[out, pattern] = self._ports(tuple(hop for hop in hops if hop != out))
            arc_at_risk[out, pattern] = out if self._detours.fail_together(hops) else NO_EXIT
        exits = self._exits(here, np.array([arc_at_risk[kind] for kind in kinds]), nics, graph)
        rows = sorted(zip(kinds, *exits.tolist(), range(len(pins)), strict=True))
        return tuple(
            completed(pins[index], alternates[kind], self._detour(arc, view))
            for kind, arc, view, index in rows
        )

    @cached_property
    def _anchors(self) -> Anchors:
        return Anchors(self.topology)

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self.topology)

    @cached_property
    def _detours(self) -> Detours:
        return Detours(self._graph)

    @cached_property
    def _declared_routes(self) -> Routes:
        return Routes(self._graph)

    def _ports(self, arcs: _Arcs) -> tuple[Port, ...]:
        return tuple(map(self._graph.ports.__getitem__, arcs))

    def _prefixes(self, first_block: int, last_block: int) -> tuple[str, ...]:
        return prefixes(self._blocks[first_block].start, self._blocks[last_block].end)

    def _detour(self, arc: int, view: int) -> Detour | None:
        return None if arc == NO_EXIT else Detour(self._graph.ports[arc], DETOUR_DSCPS[view])

    def _exits(self, switch: int, at_risk: Ints, nics: Ints, graph: Graph) -> Ints:
        """For each NIC whose arc is at risk: the arc (row 0) and view (row 1) of its detour."""
        exits = np.full((2, len(nics)), NO_EXIT)
        if (chosen := at_risk != NO_EXIT).any():
            exits[:, chosen] = self._detours.exits(
                switch, at_risk[chosen], nics[chosen], graph.live
            )
        return exits

    def _lead_back(self, switch: int, arcs: Ints, pins: Sequence[planned.Pin]) -> Bools:
        """Which arcs (rows) go down towards each pin's source.

        A path that climbs higher than it must came up by one of those, though it is also a default
        next hop. A switch drops what it is told to send back by the port that it came in on.
        """
        index = self.topology.nic_index
        sources = np.array([index[pin.src] if pin.src else -1 for pin in pins])
        declared, taken, columns = self._declared_routes.distinct_choices(switch, sources)
        goes_down = self._graph.climb[arcs, None] < 0
        back: Bools = taken[np.searchsorted(declared, arcs)][:, columns] & goes_down
        return back & (sources >= 0)

    def _equivalents(self, out: int, arcs: Ints, is_default: Bools) -> _Arcs:
        """The arcs that may do a pinned arc's work: parallel ones, and next hops up or down.

        Across a tier, a default route could lead back to the planned path before the failure.
        """
        graph = self._graph
        is_alike = is_default & (graph.climb[arcs] == graph.climb[out]) & (graph.climb[out] != 0)
        return tuple(arcs[is_alike | (graph.head[arcs] == graph.head[out])].tolist())

    def _detour_routes(self, switch: str) -> tuple[DetourRoute, ...]:
        """A route that all the views share is given once, for every mark."""
        here, views = self._graph.number[switch], self._detours.views
        runs = [set(self._runs(*self._detours.choices(v, here, self._block_nics))) for v in views]
        shared = set.intersection(*runs)
        by_mark = {DETOUR_DSCPS[view]: runs[view] - shared for view in views} | {None: shared}
        remote = (
            DetourRoute(dscp, self._prefixes(first, last), self._ports(hops))
            for dscp, own in by_mark.items()
            for first, last, hops in sorted(own)
        )
        local = self._to_nics(switch, self._graph)
        return *remote, *(DetourRoute(None, route.prefixes, route.ports) for route in local)

    def _to_nics(self, switch: str, graph: Graph) -> Iterator[Route]:
        topology, arc = self.topology, self._graph.arc
        for port in topology.ports[switch] if self._own_prefixes[switch] else ():
            if (address := topology.address.get(topology.peer(port))) and graph.live[arc[port]]:
                yield Route((f"{address}/32",), (port,))

    def _runs(self, arcs: Ints, taken: Bools, *more: Ints) -> Iterator[tuple[int, int, _Arcs]]:
        """Join adjacent blocks that take the same arcs, and are equal in the rows of `more`.

        Each run is given as its first block, its last block and its arcs.
        """
        if not self._blocks:
            return
        is_last = self._gap_follows.copy()
        for rows in (taken, *more):
            is_last |= (rows[:, 1:] != rows[:, :-1]).any(axis=0)
        lasts = np.flatnonzero(np.append(is_last, True))
        runs, chosen = np.nonzero(taken[:, lasts].T)
        hops, ends = arcs[chosen].tolist(), np.bincount(runs, minlength=len(lasts)).cumsum()
        first = start = 0
        for last, end in zip(lasts.tolist(), ends.tolist(), strict=True):
            if start < end:
                yield first, last, tuple(hops[start:end])
            first, start = last + 1, end


def install_stage(tier: int, climb: int) -> int:
    """When to install the entries that send by a port, so that a path fills from its end.

    Paths go up, across and down. So the ports that lead down come first, from the bottom tier
    upwards. Then come those across, and last those that lead up, from the top tier downwards.
    """
    return tier if climb < 0 else _TOP + 1 if climb == 0 else 2 * (_TOP + 1) - tier


def _interface(topology: Topology, port: Port) -> Interface:
    link = topology.link[port]
    peer = link.other_end(port)
    here, there = topology.node[node_of(port)].role.tier, topology.node[node_of(peer)].role.tier
    climb = (there > here) - (there < here)
    number, faces_nic = topology.port_number[port], peer in topology.address
    return Interface(number, peer, climb, faces_nic, link.up, install_stage(here, climb))
