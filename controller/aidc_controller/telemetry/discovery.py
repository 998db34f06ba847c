"""Compares the cabling that LLDP finds with the topology, and builds a topology from it."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import replace

import networkx as nx

from aidc.fields import Port
from aidc.telemetry import Cable, Discovered
from aidc.topology import Link, Role, Topology, node_of
from aidc_controller.events import EventLog
from aidc_controller.southbound.observer import Observer, Observers, ignoring_failures
from aidc_flowctl.accounting.health import Finding

_ROLES = (Role.LEAF, Role.SPINE, Role.CORE, Role.GATEWAY, Role.OTN)


class Discovery:
    def __init__(self, observers: Observers, events: EventLog) -> None:
        self.miscabled: dict[Cable, Finding] = {}
        self._observers, self._events = observers, events
        self._checked: tuple[Topology | None, dict[Port, Port]] = None, {}
        self._turn = asyncio.Lock()

    async def check(self, topology: Topology) -> None:
        """Log each cable that is newly found to differ from the topology."""
        async with self._turn:
            peers = await _neighbours(self._observers.by_name(topology).values())
        if topology is self._checked[0] and peers == self._checked[1]:
            return
        self._checked, known, self.miscabled = (topology, peers), self.miscabled, {}
        for cable in (each for each in _cables(topology.link, peers) if not each.as_declared):
            expected = cable.declared_peer or "nothing"
            said = f"it is cabled to {cable.b}, where the topology has {expected}"
            self.miscabled[cable] = Finding("miscabled", cable.a, said)
            if cable not in known:
                self._events.add(*self.miscabled[cable])

    async def discover(self, declared: Topology | None, capacity: float) -> Discovered:
        """Ask every switch in reach, also those that the topology does not have."""
        async with self._turn:
            await self._observers.refresh_neighbours()
            switches = self._observers.by_name(declared)
            peers = await _neighbours(switches.values())
        cables = tuple(_cables(declared.link if declared else {}, peers))
        built = _as_cabled(declared, switches, cables, capacity) if switches else None
        return Discovered(cables, built)


async def _neighbours(switches: Iterable[Observer]) -> dict[Port, Port]:
    peers: dict[Port, Port] = {}

    async def ask(switch: Observer) -> None:
        peers.update(await switch.neighbours())

    await ignoring_failures(map(ask, switches))
    return peers


def _cables(links: Mapping[Port, Link], peers: Mapping[Port, Port]) -> Iterable[Cable]:
    for a, b in sorted({(min(ends), max(ends)) for ends in peers.items() if ends[0] != ends[1]}):
        expected = links[a].other_end(a) if a in links else None
        yield Cable(a, b, expected == b, expected)


def _as_cabled(
    declared: Topology | None,
    switches: Mapping[str, Observer],
    cables: Iterable[Cable],
    capacity: float,
) -> Topology:
    """A switch that is not declared gets its role from its distance to the nearest leaf.

    A leaf is a switch with a port that is up and leads to no other switch.
    """
    cables = [c for c in cables if len({node_of(c.a), node_of(c.b)} & switches.keys()) == 2]
    trunks = {port for cable in cables for port in (cable.a, cable.b)}
    graph: nx.Graph[str] = nx.Graph([(node_of(c.a), node_of(c.b)) for c in cables])
    graph.add_nodes_from(switches)
    leaves = [
        name
        for name, switch in switches.items()
        if any(is_up and port not in trunks for port, is_up in switch.port_states().items())
    ]
    layers = enumerate(nx.bfs_layers(graph, leaves))
    role = {name: _ROLES[min(up, len(_ROLES) - 1)] for up, layer in layers for name in layer}
    # The result has no hosts, and only a switch with NICs may have an anchor.
    known = {s.name: replace(s, anchor=None) for s in declared.switches} if declared else {}
    site = next((node.site for node in known.values() if node.site), None)
    nodes = (
        known.get(name) or replace(switches[name].node, role=role.get(name, Role.SPINE), site=site)
        for name in sorted(switches)
    )
    links = (
        declared.link[c.a] if declared and c.as_declared else Link(c.a, c.b, capacity)
        for c in cables
    )
    return Topology(tuple(nodes), tuple(links))
