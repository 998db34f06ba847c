"""The load that ceilings put on the links beyond a long link.

A link is *far* for a flow if it comes after the flow's first long link, its *feed*. Flow control
cannot protect a far link in time, so it must hold the ceilings of the flows for which it is far,
beside the granted rates of the others, for which it is *near*. Two sums are each an upper limit on
that, and the lower one counts: everything by phase, or feed by feed with none above its capacity.

The first hop holds one ceiling for each match, in every phase and for all jobs that use it. So a
match that jobs share may send at its ceiling at any time, whatever phase each of them is in.

A job that seldom sends is an exception, where it shares a match. The ceilings alone must still fit
at all times. But near flows keep no room for that job: when it sends, flow control slows them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aidc.fields import Port
from aidc_te.arrays import NONE, highest, lowest, numbered, sums
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK, Crossings, Usage
from aidc_te.planning.demand import Flows, grouped


class _Sum(NamedTuple):
    """One way to add up ceilings: some of the far entries, with or without the near ones."""

    entries: Bools
    by_phase: Usage
    by_inlet: Usage
    has_near: bool


class FarLinks:
    """Where flows cross far links. It depends on their paths alone, and judges any rates.

    Each of `layouts` gives every flow a path from NIC to NIC. The ceilings must hold in all of
    them, so each has its own copy of the arcs, numbered after those of the layout before.

    An `uncertain` flow may take another path, or meet flows that do. It gets no room to burst,
    and the links that it crosses are summed by phase only, since its feed is not known.
    An `occasional` flow belongs to a job that seldom sends.
    """

    def __init__(
        self,
        flows: Flows,
        *layouts: Ints,
        uncertain: Bools | None = None,
        occasional: Bools | None = None,
    ) -> None:
        graph, size = flows.graph, len(flows.graph.ports)
        self._ports, self.capacity = graph.ports, np.tile(graph.capacity, len(layouts))
        arcs = len(self.capacity)
        paths = np.vstack([np.where(p == NONE, NONE, p + i * size) for i, p in enumerate(layouts)])
        flow = np.tile(np.arange(len(flows)), len(layouts))
        long = np.tile(graph.long, len(layouts))[paths] & (paths != NONE)
        far = (np.cumsum(long, axis=1) > long) & (paths != NONE)
        is_far_arc = np.bincount(paths[far], minlength=arcs) > 0
        near = np.where(~far & is_far_arc[paths], paths, NONE)
        feed = paths[np.arange(len(paths)), long.argmax(axis=1)]

        self.crosses: Bools = np.asarray(long.any(axis=1).reshape(len(layouts), -1).any(axis=0))
        self.may_burst: Bools = self.crosses
        self._feeds_are_known = np.ones(arcs, bool)
        if uncertain is not None:
            self.may_burst = self.crosses & ~uncertain
            self._feeds_are_known[paths[far & uncertain[flow, None]]] = False
        narrowest = np.where(paths != NONE, self.capacity[paths], np.inf).min(axis=1)
        self.narrowest: Floats = narrowest.reshape(len(layouts), -1).min(axis=0)
        """The capacity of each flow's slowest link."""
        self.match = flows.matches()[1]
        self.first_use, self.use = grouped(self.match * len(flows.slot_job) + flows.job)
        """A *use* is one job's flows of one match. These are a row of each, and each row's use."""

        slots = [self._slots(flows, np.arange(len(flows)))]
        if (
            occasional is not None
            and (aside := occasional & self.crosses & flows.shares_pair()).any()
        ):
            slots.append(self._slots(flows, np.flatnonzero(~aside)))
        far &= np.any([slot != NONE for slot in slots], axis=0)[flow, None]

        self._near = Usage(near, flows.slot[flow], flows.slot_job, arcs)
        self.near_row, self.near_arc = flow[self._near.row], self._near.arc
        """One entry for each time that a flow crosses an arc that is far only for others."""
        self.far_row, self.far_arc = flow[np.nonzero(far)[0]], paths[far]
        """Likewise, where the arc is far for this flow."""
        keys, self._inlet = numbered((paths * arcs + feed[:, None])[far])
        self._inlet_arc, self._inlet_feed = np.divmod(keys, arcs)
        self._sums = [self._sum(flows, slot, has_near=slot is slots[-1]) for slot in slots]

    def _slots(self, flows: Flows, rows: Ints) -> Ints:
        """The slot in which each flow's ceiling counts, among these rows; NONE if it does not.

        A match that jobs share is counted once, in a slot of its own.
        """
        shared = flows.take(rows).shares_pair() & self.crosses[rows]
        slot = np.full(len(flows), NONE)
        slot[rows[~shared]] = flows.slot[rows[~shared]]
        slot[rows[shared][grouped(self.match[rows[shared]])[0]]] = len(flows.slot_job)
        return slot

    def _sum(self, flows: Flows, slot: Ints, has_near: bool) -> _Sum:
        entries = slot[self.far_row] != NONE
        slot_job = np.append(flows.slot_job, flows.slot_job[-1] + 1)
        row, arc = self.far_row[entries], self.far_arc[entries]
        by_inlet = Usage(Crossings(row, self._inlet[entries]), slot, slot_job, len(self._inlet_arc))
        if has_near:
            row, arc = np.append(row, len(flows) + self.near_row), np.append(arc, self.near_arc)
        slot = np.append(slot, flows.slot)
        by_phase = Usage(Crossings(row, arc), slot, slot_job, len(self.capacity))
        return _Sum(entries, by_phase, by_inlet, has_near)

    def port(self, arc: int) -> Port:
        return self._ports[arc % len(self._ports)]

    def least_ceilings(self, rate: Floats) -> Floats:
        """The lowest ceilings under which all jobs on a match can send at their highest rates."""
        of_use = highest(self.use, rate, len(self.first_use))
        return sums(self.match[self.first_use], of_use, len(rate))[self.match]

    def beside(self, rates: Floats) -> Callable[[Floats], Floats]:
        """Given a rate for each near entry: each arc's bit/s, from a ceiling for each far entry."""
        near_total = self._near.total_of_entries(rates)

        def total(way: _Sum, ceilings: Floats) -> Floats:
            summed = np.append(ceilings, rates) if way.has_near else ceilings
            by_phase = way.by_phase.total_of_entries(summed)
            fed = way.by_inlet.total_of_entries(ceilings).clip(max=self.capacity[self._inlet_feed])
            by_feed = near_total * way.has_near + sums(self._inlet_arc, fed, len(self.capacity))
            return np.where(self._feeds_are_known, np.minimum(by_phase, by_feed), by_phase)

        return lambda ceilings: np.max([total(w, ceilings[w.entries]) for w in self._sums], axis=0)

    def carried(self, rate: Floats, ceiling: Floats | None = None) -> Floats:
        """The most bit/s that each arc may be asked for; by default at the least ceilings."""
        ceiling = self.least_ceilings(rate) if ceiling is None else ceiling
        return self.beside(rate[self.near_row])(ceiling[self.far_row])

    def overfilled(self, rate: Floats) -> Bools:
        """The arcs that would not hold even the least ceilings for these granted rates."""
        return self.carried(rate) > self.capacity * (1 + SLACK)

    def lowest_of_far_arcs(self, per_arc: Floats) -> Floats:
        """For each flow, the lowest value among the arcs that are far for it."""
        return lowest(self.match[self.far_row], per_arc[self.far_arc], len(self.match))[self.match]
