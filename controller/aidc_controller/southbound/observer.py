"""What the controller can learn from a switch, by port names and in no particular protocol.

Observing is apart from steering: a switch that the controller cannot program may have an observer.
Every coroutine here raises SwitchError if the switch refuses a request or goes away.
"""

import asyncio
from collections.abc import Awaitable, Collection, Iterable, Mapping, Set
from contextlib import suppress
from typing import Protocol

from aidc.fields import Port
from aidc.topology import Node, Topology
from aidc_controller.southbound.device import SwitchError
from aidc_flowctl.accounting.counters import Ints
from aidc_flowctl.accounting.marking import Points
from aidc_flowctl.accounting.port_counts import PortReading

PATIENCE_SECONDS = 0.45
"""How long the others wait for one switch to answer."""


class ColourCounter(Protocol):
    """The ability to colour packets, to count them by colour, and to probe a link."""

    @property
    def epoch(self) -> int:
        """A number that changes whenever the switch may have lost its counters."""

    async def count(self, points: Points, colour: int, sampled: Set[Port]) -> None:
        """Count at this switch's points, and give this colour to the packets that its NICs send.

        What comes in by the `sampled` ports and is no counted flow is reported as a `Sample`.
        A call that changes nothing writes nothing.
        """

    async def stop_counting(self) -> None:
        """Remove whatever `count` has put on the switch, even in an earlier process."""

    async def colour_counts(self) -> Ints:
        """A row for each counter that is in use: its `counter_id`, packets and bytes."""

    async def send_probes(self, port: Port, count: int) -> None:
        """Send frames that the far end of the link counts under `Tally.PROBES`."""


class Observer(Protocol):
    """One switch that can be reached now."""

    @property
    def node(self) -> Node:
        """The switch as the topology has it or, failing that, as it introduces itself."""

    @property
    def colour_counter(self) -> ColourCounter | None:
        """None if the switch cannot count by colour."""

    def port_states(self) -> Mapping[Port, bool]:
        """Whether each port is up, as the switch last reported."""

    async def port_counters(self) -> PortReading:
        """The counters of the ports that the topology gives it."""

    async def neighbours(self) -> Mapping[Port, Port]:
        """The port of another switch that LLDP has found at the far end of each port."""

    async def routes(self, prefixes: Collection[str]) -> Mapping[str, frozenset[Port]] | None:
        """The ports by which its forwarding table sends each of these exact IPv4 prefixes, now.

        A prefix that it has no route for is left out. None if the table cannot be read. This may
        read the whole table, so ask for many prefixes at once.
        """


class Observers(Protocol):
    """All the switches that can be reached now."""

    def by_name(self, topology: Topology | None) -> Mapping[str, Observer]:
        """Their observers, which use the topology's names, and make up those that it lacks."""

    async def refresh_neighbours(self) -> None:
        """Forget the neighbours that are known, and return once they have been found again."""

    def faults(self) -> Mapping[str, str]:
        """Why each switch that should be observed is not, or is only in part."""


class AllObservers:
    """Several `Observers` as one. Where two reach a switch, the first one's observer is used."""

    def __init__(self, *kinds: Observers) -> None:
        self._kinds = kinds

    def by_name(self, topology: Topology | None) -> Mapping[str, Observer]:
        found = (kind.by_name(topology) for kind in reversed(self._kinds))
        return {name: observer for each in found for name, observer in each.items()}

    async def refresh_neighbours(self) -> None:
        await asyncio.gather(*(kind.refresh_neighbours() for kind in self._kinds))

    def faults(self) -> Mapping[str, str]:
        return {name: fault for kind in self._kinds for name, fault in kind.faults().items()}


async def ignoring_failures(requests: Iterable[Awaitable[object]]) -> None:
    """Run requests that a switch may fail or stall on without harm."""

    async def attempt(request: Awaitable[object]) -> None:
        with suppress(SwitchError, TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await request

    await asyncio.gather(*map(attempt, requests))
