"""From the planner's arrays to a `Plan`."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from aidc.fields import Port
from aidc.plan import PlannedFlow, Summary, TierLoad
from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools, Graph
from aidc_te.load import Usage
from aidc_te.planning.bounds.bound import Bound, Proof
from aidc_te.planning.draft import Draft
from aidc_te.planning.occasional import standing_load
from aidc_te.planning.paths.splitting import source_ports
from aidc_te.planning.rates import Grant

_TOLERANCE = 1e-6


class Spread(NamedTuple):
    """What follows from switches that spread flows over their own next hops."""

    unsteered: Bools
    pinned_ports: Any
    """For each row, a tuple of ports or None."""
    expected: Bools
    """The arcs that a flow may or may not take."""
    overloaded: Usage | None
    """The flows' shares on those of them that are overloaded."""
    load_until_bound: Floats


class Routed(NamedTuple):
    """Every flow has its way, and only rates are left to decide."""

    draft: Draft
    bound: Bound
    pinned: Bools
    load: Floats
    spread: Spread | None = None


def expected_links(routed: Routed) -> tuple[Port, ...]:
    arcs = np.flatnonzero(routed.spread.expected).tolist() if routed.spread else []
    return tuple(routed.draft.flows.graph.ports[arc] for arc in arcs)


def bound_ports(draft: Draft) -> Ints:
    """The UDP source port of each row that is a queue pair, where it is known; else NONE."""
    flows, graph = draft.flows, draft.flows.graph
    found = np.full(len(flows), NONE)
    rows = np.flatnonzero(flows.part != NONE)
    reported = [source_ports(job) for job in flows.jobs] if len(rows) else []
    declared = [dict(enumerate(job.source_ports)) for job in flows.jobs]
    ends = graph.nic_arc[flows.src[rows]].tolist(), graph.nic_arc[flows.dst[rows]].tolist()
    found[rows] = [
        reported[job].get((graph.ports[src], graph.ports[dst]), declared[job]).get(part, NONE)
        for job, part, src, dst in zip(
            flows.job[rows].tolist(), flows.part[rows].tolist(), *ends, strict=True
        )
    ]
    return found


def paths_until_bound(draft: Draft, source_port: Ints) -> Ints | None:
    """From NIC to NIC, while some queue pairs have no known source port. None if all have one."""
    if not (waiting := (draft.flows.part != NONE) & (source_port == NONE)).any():
        return None
    return draft.flows.end_to_end(np.where(waiting[:, None], draft.whole, draft.paths))


def planned_flows(
    draft: Draft, grant: Grant, pinned: Bools, source_port: Ints, pinned_ports: Any
) -> tuple[PlannedFlow, ...]:
    flows, nic_arc = draft.flows, draft.flows.graph.nic_arc
    ports = flows.graph.port_array
    split = flows.part != NONE
    whole_paths: Any = repeat(None)
    if split.any():
        whole_paths = np.full(len(flows), None)
        whole_paths[split] = port_tuples(ports, flows.end_to_end(draft.whole)[split])
    return tuple(
        map(
            PlannedFlow,
            _look_up([job.name for job in flows.jobs], flows.job),
            _look_up(flows.slot_name, flows.slot),
            ports[nic_arc[flows.src]].tolist(),
            ports[nic_arc[flows.dst]].tolist(),
            flows.bytes.tolist(),
            grant.rate.tolist(),
            port_tuples(ports, flows.end_to_end(draft.paths)).tolist(),
            _or_none(grant.ceiling, grant.ceiling > 0),
            _or_none(flows.part, split),
            _or_none(source_port, source_port != NONE),
            pinned.tolist(),
            whole_paths,
            repeat(None) if pinned_ports is None else pinned_ports,
        )
    )


def _look_up(names: Sequence[str], index: Ints) -> Any:
    return np.array(names, object)[index].tolist()


def _or_none(values: Ints | Floats, given: Bools) -> Any:
    return np.where(given, values.astype(object), np.array(None)) if given.any() else repeat(None)


def port_tuples(ports: Any, paths: Ints) -> Any:
    """An array of tuples of ports, built a length at a time."""
    found = np.empty(len(paths), object)
    length = (paths != NONE).sum(axis=1)
    for hops in np.unique(length).tolist():
        arcs = paths[length == hops]
        columns: list[list[Port]] = ports[arcs[arcs != NONE].reshape(-1, hops).T].tolist()
        found[length == hops] = np.fromiter(zip(*columns, strict=True), object, len(arcs))
    return found


def summary(routed: Routed, source_port: Ints, presence: Floats) -> Summary:
    draft, bound, pinned, load, spread = routed
    until_bound = float(load.max(initial=0))
    if spread:
        until_bound = float(spread.load_until_bound.max())
    elif (paths := paths_until_bound(draft, source_port)) is not None:
        until_bound = float(draft.flows.loads(paths).max())
    proof, standing = Proof(bound.value, bound.cut, bound.by_tier), standing_load(draft, presence)
    return summarised(
        draft.flows.graph, load, proof, until_bound, standing, int((~pinned).sum()), spread
    )


def summarised(
    graph: Graph,
    load: Floats,
    bound: Proof,
    until_bound: float,
    standing: float | None,
    unpinned: int,
    spread: Spread | None = None,
) -> Summary:
    max_load = float(load.max(initial=0))
    at_bound = max_load <= bound.value * (1 + _TOLERANCE)
    return Summary(
        max_load=_tidy(max_load),
        lower_bound=_tidy(min(bound.value, max_load)),
        conflict_free=not unpinned and max_load <= 1 + _TOLERANCE,
        optimal=not unpinned and at_bound,
        max_load_until_bound=_tidy(until_bound),
        unpinned_flows=unpinned,
        gap=0.0 if at_bound else max_load / bound.value - 1,
        cut=bound.cut,
        tiers=tuple(_tier_loads(graph, load, bound, spread)),
        unsteered_flows=int(spread.unsteered.sum()) if spread else 0,
        standing_load=None if standing is None else _tidy(standing),
    )


def _tier_loads(
    graph: Graph, load: Floats, bound: Proof, spread: Spread | None
) -> Iterator[TierLoad]:
    for name, arcs, forced in zip(graph.link_tiers[0], graph.tier_arcs, bound.by_tier, strict=True):
        if len(arcs):
            busiest = arcs[(own := load[arcs]).argmax()]
            mean = np.average(own, weights=graph.capacity[arcs])
            worst, usual, least = map(_tidy, (load[busiest], mean, min(forced, load[busiest])))
            expected = int(spread.expected[arcs].sum()) if spread else 0
            yield TierLoad(name, worst, usual, least, graph.ports[busiest], expected)


def _tidy(load: float) -> float:
    """Without the noise of floating-point sums, so that a full link reads 1.0."""
    return float(f"{load:.11g}")
