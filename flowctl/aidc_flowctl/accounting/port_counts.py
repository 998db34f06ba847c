"""The counters that a switch keeps for each port, and one reading of them."""

from collections.abc import Mapping, Set
from types import MappingProxyType
from typing import NamedTuple

from aidc.fields import Port


class PortCounts(NamedTuple):
    """A port's own running totals. None stands for a counter that the switch does not have."""

    received_packets: int | None = None
    sent_packets: int | None = None
    received_bytes: int | None = None
    sent_bytes: int | None = None
    received_discards: int | None = None
    sent_discards: int | None = None
    received_errors: int | None = None
    sent_errors: int | None = None
    received_unicast: int | None = None
    sent_unicast: int | None = None
    queue_drops: int | None = None
    """By all its output queues. Some switches count these among `sent_discards` too."""
    received_pauses: int | None = None
    sent_pauses: int | None = None
    """PFC frames, of all priorities."""


class PortReading(NamedTuple):
    """The counters of one switch's ports."""

    earliest: float
    latest: float
    """Each counter had its value at some moment between these, by the controller's own clock."""
    counts: Mapping[Port, PortCounts]
    lifetimes: Mapping[Port, object] = MappingProxyType({})
    """For each port, a value that changes whenever its counters may have begun again."""
    down: Set[Port] = frozenset()
    """The ports that are down, or have been at any time since the last reading."""
