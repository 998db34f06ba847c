"""Guaranteed rates: which jobs' `min_rate` fits, and the floor that it gives each flow."""

import numpy as np

from aidc.plan import Shortfall
from aidc_te.arrays import highest, sums
from aidc_te.flows import Floats, Ints
from aidc_te.load import Usage
from aidc_te.planning.demand import Flows, grouped
from aidc_te.planning.rates.far_links import FarLinks


def minimums(
    flows: Flows, paths: Ints, far: FarLinks | None = None, spread: Usage | None = None
) -> tuple[Floats, tuple[Shortfall, ...]]:
    """Each flow's guaranteed rate. Jobs are admitted in order, each wholly or not at all.

    With `far`, the ceilings that the guarantees call for must fit the far links too. For `spread`,
    see `grant`.
    """
    graph, floor, shortfalls = flows.graph, np.zeros(len(flows)), []
    left = graph.capacity.copy()

    def shortfall(job: str, needed: Floats, available: Floats) -> Shortfall | None:
        if (needed <= available + graph.capacity * 1e-9).all():
            return None
        arc = int((needed - available).argmax())
        return Shortfall(job, graph.ports[arc], float(needed[arc]), float(available[arc]))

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
        if spread:
            needed += spread.total(sums(rows, wanted, len(flows)))
        lack, guaranteed = shortfall(job.name, needed, left), np.minimum(wanted, own.demand)
        if far and not lack:
            taken, with_job = far.carried(floor), floor.copy()
            with_job[rows] = guaranteed
            available = np.maximum(graph.capacity - taken, 0.0)
            lack = shortfall(job.name, far.carried(with_job) - taken, available)
        if lack:
            shortfalls.append(lack)
        else:
            floor[rows], left = guaranteed, np.maximum(left - needed, 0.0)
    return floor, tuple(shortfalls)
