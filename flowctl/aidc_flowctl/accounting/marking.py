"""The colours, and where packets are counted.

A counter has a total for each colour, and is known at its switch by its slot. The ports have the
first slots for good. A flow keeps its slot for as long as it is counted there.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import count
from typing import NamedTuple

from aidc.fields import Port
from aidc.plan import OBSERVED_PHASE, PlannedFlow
from aidc.topology import Role, Topology, node_of

INTERVAL_SECONDS = 1.0
"""The marking interval: how long packets are given one colour before they get the other."""
COLOURS = (0, 1)
MAX_SLOTS = 0x10000

Pair = tuple[Port, Port]


class Tally(IntEnum):
    """The counters of one port."""

    ARRIVED = 0
    LEFT = 1
    PROBES = 2


class Route(NamedTuple):
    """A NIC pair that jobs have announced."""

    jobs: tuple[str, ...]
    path: tuple[Port, ...]
    bytes: int
    """In an iteration, as far as that is known."""
    is_certain: bool
    """False if ECMP or a split may send its packets along other paths too."""

    @property
    def switches(self) -> list[str]:
        return [node_of(port) for port in self.path[1:]]


def counter_id(slot: int, colour: int) -> int:
    return len(COLOURS) * slot + colour


def routes_of(flows: Iterable[PlannedFlow]) -> dict[Pair, Route]:
    routes: dict[Pair, Route] = {}
    for flow in flows:
        size = 0 if flow.phase == OBSERVED_PHASE else flow.bytes
        route = Route((flow.job,), flow.current_path, size, flow.pinned)
        if known := routes.get((flow.src, flow.dst)):
            route = Route(
                tuple(dict.fromkeys((*known.jobs, flow.job))),
                known.path,
                known.bytes + size,
                known.is_certain and flow.pinned and known.path == route.path,
            )
        routes[flow.src, flow.dst] = route
    return routes


@dataclass(frozen=True)
class Points:
    """Every counter of a fabric."""

    topology: Topology
    routes: Mapping[Pair, Route] = field(default_factory=dict)
    slots: Mapping[str, Mapping[Pair, int]] = field(default_factory=dict)
    """The flows that each switch counts."""

    @cached_property
    def _first_slot(self) -> dict[Port, int]:
        return {
            port: len(Tally) * index
            for switch in self.topology.switches
            for index, port in enumerate(self.topology.ports[switch.name])
        }

    def slot(self, port: Port, tally: Tally) -> int:
        return self._first_slot[port] + tally

    def port_slots(self, switch: str) -> int:
        return len(Tally) * len(self.topology.ports[switch])

    def size(self, switch: str) -> int:
        return max(self.slots.get(switch, {}).values(), default=self.port_slots(switch) - 1) + 1

    def are_same_at(self, switch: str, other: "Points") -> bool:
        return self.topology is other.topology and self.slots.get(switch) == other.slots.get(switch)

    def counting(self, pair: Pair) -> list[str]:
        """The switches that count a flow, in order: none, or at least its entry and its exit."""
        return [s for s in self.routes[pair].switches if pair in self.slots.get(s, ())]

    def for_routes(
        self, routes: Mapping[Pair, Route], room: Mapping[str, int], suspects: Collection[Pair]
    ) -> "Points":
        """Count these flows, with at most `room` rules at each switch, and earlier ones first."""
        left = {
            switch: min(rules // len(COLOURS), MAX_SLOTS - self.port_slots(switch))
            for switch, rules in room.items()
        }
        chosen: dict[str, dict[Pair, None]] = defaultdict(dict)

        def take(pair: Pair, switches: Collection[str]) -> bool:
            if fits := all(left[switch] > 0 for switch in switches):
                for switch in switches:
                    left[switch] -= 1
                    chosen[switch][pair] = None
            return fits

        ways = {pair: route.switches for pair, route in routes.items()}
        counted = [pair for pair, way in ways.items() if take(pair, {way[0], way[-1]})]
        certain = [pair for pair in counted if routes[pair].is_certain]
        top = {s.name for s in self.topology.switches if s.role.tier >= Role.GATEWAY.tier}
        for pair in sorted(certain, key=lambda pair: pair not in suspects):
            for switch in ways[pair][1:-1]:
                if switch in top or pair in suspects:
                    take(pair, (switch,))
        slots = {switch: dict(self._slotted(switch, [*pairs])) for switch, pairs in chosen.items()}
        return Points(self.topology, routes, slots)

    def _slotted(self, switch: str, pairs: Sequence[Pair]) -> Iterator[tuple[Pair, int]]:
        known = self.slots.get(switch, {})
        kept = {known[pair] for pair in pairs if pair in known}
        free = (slot for slot in count(self.port_slots(switch)) if slot not in kept)
        return ((pair, known[pair] if pair in known else next(free)) for pair in pairs)
