"""What the FRR and SONiC exports share: the addresses of ports, and the way from plan to files."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from aidc.abilities import Abilities, Matching
from aidc.errors import AidcError, few
from aidc.fields import Port
from aidc.plan import Plan
from aidc.topology import Topology, node_of
from aidc_controller.forwarding.compilation import compile_intents
from aidc_controller.forwarding.intent import Intent
from aidc_controller.forwarding.underlay import neighbour_addresses

DEFAULT_LINK_NETWORK = IPv4Network("100.64.0.0/10")


class NextHop(NamedTuple):
    address: str
    is_connected: bool
    """True if it is in the subnet of the port. Otherwise the switch's own routes lead to it."""


class StaticExport(ABC):
    """A plan as a file for each switch. Plan with its `topology` and its `abilities`."""

    suffix: str
    """How the files' names end."""

    def __init__(
        self,
        topology: Topology,
        link_network: IPv4Network | None,
        can: Abilities,
        switches: Collection[str],
    ) -> None:
        """`can` is what a file can say, and `switches` are those that one can be written for."""
        self.topology = topology
        self.notes: list[str] = []
        """What the user should know before loading the files."""
        self.is_guest = topology.has_own_addresses
        """Whether the fabric has its own addresses and routes, so that files hold only pins."""
        self.address = self._addresses(link_network)
        """Of each port that has one."""

        can = replace(can, routes=can.routes and not self.is_guest)
        pinned = {name for name in switches if topology.node[name].effective_driver.writes}
        if not pinned:
            cause = "every switch has `driver: none` or `hosts`, and takes no pins"
            raise AidcError(f"{cause} (--driver-pattern)")
        if left := [name for name in switches if name not in pinned]:
            drivers = " or ".join(sorted({topology.node[name].effective_driver for name in left}))
            self.notes.append(f"no pins for {few(left)}, whose driver is {drivers}")
        self._written = pinned if self.is_guest else set(switches)
        self.abilities = {
            switch.name: can if switch.name in pinned else replace(can, matching=Matching.NOTHING)
            for switch in topology.switches
        }

    def files(self, plan: Plan) -> dict[str, str]:
        """The text of each switch's file."""
        nics = {nic for flow in plan.flows for nic in (flow.src, flow.dst)}
        if self.is_guest and (lacking := sorted(nics.difference(self.address))):
            raise AidcError(f"the jobs use NICs that have no address: {few(lacking)}")
        intents = compile_intents(self.topology, plan, self.abilities)
        return {name: self.render(each) for name, each in intents.items() if name in self._written}

    @abstractmethod
    def render(self, intent: Intent) -> str:
        """The text of one switch's file."""

    def next_hop(self, port: Port) -> NextHop:
        """The address beyond a port: that of the far end, or else the neighbour's loopback.

        Neither pbrd nor SONiC's static routes can name an unnumbered link by its interface.
        """
        link, peer = self.topology.link[port], self.topology.peer(port)
        is_borrowed = any(a and a.endswith("/32") for a in (link.a_address, link.b_address))
        if peer in self.address and not is_borrowed:
            return NextHop(self.address[peer], is_connected=True)
        if loopback := neighbour_addresses(self.topology, node_of(port))[port]:
            return NextHop(loopback, is_connected=False)
        raise AidcError(
            f"a pin leaves by {port}, whose next hop {peer} has no address in the link's subnet:"
            f" give it one, or if no link is parallel to this, give {node_of(peer)} its `loopback`"
        )

    def _addresses(self, link_network: IPv4Network | None) -> Mapping[Port, str]:
        if self.is_guest:
            if link_network:
                self.notes.append("--link-network is not used: the topology has its own addresses")
            return self.topology.given_address
        network = link_network or DEFAULT_LINK_NETWORK
        self.notes.append(
            f"the topology gives its links no addresses, so the files set new ones from {network}"
            " (--link-network): do not load them on a fabric that is numbered already"
        )
        return link_addresses(self.topology, network)


def link_addresses(topology: Topology, network: IPv4Network) -> Mapping[Port, str]:
    """Each port's address: link i has the i-th /31 of `network`, with its `a` end first."""
    if 2 * len(topology.links) > network.num_addresses:
        raise AidcError(f"{network} is too small to give {len(topology.links):,} links a /31 each")
    for nic, address in topology.address.items():
        if IPv4Address(address) in network:
            raise AidcError(f"{nic} has the address {address}: choose another --link-network")
    ports = (port for link in topology.links for port in (link.a, link.b))
    return {port: str(network[index]) for index, port in enumerate(ports)}
