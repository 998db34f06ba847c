"""Which port is really cabled to which, by LLDP.

Cabling changes only when a port comes up, so that is when a switch announces itself.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping

import networkx as nx

from aidc.fields import Port
from aidc.telemetry import Cable, Discovered
from aidc.topology import Link, Node, Role, Topology, node_of
from aidc_controller.controller import Controller
from aidc_controller.southbound.instruments import Instruments
from aidc_controller.southbound.openflow.counting import HEAR_LLDP
from aidc_controller.telemetry.collector import Collector, ignoring_failures
from aidc_flowctl import lldp
from aidc_flowctl.accounting.health import Finding
from aidc_flowctl.lldp import End

LISTEN_SECONDS = 0.5
_ROLES = (Role.LEAF, Role.SPINE, Role.CORE, Role.GATEWAY, Role.OTN)


class Discovery:
    def __init__(self, controller: Controller, collector: Collector) -> None:
        self._controller, self._collector = controller, collector
        self._seat = controller.seat
        self._peers: dict[End, End] = {}
        self._announced: dict[int, object] = {}
        self.miscabled: dict[Cable, Finding] = {}
        self._names = _Names(None)
        self._asking = asyncio.Lock()
        collector.on_round.append(self._follow)

    async def discover(self, capacity: float) -> Discovered:
        """Ask every connected switch, also those that the topology does not have."""
        async with self._asking:
            layout, connected = self._collector.layout, self._seat.instruments()
            names = _Names(layout.points.topology if layout else None)
            guests = [each for dpid, each in connected.items() if dpid not in names.nodes]
            await ignoring_failures(guest.hold({HEAR_LLDP}) for guest in guests)
            self._listen()
            self._peers.clear()
            await self._announce({dpid: self._seat.live_ports(dpid) for dpid in connected})
            await asyncio.sleep(LISTEN_SECONDS)
            self._listen()
            await ignoring_failures(guest.hold(set()) for guest in guests)
            live = {dpid: self._seat.live_ports(dpid) for dpid in connected}
            cables = tuple(names.cables(self._peers))
            return Discovered(cables, names.built(live, self._peers, capacity) if live else None)

    async def _follow(self) -> None:
        assert self._collector.layout
        topology, connected = self._collector.layout.points.topology, self._seat.instruments()
        if is_new := self._names.declared is not topology:
            self._names = _Names(topology)
            self._announced.clear()
        if self._listen() or is_new:
            self._check()
        news = {}
        for name in self._collector.counting:
            dpid = topology.node[name].datapath_id
            live = self._seat.live_ports(dpid)
            if dpid in connected and self._announced.get(dpid) != (connected[dpid].epoch, live):
                self._announced[dpid] = connected[dpid].epoch, live
                to_switches = (
                    p for p in topology.ports[name] if topology.peer(p) not in topology.address
                )
                news[dpid] = live & {topology.port_number[port] for port in to_switches}
        await self._announce(news)

    async def _announce(self, ports: Mapping[int, Iterable[int]]) -> None:
        connected = self._seat.instruments()
        await ignoring_failures(
            connected[dpid].send([(n, lldp.announcement(End(dpid, n))) for n in numbers])
            for dpid, numbers in ports.items()
            if dpid in connected
        )

    def _listen(self) -> bool:
        connected: Mapping[int, Instruments] = self._seat.instruments()
        is_news = False
        for dpid, instruments in connected.items():
            for number, frame in instruments.take_heard():
                here, there = End(dpid, number), lldp.sender(frame)
                if there and there.dpid in connected and self._peers.get(here) != there:
                    for end in (here, there):
                        self._peers.pop(self._peers.pop(end, end), None)
                    self._peers[here], self._peers[there], is_news = there, here, True
        return is_news

    def _check(self) -> None:
        known, self.miscabled = self.miscabled, {}
        for cable in (each for each in self._names.cables(self._peers) if not each.as_declared):
            expected = cable.declared_peer or "nothing"
            said = f"it is cabled to {cable.b}, where the topology has {expected}"
            self.miscabled[cable] = Finding("miscabled", cable.a, said)
            if cable not in known:
                self._controller.events.add(*self.miscabled[cable])


class _Names:
    """From datapath ids and port numbers to a topology's words."""

    def __init__(self, declared: Topology | None) -> None:
        self.declared = declared
        self.nodes = {node.datapath_id: node for node in declared.switches} if declared else {}
        self._links = declared.link if declared else {}
        self._ports = {
            End(declared.node[node_of(port)].datapath_id, number): port
            for port, number in declared.port_number.items()
        } if declared else {}  # fmt: skip

    def cables(self, peers: Mapping[End, End]) -> Iterator[Cable]:
        for a, b in sorted((self._port(one), self._port(other)) for one, other in peers.items()):
            if a < b:
                expected = self._links[a].other_end(a) if a in self._links else None
                yield Cable(a, b, expected == b, expected)

    def built(
        self, live: Mapping[int, Iterable[int]], peers: Mapping[End, End], capacity: float
    ) -> Topology:
        """The switches as they are cabled. One that is not declared gets a role by its height."""
        peers = {a: b for a, b in peers.items() if a.dpid != b.dpid and {a[0], b[0]} <= live.keys()}
        graph: nx.Graph[int] = nx.Graph([(a.dpid, b.dpid) for a, b in peers.items()])
        graph.add_nodes_from(live)
        leaves = [d for d, ports in live.items() if any(End(d, n) not in peers for n in ports)]
        layers = enumerate(nx.bfs_layers(graph, leaves))
        role = {dpid: _ROLES[min(up, len(_ROLES) - 1)] for up, layer in layers for dpid in layer}
        site = next((node.site for node in self.nodes.values() if node.site), None)
        nodes = (
            self.nodes.get(dpid)
            or Node(self._name(dpid), role.get(dpid, Role.SPINE), site, dpid=dpid)
            for dpid in sorted(live, key=self._name)
        )
        links = (
            self._links[c.a] if c.as_declared else Link(c.a, c.b, capacity)
            for c in self.cables(peers)
        )
        return Topology(tuple(nodes), tuple(links))

    def _name(self, dpid: int) -> str:
        return self.nodes[dpid].name if dpid in self.nodes else f"switch-{dpid:x}"

    def _port(self, end: End) -> Port:
        return self._ports.get(end) or f"{self._name(end.dpid)}:{end.port}"
