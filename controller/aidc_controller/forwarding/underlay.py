"""What a pin needs to know of the routing that its switch runs by itself."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from aidc.anchors import Anchors
from aidc.fields import Port
from aidc.topology import Topology, node_of
from aidc_controller.forwarding.intent import Underlay
from aidc_te import pins as planned
from aidc_te.routing import Routes


def underlays(routes: Routes, anchors: Anchors, pins: Sequence[planned.Pin]) -> list[Underlay]:
    """One for each of a switch's pins, of which there is at least one."""
    graph, topology = routes.graph, routes.graph.topology
    arcs = np.array([graph.arc[pin.out] for pin in pins], np.int64)
    nics = np.array([topology.nic_index[pin.dst] for pin in pins], np.int64)
    neighbour = neighbour_addresses(topology, node_of(pins[0].out))
    return [
        Underlay(
            is_next_hop=is_next_hop,
            has_host_route=has_host_route(topology, pin.dst),
            anchor=anchors.for_pin(pin.out, pin.dst),
            neighbour=neighbour[pin.out],
        )
        for pin, is_next_hop in zip(pins, routes.shortest.leads(arcs, nics).tolist(), strict=True)
    ]


def has_host_route(topology: Topology, nic: Port) -> bool:
    """Whether the topology says that the NIC's address is routed by itself, and not in a subnet."""
    return (topology.link[nic].address_at(nic) or "").endswith("/32")


def neighbour_addresses(topology: Topology, switch: str) -> dict[Port, str | None]:
    """By port, an address of the next switch that this one reaches by that port alone."""
    peers = {port: topology.peer(port) for port in topology.ports[switch]}
    links_to = Counter(map(node_of, peers.values()))

    def address(peer: Port) -> str | None:
        if not (topology.link[peer].address_at(peer) or "/32").endswith("/32"):
            return topology.given_address[peer]
        return topology.node[node_of(peer)].loopback if links_to[node_of(peer)] == 1 else None

    return {port: address(peer) for port, peer in peers.items() if peer not in topology.nic_index}
