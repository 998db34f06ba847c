"""Negotiated congestion: units leave the links that are over their limit, at rising prices.

A link that stays too full gets dearer, until the units that have another way take it, even if
they must displace others to do so. Patience is counted in work, so results do not depend on the
machine. Every method leaves each unit on a legal path, and `load` true.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aidc.topology import Role
from aidc_te.arrays import NONE, highest
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools, Graph
from aidc_te.load import SLACK, Usage
from aidc_te.planning.demand import Flows
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths import kernel
from aidc_te.planning.paths.kernel import GraphArrays, Labels, State, Terms, Work
from aidc_te.planning.paths.units import Units

_PLACING = Terms(pressure=20.0, smoothing=5.0, noise=0.01, rank_penalty=4.0)
_SMOOTHING = Terms(pressure=1e12, smoothing=100.0)
_GOING_HOME = Terms(pressure=1e12, move_penalty=1e4)


class _Market(NamedTuple):
    terms: Terms
    price_step: float
    price_decay: float
    endgame: int
    """How many times the usual patience the last few conflicts are worth."""


# To end with no conflict at all, prices must remember long which links are scarce. To pack an
# oversubscribed tier, a short memory does better.
_CLEARING = _Market(
    Terms(20.0, noise=0.3, rank_penalty=4.0, move_penalty=0.7), 1.0, 0.997, endgame=8
)
_PACKING = _Market(
    Terms(100.0, noise=0.1, rank_penalty=4.0, move_penalty=2.0), 3.0, 0.97, endgame=1
)

_WORTH_COMPILING = 60_000
"""Arcs that plain Python tries in the time that the compiled kernel takes to load."""


class Repair:
    def __init__(
        self, flows: Flows, units: Units, paths: Ints, loose: Bools, home: Ints, effort: Effort
    ) -> None:
        """`paths` is changed in place. A `loose` unit's path is only a last resort."""
        self.flows, self.units, self.effort = flows, units, effort
        self.paths, self.home = paths, home
        graph, arcs = flows.graph, len(flows.graph.ports)
        usable = graph.live & graph.inner
        self._fabric = GraphArrays(
            graph.tier,
            graph.head,
            *graph.by_tail(usable & (graph.climb > 0)),
            *graph.by_tail(usable & (graph.climb == 0)),
            graph.slopes[0],
            graph.long,
            _switch_keys(graph),
            1 / graph.capacity,
        )
        self.work, self._counted = _work(flows, units, paths, home)
        phases = int(self.work.entry_phase.max(initial=0)) + 1
        self._state = State(
            paths=paths,
            loose=loose.copy(),
            movable=np.ones(len(units), bool),
            forced=np.zeros(len(units), bool),
            load=np.zeros(arcs),
            limit=np.zeros(arcs),
            price=np.zeros(arcs),
            phase_load=np.zeros((arcs, phases)),
            peak=np.zeros(arcs),
            counters=np.ones(5, np.int64),
        )
        self.load, self.movable = self._state.load, self._state.movable
        self.recount()
        room = int(usable.sum()) + graph.switches
        kind, switch, arc, parent, hops = np.zeros((5, room), np.int64)
        self._labels = Labels(
            np.full((3, graph.switches), NONE), kind, switch, arc, parent, hops, np.zeros(room)
        )

    def recount(self) -> None:
        """Bring `load` up to date after `paths` was changed from outside."""
        unit, slot, demand, slot_job = self._counted
        paths = np.where(self._state.loose[unit, None], NONE, self.paths[unit])
        usage = Usage(paths, slot, slot_job, len(self.load))
        self.load[:] = usage.total(demand) * self._fabric.per_bit

    def crossing(self, arcs: Bools) -> Bools:
        """The units that take any of these arcs."""
        return np.asarray((arcs[self.paths] & (self.paths != NONE)).any(axis=1))

    def place(self, limit: Floats) -> None:
        """Give each loose unit its cheapest path, the largest first."""
        state = self._state
        if not self.effort.is_over:
            self._sweep(_PLACING, limit, state.loose.copy())
        if state.loose.any():
            state.loose[:] = False
            self.recount()

    def negotiate(self, limit: Floats, cap: Floats, watched: Bools, patience: float) -> bool:
        """Try to bring every arc within its limit, and say whether that worked.

        If not, keep the best state seen within `cap`: lowest on the watched arcs, then least over.
        """
        state, load = self._state, self.load
        watched_arcs = np.flatnonzero(watched)

        def quality(excess: float) -> tuple[float, float]:
            return round(float(load[watched_arcs].max(initial=0)), 7), round(excess, 7)

        hot = np.flatnonzero(load > limit + SLACK)
        least = float((load[hot] - limit[hot]).sum())
        best, saved = quality(least), (self.paths.copy(), load.copy())
        market = _CLEARING if watched.any() and limit[watched].max() <= 1 + SLACK else _PACKING
        gained_at = started = self.effort.arcs_tried
        while len(hot) and not self.effort.is_over:
            spent, idle = self.effort.arcs_tried - started, self.effort.arcs_tried - gained_at
            allowed = patience * (market.endgame if len(hot) * 50 < len(self.units) else 1)
            if idle > allowed or spent > 3 * allowed:
                break
            state.price[:] *= market.price_decay
            state.price[hot] += market.price_step
            if not self._sweep(market.terms, limit, self.movable):
                break
            hot = np.flatnonzero(load > limit + SLACK)
            excess = float((load[hot] - limit[hot]).sum())
            if excess < least * 0.97:
                least, gained_at = excess, self.effort.arcs_tried
                self.effort.report(f"Repairing: {len(hot):,} links too full")
            if (load[hot] <= cap[hot] + SLACK).all() and (now := quality(excess)) < best:
                best, saved = now, (self.paths.copy(), load.copy())
        state.price[:] = 0
        if len(hot):
            self.paths[:], load[:] = saved
        return not len(hot)

    def smooth(self, cap: Floats, forced: Bools) -> bool:
        """Reroute these units where that spreads the load or shortens a path. Did any move?"""
        moves = self._state.counters[kernel.MOVES]
        self._sweep(_SMOOTHING, cap, forced & self.movable, forced=True)
        return bool(self._state.counters[kernel.MOVES] > moves)

    def away(self) -> Bools:
        return np.asarray((self.home[:, 0] != NONE) & (self.paths != self.home).any(axis=1))

    def go_home(self, cap: Floats) -> None:
        """Put back every unit that fits on its previous path."""
        count = len(self.units) + 1
        while 0 < (away := self.away()).sum() < count:
            count = away.sum()
            self._sweep(_GOING_HOME, cap, away, forced=True)

    def _among(self, movable: Bools) -> Work:
        """Spare the kernel a look at the units of group 0 that it may not move."""
        work, end = self.work, self.work.group_first[1]
        if movable.all():
            return work
        kept = work.unit[:end][movable[work.unit[:end]]]
        first = np.append(0, work.group_first[1:] - (end - len(kept)))
        return work._replace(group_first=first, unit=np.append(kept, work.unit[end:]))

    def _sweep(self, terms: Terms, limit: Floats, movable: Bools, forced: bool = False) -> int:
        """Returns the number of searches."""
        state = self._state._replace(movable=movable, limit=limit)
        state.forced[:] = forced
        ahead = 0
        if forced or terms is _PLACING:
            ahead += int(movable.sum()) * len(self._fabric.up) // self.flows.graph.switches * 4
        sweep = _kernel(self.effort.arcs_tried + ahead)
        effort, searches = state.counters[[kernel.EFFORT, kernel.SEARCHES]].tolist()
        sweep(self._fabric, self._among(movable), state, self._labels, terms)
        searches = int(state.counters[kernel.SEARCHES]) - searches
        overhead = 8 * searches + len(self.units) // 2 + len(limit) // 16
        self.effort.arcs_tried += int(state.counters[kernel.EFFORT]) - effort + overhead
        return int(searches)


