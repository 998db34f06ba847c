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
    """One for each of a switch's pins."""
    graph, topology = routes.graph, routes.graph.topology
    arcs = np.array([graph.arc[pin.out] for pin in pins], np.int64)
    nics = np.array([topology.nic_index[pin.dst] for pin in pins], np.int64)
    neighbour = {port: neighbour_address(topology, port) for port in {pin.out for pin in pins}}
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


def neighbour_address(topology: Topology, port: Port) -> str | None:
    """An address of the next switch that this one reaches by this port, and by no other."""
    peer = topology.peer(port)
    if not (topology.link[port].address_at(peer) or "/32").endswith("/32"):
        return topology.given_address[peer]
    links = Counter(node_of(topology.peer(each)) for each in topology.ports[node_of(port)])
    return topology.node[node_of(peer)].loopback if links[node_of(peer)] == 1 else None
