"""What telemetry needs of a switch. Its rules have their own cookie: no reconciler sees them."""

from collections.abc import Iterable, Set
from typing import NamedTuple, Protocol

from aidc_controller.southbound.openflow.values import Rule
from aidc_flowctl.accounting.counters import Ints


class Instruments(Protocol):
    """Each call raises SwitchError if the switch refuses or goes away."""

    @property
    def epoch(self) -> int:
        """Changes whenever counters may have been lost."""

    async def hold(self, rules: Set[Rule], mark: Rule | None = None) -> None:
        """Have just these rules, and their meters. The same set as last time costs nothing."""

    async def meters(self) -> Ints:
        """A row for each of our meters that a rule uses: its id, packets and bytes."""

    async def ports(self) -> dict[int, "PortCounts"]: ...

    async def send(self, frames: Iterable[tuple[int, bytes]]) -> None:
        """Each frame by its port."""

    def take_heard(self) -> list[tuple[int, bytes]]:
        """The LLDP frames that have come since the last call, each with its port."""


class PortCounts(NamedTuple):
    """As the port itself counts, whatever the colour or protocol."""

    received_packets: int
    sent_packets: int
    received_bytes: int
    sent_bytes: int
    errors: int
