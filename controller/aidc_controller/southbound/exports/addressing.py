"""Next hops. A router forwards to an address, and a topology gives addresses to NICs alone."""

from collections.abc import Mapping
from ipaddress import IPv4Address, IPv4Network

from aidc.errors import AidcError
from aidc.fields import Port
from aidc.topology import Topology


def link_addresses(topology: Topology, network: IPv4Network) -> Mapping[Port, str]:
    """Each port's address: link i has the i-th /31 of `network`, with its `a` end first."""
    if 2 * len(topology.links) > network.num_addresses:
        raise AidcError(f"{network} is too small to give {len(topology.links):,} links a /31 each")
    for nic, address in topology.address.items():
        if IPv4Address(address) in network:
            raise AidcError(f"{nic} has the address {address}: choose another --link-network")
    ports = (port for link in topology.links for port in (link.a, link.b))
    return {port: str(network[index]) for index, port in enumerate(ports)}
