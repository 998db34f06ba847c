"""Ceilings: what a flow that crosses sites may burst to without overfilling a link.

A link is *far* for a flow if it comes after the flow's first long link, its *feed*. Flow control
cannot protect a far link in time, so it must hold the ceilings of the flows for which it is far,
beside the granted rates of the others. Two sums are each an upper limit on that, and the lower
one counts: everything by phase, or feed by feed with none above its own capacity.

The first hop holds one ceiling for each match, in every phase and for all jobs that use it.
"""

import numpy as np

from aidc_te.arrays import NONE, highest, lowest, numbered, sums
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK, Usage
from aidc_te.planning.demand import Flows, grouped

_ROUNDS = 3
_HALVINGS = 32


class FarLinks:
    def __init__(
        self, flows: Flows, paths: Ints, rate: Floats, uncertain: Bools | None = None
    ) -> None:
        """`paths` run from NIC to NIC.

        An `uncertain` flow may take another path, or meet flows that do. It gets no room to burst,
        and the links that it crosses are summed by phase only, since its feed is not known.
        """
        graph, arcs = flows.graph, len(flows.graph.ports)
        self._capacity, self._rate = graph.capacity, rate
        long = graph.long[paths] & (paths != NONE)
        self.crosses: Bools = np.asarray(long.any(axis=1))
        far = (np.cumsum(long, axis=1) > long) & (paths != NONE)
        is_far_arc = np.bincount(paths[far], minlength=arcs) > 0
        feed = paths[np.arange(len(paths)), long.argmax(axis=1)]

        self._match = flows.matches()[1]
        first, holder = grouped(self._match * len(flows.jobs) + flows.job)
        self._least = sums(self._match[first], highest(holder, rate, len(first)), len(first))[
            self._match
        ]
        self._most = np.where(paths != NONE, graph.capacity[paths], np.inf).min(axis=1)
        self._feeds_are_known = np.ones(arcs, bool)
        if uncertain is not None:
            self._most[uncertain] = self._least[uncertain]
            self._feeds_are_known[paths[far & uncertain[:, None]]] = False

        # A match that jobs share may send at any time: count it once, in a slot of its own.
        shared = flows.shares_pair() & self.crosses
        slot = np.where(shared, len(flows.slot_job), flows.slot)
        slot_job = np.append(flows.slot_job, len(flows.jobs))
        counted = ~shared | (grouped(self._match)[0][self._match] == np.arange(len(flows)))
        near = np.where(~far & is_far_arc[paths], paths, NONE)
        far &= counted[:, None]
        self._near_total = flows.usage(near).total(rate)
        both = np.vstack([np.where(far, paths, NONE), near])
        self._all = Usage(both, np.append(slot, flows.slot), slot_job, arcs)

        keys, inlet = numbered((paths * arcs + feed[:, None])[far])
        self._inlet_arc, self._inlet_feed = np.divmod(keys, arcs)
        inlets = np.full(paths.shape, NONE)
        inlets[far] = inlet
        self._far = Usage(inlets, slot, slot_job, len(keys))
        self._row, self._arc = self._far.row, paths[far]
        self._near_rates = rate[self._all.row[len(self._row) :] - len(rate)]

    def overfill(self) -> Bools:
        """The flows that would overfill a far link even at their lowest possible ceilings."""
        over = ~self._fits(self._least[self._row], SLACK)
        return np.bincount(self._row[over[self._arc]], minlength=len(self._rate)) > 0

    def ceilings(self) -> Floats:
        """Each flow's granted rate, raised in proportion for as long as its far links allow."""
        ceiling, row = self._least, self._row
        growing = self.crosses & (ceiling < self._most * (1 - SLACK))
        for _ in range(_ROUNDS):
            if not growing.any():
                break
            most = np.where(growing, self._most, ceiling)
            growth = self._growth(ceiling[row], most[row])
            allowed = lowest(self._match[row], growth[self._arc], len(ceiling))[self._match]
            ceiling = np.minimum(ceiling * allowed, most)
            growing &= (allowed > 1.001) & (ceiling < most)
            probe = np.where(growing, ceiling * 1.001, ceiling)
            blocked = ~self._fits(probe[row], 0.0)[self._arc]
            growing &= ~np.isin(self._match, self._match[row[blocked]])
        return ceiling

    def _growth(self, least: Floats, most: Floats) -> Floats:
        """For each arc, the largest factor by which all the ceilings on it may grow."""
        free = self._fits(most, 1e-12)
        low = np.ones(len(free))
        high = highest(self._arc, most / least, len(free), initial=1.0)
        for _ in range(0 if free.all() else _HALVINGS):
            middle = np.sqrt(low * high)
            fits = self._fits(np.minimum(least * middle[self._arc], most), 0.0)
            low, high = np.where(fits, middle, low), np.where(fits, high, middle)
        return np.where(free, np.inf, low)

    def _fits(self, ceilings: Floats, slack: float) -> Bools:
        """Which arcs hold these ceilings, one for each far crossing."""
        by_phase = self._all.total_of_entries(np.append(ceilings, self._near_rates))
        inlet = np.minimum(self._far.total_of_entries(ceilings), self._capacity[self._inlet_feed])
        by_feed = self._near_total + sums(self._inlet_arc, inlet, len(self._capacity))
        by_feed[~self._feeds_are_known] = np.inf
        return np.minimum(by_phase, by_feed) <= self._capacity * (1 + slack)
