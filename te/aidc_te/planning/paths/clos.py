"""Exact decomposition, tier by tier, wherever the fabric is a Clos.

A unit climbs from both of its ends at once until they meet, or face each other across a link.
Switches list their uplinks in the order of the planes above, so the same place in two lists
leads to the same plane. Choosing that place is edge colouring: equal flows then share no uplink
and no downlink that they need not share.

Links that are down are coloured as if they were up, which keeps the fabric regular. Units that
land on one, or whose ends do not fit together, are left for the repair.
"""

import numpy as np

from aidc_te.arrays import NONE, numbered, ranks
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools, Graph
from aidc_te.planning.paths.halving import colour_edges


def decompose(
    graph: Graph, src: Ints, dst: Ints, slot: Ints, size: Floats, distance: Ints, width: int
) -> tuple[Ints, Bools]:
    """Shortest paths between switches, and which of the units got one."""
    order = np.lexsort((-distance, -size, slot))
    src, dst, slot, distance = src[order], dst[order], slot[order], distance[order]
    paths = np.full((len(src), width), NONE)
    first, uplinks = _uplinks(graph)
    degree = np.diff(first)

    for step in range(int(distance.max(initial=0)) // 2):
        climbs = (distance >= 2 * step + 2) & (degree[src] == degree[dst]) & (degree[src] > 0)
        climbs &= (graph.tier[src] == graph.tier[dst]) & (src != dst)
        if step:
            climbs &= paths[:, step - 1] != NONE
        kind = np.where(climbs, degree[src], 0)
        for colours in np.unique(kind[climbs]).tolist():
            units = np.flatnonzero(kind == colours)
            left, right = (
                _groups(ends[units], slot[units], colours, uplinks[first[ends[units]]], graph)
                for ends in (src, dst)
            )
            colour = colour_edges(left, right, colours)
            up, down = uplinks[first[src[units]] + colour], uplinks[first[dst[units]] + colour]
            paths[units, step], paths[units, distance[units] - 1 - step] = up, down ^ 1
            src[units], dst[units] = graph.head[up], graph.head[down]

    units = np.flatnonzero(distance % 2)
    middle = distance[units] // 2
    onward = paths[units, middle + 1]
    paths[units, middle] = _across(graph, src[units], dst[units], slot[units], onward)
    placed = (src == dst) | (distance % 2 == 1)
    placed &= ((paths != NONE) & graph.live[paths]).sum(axis=1) == distance
    back = np.argsort(order)
    return paths[back], placed[back]


def _uplinks(graph: Graph) -> tuple[Ints, Ints]:
    first, arcs = graph.by_tail(graph.inner & (graph.climb > 0))
    head = graph.head[arcs]
    plane = np.zeros(len(arcs), np.int64)
    for tier in np.unique(graph.tier[head]).tolist():
        arrives = graph.tier[head] == tier
        plane[arrives] = graph.components(graph.tier >= tier)[head[arrives]]
    key = (graph.tail[arcs] * graph.switches + plane) * graph.switches + head
    return first, arcs[np.argsort(key, kind="stable")]


def _groups(switch: Ints, slot: Ints, colours: int, uplink: Ints, graph: Graph) -> list[Ints]:
    """Batches of one unit for each colour, within switches, within pods.

    Units come sorted by size, so a batch holds units that are alike.
    """
    together = numbered(slot * graph.switches + switch)[1]
    batch = numbered(ranks(together) // colours * (together.max() + 1) + together)[1]
    pod = graph.head[uplink]
    return [batch, switch, pod] if batch.max() >= len(np.unique(switch)) else [batch, pod]


def _across(graph: Graph, src: Ints, dst: Ints, slot: Ints, onward: Ints) -> Ints:
    """Deal units out over the parallel links between their two switches.

    Units that go on by the same link get the same long link where possible: what arrives over one
    link cannot overfill another of its size, so their ceilings can be high.
    """
    arcs = np.flatnonzero(graph.live & graph.inner & (graph.climb == 0))
    keys = graph.tail[arcs] * graph.switches + graph.head[arcs]
    arcs, keys = arcs[np.argsort(keys, kind="stable")], np.sort(keys)
    wanted = src * graph.switches + dst
    first = np.searchsorted(keys, wanted)
    count = np.searchsorted(keys, wanted, "right") - first
    dealt = ranks(wanted) % np.maximum(count, 1)
    dealt[np.lexsort((onward, slot, wanted))] = dealt[np.lexsort((dealt, slot, wanted))]
    return np.where(count > 0, np.append(arcs, NONE)[first + dealt], NONE)
