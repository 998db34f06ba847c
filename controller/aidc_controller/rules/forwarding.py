"""The rules that choose a packet's port: planned ones, default routes and detours."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from aidc_controller.forwarding.prefixes import prefixes
from aidc_controller.southbound.openflow.groups import Groups, Layer
from aidc_controller.southbound.openflow.pipeline import IS_IPV4, Pipeline, Priority, Table
from aidc_controller.southbound.openflow.turns import NOT_FROM_BELOW, Turns
from aidc_controller.southbound.openflow.values import (
    Bar,
    Divert,
    Exit,
    Field,
    GoTo,
    Match,
    Output,
    Rule,
    Tables,
    ToGroup,
)
from aidc_te.detours import NO_EXIT, Detours
from aidc_te.flows import Ints
from aidc_te.graph import Bools, Graph
from aidc_te.pins import Pin
from aidc_te.routing import Routes, by_switch

DETOUR_DSCPS = (7, 9, 11, 13, 15, 17, 19)
"""The mark of each view. No standard class has these, and by their top three bits they fall below
RoCE's priority 3. Those under 7 will not do: SONiC's usual map puts 3 and 4 in lossless classes."""

_DST = Field.IPV4_DST.value
_FORWARD, _DETOUR = Table.FORWARD.value, Table.DETOUR.value
_Arcs = tuple[int, ...]
_Route = tuple[int, int, tuple[int, ...]]
"""The addresses from a start up to an end, and the ports that lead to them."""


class Forwarding:
    """For one declared topology. `routes` are those of its links that are in use."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self._topology = pipeline, pipeline.topology
        self._blocks = pipeline.blocks
        self._block_nics = np.array([block.nic for block in self._blocks], np.int64)
        starts, ends = [b.start for b in self._blocks[1:]], [b.end for b in self._blocks[:-1]]
        self._gap_follows = np.not_equal(starts, ends)
        self._detour_tables: dict[str, Tables] = {}
        self._local_rules: dict[str, tuple[bytes, frozenset[Rule]]] = {}

    def defaults(self, routes: Routes, switch: str) -> Tables:
        """What carries all traffic that no planned rule matches."""
        groups, turns = self._groups(switch, Layer.DEFAULT), self._turns[switch]
        rules = set(self._local(switch, routes.graph))
        here = routes.graph.number[switch]
        arcs, taken = routes.choices(here, self._block_nics)
        exits = np.full((2, len(self._blocks)), NO_EXIT)
        for first, last, hops in self._runs(arcs, taken):
            if self._detours.fail_together(hops):
                exits[0, first : last + 1] = hops[0]
        if (exposed := exits[0] != NO_EXIT).any():
            nics, live = self._block_nics[exposed], routes.graph.live
            exits[:, exposed] = self._detours.exits(here, exits[0, exposed], nics, live)
        for first, last, hops in self._runs(arcs, taken, exits):
            ports, start, end = self._ports(hops), self._blocks[first].start, self._blocks[last].end
            action = groups.spread(ports, self._exit(*exits[:, first].tolist()))
            rules.update(_routes(_FORWARD, (*turns.allowing(ports), IS_IPV4), start, end, action))
        return Tables(rules, groups.made)

    def planned(self, routes: Routes, switch: str, pins: Sequence[Pin]) -> Tables:
        """A rule for each pin. If its port dies, it does much as the default route would."""
        graph, index = routes.graph, self._topology.nic_index
        groups, turns = self._groups(switch, Layer.PLANNED), self._turns[switch]
        outs = np.array([self._detours.graph.arc[pin.out] for pin in pins])
        nics = np.array([index[pin.dst] for pin in pins])
        arcs, taken, columns = routes.distinct_choices(graph.number[switch], nics)
        usable = taken[:, columns] & ~self._lead_back(graph.number[switch], arcs, pins)
        ways = list(zip(outs.tolist(), (column.tobytes() for column in usable.T), strict=True))
        stand_ins = {
            (out, pattern): self._stand_ins(out, arcs, np.frombuffer(pattern, bool))
            for out, pattern in set(ways)
        }
        is_exposed = {way: self._detours.fail_together(hops) for way, hops in stand_ins.items()}
        exits = np.full((2, len(pins)), NO_EXIT)
        if (exposed := np.array([is_exposed[way] for way in ways])).any():
            here = graph.number[switch]
            exits[:, exposed] = self._detours.exits(here, outs[exposed], nics[exposed], graph.live)

        keys = list(zip(ways, *exits.tolist(), strict=True))
        effects = {}
        for way, arc, view in sorted(set(keys)):
            port, ports = self._number[way[0]], self._ports(stand_ins[way])
            action = groups.prefer(port, ports, self._exit(arc, view))
            effects[way, arc, view] = turns.allowing([port]), action
        rule = self.pipeline.planned
        return Tables({rule(p, *effects[k]) for p, k in zip(pins, keys, strict=True)}, groups.made)

    def detours(self, switch: str, room: int) -> Tables:
        """What carries marked packets, or as much of it as `room` rules can."""
        if switch not in self._detour_tables:
            self._detour_tables[switch] = self._all_detours(switch)
        if len((whole := self._detour_tables[switch]).rules) <= room:
            return whole
        # Short prefixes protect the most NICs.
        kept = set(islice(sorted(whole.rules, key=lambda r: (r.priority, repr(r.match))), room))
        used = {rule.actions[0] for rule in kept}
        return Tables(kept, {group for group in whole.groups if ToGroup(group.id) in used})

    @cached_property
    def _detours(self) -> Detours:
        return Detours(self._topology)

    @cached_property
    def _declared_routes(self) -> Routes:
        return Routes(self._detours.graph)

    @cached_property
    def _nic_arcs(self) -> dict[int, Ints]:
        """By the number of a switch that has NICs: the arcs from them."""
        graph = self._detours.graph
        own = by_switch(graph.head[graph.nic_arc], np.ones(len(graph.nic_arc), bool))
        return {switch: graph.nic_arc[nics] for switch, nics in own}

    @cached_property
    def _turns(self) -> dict[str, Turns]:
        return {node.name: Turns(self._topology, node.name) for node in self._topology.switches}

    @cached_property
    def _number(self) -> list[int]:
        """By arc: the number of the port that it leaves by."""
        return [self._topology.port_number.get(port, 0) for port in self._detours.graph.ports]

    def _ports(self, arcs: _Arcs) -> tuple[int, ...]:
        return tuple(sorted(map(self._number.__getitem__, arcs)))

    def _groups(self, switch: str, layer: Layer) -> Groups:
        return Groups(self._topology.node[switch].datapath_id, layer)

    def _exit(self, arc: int, view: int) -> Exit | None:
        return None if arc == NO_EXIT else Exit(self._number[arc], DETOUR_DSCPS[view])

    def _lead_back(self, switch: int, arcs: Ints, pins: Sequence[Pin]) -> Bools:
        """Which arcs (rows) go down towards each pin's source.

        A path that climbs higher than it must came up by one of those, though it is also a default
        next hop. A switch drops what it is told to send back by the port that it came in on.
        """
        index = self._topology.nic_index
        sources = np.array([index[pin.src] if pin.src else -1 for pin in pins])
        declared, taken, columns = self._declared_routes.distinct_choices(switch, sources)
        goes_down = self._detours.graph.climb[arcs, None] < 0
        back: Bools = taken[np.searchsorted(declared, arcs)][:, columns] & goes_down
        return back & (sources >= 0)

    def _stand_ins(self, out: int, arcs: Ints, is_default: Bools) -> _Arcs:
        """The arcs that may do a pinned arc's work: its twins, and default next hops up or down.

        Across a tier, a default route could lead back to the planned path before the failure.
        """
        graph = self._detours.graph
        is_alike = is_default & (graph.climb[arcs] == graph.climb[out]) & (graph.climb[out] != 0)
        return tuple(arcs[is_alike | (graph.head[arcs] == graph.head[out])].tolist())

    def _local(self, switch: str, graph: Graph) -> frozenset[Rule]:
        """The default rules that nothing changes but the switch's own links to NICs."""
        live = graph.live[self._nic_arcs.get(graph.number[switch], [])].tobytes()
        if switch not in self._local_rules or self._local_rules[switch][0] != live:
            rules = {*self.pipeline.ingress(switch), *self._arrivals(switch)}
            rules.update(self.pipeline.egress(switch))
            for start, end, (port,) in self._to_nics(switch, graph.live):
                rules.update(_routes(_FORWARD, (IS_IPV4,), start, end, Output(port)))
            self._local_rules[switch] = live, frozenset(rules)
        return self._local_rules[switch][1]

    def _arrivals(self, switch: str) -> Iterator[Rule]:
        """Sort packets by how they came, and divert those that FORWARD then has no way for.

        Those are late for an update, as when they were queued towards a switch that is now drained.
        """
        for view in self._detours.views:
            yield Rule(Table.ARRIVAL, Priority.DIVERTED, _marked(view), (GoTo(_DETOUR),))
        for port, ways in self._turns[switch].barred_after.items():
            match = ((Field.IN_PORT.value, port, None),)
            yield Rule(Table.ARRIVAL, Priority.TURN, match, (Bar(ways), GoTo(_FORWARD)))
        yield Rule(Table.ARRIVAL, Priority.ADMIT, (), (GoTo(_FORWARD),))
        has_nics = any(self._to_nics(switch, self._detours.graph.live))
        late = (*(NOT_FROM_BELOW if has_nics else ()), IS_IPV4)
        yield Rule(_FORWARD, Priority.ADMIT, late, (Divert(DETOUR_DSCPS[0]), GoTo(_DETOUR)))

    def _all_detours(self, switch: str) -> Tables:
        detours, groups = self._detours, self._groups(switch, Layer.DETOUR)
        by_view = [set(self._detour_routes(view, switch)) for view in detours.views]
        in_all = set.intersection(*by_view)
        parts = [(_marked(view), routes - in_all) for view, routes in enumerate(by_view)]
        parts.append(((IS_IPV4,), in_all.union(self._to_nics(switch, detours.graph.live))))
        rules = {
            rule
            for match, routes in parts
            for start, end, ports in sorted(routes)
            for rule in _routes(_DETOUR, match, start, end, groups.spread(ports))
        }
        return Tables(rules, groups.made)

    def _detour_routes(self, view: int, switch: str) -> Iterator[_Route]:
        here = self._detours.graph.number[switch]
        for first, last, hops in self._runs(*self._detours.choices(view, here, self._block_nics)):
            yield self._blocks[first].start, self._blocks[last].end, self._ports(hops)

    def _to_nics(self, switch: str, live: Bools) -> Iterator[_Route]:
        topology, address, arc = self._topology, self.pipeline.address, self._detours.graph.arc
        for port in topology.ports[switch]:
            if (nic := topology.peer(port)) in address and live[arc[port]]:
                yield address[nic], address[nic] + 1, (topology.port_number[port],)

    def _runs(self, arcs: Ints, taken: Bools, *more: Ints) -> Iterator[tuple[int, int, _Arcs]]:
        """The first and last block of each longest run that shares its arcs, and `more` rows."""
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


def _marked(view: int) -> Match:
    return IS_IPV4, (Field.IP_DSCP.value, DETOUR_DSCPS[view], None)


@lru_cache(maxsize=2**16)
def _routes(table: int, match: Match, start: int, end: int, action: Output | ToGroup) -> list[Rule]:
    rules = []
    for address, length in prefixes(start, end):
        mask = None if length == 32 else 2**32 - 2 ** (32 - length)
        rules.append(
            Rule(table, Priority.ROUTE + length, (*match, (_DST, address, mask)), (action,))
        )
    return rules
