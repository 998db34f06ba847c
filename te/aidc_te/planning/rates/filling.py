"""Weighted max-min rates by progressive filling.

Every flow rises at its own speed, until it has its demand or a link stops it. A link is full when
the sum over jobs of the heaviest phase reaches its capacity; a job's lighter phases there rise on
until they are as heavy. Each round settles every link that no tighter link will relieve, so the
rounds are as many as the longest chain of bottlenecks, not as the links.
"""

import numpy as np

from aidc_te.arrays import highest, lowest
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import Usage

_EXACT_ROUNDS = 24
_LATE_TOLERANCE = 0.01
"""After the exact rounds, links this close to each other settle together."""


def fill(
    usage: Usage, capacity: Floats, demand: Floats, speed: Floats, floor: Floats, tie: Ints
) -> Floats:
    """Rates of at least `floor`, which must fit. Flows with the same `tie` stop together."""
    held = np.zeros(len(demand), bool)
    while True:
        rate = _fill(usage, capacity, demand, speed, np.where(held, floor, 0.0), ~held, tie)
        if not (short := rate < floor).any():
            return rate
        held |= short


def _fill(
    usage: Usage,
    capacity: Floats,
    demand: Floats,
    speed: Floats,
    rate: Floats,
    rising: Bools,
    tie: Ints,
) -> Floats:
    entry, row = np.arange(len(usage.row)), usage.row
    settled = np.zeros(len(usage.cell_arc))
    rounds = 0
    while rising.any():
        tolerance = 1e-9 if rounds < _EXACT_ROUNDS else _LATE_TOLERANCE
        rounds += 1
        stays = rising[row]
        settled += usage.by_cell(rate[row[~stays]], entry[~stays])
        entry, row = entry[stays], row[stays]
        level, tight = _levels(usage, capacity, settled, usage.by_cell(speed[row], entry))

        cell = usage.cell[entry]
        arc = usage.cell_arc[cell]
        reach = np.minimum(lowest(row, level[arc], len(rate)), demand / speed)
        stops = reach >= demand / speed * (1 - 1e-12)
        relieved = np.zeros(usage.arcs, bool)
        relieved[arc[tight[cell] & (reach[row] < level[arc] * (1 - tolerance))]] = True
        stops[row[tight[cell] & ~relieved[arc]]] = True
        stops = np.isin(tie, tie[stops & rising], kind="table") & rising
        rate[stops] = np.minimum(reach * speed, demand)[stops]
        rising = rising & ~stops
    return rate


def _levels(usage: Usage, capacity: Floats, settled: Floats, speed: Floats) -> tuple[Floats, Bools]:
    """When each arc fills if no flow on it stops, and the cells that cannot rise after that."""
    holder, arc, holders = usage.cell_holder, usage.cell_arc, len(usage.holder_arc)
    peak = usage.by_holder(settled)
    room = np.maximum(capacity - usage.by_arc(peak), 0.0)
    rises = speed > 0
    alone = (room[arc] + peak[holder] - settled)[rises] / speed[rises]
    level = lowest(arc[rises], alone, usage.arcs)
    # The load is convex and piecewise linear in the level, so Newton's method ends, from above.
    while True:
        height = settled + speed * np.where(rises, level[arc], 0.0)
        peak = usage.by_holder(height)
        tight = rises & (height >= peak[holder] * (1 - 1e-9))
        slope = usage.by_arc(highest(holder[tight], speed[tight], holders))
        excess = usage.by_arc(peak) - capacity
        over = (excess > capacity * 1e-11) & (slope > 0) & (level > 0)
        if not over.any():
            return level, tight
        level[over] = np.maximum(level[over] - excess[over] / slope[over], 0.0)
