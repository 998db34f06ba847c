"""Lowers an Intent to host routes, for a switch that runs its own BGP.

A pin becomes a /32 whose next hop is an anchor of the destination's leaf. The switch resolves that
to the pin's port while the port is one of its own next hops to the leaf, and to the others when it
is not: see `aidc.anchors`. So any mixture of old and new pins is free of loops, whatever fails.

A leaf without anchors gets pins that name the neighbour instead. Those go away when their own link
fails, but a failure further on can leave a black hole or a loop until they are withdrawn.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from aidc.anchors import Anchors
from aidc.topology import Driver, Node, Topology
from aidc_controller.forwarding.intent import Intent, Pin
from aidc_controller.forwarding.underlay import has_host_route, neighbour_addresses
from aidc_controller.southbound.backend import Entries, Entry
from aidc_controller.southbound.bgp.values import HostRoute


class BgpBackend:
    abilities = Driver.BGP.abilities
    acknowledges = False

    def device_id(self, node: Node) -> Hashable:
        return node.name

    def lower(self, intent: Intent) -> Entries:
        """A pin that cannot be made safely is left out, and its traffic stays on ECMP."""
        routes = filter(None, map(_host_route, intent.pins))
        return {r.prefix: Entry(r.prefix, r, intent.switch.ports[r.port].stage) for r in routes}


def _host_route(pin: Pin) -> HostRoute | None:
    underlay = pin.underlay
    if not underlay or not underlay.is_next_hop or underlay.has_host_route:
        return None
    if not (next_hop := underlay.anchor or underlay.neighbour):
        return None
    return HostRoute(f"{pin.dst}/32", next_hop, pin.port, is_anchored=bool(underlay.anchor))


def has_all_anchors(topology: Topology) -> bool:
    return all(topology.node[leaf].anchor for leaf in Anchors(topology).leaves)


class Limitation(NamedTuple):
    kind: str
    subject: str
    """The first of the switches, NICs or ports that have it."""
    message: str


def limitations(topology: Topology) -> Iterator[Limitation]:
    """Which pins this topology's BGP switches cannot be given, and which are not safe alone."""
    steered = [switch.name for switch in topology.switches if switch.driver is Driver.BGP]
    if not steered:
        return
    if nics := [nic for nic in topology.nics if has_host_route(topology, nic)]:
        yield Limitation(
            "pins_refused",
            nics[0],
            f"{len(nics):,} NIC(s) are routed as /32s, so no pin can be more specific: traffic to"
            " them stays on ECMP. Announce them in subnets",
        )
    leaves = [leaf for leaf in Anchors(topology).leaves if not topology.node[leaf].anchor]
    if not leaves:
        return
    yield Limitation(
        "no_anchors",
        leaves[0],
        f"{len(leaves):,} leaf switch(es) have no anchors. Pins towards them can outlive a failure"
        " further on until the controller withdraws them, and they go when the controller stops."
        " Add anchors with `aidc export yaml --anchors`",
    )
    neighbours = (neighbour_addresses(topology, switch) for switch in steered)
    if ports := [port for each in neighbours for port, address in each.items() if not address]:
        yield Limitation(
            "pins_refused",
            ports[0],
            f"without anchors, no pin can name {len(ports):,} unnumbered port(s), which are"
            " parallel or lead to a switch with no `loopback`: their traffic stays on ECMP",
        )
