"""Who gets what: minimums first, then fair shares between tenants, jobs and flows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from aidc.plan import Shortfall
from aidc_te.arrays import NONE, highest, numbered, sums
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK, Crossings, Usage
from aidc_te.planning.demand import Flows, grouped
from aidc_te.planning.rates.ceilings import ceilings, rates_that_fit
from aidc_te.planning.rates.far_links import FarLinks
from aidc_te.planning.rates.filling import fill
from aidc_te.planning.rates.invariant import check
from aidc_te.planning.rates.minimums import minimums

_LEAST_SHARE = 1e-9
"""Of its demand, for a flow whose link is taken up by other jobs' minimums."""
_WEIGHTS = 1e-100, 1e100
"""A weight beyond these counts as the limit, so that the speeds that follow from it stay finite."""


class Grant(NamedTuple):
    rate: Floats
    ceiling: Floats
    """0 for a flow that stays in its site."""
    shortfalls: tuple[Shortfall, ...]


def grant(
    flows: Flows,
    paths: Ints,
    load: Floats,
    presence: Floats,
    uncertain: Bools | None = None,
    current: Ints | None = None,
    spread: Usage | None = None,
) -> Grant:
    """`paths` run from NIC to NIC, and give that `load`. For `uncertain`, see `FarLinks`.

    `presence` is the part of each job's weight that counts: below 1 if it seldom sends.
    `current` has the paths that packets take until all queue pairs are bound, if they differ.
    Both leave out the links that flows may or may not take. `spread` has the overloaded ones.
    """
    weight = np.clip([job.weight for job in flows.jobs] * presence, *_WEIGHTS)
    share_out = partial(_fair_rates, flows, paths, spread, weight)
    layouts = [paths] if current is None else [paths, current]
    floor, shortfalls = minimums(flows, paths, None, spread)
    rate = share_out(load, flows.demand, floor, np.arange(len(flows)), np.inf)
    if not any((flows.graph.long[each] & (each != NONE)).any() for each in layouts):
        return Grant(rate, np.zeros(len(flows)), shortfalls)

    occasional = presence[flows.job] < 1
    far = FarLinks(flows, *layouts, uncertain=uncertain, occasional=occasional)
    if floor.any() and far.overfilled(floor).any():
        planned = FarLinks(flows, paths, uncertain=uncertain, occasional=occasional)
        floor, shortfalls = minimums(flows, paths, planned, spread)
        rate = share_out(load, flows.demand, floor, np.arange(len(flows)), np.inf)
    rate = _with_room_for_ceilings(flows, paths, share_out, far, rate, floor)
    ceiling = ceilings(far, rate)
    check(far, rate, ceiling)
    return Grant(rate, ceiling, shortfalls)


def _with_room_for_ceilings(
    flows: Flows,
    paths: Ints,
    share_out: Callable[..., Floats],
    far: FarLinks,
    rate: Floats,
    floor: Floats,
) -> Floats:
    """Share the links out again until every far link holds the least ceilings for the rates.

    A pair may send at its ceiling in its light phases too. So on a far link that has no room for
    that, each pair is first granted one rate for all of its phases. If the link is still too full,
    as when jobs share a pair, all of its flows are capped at rates that fit. Caps never rise, so a
    link is capped only once, and the loop ends.
    """
    levelled, most = np.zeros(len(flows), bool), np.full(len(flows), np.inf)
    heaviest = highest(far.use, flows.demand, len(far.first_use))[far.use]
    while (over := far.overfilled(rate)).any():
        uses = np.isin(far.use, far.use[far.far_row[over[far.far_arc]]])
        if (uses & ~levelled).any():
            levelled |= uses
        else:
            least = np.minimum(np.maximum(floor, flows.demand * _LEAST_SHARE), rate)
            most = np.minimum(most, rates_that_fit(far, over, rate, least))
        demand = np.where(levelled, heaviest, flows.demand)
        load = flows.usage(paths).total(demand) / flows.graph.capacity
        tie = np.where(levelled, far.first_use[far.use], np.arange(len(flows)))
        rate = share_out(load, demand, np.minimum(floor, most), tie, most)
    return rate


def _fair_rates(
    flows: Flows,
    paths: Ints,
    spread: Usage | None,
    weight: Floats,
    load: Floats,
    demand: Floats,
    floor: Floats,
    tie: Ints,
    most: Floats | float,
) -> Floats:
    row, arc, share = Crossings.of(np.where((load > 1 + SLACK)[paths], paths, NONE))
    if spread and spread.share is not None:
        share = np.append(np.ones(len(row)), spread.share)
        row, arc = np.append(row, spread.row), np.append(arc, spread.arc)
    (rows, row), (arcs, arc) = numbered(row), numbered(arc)
    usage = Usage(Crossings(row, arc, share), flows.slot[rows], flows.slot_job, len(arcs))
    capacity = flows.graph.capacity[arcs]
    speeds = _job_speeds(flows, weight, usage, demand[rows], capacity)
    speed = demand[rows] * speeds[flows.job[rows]]
    rate = np.minimum(demand, most)
    rate[rows] = fill(usage, capacity, rate[rows], speed, floor[rows], tie[rows])
    return np.minimum(np.maximum(rate, demand * _LEAST_SHARE), most)


def _job_speeds(
    flows: Flows, weight: Floats, usage: Usage, demand: Floats, capacity: Floats
) -> Floats:
    """How fast each job's share of its demand rises.

    A job's hold on the contended link that it loads most grows in proportion to its weight, however
    many flows it has. A tenant's jobs together grow only as fast as the weightiest of them.
    """
    jobs, job, arc = len(flows.jobs), usage.holder_job, usage.holder_arc
    tenant = np.unique([one.tenant for one in flows.jobs], return_inverse=True)[1]
    hold = usage.by_holder(usage.by_cell(demand[usage.row])) / capacity[arc]
    speed: Floats = weight / highest(job, hold, jobs, initial=1e-100)

    first, together = grouped(arc * jobs + tenant[job])
    growth = sums(together, hold * speed[job], len(first))
    fastest = highest(tenant[job[first]], growth, jobs, initial=1e-100)
    speed *= (highest(tenant[job], weight[job], jobs) / fastest)[tenant]
    return speed
