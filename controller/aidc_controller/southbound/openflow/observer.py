"""Observers of OpenFlow switches. They turn datapath ids and port numbers into names.

An OpenFlow switch runs no LLDP of its own, so the controller sends the frames through it. Cabling
changes only when a port comes up, so that is when they are sent.
"""

import asyncio
import time
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from aidc.addressing import assign_port_numbers
from aidc.fields import Port
from aidc.topology import Node, Role, Topology
from aidc_controller.southbound.observer import ignoring_failures
from aidc_controller.southbound.openflow.counting import HEAR_LLDP
from aidc_flowctl import lldp
from aidc_flowctl.accounting.counters import Ints
from aidc_flowctl.accounting.marking import Points
from aidc_flowctl.accounting.port_counts import PortReading
from aidc_flowctl.lldp import End

if TYPE_CHECKING:
    # os-ken takes a second to import, which a controller of the model fabric need not pay.
    from aidc_controller.southbound.openflow.switch import OpenFlowSwitch

LISTEN_SECONDS = 0.5


class OpenFlowObservers:
    """The `Observers` of the switches that have connected to the controller."""

    def __init__(self) -> None:
        self.connections: list[OpenFlowSwitch] = []
        """The open connections, oldest first, as the listener keeps them."""
        self._peers: dict[End, End] = {}
        """Both directions of each cable that LLDP has found."""
        self._names = _Names(None)

    def by_name(self, topology: Topology | None) -> dict[str, "OpenFlowObserver"]:
        if topology is not self._names.topology:
            self._names = _Names(topology)
        names, switches = self._names, self._switches()
        self._take_frames(switches)
        return {
            names.switch(d): OpenFlowObserver(s, names, self._peers) for d, s in switches.items()
        }

    async def refresh_neighbours(self) -> None:
        switches = self._switches()
        # The counting rules include the one that hears LLDP. Other switches are lent it.
        deaf = [s.instruments for s in switches.values() if not s.instruments.is_counting]
        await ignoring_failures(each.hold({HEAR_LLDP}) for each in deaf)
        self._take_frames(switches)
        self._peers.clear()
        await ignoring_failures(_announce(s, s.live_ports) for s in switches.values())
        await asyncio.sleep(LISTEN_SECONDS)
        await ignoring_failures(each.hold(set()) for each in deaf if not each.is_counting)

    def faults(self) -> dict[str, str]:
        """The reconciler tells of a switch that has not connected."""
        return {}

    def _switches(self) -> dict[int, "OpenFlowSwitch"]:
        return {switch.dpid: switch for switch in self.connections if switch.is_ready}

    def _take_frames(self, switches: dict[int, "OpenFlowSwitch"]) -> None:
        peers = self._peers
        for dpid, switch in switches.items():
            for number, frame in switch.instruments.take_heard():
                here, there = End(dpid, number), lldp.sender(frame)
                # The switch at the far end may be another site process's.
                if there and (there.dpid in switches or there.dpid in self._names.nodes):
                    for end in (here, there):
                        peers.pop(peers.pop(end, end), None)
                    peers[here], peers[there] = there, here


@dataclass(frozen=True)
class OpenFlowObserver:
    """An `Observer` and a `ColourCounter`: one connection, in the names of one topology."""

    _switch: "OpenFlowSwitch"
    _names: "_Names"
    _peers: dict[End, End]

    @property
    def node(self) -> Node:
        dpid = self._switch.dpid
        return self._names.nodes.get(dpid) or Node(self._names.switch(dpid), Role.SPINE, dpid=dpid)

    @property
    def colour_counter(self) -> "OpenFlowObserver":
        return self

    @property
    def epoch(self) -> int:
        return self._switch.instruments.epoch

    def port_states(self) -> dict[Port, bool]:
        dpid, live = self._switch.dpid, self._switch.live_ports
        return {self._names.port(dpid, n): n in live for n in (*self._declared(), *live)}

    async def port_counters(self) -> PortReading:
        switch, declared, began = self._switch, self._declared(), time.monotonic()
        counts = await switch.instruments.ports()
        named = {port: counts[n] for n, port in declared.items() if n in counts}
        steady = switch.live_ports - switch.fallen_ports
        switch.fallen_ports.clear()
        down = {port for number, port in declared.items() if number not in steady}
        return PortReading(began, time.monotonic(), named, dict.fromkeys(named, self.epoch), down)

    async def routes(self, prefixes: Collection[str]) -> None:
        """An OpenFlow switch has rules, which its `Device` reads."""

    async def neighbours(self) -> dict[Port, Port]:
        switch, names, instruments = self._switch, self._names, self._switch.instruments
        state = names, instruments.epoch, set(switch.live_ports)
        if names.topology and instruments.is_counting and instruments.announced != state:
            instruments.announced, peer = state, names.topology.peer
            trunks = {n for n, p in self._declared().items() if peer(p) in names.numbers}
            await ignoring_failures([_announce(switch, trunks & switch.live_ports)])
        ends = (End(switch.dpid, n) for n in switch.live_ports | self._declared().keys())
        return {names.port(*e): names.port(*self._peers[e]) for e in ends if e in self._peers}

    async def count(self, points: Points, colour: int, sampled: Set[Port]) -> None:
        await self._switch.instruments.count(points, self.node.name, colour, sampled)

    async def stop_counting(self) -> None:
        await self._switch.instruments.hold(frozenset())

    async def colour_counts(self) -> Ints:
        return await self._switch.instruments.colour_counts()

    async def send_probes(self, port: Port, count: int) -> None:
        await self._switch.instruments.send([(self._names.numbers[port], lldp.PROBE)] * count)

    def _declared(self) -> dict[int, Port]:
        return self._names.ports(self._switch.dpid)


class _Names:
    """A topology's names for datapath ids and port numbers, worked out only when asked for."""

    def __init__(self, topology: Topology | None) -> None:
        self.topology = topology
        self._ports: dict[int, dict[int, Port]] = {}

    @cached_property
    def nodes(self) -> dict[int, Node]:
        return {node.datapath_id: node for node in self.topology.switches} if self.topology else {}

    @property
    def numbers(self) -> Mapping[Port, int]:
        return self.topology.port_number if self.topology else {}

    def ports(self, dpid: int) -> dict[int, Port]:
        if dpid not in self._ports and self.topology and (node := self.nodes.get(dpid)):
            numbers = assign_port_numbers(self.topology.ports[node.name])
            self._ports[dpid] = {number: port for port, number in numbers.items()}
        return self._ports.get(dpid, {})

    def switch(self, dpid: int) -> str:
        return self.nodes[dpid].name if dpid in self.nodes else f"switch-{dpid:x}"

    def port(self, dpid: int, number: int) -> Port:
        return self.ports(dpid).get(number) or f"{self.switch(dpid)}:{number}"


async def _announce(switch: "OpenFlowSwitch", ports: Iterable[int]) -> None:
    await switch.instruments.send([(n, lldp.announcement(End(switch.dpid, n))) for n in ports])