def _kernel(arcs_to_try: int) -> Callable[[GraphArrays, Work, State, Labels, Terms], None]:
    is_loaded = kernel.compiled_sweep.cache_info().currsize
    return kernel.compiled_sweep() if is_loaded or arcs_to_try > _WORTH_COMPILING else kernel.sweep


def _odd_numbers(count: int, seed: int) -> Ints:
    return np.random.default_rng(seed).integers(2**15, size=count) * 2 + 1


def _switch_keys(graph: Graph) -> Ints:
    """A random number for each arc's upper switch, or 0 at a leaf, whose links a job all needs."""
    upper = np.where(graph.climb > 0, graph.head, graph.tail)
    above_leaves = np.minimum(graph.tier[graph.head], graph.tier[graph.tail]) > Role.LEAF.tier
    return np.where(above_leaves, _odd_numbers(len(graph.nodes), seed=0)[upper], 0)


def _work(
    flows: Flows, units: Units, paths: Ints, home: Ints
) -> tuple[Work, tuple[Ints, Ints, Floats, Ints]]:
    """The units as the kernel counts them, and the same count as arguments for `Usage`.

    A unit that jobs share is counted as if it always sent, which errs on the safe side.
    """
    graph, count = flows.graph, len(units)
    entry_job = flows.slot_job[units.entry_slot]
    job = flows.slot_job[units.slot]
    is_shared = highest(units.entry_unit, (entry_job != job[units.entry_unit]) * 1.0, count) > 0
    takes_turns = (np.bincount(flows.slot_job)[job] > 1) & ~is_shared
    group = np.where(takes_turns, job + 1, 0)

    kept = takes_turns[units.entry_unit] | (units.entry_slot == units.slot[units.entry_unit])
    unit, slot = units.entry_unit[kept], units.entry_slot[kept]
    demand = np.where(takes_turns[unit], units.entry_demand[kept], units.size[unit])
    first_slot = np.searchsorted(flows.slot_job, job[unit])
    order = np.lexsort((-units.size, group))
    src, dst = flows.src_switch[units.row], flows.dst_switch[units.row]
    leaves_site = (graph.long[paths] & (paths != NONE)).any(axis=1)
    work = Work(
        group_first=np.searchsorted(group[order], np.arange(len(flows.jobs) + 2)),
        unit=order,
        src=src,
        dst=dst,
        size=units.size,
        stays_local=(graph.site[src] == graph.site[dst]) & ~leaves_site,
        job_key=np.where(takes_turns, _odd_numbers(len(flows.jobs), seed=1)[job], 0),
        entry_first=np.searchsorted(unit, np.arange(count + 1)),
        entry_phase=np.where(takes_turns[unit], slot - first_slot, 0),
        entry_demand=demand,
        home=home,
    )
    slot = np.where(takes_turns[unit], slot + 1, 0)
    return work, (unit, slot, demand, np.append(0, flows.slot_job + 1))
