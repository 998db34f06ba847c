"""Anchors: the addresses that pins name as their next hop, on switches that run their own BGP.

Each leaf announces a few /32s, its anchors, just as it announces its hosts' subnets. So every
switch has the same next hops to a leaf's anchors as to its NICs. A steered switch numbers its
ports, and among those equal next hops it prefers port k for each leaf's k-th anchor.

A pin that names the k-th anchor of its destination's leaf therefore leaves by port k, for as long
as that port is one of the switch's own next hops to the leaf. When a failure anywhere ends that,
the pin follows the anchor onto the remaining ones. It never sends a packet where BGP would not.

The topology holds each leaf's first anchor with a prefix length, such as 10.254.0.7/24. Its other
anchors have the same place in the subnets that follow: 10.254.1.7, 10.254.2.7 and so on.
"""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from ipaddress import IPv4Interface, IPv4Network
from typing import TYPE_CHECKING

from aidc.errors import InputError
from aidc.fields import Address, Port

if TYPE_CHECKING:
    from aidc.topology import Topology

_USUAL_PREFIX_LENGTH = 24


class Anchors:
    """The anchors of one topology. A leaf here is any switch that has NICs."""

    def __init__(self, topology: "Topology") -> None:
        self._topology = topology
        self._first = {s.name: IPv4Interface(s.anchor) for s in topology.switches if s.anchor}
        self.leaves = dict.fromkeys(map(self._beyond, topology.nics))

    def __bool__(self) -> bool:
        return bool(self._first)

    @cached_property
    def number(self) -> dict[Port, int]:
        """For each port between switches, which of a leaf's anchors it is preferred for."""
        switches = self._topology.switches
        return {port: k for switch in switches for port, k in self._numbered(switch.name).items()}

    @cached_property
    def count(self) -> int:
        """How many anchors each leaf announces."""
        return max(self.number.values(), default=0) + 1

    @cached_property
    def subnets(self) -> list[IPv4Network]:
        """The k-th of these holds the k-th anchor of every leaf."""
        if not self:
            return []
        first = next(iter(self._first.values())).network
        starts = (int(first[0]) + k * first.num_addresses for k in range(self.count))
        return [IPv4Network((start, first.prefixlen)) for start in starts]

    def of(self, leaf: str) -> list[Address]:
        return [self._nth(leaf, k) for k in range(self.count)] if leaf in self._first else []

    def for_pin(self, port: Port, nic: Port) -> Address | None:
        """The anchor that sends a NIC's traffic out of a port, if the NIC's leaf has anchors."""
        leaf = self._beyond(nic)
        return self._nth(leaf, self.number[port]) if leaf in self._first else None

    def _beyond(self, port: Port) -> str:
        return self._topology.peer(port).partition(":")[0]

    def _nth(self, leaf: str, k: int) -> Address:
        first = self._first[leaf]
        return str(first.ip + k * first.network.num_addresses)

    def _numbered(self, switch: str) -> dict[Port, int]:
        """Ports go by their own numbers, so adding higher ones later changes few of the old.

        Links to different leaves never compete for one destination, so they share the last numbers.
        """
        topology = self._topology
        ports = sorted(topology.ports[switch], key=topology.port_number.__getitem__)
        trunks = [port for port in ports if topology.peer(port) not in topology.nic_index]
        to_leaves = {p: far for p in trunks if (far := self._beyond(p)) in self.leaves}
        if switch in self.leaves:
            to_leaves = {}
        numbers = {port: k for k, port in enumerate(p for p in trunks if p not in to_leaves)}
        first_free, parallel = len(numbers), Counter[str]()
        for port, leaf in to_leaves.items():
            numbers[port] = first_free + parallel[leaf]
            parallel[leaf] += 1
        return numbers


def with_anchors(topology: "Topology", network: IPv4Network) -> "Topology":
    """The same fabric, with anchors from `network` for each leaf that has none.

    Anchors that it has already are kept, so adding leaves later changes no switch's old ones.
    """
    anchors = Anchors(topology)
    subnet = anchors.subnets[0] if anchors else _first_subnet(network, anchors)
    taken = {switch.anchor for switch in topology.switches}
    free = (f"{host}/{subnet.prefixlen}" for host in subnet.hosts())
    lacking = [leaf for leaf in anchors.leaves if not topology.node[leaf].anchor]
    new = dict(zip(lacking, (anchor for anchor in free if anchor not in taken), strict=False))
    if len(new) < len(lacking):
        raise InputError.at(cause=f"{subnet} has no address left for {lacking[len(new)]}")
    nodes = (replace(node, anchor=new.get(node.name, node.anchor)) for node in topology.nodes)
    anchored = replace(topology, nodes=tuple(nodes))
    if outside := [s for s in Anchors(anchored).subnets if not s.subnet_of(network)]:
        raise InputError.at(cause=f"its anchors need {outside[0]}, which is not in {network}")
    return anchored


def _first_subnet(network: IPv4Network, anchors: Anchors) -> IPv4Network:
    """A /24 where that will do, which is easy to read. Otherwise the largest that leaves room."""
    shortest = network.prefixlen + (anchors.count - 1).bit_length()
    longest = 32 - (len(anchors.leaves) + 1).bit_length()
    if shortest > longest:
        raise InputError.at(
            cause=f"{len(anchors.leaves):,} leaves with {anchors.count} anchor(s) each need"
            f" a /{longest - shortest + network.prefixlen}, and {network} is smaller"
        )
    length = _USUAL_PREFIX_LENGTH if shortest <= _USUAL_PREFIX_LENGTH <= longest else shortest
    return IPv4Network((network[0], length))
