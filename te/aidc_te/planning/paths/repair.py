"""The repair of paths, where every switch can give each NIC pair a path of its own."""

import numpy as np

from aidc.topology import Role
from aidc_te.arrays import NONE, highest
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools, Graph
from aidc_te.load import Usage
from aidc_te.planning.demand import Flows
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths import kernel
from aidc_te.planning.paths.compiling import WORTH_COMPILING, compiled, is_ready
from aidc_te.planning.paths.kernel import GraphArrays, Labels, State, Terms, Work
from aidc_te.planning.paths.negotiation import PLACING, Negotiation
from aidc_te.planning.paths.units import Units


class Repair(Negotiation):
    def __init__(
        self,
        flows: Flows,
        units: Units,
        paths: Ints,
        loose: Bools,
        home: Ints,
        effort: Effort,
        fixed: Bools | None = None,
    ) -> None:
        """`paths` is changed in place. A `loose` unit's path is only a last resort.

        A `fixed` unit never moves, so its path may be just the part that lies in the graph.
        """
        self._fixed = fixed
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
            switch_keys(graph),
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
            counters=np.ones(len(kernel.COUNTERS), np.int64),
        )
        state, self.demands = self._state, units.entry_demand
        self.load, self.movable, self.loose = state.load, state.movable, state.loose
        self._price, self._counters = state.price, state.counters
        self.recount()
        room = int(usable.sum()) + graph.switches
        kind, switch, arc, parent, hops = np.zeros((5, room), np.int64)
        self._labels = Labels(
            np.full((3, graph.switches), NONE), kind, switch, arc, parent, hops, np.zeros(room)
        )

    def recount(self) -> None:
        unit, slot, demand, slot_job = self._counted
        paths = np.where(self._state.loose[unit, None], NONE, self.paths[unit])
        usage = Usage(paths, slot, slot_job, len(self.load))
        self.load[:] = usage.total(demand) * self._fabric.per_bit

    def place(self, limit: Floats) -> None:
        """Those that there is no time for keep their last resort."""
        super().place(limit)
        if self.loose.any():
            self.loose[:] = False
            self.recount()

    def crossing(self, arcs: Bools) -> Bools:
        return np.asarray((arcs[self.paths] & (self.paths != NONE)).any(axis=1))

    def _among(self, movable: Bools) -> Work:
        """Spare the kernel a look at the units of group 0 that it may not move."""
        work, end = self.work, self.work.group_first[1]
        if movable.all():
            return work
        kept = work.unit[:end][movable[work.unit[:end]]]
        first = np.append(0, work.group_first[1:] - (end - len(kept)))
        return work._replace(group_first=first, unit=np.append(kept, work.unit[end:]))

    def _sweep(self, terms: Terms, limit: Floats, movable: Bools, forced: bool = False) -> int:
        movable = movable if self._fixed is None else movable & ~self._fixed
        state = self._state._replace(movable=movable, limit=limit)
        state.forced[:] = forced
        ahead = 0
        if forced or terms is PLACING:
            uplinks = len(self._fabric.up) / self.flows.graph.switches
            ahead = int(movable.sum() * (4 * uplinks + len(self._fabric.across)))
        is_worth_it = _is_worth_compiling(self.effort.arcs_tried + ahead)
        self.effort.arcs_tried += len(self.units) // 2 + len(limit) // 16
        arguments = self._fabric, self._among(movable), state, self._labels, terms
        if terms is PLACING and is_worth_it and not is_ready(kernel.sweep, self.effort, *arguments):
            return 0  # Plain Python would place a few, and have no time left for the worst links.
        return self._run_sweep(kernel.sweep, is_worth_it, *arguments)


def _is_worth_compiling(arcs_to_try: int) -> bool:
    """It always is, once numba has been loaded."""
    return arcs_to_try > WORTH_COMPILING or bool(compiled.cache_info().currsize)


def _odd_numbers(count: int, seed: int) -> Ints:
    return np.random.default_rng(seed).integers(2**15, size=count) * 2 + 1


def job_keys(flows: Flows) -> Ints:
    """A random number for each job that has several phases, and 0 for the others."""
    takes_turns = np.bincount(flows.slot_job, minlength=len(flows.jobs)) > 1
    return np.where(takes_turns, _odd_numbers(len(flows.jobs), seed=1), 0)


def switch_keys(graph: Graph) -> Ints:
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
        job_key=np.where(takes_turns, job_keys(flows)[job], 0),
        entry_first=np.searchsorted(unit, np.arange(count + 1)),
        entry_phase=np.where(takes_turns[unit], slot - first_slot, 0),
        entry_demand=demand,
        home=home,
    )
    slot = np.where(takes_turns[unit], slot + 1, 0)
    return work, (unit, slot, demand, np.append(0, flows.slot_job + 1))
