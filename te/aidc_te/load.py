"""The one definition of demand and of load, for everything that plans, compares or shows them.

- A flow's *demand* is its bits, divided by the time that its phase would take if only NICs
  limited it.
- A job's phases take turns, so on each link the job counts with its heaviest phase.
- Jobs are not in step, so they add up. A link's *load* is that sum, divided by its capacity.

For example, one job puts 300 Gbit/s on a link in one phase and 100 in the next, and a second job
puts 200 on it. If the link carries 400 Gbit/s, its load is (300 + 200) / 400 = 1.25.

A *slot* is one phase of one job, and a job's slots have consecutive numbers. An *arc* is one
direction of a link. The planner's search keeps a running total as it moves flows, but every load
that is reported comes from here.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from aidc.fields import Port
from aidc.plan import PlannedFlow
from aidc_te.arrays import NONE, highest, numbered, sums
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Graph

SLACK = 1e-7
"""Loads that differ by less than this are equal."""


def nic_seconds(slot: Ints, src: Ints, dst: Ints, size: Ints, capacity: Floats) -> Floats:
    """By slot, how long its busiest NIC needs to send or to receive its bytes.

    The first four arguments have a row for each flow, and `src` and `dst` index `capacity`.
    """
    slots, bits = int(slot.max(initial=0)) + 1, 8 * size.astype(np.float64)
    seconds = np.zeros(slots)
    for end in (src, dst):
        keys, key = numbered(end * slots + slot)
        nic, its_slot = np.divmod(keys, slots)
        np.maximum.at(seconds, its_slot, sums(key, bits, len(keys)) / capacity[nic])
    return seconds


def demands(slot: Ints, src: Ints, dst: Ints, size: Ints, capacity: Floats) -> Floats:
    """Each flow's demand in bit/s. The arguments are those of `nic_seconds`."""
    return 8.0 * size / nic_seconds(slot, src, dst, size, capacity)[slot]


class Crossings(NamedTuple):
    """One entry for each time that a flow crosses an arc."""

    row: Ints
    arc: Ints
    share: Floats | None = None
    """How much of the flow the arc can expect, where switches spread flows. By default all."""

    @classmethod
    def of(cls, paths: Ints) -> "Crossings":
        crossed = paths != NONE
        return cls(np.repeat(np.arange(len(paths)), crossed.sum(axis=1)), paths[crossed])


class Usage:
    """Which flows cross which arcs, arranged so that their rates can be summed as load is.

    The sum has three steps: flows add up in a *cell* (one slot on one arc), the heaviest cell
    stands for its *holder* (one job on one arc), and holders add up on their arc. The "arcs" may be
    anything else that flows cross, such as cuts.
    """

    def __init__(self, paths: Ints | Crossings, slot: Ints, slot_job: Ints, arcs: int) -> None:
        """`paths` has a row of arcs for each flow, padded with NONE."""
        self.arcs = arcs
        crossings = paths if isinstance(paths, Crossings) else Crossings.of(paths)
        self.row, self.arc, self.share = crossings
        """With `cell`, one entry for each time that a flow crosses an arc."""
        slots = max(len(slot_job), 1)
        cells, self.cell = numbered(self.arc * slots + slot[self.row])
        self.cell_arc, self.cell_slot = np.divmod(cells, slots)
        jobs = slot_job.max(initial=0) + 1  # A job without flows has no slot.
        opens = np.diff(self.cell_arc * jobs + slot_job[self.cell_slot], prepend=NONE) != 0
        self.cell_holder: Ints = np.cumsum(opens) - 1
        self.holder_arc: Ints = self.cell_arc[opens]
        self.holder_job: Ints = slot_job[self.cell_slot[opens]]

    def by_cell(self, per_entry: Floats, entries: Ints | slice = slice(None)) -> Floats:
        """`per_entry` has a value for each of `entries`, which are all by default."""
        weighted = per_entry if self.share is None else per_entry * self.share[entries]
        return sums(self.cell[entries], weighted, len(self.cell_arc))

    def by_holder(self, per_cell: Floats) -> Floats:
        if len(per_cell) == len(self.holder_arc):
            return per_cell
        return highest(self.cell_holder, per_cell, len(self.holder_arc))

    def by_arc(self, per_holder: Floats) -> Floats:
        return sums(self.holder_arc, per_holder, self.arcs)

    def total_of_entries(self, per_entry: Floats) -> Floats:
        return self.by_arc(self.by_holder(self.by_cell(per_entry)))

    def heaviest_phases(self, per_flow: Floats) -> Floats:
        """By holder, the sum in the job's heaviest phase on that arc."""
        return self.by_holder(self.by_cell(per_flow[self.row]))

    def total(self, per_flow: Floats) -> Floats:
        """By arc, the sum over jobs of each job's heaviest phase."""
        return self.by_arc(self.heaviest_phases(per_flow))


def planned_usage(
    graph: Graph, flows: Sequence[PlannedFlow], paths: Sequence[Sequence[Port]]
) -> tuple[Usage, Floats]:
    """For a finished plan's flows on the given paths: their usage, and each one's demand."""
    length = np.fromiter(map(len, paths), np.int64, len(paths))
    arcs = np.full((len(paths), length.max(initial=1)), NONE)
    crossed = [graph.arc[port] for port in chain.from_iterable(paths)]
    arcs[np.arange(arcs.shape[1]) < length[:, None]] = crossed

    slots = {key: index for index, key in enumerate(sorted({(f.job, f.phase) for f in flows}))}
    slot = np.array([slots[flow.job, flow.phase] for flow in flows], np.int64)
    slot_job = np.unique([job for job, _ in slots], return_inverse=True)[1]

    size = np.array([flow.bytes for flow in flows], np.int64)
    first, last = arcs[:, 0], arcs[np.arange(len(arcs)), length - 1]
    demand = demands(slot, first, last, size, graph.capacity)
    return Usage(arcs, slot, slot_job, len(graph.ports)), demand
