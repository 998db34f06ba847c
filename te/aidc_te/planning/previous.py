"""The start that a previous plan gives the next one."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np

from aidc.fields import Port
from aidc.job import MAX_QUEUE_PAIRS
from aidc.plan import Plan
from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints
from aidc_te.graph import FALLS, RISES, Bools, Graph
from aidc_te.planning.demand import Flows
from aidc_te.planning.draft import Draft


@dataclass(frozen=True, eq=False)
class _Earlier:
    """A previous plan's pinned flows, on a graph that may have changed since."""

    key: Ints
    """Source, destination and queue pair in one number, in order; NONE for a NIC that is gone."""
    paths: Ints
    whole: Ints

    def find(self, key: Ints) -> Ints:
        place = np.minimum(np.searchsorted(self.key, key), len(self.key) - 1)
        return np.where(self.key[place] == key, place, NONE)


def resumed(blank: Draft, previous: Plan, splittable: Ints, kept: Draft | None) -> Draft:
    """Keep each path and split of the previous plan that is still legal.

    `kept` is that plan's draft, if it is at hand. While only jobs change, it spares reading paths.
    """
    flows, width = blank.flows, blank.paths.shape[1]
    is_alike = kept and kept.flows.graph is flows.graph and kept.paths.shape[1] == width
    if kept and is_alike and not previous.summary.unpinned_flows:
        key = _key(flows.graph, kept.flows.src, kept.flows.dst, kept.flows.part)
        earlier = _in_order(key, kept.paths, kept.whole)
    else:
        earlier = _earlier(flows.graph, previous, width, also_unpinned=bool(flows.steering))
    was_split = earlier.find(_key(flows.graph, flows.src, flows.dst, np.zeros_like(flows.src)))
    parts = np.where(was_split != NONE, splittable, 1)
    draft = blank.split(parts) if (parts > 1).any() else blank

    flows = draft.flows
    found = earlier.find(_key(flows.graph, flows.src, flows.dst, flows.part))
    home = np.where((found != NONE)[:, None], earlier.paths[found], NONE)
    first_part = earlier.find(_key(flows.graph, flows.src, flows.dst, np.zeros_like(flows.src)))
    whole = np.where((first_part != NONE)[:, None], earlier.whole[first_part], NONE)
    home = np.where(((found == NONE) & (flows.part == NONE))[:, None], whole, home)
    has_home = home[:, 0] != NONE
    return Draft(flows, home, draft.loose & ~has_home, whole, home, unchanged(flows, previous))


def unsettled(previous: Plan) -> Plan:
    """A previous plan whose collisions get another look, because capacity has been added."""
    return replace(previous, summary=replace(previous.summary, lower_bound=np.inf))


def settled(previous: Plan) -> Plan:
    """A previous plan whose collisions are left alone, even though capacity has been added."""
    return replace(previous, summary=replace(previous.summary, lower_bound=0.0))


def carried_over(draft: Draft, graph: Graph) -> Draft:
    """As `resumed`, but quicker: for the same flows and cabling, with other links down."""
    slope = graph.slopes[0]

    def surviving(paths: Ints) -> Ints:
        used = paths != NONE
        bad_turn = (slope[paths[:, :-1]] == FALLS) & (slope[paths[:, 1:]] == RISES) & used[:, 1:]
        broken = (used & ~graph.live[paths]).any(axis=1) | bad_turn.any(axis=1)
        return np.where(broken[:, None], NONE, paths)

    flows, home = replace(draft.flows, graph=graph), surviving(draft.paths)
    loose = home[:, 0] != draft.paths[:, 0]
    return Draft(flows, home, loose, surviving(draft.whole), home, np.ones(len(flows), bool))


def unchanged(flows: Flows, previous: Plan) -> Bools:
    """The rows of the jobs that send as much as they did."""
    before: dict[str, int] = defaultdict(int)
    for flow in previous.flows:
        before[flow.job] += flow.bytes
    now = np.bincount(flows.job, flows.bytes, len(flows.jobs))
    same = np.isclose(now, [float(before[job.name]) for job in flows.jobs], rtol=1e-12)
    return np.asarray(same[flows.job])


