"""Edge colouring by recursive halving, with one OR-Tools max flow for each halving.

Edges join a left and a right side. On each side they are sorted into nested groups. Giving a
share a/k of every edge to the first a of k colours is a fractional flow through those groups, so
a whole flow exists that rounds every group's share up or down. A group of at most k edges
therefore never gets a colour twice, for any k.
"""

from collections.abc import Sequence

import numpy as np
from ortools.graph.python.max_flow import SimpleMaxFlow

from aidc_te.arrays import numbered
from aidc_te.flows import Ints
from aidc_te.graph import Bools

_LEFT_HUB, _RIGHT_HUB, _SOURCE, _SINK, _FIRST_GROUP = range(5)


def colour_edges(left: Sequence[Ints], right: Sequence[Ints], colours: int) -> Ints:
    """A colour for each edge. Each side lists every edge's group, from the finest grouping on."""
    first = np.zeros(len(left[0]), np.int64)
    count = np.full(len(first), colours)
    while len(edges := np.flatnonzero(count > 1)):
        low, size = first[edges], count[edges]
        sides = [[group[edges] * colours + low for group in side] for side in (left, right)]
        lower = _halve(sides[0], sides[1], size)
        first[edges] = np.where(lower, low, low + size // 2)
        count[edges] = np.where(lower, size // 2, size - size // 2)
    return first


def _halve(left: Sequence[Ints], right: Sequence[Ints], size: Ints) -> Bools:
    """Which edges take the lower half of their `size` colours."""
    arcs: list[tuple[Ints, Ints, Ints, Ints]] = []
    ends, nodes = [], _FIRST_GROUP
    for side, hub in ((left, _LEFT_HUB), (right, _RIGHT_HUB)):
        member, degree = np.arange(len(size)), np.ones(len(size), np.int64)
        parents, bounds = [], []
        for groups in side:
            keys, group = numbered(groups[member])
            degree = np.bincount(group, degree).astype(np.int64)
            member = _one_of_each(group, member, len(keys))
            least, spare = np.divmod(degree * (size[member] // 2), size[member])
            parents.append(nodes + group)
            bounds.append((nodes + np.arange(len(keys)), least, least + (spare > 0)))
            nodes += len(keys)
            if not spare.any():
                break  # Nothing is rounded, so the coarser groups come out exact by themselves.
        ends.append(parents[0])
        parents.append(np.full(len(member), hub))
        for parent, (child, least, most) in zip(parents[1:], bounds, strict=True):
            arcs.append(
                (parent, child, least, most) if side is left else (child, parent, least, most)
            )

    edges = (ends[0], ends[1], np.zeros_like(size), np.ones_like(size))
    back = np.array([[_RIGHT_HUB], [_LEFT_HUB], [0], [len(size)]])
    tail, head, least, most = map(np.concatenate, zip(edges, back, *arcs, strict=True))
    return _circulation(tail, head, least, most, nodes)[: len(size)] > 0


def _one_of_each(group: Ints, values: Ints, groups: int) -> Ints:
    found = np.empty(groups, np.int64)
    found[group] = values
    return found


def _circulation(tail: Ints, head: Ints, least: Ints, most: Ints, nodes: int) -> Ints:
    """A flow within the bounds that is conserved at every node."""
    excess = (np.bincount(head, least, nodes) - np.bincount(tail, least, nodes)).astype(np.int64)
    gives, takes = np.flatnonzero(excess > 0), np.flatnonzero(excess < 0)
    solver = SimpleMaxFlow()
    arcs = solver.add_arcs_with_capacity(tail, head, most - least)
    solver.add_arcs_with_capacity(np.full(len(gives), _SOURCE), gives, excess[gives])
    solver.add_arcs_with_capacity(takes, np.full(len(takes), _SINK), -excess[takes])
    solver.solve(_SOURCE, _SINK)
    flow: Ints = least + solver.flows(arcs)
    return flow
