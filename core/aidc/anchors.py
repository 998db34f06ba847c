"""Giving anchors to the ports of a topology that need one.

An anchor is a /32 that a switch announces in BGP over one of its links only. A route whose next hop
is that anchor follows that link, and goes away by itself when the link fails.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import IPv4Network

from aidc.errors import InputError
from aidc.fields import Port
from aidc.topology import Topology, node_of


def with_anchors(topology: Topology, network: IPv4Network) -> Topology:
    """The same fabric with an anchor from `network` at each port that needs one and has none.

    Anchors that it has already are kept, so adding links later changes no switch's old ones.
    """
    _refuse_overlap(topology, network)
    lacking = [port for port in _ports_to_anchor(topology) if port not in topology.anchor]
    taken = set(topology.anchor.values())
    free = (address for address in map(str, network.hosts()) if address not in taken)
    new = dict(zip(lacking, free, strict=False))
    if len(new) < len(lacking):
        cause = f"{network} has {len(new):,} free addresses, and {len(lacking):,} ports need one"
        raise InputError.at(cause=cause)
    links = (
        replace(k, a_anchor=new.get(k.a, k.a_anchor), b_anchor=new.get(k.b, k.b_anchor))
        for k in topology.links
    )
    return Topology(topology.nodes, tuple(links))


def _ports_to_anchor(topology: Topology) -> Iterator[Port]:
    """Those that face a switch above or beside, and both ends of parallel links.

    One link to a switch above needs no anchor at its upper end, as nothing else leads there.
    """
    parallel = Counter(map(frozenset, zip(*topology.link_ends, strict=True)))
    for link in topology.links:
        for port in (link.a, link.b):
            near, far = (topology.node[node_of(end)] for end in (port, link.other_end(port)))
            is_parallel = parallel[frozenset((near.name, far.name))] > 1
            if (
                near.role.tier
                and far.role.tier
                and (far.role.tier >= near.role.tier or is_parallel)
            ):
                yield port


def _refuse_overlap(topology: Topology, network: IPv4Network) -> None:
    """A route that covers an anchor would keep it alive after its link has failed."""
    used = [(port, k.address_at(port)) for _, k in topology.addressed_links for port in (k.a, k.b)]
    used += topology.given_address.items()
    used += [(s.name, address) for s in topology.switches for address in (s.loopback, s.management)]
    for owner, address in used:
        if address and IPv4Network(address, strict=False).overlaps(network):
            raise InputError.at(cause=f"{network} overlaps {address} of {owner}: choose another")
