"""Who gets what: minimums first, then fair shares between tenants, jobs and flows."""

from typing import NamedTuple

import numpy as np

from aidc.plan import Shortfall
from aidc_te.arrays import NONE, highest, sums
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK, Usage
from aidc_te.planning.demand import Flows, grouped
from aidc_te.planning.rates.ceilings import FarLinks
from aidc_te.planning.rates.filling import fill

_LEAST_SHARE = 1e-9
"""Of its demand, for a flow whose link is taken up by other jobs' minimums."""
_WEIGHTS = 1e-100, 1e100
"""A weight beyond these counts as the limit, so that the speeds that follow from it stay finite."""


class Grant(NamedTuple):
    rate: Floats
    ceiling: Floats
    """0 for a flow that stays in its site."""
    shortfalls: tuple[Shortfall, ...]


def grant(flows: Flows, paths: Ints, load: Floats, uncertain: Bools | None = None) -> Grant:
    """`paths` run from NIC to NIC, and give that `load`. For `uncertain`, see `FarLinks`."""
    floor, shortfalls = _minimums(flows, paths)
    tie = np.arange(len(flows))
    rate = _fair_rates(flows, paths, load, flows.demand, floor, tie)
    if not (flows.graph.long[paths] & (paths != NONE)).any():
        return Grant(rate, np.zeros(len(flows)), shortfalls)

    # A pair may send at its ceiling in its light phases too. Where a far link has no room for
    # that, the pair is granted one rate for all of its phases.
    levelled = np.zeros(len(flows), bool)
    while ((over := (far := FarLinks(flows, paths, rate, uncertain)).overfill()) & ~levelled).any():
        first, holder = grouped(flows.matches()[1] * len(flows.jobs) + flows.job)
        levelled |= np.isin(holder, holder[over])
        demand = np.where(levelled, highest(holder, flows.demand, len(first))[holder], flows.demand)
        load = flows.usage(paths).total(demand) / flows.graph.capacity
        rate = _fair_rates(
            flows, paths, load, demand, floor, np.where(levelled, first[holder], tie)
        )
    return Grant(rate, np.where(far.crosses, np.maximum(far.ceilings(), rate), 0.0), shortfalls)


def _fair_rates(
    flows: Flows, paths: Ints, load: Floats, demand: Floats, floor: Floats, tie: Ints
) -> Floats:
    contended = (load > 1 + SLACK)[paths] & (paths != NONE)
    rows = np.flatnonzero(contended.any(axis=1))
    arcs, index = np.unique(paths[contended], return_inverse=True)
    crossed = np.full(paths.shape, NONE)
    crossed[contended] = index
    usage = Usage(crossed[rows], flows.slot[rows], flows.slot_job, len(arcs))
    capacity = flows.graph.capacity[arcs]
    speed = demand[rows] * _job_speeds(flows, usage, demand[rows], capacity)[flows.job[rows]]
    rate = demand.copy()
    rate[rows] = fill(usage, capacity, demand[rows], speed, floor[rows], tie[rows])
    return np.maximum(rate, demand * _LEAST_SHARE)


def _job_speeds(flows: Flows, usage: Usage, demand: Floats, capacity: Floats) -> Floats:
    """How fast each job's share of its demand rises.

    A job's hold on the contended link that it loads most grows in proportion to its weight, however
    many flows it has. A tenant's jobs together grow only as fast as the weightiest of them.
    """
    jobs, job, arc = len(flows.jobs), usage.holder_job, usage.holder_arc
    weight = np.clip([one.weight for one in flows.jobs], *_WEIGHTS)
    tenant = np.unique([one.tenant for one in flows.jobs], return_inverse=True)[1]
    hold = usage.by_holder(usage.by_cell(demand[usage.row])) / capacity[arc]
    speed: Floats = weight / highest(job, hold, jobs, initial=1e-100)

    first, together = grouped(arc * jobs + tenant[job])
    growth = sums(together, hold * speed[job], len(first))
    fastest = highest(tenant[job[first]], growth, jobs, initial=1e-100)
    speed *= (highest(tenant[job], weight[job], jobs) / fastest)[tenant]
    return speed


def _minimums(flows: Flows, paths: Ints) -> tuple[Floats, tuple[Shortfall, ...]]:
    """Each flow's guaranteed rate. Jobs are admitted in order, each wholly or not at all."""
    graph, floor, shortfalls = flows.graph, np.zeros(len(flows)), []
    left = graph.capacity.copy()
    job_first = np.searchsorted(flows.job, np.arange(len(flows.jobs) + 1))
    for index, job in enumerate(flows.jobs):
        if not job.min_rate or job_first[index] == job_first[index + 1]:
            continue
        rows = np.arange(job_first[index], job_first[index + 1])
        own = flows.take(rows)
        first, flow = grouped(own.slot * own.pairs + own.pair)
        largest = highest(own.slot[first], np.bincount(flow, own.demand), len(own.slot_job))
        wanted = job.min_rate * own.demand / largest[own.slot]
        needed = own.usage(paths[rows]).total(wanted)
        if (needed <= left + graph.capacity * 1e-9).all():
            floor[rows], left = np.minimum(wanted, own.demand), np.maximum(left - needed, 0.0)
        else:
            arc = int((needed - left).argmax())
            shortfalls.append(
                Shortfall(job.name, graph.ports[arc], float(needed[arc]), float(left[arc]))
            )
    return floor, tuple(shortfalls)
