"""Finding cuts: the links around a switch, a pod or a site, and minimum cuts between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

import numpy as np
from ortools.graph.python.max_flow import SimpleMaxFlow

from aidc_te.arrays import NONE, sums
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools, Graph
from aidc_te.planning.demand import Flows, grouped

_MOST_GROUPS = 64
_MOST_PAIRED_GROUPS = 6
_MOST_SUSPECTS = 4


@dataclass(frozen=True, eq=False)
class Cuts:
    """Numbered sets of arcs. Each row of `crossed` lists the cuts that a flow cannot avoid."""

    count: int
    crossed: Ints
    arc: Ints
    arc_cut: Ints
    where: Callable[[int], str]
    """Such as ``out of site a``."""


@dataclass(frozen=True, eq=False)
class Partition:
    group: Ints
    """For each switch, a switch that stands for its group."""
    name: Callable[[int], str]


def nic_cuts(flows: Flows) -> Cuts:
    graph = flows.graph
    arcs = np.flatnonzero(~graph.inner)
    crossed = flows.end_to_end(np.empty((len(flows), 0), np.int64))
    return Cuts(len(graph.ports), crossed, arcs, arcs, partial(at_nic, graph))


def at_nic(graph: Graph, arc: int) -> str:
    leaves_host = graph.tail[arc] >= graph.switches
    return f"out of {graph.ports[arc]}" if leaves_host else f"into {graph.ports[arc ^ 1]}"


def partitions(graph: Graph) -> Iterator[Partition]:
    """Single switches; what the links below each tier hold together; and sites."""
    own = np.arange(graph.switches)
    yield Partition(own, lambda switch: graph.nodes[switch].name)
    for tier in np.unique(graph.tier[own])[:-1].tolist():
        group = graph.components(graph.tier <= tier, graph.live & ~graph.long)
        if (group != own).any():
            yield Partition(group, _namer(graph, group))
    if len(graph.topology.sites) > 1:
        first, site = grouped(np.where(graph.site[own] < 0, own, graph.switches + graph.site[own]))
        yield Partition(first[site], lambda switch: f"site {graph.nodes[switch].site}")


def _namer(graph: Graph, group: Ints) -> Callable[[int], str]:
    def name(switch: int) -> str:
        members = np.flatnonzero(group == switch)
        top = graph.nodes[members[graph.tier[members].argmax()]]
        return f"the {len(members)} switches at and below the {top.role} tier around {top.name}"

    return name


def border_cuts(flows: Flows, partition: Partition) -> Cuts:
    src, dst = partition.group[flows.src_switch], partition.group[flows.dst_switch]
    crossed = np.where((src != dst)[:, None], np.column_stack([2 * src, 2 * dst + 1]), NONE)
    return replace(border_arcs(flows.graph, partition), crossed=crossed)


def border_arcs(graph: Graph, partition: Partition) -> Cuts:
    """With no flows. Cut 2g holds the arcs out of group g, and cut 2g + 1 those into it."""
    group = partition.group
    arcs = np.flatnonzero(graph.live & graph.inner)
    arcs = arcs[group[graph.tail[arcs]] != group[graph.head[arcs]]]
    return Cuts(
        count=2 * graph.switches,
        crossed=np.empty((0, 2), np.int64),
        arc=np.tile(arcs, 2),
        arc_cut=np.append(2 * group[graph.tail[arcs]], 2 * group[graph.head[arcs]] + 1),
        where=lambda cut: f"{'into' if cut % 2 else 'out of'} {partition.name(cut // 2)}",
    )


def minimum_cuts(flows: Flows, partition: Partition) -> Iterator[Cuts]:
    """The narrowest place on the way out of each group, into it, and between two of them.

    It may lie in a different tier in each plane, where no border cut finds it.
    """
    src, dst = partition.group[flows.src_switch], partition.group[flows.dst_switch]
    groups = np.union1d(src[src != dst], dst[src != dst]).tolist()
    if len(groups) > _MOST_GROUPS:
        return
    network, name = _Network(flows), partition.name
    for g in groups:
        yield from network.narrowest((src == g) & (dst != g), f"on the way out of {name(g)}")
        yield from network.narrowest((src != g) & (dst == g), f"on the way into {name(g)}")
    for a, b in permutations(groups if 2 < len(groups) <= _MOST_PAIRED_GROUPS else (), 2):
        yield from network.narrowest((src == a) & (dst == b), f"from {name(a)} to {name(b)}")


def cuts_around(flows: Flows, suspects: Bools) -> Iterator[Cuts]:
    """The narrowest places for the flows that share a first or a last switch with these rows.

    Two leaves that have each lost links may have few spines in common, though each has enough.
    """
    src, dst, nodes = flows.src_switch, flows.dst_switch, flows.graph.nodes
    pairs, count = np.unique(np.column_stack([src, dst])[suspects], axis=0, return_counts=True)
    network = _Network(flows)
    for a, b in pairs[np.argsort(-count, kind="stable")[:_MOST_SUSPECTS]].tolist():
        first, last = nodes[a].name, nodes[b].name
        yield from network.narrowest((src == a) & (dst == b), f"from {first} to {last}")
        yield from network.narrowest((src == a) & (dst != a), f"on the way out of {first}")
        yield from network.narrowest((src != b) & (dst == b), f"on the way into {last}")


class _Network:
    """Each switch three times over, for going up, across and down, so that only legal paths fit."""

    def __init__(self, flows: Flows) -> None:
        graph, count = flows.graph, flows.graph.switches
        self.flows, self.arcs = flows, np.flatnonzero(graph.live & graph.inner)
        layer = (1 - graph.climb[self.arcs]) * count
        if flows.steering and not flows.steering.next_hops.are_legal:
            layer[:] = 0  # A routing protocol may go down and up again.
        self.tail, self.head = layer + graph.tail[self.arcs], layer + graph.head[self.arcs]
        self.starts, self.ends = flows.src_switch, flows.dst_switch + 2 * count

    def narrowest(self, rows: Bools, where: str) -> Iterator[Cuts]:
        if not rows.any():
            return
        demand, is_open = self._heaviest_phases(rows), self._open_to(rows)
        capacity = self.flows.graph.capacity[self.arcs] * is_open
        # Offer more than can pass, then just more than the last cut passes: Newton's method.
        scale = capacity.sum() / demand.sum() * 4
        for _ in range(4):
            near = self._source_side(capacity, demand * scale)
            cut = near[self.tail] & ~near[self.head] & is_open
            crosses = near[self.starts] & ~near[self.ends] & (rows | is_open.all())
            if not (demand[crosses].any() and cut.any()):
                return
            arcs, crossed = self.arcs[cut], np.where(crosses, 0, NONE)[:, None]
            yield Cuts(1, crossed, arcs, np.zeros_like(arcs), lambda _: where)
            scale = capacity[cut].sum() / demand[crosses].sum() * 0.999

    def _open_to(self, rows: Bools) -> Bools:
        """The arcs, less the ways across that are no use to flows which keep to shortest paths."""
        flows, graph, is_open = self.flows, self.flows.graph, np.ones(len(self.arcs), bool)
        if flows.steering and flows.steering.limits(flows.src[rows], flows.dst[rows]).all():
            nics = flows.dst[rows][grouped(flows.dst_switch[rows])[0]]
            across = graph.climb[self.arcs] == 0
            leads = flows.steering.routes.shortest.leads(self.arcs[across, None], nics)
            is_open[across] = leads.any(axis=1)
        return is_open

    def _heaviest_phases(self, rows: Bools) -> Floats:
        flows, demand = self.flows, np.zeros(len(rows))
        heaviest = flows.heaviest(np.flatnonzero(rows), flows.demand)
        demand[heaviest] = flows.demand[heaviest]
        return demand

    def _source_side(self, capacities: Floats, supply: Floats) -> Bools:
        count = self.flows.graph.switches
        nodes, source, sink = np.arange(3 * count), 3 * count, 3 * count + 1
        unit = (capacities.sum() + supply.sum()) / 2**40
        turns = nodes[: 2 * count]
        solver = SimpleMaxFlow()
        solver.add_arcs_with_capacity(turns, turns + count, np.full(len(turns), 2**44))
        for tail, head, capacity in (
            (self.tail, self.head, capacities),
            (np.full(len(nodes), source), nodes, sums(self.starts, supply, len(nodes))),
            (nodes, np.full(len(nodes), sink), sums(self.ends, supply, len(nodes))),
        ):
            solver.add_arcs_with_capacity(tail, head, np.ceil(capacity / unit).astype(np.int64))
        solver.solve(source, sink)
        near = np.zeros(sink + 1, bool)
        near[solver.get_source_side_min_cut()] = True
        return near
