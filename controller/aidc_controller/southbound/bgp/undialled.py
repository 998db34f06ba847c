"""What stands for the BGP switches when the controller only observes."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from aidc.fields import Port
from aidc.topology import Driver, Topology
from aidc_controller.forwarding.intent import Switch
from aidc_controller.southbound.backend import Entries, Entry
from aidc_controller.southbound.device import SwitchError, SwitchEvents


class UndialledSwitch(NamedTuple):
    """A `Device` that has been sent nothing, so every wanted pin shows as a difference.

    It opens no session, as even an empty one would end that of a controller at the same address.
    """

    id: str

    def port_states(self, switch: Switch) -> dict[Port, bool]:
        return {}

    async def read(self) -> Entries:
        return {}

    async def apply(self, put: Sequence[Entry], delete: Sequence[Entry]) -> None:
        raise SwitchError("the controller only observes")

    def caught_up(self) -> None:
        pass


async def stand_in(events: SwitchEvents, topologies: AsyncIterator[Topology]) -> None:
    """Keep an `UndialledSwitch` connected for each BGP switch of the latest topology."""
    devices: list[UndialledSwitch] = []
    async for topology in topologies:
        for device in devices:
            events.disconnected(device)
        devices = [UndialledSwitch(s.name) for s in topology.switches if s.driver is Driver.BGP]
        for device in devices:
            events.connected(device)
