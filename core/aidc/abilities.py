"""What a switch can be told to do. The planner asks of each switch only what it is able to."""

from dataclasses import dataclass
from enum import IntEnum


class Matching(IntEnum):
    """How finely a switch can tell planned traffic apart. Each level includes those below it."""

    NOTHING = 0
    """It takes no pins, and spreads traffic over its own next hops."""
    DESTINATION = 1
    NIC_PAIR = 2
    SOURCE_PORT = 3
    """It can give each queue pair of a NIC pair a path of its own."""


@dataclass(frozen=True, slots=True)
class Abilities:
    """The defaults are those of an OpenFlow switch, which can do everything."""

    matching: Matching = Matching.SOURCE_PORT
    routes: bool = True
    """It takes its default routes from aidc, and not from a routing protocol."""
    failover: bool = True
    """It takes alternate next hops and detours from aidc, and turns to them when a port is down."""
    fences: bool = True
    """It can drop traffic between tenants, by the port that the traffic came in on."""
    holds_pins: bool = True
    """False if the pins exist only in the plan, and hosts keep to them by their source ports."""
