"""Watches every switch of the current topology that has a management address."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from typing import NoReturn

from aidc.fields import Port
from aidc.topology import Driver, Node, Topology, node_of
from aidc_controller.southbound.gnmi.naming import Cabling
from aidc_controller.southbound.gnmi.settings import GnmiSettings
from aidc_controller.southbound.gnmi.switch import GnmiSwitch
from aidc_controller.southbound.observer import ignoring_failures

GATHER_SECONDS = 0.05
"""Changes that come this close together, as from the two ends of a link, are taken as one."""
_PORTS_NAMED = 3


class GnmiObservers:
    """`Observers` that the controller dials. Without settings, it dials none."""

    def __init__(
        self,
        settings: GnmiSettings | None,
        topologies: Callable[[], AsyncIterator[Topology]],
        on_port_states: Callable[[Mapping[Port, bool]], None],
    ) -> None:
        self._settings, self._topologies = settings, topologies
        self._on_port_states = on_port_states
        self._topology: Topology | None = None
        self._switches: dict[str, GnmiSwitch] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()

    def by_name(self, topology: Topology | None) -> dict[str, GnmiSwitch]:
        """A switch has no observer in the names of any topology but the current one."""
        return self._connected() if topology is self._topology else {}

    def faults(self) -> dict[str, str]:
        found = {name: switch.fault for name, switch in self._switches.items() if switch.fault}
        for name, switch in self._connected().items():
            if ports := switch.unknown_ports:
                more = f" and {len(ports) - _PORTS_NAMED:,} more" if ports[_PORTS_NAMED:] else ""
                found[name] = (
                    f"it has no interface for {', '.join(ports[:_PORTS_NAMED])}{more}: "
                    "label its ports as the switch names them"
                )
        return found

    async def refresh_neighbours(self) -> None:
        await ignoring_failures(each.refresh_neighbours() for each in self._connected().values())
        await self._name_neighbours()

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._report_changes())
            async for topology in self._topologies():
                self._follow(topology, tasks)
        raise AssertionError("the topologies have no end")

    def _follow(self, topology: Topology, tasks: asyncio.TaskGroup) -> None:
        self._topology = topology
        wanted = {node.name: node for node in topology.switches if node.management}
        for name, switch in list(self._switches.items()):
            if name in wanted and _address(wanted[name]) == _address(switch.node):
                switch.use(topology)
            else:
                self._tasks.pop(name).cancel()
                del self._switches[name]
        if settings := self._settings:
            for name in wanted.keys() - self._switches.keys():
                self._switches[name] = GnmiSwitch(name, topology, settings, self._changed.set)
                self._tasks[name] = tasks.create_task(self._switches[name].run())
        for switch in self._switches.values():
            switch.peers = {}
        self._changed.set()

    def _connected(self) -> dict[str, GnmiSwitch]:
        return {name: switch for name, switch in self._switches.items() if switch.is_connected}

    async def _report_changes(self) -> NoReturn:
        while True:
            await self._changed.wait()
            await asyncio.sleep(GATHER_SECONDS)
            self._changed.clear()
            self._on_port_states(self._port_states())
            await self._name_neighbours()

    def _port_states(self) -> dict[Port, bool]:
        """What the switches report, and what follows for the ports that nobody reports.

        Such a port keeps its last state while its switch, or the one at the far end, may still be
        heard from. Otherwise it is up, or an old report would keep its link out of use for good.
        """
        if not (topology := self._topology):
            return {}
        states: dict[Port, bool] = {}
        for switch in self._connected().values():
            states |= switch.port_states()
        away = self._switches.keys() - self._connected().keys()
        for node in topology.switches:
            if node.effective_driver is Driver.OPENFLOW:
                continue
            for port in topology.ports[node.name]:
                peer = topology.peer(port)
                if states.get(peer, away.isdisjoint((node.name, node_of(peer)))):
                    states.setdefault(port, True)
        return states

    async def _name_neighbours(self) -> None:
        if not (topology := self._topology) or not (switches := self._connected()):
            return
        names = {name: switch.names for name, switch in switches.items()}
        heard = {name: switch.lldp for name, switch in switches.items()}

        def peers() -> dict[str, dict[Port, Port]]:
            cabling = Cabling(topology, names)
            return {name: cabling.peers(name, lldp) for name, lldp in heard.items()}

        for name, found in (await asyncio.to_thread(peers)).items():
            if topology is self._topology:
                switches[name].peers = found


def _address(node: Node) -> object:
    return node.management, node.gnmi_port
