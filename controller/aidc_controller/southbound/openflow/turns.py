"""The turns that a switch refuses, whatever its other rules say.

A packet that came down goes on down. One that came across does not go up, nor back to the switch
that it came from. A port sets these bars in the packet's metadata, and a rule matches only if its
way is not barred. So no mixture of old rules, new rules and backups can bend a path into a loop or
a PFC wait cycle between tiers, in whatever order switches take an update.
"""

from collections.abc import Iterable
from functools import reduce
from operator import or_

from aidc.topology import Topology, node_of
from aidc_controller.southbound.openflow.values import Field, Match

_UP, _ACROSS = 1, 2
_NEIGHBOUR_BITS = range(2, 63)

NOT_FROM_BELOW: Match = ((Field.METADATA.value, _UP, _UP),)


class Turns:
    """One switch's, by port number."""

    def __init__(self, topology: Topology, switch: str) -> None:
        self.barred_after: dict[int, int] = {}
        """The ways that are closed to a packet that comes in by a port."""
        self._way: dict[int, int] = {}
        tier, free = topology.node[switch].role.tier, iter(_NEIGHBOUR_BITS)
        bit: dict[str, int] = {}
        for port in topology.ports[switch]:
            number, other = topology.port_number[port], topology.node[node_of(topology.peer(port))]
            if other.role.tier > tier:
                self.barred_after[number], self._way[number] = _UP | _ACROSS, _UP
            elif other.role.tier == tier:
                if other.name not in bit:
                    bit[other.name] = 1 << index if (index := next(free, 0)) else 0
                self.barred_after[number] = _UP | bit[other.name]
                self._way[number] = _ACROSS | bit[other.name]

    def allowing(self, ports: Iterable[int]) -> Match:
        """What a rule must match in order to send by these ports."""
        ways = reduce(or_, (self._way.get(port, 0) for port in ports))
        return ((Field.METADATA.value, 0, ways),) if ways else ()
