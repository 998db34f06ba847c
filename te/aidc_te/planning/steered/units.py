"""The things that are given pins: flows that no switch on their way can tell apart."""

from dataclasses import dataclass

import numpy as np

from aidc_te.arrays import highest, numbered, sums
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.planning.demand import Flows, grouped


@dataclass(frozen=True, eq=False)
class PinUnits:
    """The units of one destination NIC are consecutive. The largest come first.

    An *entry* is a unit's demand in one slot. Jobs with one phase simply add up, so here they are
    one job with one slot.
    """

    rows: Ints
    """The rows of the flows that are in units."""
    of_row: Ints
    """The unit of each of `rows`."""
    row: Ints
    """One row of each unit."""
    size: Floats
    """The demand that each unit puts on a link that it has to itself."""
    entry_of_row: Ints
    entry_unit: Ints
    entry_slot: Ints
    slot: Ints
    """For each slot of the flows, its number here."""
    slot_job: Ints

    def __len__(self) -> int:
        return len(self.row)

    @classmethod
    def of(cls, flows: Flows, chosen: Bools) -> "PinUnits":
        takes_turns = (np.bincount(flows.slot_job) > 1)[flows.slot_job]
        first, slot = grouped(np.where(takes_turns, np.arange(len(takes_turns)) + 1, 0))
        slot_job = numbered(np.where(takes_turns, flows.slot_job + 1, 0)[first])[1]

        rows = np.flatnonzero(chosen)
        first, unit = grouped(flows.inseparable()[rows])
        size = sums(unit, flows.demand[rows], len(first))
        dst = flows.dst[rows[first]]
        order = np.lexsort((-size, dst, -np.bincount(dst, size)[dst]))
        unit, row = np.argsort(order)[unit], rows[first[order]]

        first, entry = grouped(unit * len(slot_job) + slot[flows.slot[rows]])
        entry_unit, entry_slot = unit[first], slot[flows.slot[rows[first]]]
        first, holder = grouped(entry_unit * len(slot_job) + slot_job[entry_slot])
        peak = highest(holder, np.bincount(entry, flows.demand[rows]), len(first))
        size = sums(entry_unit[first], peak, len(row))
        return cls(rows, unit, row, size, entry, entry_unit, entry_slot, slot, slot_job)
