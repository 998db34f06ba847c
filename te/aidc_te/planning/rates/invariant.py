"""The check that no plan leaves with ceilings that overfill a link."""

from collections.abc import Sequence

import numpy as np

from aidc.plan import Plan, PlannedFlow
from aidc.topology import Topology
from aidc_te.arrays import NONE, numbered
from aidc_te.flows import Floats
from aidc_te.graph import Graph
from aidc_te.planning.demand import Flows
from aidc_te.planning.rates.far_links import FarLinks

_TOLERANCE = 1e-6


class CeilingError(RuntimeError):
    """Ceilings overfill a link, or are below their granted rates. No input should cause that."""


def check(far: FarLinks, rate: Floats, ceiling: Floats) -> None:
    """Every far link holds the ceilings, and every ceiling lets its granted rates through."""
    load = far.carried(rate, ceiling) / far.capacity
    if not (holds := load <= 1 + _TOLERANCE).all():
        arc = int(holds.argmin())
        raise CeilingError(f"ceilings fill {far.port(arc)} to {load[arc]:.6g} of its capacity")
    if not (ceiling >= far.least_ceilings(rate) * (1 - _TOLERANCE))[far.crosses].all():
        raise CeilingError("a ceiling is below the rates that are granted under it")


def check_plan(topology: Topology, plan: Plan) -> None:
    """As `check`, for a plan that was stored or changed.

    Flows left to ECMP are not judged, and nor are the links that such flows may or may not take.
    """
    pinned = [flow for flow in plan.flows if flow.pinned]
    if not any(flow.ceiling_bps for flow in pinned):
        return
    graph = Graph(topology)
    paths = [flow.path for flow in pinned] + [flow.current_path for flow in pinned]
    width = max(map(len, paths))
    arcs = np.array([[graph.arc[p] for p in path] + [NONE] * (width - len(path)) for path in paths])
    arcs[np.isin(arcs, [graph.arc[port] for port in plan.expected_links])] = NONE
    flows = _as_table(graph, pinned)
    ceiling = np.array([flow.ceiling_bps or 0.0 for flow in pinned])
    # A plan says that some job seldom sends, but not which.
    occasional = np.full(len(flows), plan.summary.standing_load is not None)
    check(FarLinks(flows, *np.split(arcs, 2), occasional=occasional), flows.demand, ceiling)


def _as_table(graph: Graph, flows: Sequence[PlannedFlow]) -> Flows:
    """Planned flows, without their jobs' specifications, and with granted rates as demands."""
    nic = graph.topology.nic_index
    slots = {key: i for i, key in enumerate(sorted({(flow.job, flow.phase) for flow in flows}))}
    src, dst = np.array([(nic[flow.src], nic[flow.dst]) for flow in flows]).T
    pairs, pair = numbered(src * len(nic) + dst)
    return Flows(
        graph=graph,
        jobs=(),
        slot_job=np.unique([job for job, _ in slots], return_inverse=True)[1],
        slot_name=tuple(phase for _, phase in slots),
        pairs=len(pairs),
        slot=np.array([slots[flow.job, flow.phase] for flow in flows]),
        src=src,
        dst=dst,
        pair=pair,
        part=np.array([NONE if flow.queue_pair is None else flow.queue_pair for flow in flows]),
        bytes=np.array([flow.bytes for flow in flows]),
        demand=np.array([flow.rate_bps for flow in flows]),
    )
