"""The turns that a switch refuses, whatever its other rules say.

A packet that came down goes on down. One that came across does not go up, nor back to the switch
that it came from. A port sets these bars in the packet's metadata, and a rule matches only if its
way is not barred. So no mixture of old rules, new rules and detours can bend a path into a loop or
a PFC wait cycle between tiers, in whatever order switches take an update.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import repeat
from operator import or_

from aidc.fields import Port
from aidc.topology import node_of
from aidc_controller.forwarding.intent import Switch
from aidc_controller.southbound.openflow.values import Field, Match

_UP, _ACROSS = 1, 2
_NEIGHBOUR_BITS = range(2, 63)

NOT_FROM_BELOW: Match = ((Field.METADATA.value, _UP, _UP),)


class Turns:
    """The bars that one switch sets and tests."""

    def __init__(self, switch: Switch) -> None:
        self.barred_after: dict[Port, int] = {}
        """The ways that are closed to a packet that comes in by a port."""
        self._way: dict[Port, int] = {}
        free = iter(_NEIGHBOUR_BITS)
        bit: dict[str, int] = {}
        for port, interface in switch.ports.items():
            if interface.climb > 0:
                self.barred_after[port], self._way[port] = _UP | _ACROSS, _UP
            elif interface.climb == 0:
                if (neighbour := node_of(interface.peer)) not in bit:
                    bit[neighbour] = 1 << index if (index := next(free, 0)) else 0
                self.barred_after[port] = _UP | bit[neighbour]
                self._way[port] = _ACROSS | bit[neighbour]

    def allowing(self, ports: Iterable[Port]) -> Match:
        """What a rule must match in order to send by these ports."""
        ways = reduce(or_, set(map(self._way.get, ports, repeat(0))))
        return ((Field.METADATA.value, 0, ways),) if ways else ()
