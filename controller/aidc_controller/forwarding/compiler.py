"""Works out each part of one switch's Intent: its routes, its pins and its detours.

The routing itself is in `aidc_te`, on arrays of arcs (the two directions of each link). This module
turns that into ports and prefixes, and chooses what a switch does when a next hop fails.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import compress, filterfalse

import numpy as np

from aidc.abilities import Abilities
from aidc.addressing import assign_port_numbers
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
from aidc_controller.forwarding.ranges import Ranges, Run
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
        self._own_prefixes = defaultdict[str, list[str]](list)
        for block in self._blocks:
            self._own_prefixes[first_hops[block.nic]] += prefixes(block.start, block.end)
        self._nic_routes: dict[str, tuple[Ints, list[Route]]] = {}
        self._remote: dict[str, tuple[list[int], dict[Run, Route]]] = {}
        """By switch, its arcs and its last routes without detours. A failure changes few."""
        self._last_resorts: dict[object, tuple[list[Run], Ints]] = {}
        """What `_split_by_detour` gave for each set of twins, under the `_live` routes."""
        self._live: tuple[Routes, Ranges] | None = None

    def fixed_part(self, switch: str) -> Intent:
        """The part of a switch's Intent that no job, drain or failure changes."""
        topology, can = self.topology, self.abilities[switch]
        ports = dict(zip(topology.ports[switch], self._interfaces(switch), strict=True))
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
        if not self._live or self._live[0] is not routes:
            detours = [self._detours.destinations] if self._any_fails_over else []
            twin_of, self._last_resorts = routes.twins.__getitem__, {}
            self._live = routes, Ranges(graph, self._blocks, twin_of, routes.destinations, *detours)
        ranges, local = self._live[1], self._to_nics(switch, graph)
        arcs, runs = (
            ranges.arcs(here).tolist(),
            ranges.runs(here, routes.choices, routes.stub_choices),
        )
        arcs_then, known = self._remote.pop(switch, (None, {}))
        known = known if arcs_then == arcs else {}
        ports = {}
        for taken in {run.taken for run in filterfalse(known.__contains__, runs)}:
            hops = list(compress(arcs, taken))
            if self.abilities[switch].failover and self._detours.fail_together(hops):
                return *local, *self._with_detours(routes, here, ranges, runs)
            ports[taken] = self._ports(hops)
        remote = {r: known.get(r) or Route(ranges.prefixes(r), ports[r.taken]) for r in runs}
        self._remote[switch] = arcs, remote
        return *local, *remote.values()

    def _with_detours(
        self, routes: Routes, here: int, ranges: Ranges, runs: Sequence[Run]
    ) -> Iterator[Route]:
        """For a switch where one failure can take all next hops of some of the runs."""
        arcs, is_live = ranges.arcs(here), routes.graph.live[self._detour_ranges[0].arcs(here)]
        twins = routes.twins[here], self._detours.twins[here], is_live.tobytes()
        if twins not in self._last_resorts:
            self._last_resorts[twins] = self._split_by_detour(routes, here, ranges, runs)
        runs, (place, view) = self._last_resorts[twins]
        last = self._detours_of(np.array([np.append(arcs, NO_EXIT)[place], view]))
        trunks = self._ports(arcs.tolist())
        ports = (tuple(compress(trunks, run.taken)) for run in runs)
        return map(Route, map(ranges.prefixes, runs), ports, last)

    def _split_by_detour(
        self, routes: Routes, here: int, ranges: Ranges, runs: Sequence[Run]
    ) -> tuple[list[Run], Ints]:
        """Runs with one detour each, and their `_exits` with places among the switch's arcs."""
        arcs, pieces = ranges.arcs(here), ranges.pieces(here)
        hops = [arcs[np.frombuffer(run.taken, bool)].tolist() for run in runs]
        at_risk = np.array([h[0] if self._detours.fail_together(h) else NO_EXIT for h in hops])
        # A piece with no route belongs to no run. Its exit is never used.
        run = np.searchsorted([run.first for run in runs], pieces, "right") - 1
        exits = self._exits(here, at_risk[run], ranges.nics[pieces], routes.graph)
        split = ranges.joined(pieces, routes.choices(here, ranges.nics[pieces])[1], exits)
        exits = exits[:, np.searchsorted(pieces, [run.first for run in split])]
        exits[0] = np.where(exits[0] == NO_EXIT, NO_EXIT, np.searchsorted(arcs, exits[0]))
        return split, exits

    def pins(self, routes: Routes, switch: str, pins: Sequence[planned.Pin]) -> tuple[Pin, ...]:
        """The plan's pins, each with a way on for when its port is down."""
        if not self.abilities[switch].holds_pins:
            return ()
        address = self.topology.address

        def completed(pin: planned.Pin, alternates: tuple[Port, ...], last: Detour | None) -> Pin:
            src = address[pin.src] if pin.src else None
            return Pin(src, address[pin.dst], pin.source_port, pin.out, alternates, last)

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
        equivalent = self._equivalents(outs, arcs, usable)
        kinds = list(zip(outs.tolist(), map(bytes, equivalent), strict=True))
        alternates, arc_at_risk, all_arcs = {}, {}, arcs.tolist()
        for out, pattern in set(kinds):
            hops = list(compress(all_arcs, pattern))
            arc_at_risk[out, pattern] = out if self._detours.fail_together(hops) else NO_EXIT
            alternates[out, pattern] = self._ports([hop for hop in hops if hop != out])
        exits = self._exits(here, np.array([arc_at_risk[kind] for kind in kinds]), nics, graph)
        made = map(completed, pins, map(alternates.__getitem__, kinds), self._detours_of(exits))
        return tuple(sorted(made, key=Pin.order))

    @cached_property
    def _anchors(self) -> Anchors:
        return Anchors(self.topology)

    @cached_property
    def declared_routes(self) -> Routes:
        return Routes(self.topology)

    @cached_property
    def _graph(self) -> Graph:
        return self.declared_routes.graph

    @cached_property
    def steers_everywhere(self) -> bool:
        return all(can == Abilities() for can in set(self.abilities.values()))

    @cached_property
    def _any_fails_over(self) -> bool:
        return any(can.failover for can in self.abilities.values())

    @cached_property
    def _detours(self) -> Detours:
        return Detours(self.declared_routes)

    @cached_property
    def _detour_ranges(self) -> list[Ranges]:
        """For each view."""
        twin_of, classes = self._detours.twins.__getitem__, self._detours.destinations
        return [Ranges(self._graph, self._blocks, twin_of, classes) for _ in self._detours.views]

    def _interfaces(self, switch: str) -> Iterator[Interface]:
        graph, here = self._graph, self._graph.number[switch]
        arcs = graph.arcs_of(np.array([here]))
        stages = np.array([install_stage(int(graph.tier[here]), climb) for climb in (-1, 0, 1)])
        numbers = assign_port_numbers(self.topology.ports[switch]).values()
        climb, faces_nic = graph.climb[arcs], ~graph.inner[arcs]
        columns = graph.port_array[arcs ^ 1], climb, faces_nic, graph.live[arcs], stages[climb + 1]
        return map(Interface, numbers, *(column.tolist() for column in columns))

    def _ports(self, arcs: Iterable[int]) -> tuple[Port, ...]:
        return tuple(map(self._graph.ports.__getitem__, arcs))

    def _detours_of(self, exits: Ints) -> list[Detour | None]:
        ports = self._graph.ports
        return [
            None if arc == NO_EXIT else Detour(ports[arc], DETOUR_DSCPS[view])
            for arc, view in zip(*exits.tolist(), strict=True)
        ]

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
        declared, taken, columns = self.declared_routes.distinct_choices(switch, sources)
        goes_down = self._graph.climb[arcs, None] < 0
        back: Bools = taken[np.searchsorted(declared, arcs)][:, columns] & goes_down
        return back & (sources >= 0)

    def _equivalents(self, outs: Ints, arcs: Ints, is_default: Bools) -> Bools:
        """For each pin (rows), the arcs that may stand in: parallel ones, and next hops up or down.

        Across a tier, a default route could lead back to the planned path before the failure.
        """
        climb, head, out = self._graph.climb, self._graph.head, outs[:, None]
        is_alike = is_default.T & (climb[arcs] == climb[out]) & (climb[out] != 0)
        return np.ascontiguousarray(is_alike | (head[arcs] == head[out]))

    def _detour_routes(self, switch: str) -> tuple[DetourRoute, ...]:
        """A route that all the views share is given once, for every mark."""
        here, detours, ranges = self._graph.number[switch], self._detours, self._detour_ranges
        runs = [
            set(own.runs(here, partial(detours.choices, view), partial(detours.stub_choices, view)))
            for view, own in enumerate(ranges)
        ]
        shared = set.intersection(*runs)
        by_mark = {DETOUR_DSCPS[view]: own - shared for view, own in enumerate(runs)}
        trunks = self._ports(ranges[0].arcs(here).tolist())
        remote = (
            DetourRoute(dscp, ranges[0].prefixes(run), tuple(compress(trunks, run.taken)))
            for dscp, own in (by_mark | {None: shared}).items()
            for run in sorted(own)
        )
        local = self._to_nics(switch, self._graph)
        return *remote, *(DetourRoute(None, route.prefixes, route.ports) for route in local)

    def _to_nics(self, switch: str, graph: Graph) -> list[Route]:
        if not self._own_prefixes[switch]:
            return []
        if switch not in self._nic_routes:
            ports, address = graph.ports, self.topology.address
            arcs = graph.arcs_of(np.array([graph.number[switch]]))
            arcs = arcs[~graph.inner[arcs]]
            own = [Route((f"{address[ports[a ^ 1]]}/32",), (ports[a],)) for a in arcs.tolist()]
            self._nic_routes[switch] = arcs, own
        arcs, routes = self._nic_routes[switch]
        return list(compress(routes, graph.live[arcs].tolist()))


def install_stage(tier: int, climb: int) -> int:
    """When to install the entries that send by a port, so that a path fills from its end.

    Paths go up, across and down. So the ports that lead down come first, from the bottom tier
    upwards. Then come those across, and last those that lead up, from the top tier downwards.
    """
    return tier if climb < 0 else _TOP + 1 if climb == 0 else 2 * (_TOP + 1) - tier
