"""Which site process has which switches and hosts, and the part of the topology that it needs."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from aidc import fields, hostlist
from aidc.errors import AidcError
from aidc.fields import Port
from aidc.topology import Driver, Link, Node, Role, Topology, node_of
from aidc_controller.southbound.bgp.backend import has_all_anchors

UNNAMED_SITE = "default"


@dataclass(frozen=True)
class Division:
    """By default each site has one process, which is named after it."""

    moved: Mapping[str, str] = field(default_factory=dict)
    """The switches that belong to another process than their site's, each with that one's name."""

    @classmethod
    def parse(cls, text: str) -> "Division":
        """From words such as ``a2=a-l[64-127],a-s[32-63]``."""
        moved: dict[str, str] = {}
        for word in text.split():
            name, _, switches = word.partition("=")
            try:
                if not switches:
                    raise ValueError("expected NAME=SWITCHES, such as a2=a-l[64-127]")
                for switch in hostlist.expand(switches):
                    if moved.setdefault(switch, fields.name(name)) != name:
                        raise ValueError(f"{switch} is given to {moved[switch]} too")
            except (ValueError, AidcError) as error:
                raise AidcError(f"--divide {word!r:.80}: {error}") from None
        return cls(moved)

    def owners(self, topology: Topology) -> dict[str, str]:
        """The process of each node.

        A switch that is in no site goes with the nearest that is, and a host with its first leaf.
        """
        given = ((s.name, self.moved.get(s.name) or s.site) for s in topology.switches)
        owners = {name: owner for name, owner in given if owner}
        left = [switch.name for switch in topology.switches if switch.name not in owners]
        while left and topology.sites:
            around = {n: _neighbours(topology, n) & owners.keys() for n in left if n not in owners}
            if not (found := {n: min(map(owners.__getitem__, s)) for n, s in around.items() if s}):
                break
            owners |= found
        owners = dict.fromkeys(left, min(topology.sites, default=UNNAMED_SITE)) | owners
        for host in topology.hosts:
            for nic in topology.ports[host.name][:1]:
                owners[host.name] = owners[node_of(topology.peer(nic))]
        return owners


class SiteTopology(NamedTuple):
    """What a site process knows of the topology. It does not grow with the other sites."""

    topology: Topology
    """Its own switches with all their links, and the bare nodes at the far ends of those."""
    switches: frozenset[str]
    """Its own."""
    is_anchored: bool
    """Whether every leaf of the whole fabric has anchors."""


def site_topologies(topology: Topology, owners: Mapping[str, str]) -> dict[str, SiteTopology]:
    switches, links = defaultdict[str, set[str]](set), defaultdict[str, list[Link]](list)
    for switch in topology.switches:
        switches[owners[switch.name]].add(switch.name)
    # A switch's counters and port numbers follow the order of its links, so that is kept.
    for link, *ends in zip(topology.links, *topology.link_ends, strict=True):
        for owner in {owners[end] for end in ends if topology.node[end].role is not Role.HOST}:
            links[owner].append(link)
    is_anchored = has_all_anchors(topology)
    return {
        name: SiteTopology(_part(topology, own, links[name]), frozenset(own), is_anchored)
        for name, own in switches.items()
    }


def in_whole(topology: Topology, port: Port) -> Port:
    """The whole topology's name for a port that a site's topology has at another's switch."""
    node, _, label = port.partition(":")
    if port in topology.link:
        return port
    numbers = topology.port_number
    return next((p for p in topology.ports.get(node, ()) if str(numbers.get(p)) == label), port)


def _neighbours(topology: Topology, switch: str) -> set[str]:
    return {node_of(topology.peer(port)) for port in topology.ports[switch]}


def _part(topology: Topology, own: Set[str], links: list[Link]) -> Topology:
    def end(port: Port) -> Port:
        """LLDP tells an OpenFlow port by its number, which its label alone may not give."""
        node = topology.node[node_of(port)]
        if node.name in own or node.role is Role.HOST:
            return port
        is_numbered = node.effective_driver is Driver.OPENFLOW
        return f"{node.name}:{topology.port_number[port]}" if is_numbered else port

    def bare(node: Node) -> Node:
        if node.name in own:
            return replace(node, anchor=None, loopback=None)
        driver = None if node.role is Role.HOST else Driver.NONE
        return Node(node.name, node.role, node.site, dpid=node.dpid, driver=driver)

    names = sorted({*own, *(node_of(port) for link in links for port in (link.a, link.b))})
    return Topology(
        tuple(bare(topology.node[name]) for name in names),
        tuple(Link(end(link.a), end(link.b), link.capacity) for link in links),
    )
