"""Observers of the switches that site processes read. One round costs one call to each process.

So the one collector sees both ends of every link, and counts loss between sites as within one.
"""

import asyncio
import time
from collections.abc import Collection, Mapping, Set
from contextlib import suppress

from aidc.fields import Port
from aidc.topology import Node, Topology, node_of
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites.division import in_whole
from aidc_controller.sites.planner.calls import CALL_ERRORS, Connection, Connections
from aidc_controller.sites.planner.processes import Processes
from aidc_controller.sites.planner.switches import printable
from aidc_controller.sites.wire import unpack_counts, unpack_reading
from aidc_controller.southbound.device import SwitchError
from aidc_flowctl.accounting.counters import Ints
from aidc_flowctl.accounting.marking import Pair, Points
from aidc_flowctl.accounting.port_counts import PortReading

REFRESH_SECONDS = 10.0

_NOTHING = api.Nothing()


class RemoteObservers:
    """The `Observers` of the sites that are in touch, and have the present topology."""

    def __init__(self, processes: Processes, connections: Connections) -> None:
        self._processes, self._connections = processes, connections
        self._known: dict[Connection, dict[str, RemoteObserver]] = {}

    def by_name(self, topology: Topology | None) -> dict[str, "RemoteObserver"]:
        current, found = self._processes.topology, {}
        if current is None or (topology is not None and topology is not current):
            return {}
        self._known = {c: self._known.get(c, {}) for c in self._connections.open.values()}
        for connection, known in self._known.items():
            process = connection.process
            if process.lacks_topology or process.report.serial < process.topology_serial:
                continue
            for report in process.report.switches:
                if report.is_observed and (name := report.name) in process.switches:
                    if name not in known or known[name].topology is not current:
                        known[name] = RemoteObserver(connection, current, name)
                    found[name], known[name].report = known[name], report
        return found

    async def refresh_neighbours(self) -> None:
        async def refresh(connection: Connection) -> None:
            with suppress(*CALL_ERRORS):
                await connection.stub.RefreshNeighbours(connection.planner, timeout=REFRESH_SECONDS)

        await asyncio.gather(*map(refresh, self._connections.open.values()))

    def faults(self) -> dict[str, str]:
        return self._connections.faults | {
            report.name: printable(report.observer_fault)
            for process in self._processes
            for report in process.report.switches
            if report.observer_fault and process.owner and report.name in process.switches
        }


class RemoteObserver:
    """An `Observer` and a `ColourCounter`."""

    def __init__(self, connection: Connection, topology: Topology, name: str) -> None:
        self.topology, self.report = topology, api.SwitchReport()
        self._connection, self._name = connection, name
        self._owner, self._site_epoch = connection.owner, 0
        self._flows: Mapping[Pair, int] | None = None
        """Those that the site is known to have."""

    @property
    def node(self) -> Node:
        return self.topology.node[self._name]

    @property
    def colour_counter(self) -> "RemoteObserver | None":
        return self if self.report.counts_colours else None

    @property
    def epoch(self) -> int:
        return self._owner.since << 64 | self._site_epoch

    def port_states(self) -> dict[Port, bool]:
        report = self.report
        ports = self.topology.ports[self._name] if report.knows_ports else ()
        return {p: p not in report.down_ports for p in ports if p not in report.unknown_ports}

    async def port_counters(self) -> PortReading:
        asked_at = time.monotonic()
        answer = await self._ask(api.Question(port_counters=_NOTHING))
        with suppress(ValueError):
            reading = unpack_reading(answer, self._owner, asked_at, time.monotonic())
            if {*reading.counts, *reading.down}.issubset(self.topology.ports[self._name]):
                return reading
        raise SwitchError("its site's answer does not fit the topology")

    async def neighbours(self) -> dict[Port, Port]:
        found = (await self._ask(api.Question(neighbours=_NOTHING))).neighbours.items()
        own = ((port, peer) for port, peer in found if node_of(port) == self._name)
        return {port: in_whole(self.topology, peer) for port, peer in own}

    async def routes(self, prefixes: Collection[str]) -> None:
        """Its site process confirms its pins."""

    async def count(self, points: Points, colour: int, sampled: Set[Port]) -> None:
        count = api.Count(colour=colour, sampled_ports=sampled)
        flows, known, self._flows = points.slots.get(self._name, {}), self._flows, None
        if flows is not known and flows != known:
            address = points.topology.address
            count.flows.SetInParent()
            count.flows.sources.extend(address[src] for src, _ in flows)
            count.flows.destinations.extend(address[dst] for _, dst in flows)
            count.flows.slots.extend(flows.values())
        await self._ask(api.Question(count=count))
        self._flows = flows

    async def stop_counting(self) -> None:
        await self._ask(api.Question(stop_counting=_NOTHING))

    async def colour_counts(self) -> Ints:
        answer = await self._ask(api.Question(colour_counts=_NOTHING))
        self._site_epoch = answer.epoch
        try:
            return unpack_counts(answer.counts, 3)
        except ValueError:
            raise SwitchError("its site's answer cannot be understood") from None

    async def send_probes(self, port: Port, count: int) -> None:
        await self._ask(api.Question(send_probes=api.Probes(port=port, count=count)))

    async def _ask(self, question: api.Question) -> api.Answer:
        question.switch = self._name
        return await self._connection.ask(question)
