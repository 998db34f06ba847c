"""What is read from a switch, by its own interface names, whichever schema it offers."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from aidc_flowctl.accounting.port_counts import PortCounts


class Interface(NamedTuple):
    is_up: bool | None
    """None if the switch does not know."""
    changes: object = None
    """A value that differs once the interface has gone down and up, if the switch keeps one."""
    alias: str = ""


class Counters(NamedTuple):
    counts: PortCounts
    lifetime: object = None
    """A value that differs once the counters have been cleared, if the switch keeps one."""


class Neighbour(NamedTuple):
    """What LLDP has heard on one interface."""

    system: str
    port_names: tuple[str, ...]
    """The far port's id and its description. Either may be its name."""


class Lldp(NamedTuple):
    system: str
    """The name that this switch announces. It is empty if that is not known."""
    neighbours: Mapping[str, Neighbour]


class Schema(Protocol):
    """Whatever the switch does not offer is left out of an answer."""

    async def interfaces(self) -> dict[str, Interface]: ...

    async def counters(
        self, names: Collection[str]
    ) -> tuple[dict[str, Counters], dict[str, Interface]]:
        """The counters without queue drops, and the interfaces as they were then or just after."""

    async def queue_drops(self, names: Collection[str]) -> dict[str, int]:
        """The packets that each interface's output queues have dropped."""

    async def lldp(self) -> Lldp: ...

    async def routes(self) -> dict[str, set[str]] | None:
        """The interfaces of each IPv4 route of the default table. None if it cannot be read."""
