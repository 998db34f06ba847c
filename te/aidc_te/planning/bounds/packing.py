"""The load that a cut forces on one of its links, with whole flows counted.

Jobs are not in step, so any one phase of each may be taken. Then for any size s, a flow of demand
d fills at least floor(d / s) places of that size, and at load T a link of capacity c has
floor(T c / s) places. The least T with enough places is a lower bound.

That sees little where sizes differ slightly. But of q m + k flows on m links, the k links with the
most flows hold at least (q + 1) k, which weigh no less than the smallest (q + 1) k.
"""

from typing import NamedTuple

import numpy as np

from aidc_te.arrays import highest, lowest, sums
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import Usage
from aidc_te.planning.bounds.cuts import Cuts
from aidc_te.planning.demand import Flows

_ROUNDING = 1e-9
_MOST_SIZES = 6
_MOST_CROWDED_CUTS = 16


class Pieces(NamedTuple):
    """Each flow as `number` pieces of at least `size`, which cannot be cut further."""

    number: Ints
    size: Floats
    sizes_to_try: list[float]

    @classmethod
    def of(cls, flows: Flows, count: Ints, divisible: Bools | None = None) -> "Pieces":
        """A flow that is `divisible` may be spread in any shares, so it fills no place."""
        size = flows.demand * (flows.bytes // count / flows.bytes)
        if divisible is not None:
            size[divisible] = 0.0
        sizes, index = np.unique(size, return_inverse=True)
        weightiest = np.argsort(-np.bincount(index, flows.demand), kind="stable")[:_MOST_SIZES]
        return cls(count, size, sorted({*sizes[weightiest].tolist(), *sizes[-1:].tolist()} - {0.0}))


class Forced(NamedTuple):
    load: Floats
    demand: Floats
    capacity: Floats


def forced_load(flows: Flows, pieces: Pieces, cuts: Cuts) -> Forced:
    usage = Usage(cuts.crossed, flows.slot, flows.slot_job, cuts.count)
    demand = usage.total(flows.demand)
    crossed = demand[cuts.arc_cut] > 0
    cut, link = cuts.arc_cut[crossed], flows.graph.capacity[cuts.arc[crossed]]
    capacity = sums(cut, link, cuts.count)
    divisor = np.where(capacity > 0, capacity, np.inf)
    load = demand / divisor
    if len(cut) == np.count_nonzero(capacity):
        return Forced(load, demand, capacity)  # One link in each cut: there is nothing to choose.

    largest = highest(usage.arc, pieces.size[usage.row], cuts.count)
    load = np.maximum(load, largest / highest(cut, link, cuts.count, initial=1e-300))
    for size in pieces.sizes_to_try:
        wanted = usage.total(np.floor(pieces.size / size + _ROUNDING) * pieces.number)
        load = _with_enough_places(
            np.maximum(load, wanted * size / divisor), wanted, cut, link / size
        )
    if len(pieces.sizes_to_try) > 1:
        for index in np.argsort(-load, kind="stable")[:_MOST_CROWDED_CUTS]:
            if load[index] > 1 + _ROUNDING and capacity[index]:
                rows, links = usage.row[usage.arc == index], link[cut == index]
                load[index] = max(load[index], _by_count(flows, pieces, rows, links))
    return Forced(load, demand, capacity)


def _by_count(flows: Flows, pieces: Pieces, rows: Ints, links: Floats) -> float:
    """Tries each job's heaviest phase, and then one that favours large flows."""
    choices = (flows.heaviest(rows, weight) for weight in (flows.demand, flows.demand**2))
    sizes = (np.repeat(pieces.size[chosen], pieces.number[chosen]) for chosen in choices)
    return max(_most_crowded(each, len(links)) for each in sizes) / float(links.max())


def _most_crowded(sizes: Floats, links: int) -> float:
    """What one of the links must carry, by the argument above for each number of largest flows."""
    total = np.append(0, np.cumsum(-np.sort(-sizes)))
    count = np.arange(1, len(total))
    each, crowded = np.divmod(count - 1, links)
    held = (each + 1) * (crowded + 1)
    return float(((total[count] - total[count - held]) / (crowded + 1)).max(initial=0))


def _with_enough_places(load: Floats, wanted: Floats, cut: Ints, width: Floats) -> Floats:
    """Raise each cut's load, one step of one link at a time, until the places suffice."""
    for _ in range(64):
        places = np.floor(load[cut] * width * (1 + _ROUNDING))
        short = (sums(cut, places, len(load)) < wanted)[cut]
        if not short.any():
            break
        cut, width = cut[short], width[short]
        load[cut] = lowest(cut, (places[short] + 1) / width, len(load))[cut]
    return load
