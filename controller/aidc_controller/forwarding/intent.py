"""The Intent: what one switch should do, in the words of no protocol.

Ports have their names from the topology, such as ``a-l0:3``. Addresses and prefixes are IPv4 text.
A backend turns an Intent into the entries that its kind of device holds.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from aidc.fields import Port
from aidc.topology import Node
from aidc_controller.splice import Splice


class Interface(NamedTuple):
    """One port of a switch, and where its cable leads."""

    number: int
    peer: Port
    climb: int
    """1 if the cable leads to a higher tier, -1 if to a lower one, and 0 within the tier."""
    faces_nic: bool
    is_enabled: bool
    """False if the topology itself declares the link to be down."""
    stage: int
    """When to install the entries that send by this port: see `compiler.install_stage`."""


class Switch(NamedTuple):
    """What the topology says about a switch. No job or failure changes it."""

    node: Node
    ports: Mapping[Port, Interface]
    prefixes: tuple[str, ...] = ()
    """The prefixes that hold its own NICs, and no other switch's."""

    @property
    def trunks(self) -> dict[Port, Port]:
        """Its ports that lead to other switches, each with the port at the far end."""
        return {port: each.peer for port, each in self.ports.items() if not each.faces_nic}


class Detour(NamedTuple):
    """The last resort when all next hops are down: mark the packet, and hand it to a neighbour."""

    port: Port
    dscp: int


class Route(NamedTuple):
    """Spread the traffic to these prefixes over those of the ports that are up."""

    prefixes: tuple[str, ...]
    ports: tuple[Port, ...]
    detour: Detour | None = None


class Underlay(NamedTuple):
    """How a pin stands to the routes of a switch that runs its own routing."""

    is_next_hop: bool
    """Whether the pin's port is one of the switch's own next hops to the destination."""
    has_host_route: bool
    """Whether its own route is for the destination alone, so that none can be more specific."""
    anchor: str | None
    """An address that it routes like the destination, but by the pin's port while it can."""
    neighbour: str | None
    """An address of the next switch that it reaches by the pin's port alone."""


class Pin(NamedTuple):
    """Send planned traffic by one port. A pin overrides routes, and less specific pins."""

    src: str | None
    """None matches any source."""
    dst: str
    source_port: int | None
    port: Port
    alternates: tuple[Port, ...] = ()
    """While `port` is down, the traffic is spread over these."""
    detour: Detour | None = None
    underlay: Underlay | None = None
    """Given at a switch that runs its own routing."""

    @property
    def specificity(self) -> int:
        """0 for a destination, 1 for a NIC pair, and 2 for one queue pair."""
        return (self.src is not None) + (self.source_port is not None)

    def order(self) -> tuple[str, str, int]:
        """A fixed order makes equal plans give equal Intents."""
        return self.dst, self.src or "", self.source_port or 0


class DetourRoute(NamedTuple):
    """A route for the packets that some switch has marked for a detour."""

    dscp: int | None
    """None matches every mark."""
    prefixes: tuple[str, ...]
    ports: tuple[Port, ...]


class Fence(NamedTuple):
    """Drop what comes in by a port and goes to these prefixes, which belong to other tenants."""

    port: Port
    prefixes: tuple[str, ...]


class Watch(NamedTuple):
    """Report the UDP source ports of a NIC pair's RoCEv2 packets to the controller."""

    src: str
    dst: str


class Intent(NamedTuple):
    """All that one switch should do. It holds only what the switch is able to do."""

    switch: Switch
    routes: tuple[Route, ...] = ()
    pins: tuple[Pin, ...] = ()
    watches: tuple[Watch, ...] = ()
    fences: tuple[Fence, ...] = ()
    detour_marks: tuple[int, ...] = ()
    """The DSCPs that mark a detour anywhere in this fabric."""
    detour_routes: tuple[DetourRoute, ...] = ()
    lossy_ports: tuple[Port, ...] = ()
    """What comes in by these is moved to a lossy class, until an update has ended: see `rings`."""

    @property
    def detour_rules(self) -> int:
        """How many detour prefixes it can hold, in what pins and watches leave of `max_rules`."""
        room = max(self.switch.node.rule_budget - len(self.pins) - len(self.watches), 0)
        return min(room, sum(len(route.prefixes) for route in self.detour_routes))

    @property
    def rules_used(self) -> int:
        """How much of `max_rules` it takes. Default routes and fences do not count."""
        return len(self.pins) + len(self.watches) + self.detour_rules


class IntentChange(NamedTuple):
    """The parts of an Intent that a job or a link has changed. None stands for an unchanged one."""

    routes: tuple[Route, ...] | Splice[Route] | None = None
    pins: tuple[Pin, ...] | Splice[Pin] | None = None
    watches: tuple[Watch, ...] | None = None
    lossy_ports: tuple[Port, ...] | None = None

    @classmethod
    def between(cls, old: Intent, new: Intent) -> "IntentChange":
        return cls(
            None if new.routes == old.routes else Splice.between(old.routes, new.routes),
            None if new.pins == old.pins else Splice.between(old.pins, new.pins),
            None if new.watches == old.watches else new.watches,
        )

    def applied_to(self, intent: Intent) -> Intent:
        parts: dict[str, Any] = {
            name: part.applied_to(getattr(intent, name)) if isinstance(part, Splice) else part
            for name, part in zip(self._fields, self, strict=True)
            if part is not None
        }
        return intent._replace(**parts)