def worst_before(graph: Graph, previous: Plan) -> Floats:
    """For each arc, the highest load that its tier had, and at least 1."""
    names, tier = graph.link_tiers
    worst = {each.tier: each.max_load for each in previous.summary.tiers}
    return np.array([max(worst.get(name, np.inf), 1.0) for name in names])[tier]


def _key(graph: Graph, src: Ints, dst: Ints, part: Ints) -> Ints:
    return (src * len(graph.nic_arc) + dst) * (MAX_QUEUE_PAIRS + 1) + part + 1


def _earlier(graph: Graph, previous: Plan, width: int, also_unpinned: bool) -> _Earlier:
    flows = [
        flow
        for flow in previous.flows
        if (flow.pinned or also_unpinned) and (flow.queue_pair or 0) < MAX_QUEUE_PAIRS
    ]
    nic = np.full(len(graph.ports) + 1, NONE)
    nic[graph.nic_arc] = np.arange(len(graph.nic_arc))
    src = nic[_arcs_of(graph, [flow.src for flow in flows])]
    dst = nic[_arcs_of(graph, [flow.dst for flow in flows])]
    part = np.array([NONE if f.queue_pair is None else f.queue_pair for f in flows], np.int64)
    key = np.where((src != NONE) & (dst != NONE), _key(graph, src, dst, part), NONE)
    paths, _ = legal_paths(graph, [flow.path for flow in flows], src, dst, width)
    whole = np.full_like(paths, NONE)
    split = np.flatnonzero(part == 0)
    wholes = [flows[index].whole_path or () for index in split]
    whole[split], _ = legal_paths(graph, wholes, src[split], dst[split], width)
    return _in_order(key, paths, whole)


def _in_order(key: Ints, paths: Ints, whole: Ints) -> _Earlier:
    order = np.argsort(key, kind="stable")
    nothing = np.full((1, paths.shape[1]), NONE)
    return _Earlier(
        np.append(NONE, key[order]),
        np.vstack([nothing, paths[order]]),
        np.vstack([nothing, whole[order]]),
    )


def _arcs_of(graph: Graph, ports: list[Port]) -> Ints:
    """NONE for a port that the graph does not have."""
    return np.fromiter(map(graph.arc.get, ports, repeat(NONE)), np.int64, len(ports))


def path_matrix(graph: Graph, paths: list[tuple[Port, ...]], width: int = 0) -> tuple[Ints, Ints]:
    """Paths from NIC to NIC as a matrix at least `width` wide, and their lengths."""
    length = np.fromiter(map(len, paths), np.int64, len(paths))
    arcs = np.full((len(paths), length.max(initial=width)), NONE)
    arcs[np.arange(arcs.shape[1]) < length[:, None]] = _arcs_of(
        graph, [*chain.from_iterable(paths)]
    )
    return arcs, length


def legal_paths(
    graph: Graph, paths: list[tuple[Port, ...]], src: Ints, dst: Ints, width: int
) -> tuple[Ints, Bools]:
    """The arcs between switches of each legal path from `src` to `dst`, and which those are."""
    arcs, length = path_matrix(graph, paths, width + 2)
    used = np.arange(arcs.shape[1]) < length[:, None]
    climb, slope, head = graph.climb[arcs], graph.slopes[0][arcs], graph.head[arcs]
    joined = (head[:, :-1] == graph.tail[arcs[:, 1:]]) & (climb[:, 1:] <= climb[:, :-1])
    joined &= (slope[:, :-1] != FALLS) | (slope[:, 1:] != RISES)
    visits = np.sort(np.where(used, head, -1 - np.arange(arcs.shape[1])), axis=1)
    legal = (~used | ((arcs != NONE) & graph.live[arcs])).all(axis=1) & (length <= width + 2)
    legal &= ((joined | ~used[:, 1:]) & (visits[:, 1:] != visits[:, :-1])).all(axis=1)
    last = arcs[np.arange(len(arcs)), length - 1]
    legal &= (arcs[:, 0] == graph.nic_arc[src]) & (last == graph.nic_arc[dst] ^ 1)
    return np.where(legal[:, None] & used[:, 2 : width + 2], arcs[:, 1 : width + 1], NONE), legal
