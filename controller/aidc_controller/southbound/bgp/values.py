"""The value of a BGP entry. The entry's key is the prefix."""

from typing import NamedTuple

from aidc.fields import Port


class HostRoute(NamedTuple):
    """A pin as BGP carries it: a /32 with NO_ADVERTISE, sent to one switch."""

    prefix: str
    """Such as ``10.0.1.1/32``."""
    next_hop: str
    port: Port
    """Where the switch's forwarding table should then send the prefix. This is not sent."""
    is_anchored: bool
    """Whether `next_hop` is an anchor. If it is not, the pin may outlive its path, and so the
    switch must not keep it through a restart of the controller."""

    def __str__(self) -> str:
        via = "anchor" if self.is_anchored else "neighbour"
        return f"{self.prefix} via {via} {self.next_hop} ({self.port})"
