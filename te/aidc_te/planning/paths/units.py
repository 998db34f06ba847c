"""The things that are given paths: all rows of a unit take the same arcs between switches."""

from dataclasses import dataclass

import numpy as np

from aidc_te.arrays import highest, sums
from aidc_te.flows import Floats, Ints
from aidc_te.planning.demand import Flows, grouped


@dataclass(frozen=True, eq=False)
class Units:
    """An *entry* is a unit's demand in one slot. Entries are in the order of their units."""

    of_row: Ints
    row: Ints
    """One row of each unit."""
    entry_unit: Ints
    entry_slot: Ints
    entry_demand: Floats
    size: Floats
    """The demand that each unit puts on a link that it has to itself."""
    slot: Ints
    """Each unit's heaviest slot."""
    bundled: bool

    def __len__(self) -> int:
        return len(self.row)


def units_of(flows: Flows) -> Units:
    """A unit for each match, except at a switch that could not hold a rule for each.

    There, all that a job sends to one NIC goes one way, so that one merged rule covers it. It does
    so too from a switch that matches by destination only.
    """
    graph, start = flows.graph, flows.src_switch
    row, of_row = flows.matches()
    leaving = start != flows.dst_switch
    crowded = np.bincount(start[row][leaving[row]], minlength=graph.switches) > graph.rule_budget
    if flows.steering:
        crowded |= flows.steering.by_destination
    bundle = crowded[start] & leaving & (flows.part < 0)
    if bundle.any():
        key = len(row) + start * len(graph.nic_arc) + flows.dst
        row, of_row = grouped(np.where(bundle, key, of_row))

    first, entry = grouped(of_row * len(flows.slot_job) + flows.slot)
    entry_unit, entry_slot = of_row[first], flows.slot[first]
    entry_demand = sums(entry, flows.demand, len(first))
    holder_first, holder = grouped(entry_unit * len(flows.jobs) + flows.slot_job[entry_slot])
    peak = highest(holder, entry_demand, len(holder_first))
    size = sums(entry_unit[holder_first], peak, len(row))
    heaviest = entry_demand == highest(entry_unit, entry_demand, len(row))[entry_unit]
    slot = highest(entry_unit, entry_slot * heaviest, len(row)).astype(np.int64)
    bundled = bool(bundle.any())
    return Units(of_row, row, entry_unit, entry_slot, entry_demand, size, slot, bundled)
