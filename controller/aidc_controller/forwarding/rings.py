"""Keeps an update from closing a PFC wait cycle around a ring of switches in one tier.

The routes of one revision form no such cycle, because they all avoid one turn in each ring (see
`aidc_te.graph`). Which turn that is depends on the links that are up. So while switches hold the
routes of two revisions, traffic may take every turn of a ring, and each link may wait for the next.

Number the switches by the slopes that the ring has with all its links up. In any cycle, the switch
with the highest number takes traffic from one lower neighbour and hands it to another. For the
length of the update, that switch moves what it gets from those neighbours to a lossy class, which
waits for nobody.
"""

from collections import defaultdict

import numpy as np

from aidc.fields import Port
from aidc.topology import node_of
from aidc_te.graph import RISES, Graph


def lossy_ports(before: Graph, after: Graph) -> dict[str, tuple[Port, ...]]:
    """By switch, the ports whose traffic must be lossy while the routes of the two are mixed."""
    if before is after or (old := _slopes(before)) == (new := _slopes(after)):
        return {}
    if old | new <= (whole := _slopes(after.with_all_up())):
        return {}
    to_lower = defaultdict[str, list[Port]](list)
    for port in sorted(port for port, slope in whole if slope == RISES):
        to_lower[node_of(port)].append(port)
    return {
        switch: tuple(ports)
        for switch, ports in to_lower.items()
        if len({node_of(after.topology.peer(port)) for port in ports}) > 1
    }


def _slopes(graph: Graph) -> set[tuple[Port, int]]:
    slope, _ = graph.slopes
    return {(graph.ports[arc], int(slope[arc])) for arc in np.flatnonzero(slope)}
