"""Negotiated congestion over pins: every state of this search is one that the switches can hold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.planning.demand import Flows
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths.compiling import WORTH_COMPILING, compiled, is_ready
from aidc_te.planning.paths.kernel import COUNTERS, Terms
from aidc_te.planning.paths.negotiation import Negotiation
from aidc_te.planning.paths.repair import job_keys, switch_keys
from aidc_te.planning.steered import kernel
from aidc_te.planning.steered.arrays import Arrays, Scratch, State, Survey, Switches, Work
from aidc_te.planning.steered.units import PinUnits
from aidc_te.steering import Steering


class PinRepair(Negotiation):
    """`paths` holds each unit's pins. Flows that are in no unit keep their `fixed` paths."""

    def __init__(
        self, flows: Flows, steering: Steering, units: PinUnits, fixed: Ints, effort: Effort
    ) -> None:
        graph, count, arcs = flows.graph, len(units), len(flows.graph.ports)
        self.flows, self.steering, self.units, self.effort = flows, steering, units, effort
        self.fixed = fixed
        self._arrays = Arrays(
            _switches(steering),
            _work(flows, steering, units),
            State(
                pins=np.full((count, 1), NONE),
                loose=np.zeros(count, bool),
                movable=np.ones(count, bool),
                forced=np.zeros(count, bool),
                load=np.zeros(arcs),
                limit=np.zeros(arcs),
                price=np.zeros(arcs),
                slot_load=np.zeros((0, arcs)),
                job_load=np.zeros((0, arcs)),
                counters=np.ones(len(COUNTERS), np.int64),
            ),
            _scratch(steering, 1, 1),
        )
        state = self._arrays.state
        self.load, self.movable, self.loose = state.load, state.movable, state.loose
        self._price, self._counters = state.price, state.counters
        self.demands = self._arrays.work.entry_demand

        self._is_large = count * len(steering.next_hops.arc) > WORTH_COMPILING * graph.switches / 8
        everywhere = self.survey()
        self.may_divide: Bools = everywhere.unsteered
        """The units that a switch may spread, if their pins lead there."""
        self.has_choice: Bools = everywhere.missing_pins > 0
        self.forced: Floats = self.loads(flows.demand, np.full_like(fixed, NONE), stops=True)
        """The load that each arc gets before any pin has a say."""
        self.is_fractional = bool(self.may_divide.any())

        width = int(everywhere.missing_pins[self.may_divide].max(initial=fixed.shape[1]))
        self.paths, self.home = np.full((2, count, width), NONE)
        most_units = int(np.diff(self._arrays.work.destination_first).max(initial=1))
        self._arrays = self._arrays._replace(
            work=self._arrays.work._replace(home=self.home),
            state=state._replace(pins=self.paths),
            scratch=_scratch(steering, most_units, width),
        )

    def start_from(self, pins: Ints) -> None:
        """Take each unit's pins if they still lead it all the way, and leave the rest loose.

        A loose unit keeps those that the switches can hold, as a hint.
        """
        graph, steering = self.flows.graph, self.steering
        dst = self.flows.dst[self.units.row]
        pins = np.where(steering.may_pin(pins, dst), pins, NONE)
        pins = np.take_along_axis(pins, np.argsort(pins == NONE, axis=1, kind="stable"), axis=1)
        width = min(pins.shape[1], self.paths.shape[1])
        self.paths[:, :width] = pins[:, :width]
        found = self.survey(~graph.live)
        self.loose[:] = (found.missing_pins > 0) | ((found.crossings > 0) & self.has_choice)
        self.loose |= steering.disagree(np.where(self.loose[:, None], NONE, self.paths), dst)
        self.recount()

    def recount(self) -> None:
        state = self._counted(self.flows.demand, self.fixed, stops=False)
        self.load[:] = state.load
        self._arrays = self._arrays._replace(state=state._replace(load=self.load))

    def loads(self, demand: Floats, fixed: Ints, stops: bool = False) -> Floats:
        """Of the arcs between switches, for other demands and other fixed paths."""
        return self._counted(demand, fixed, stops).load

    def crossing(self, arcs: Bools) -> Bools:
        return self.survey(arcs).crossings > 0

    def survey(self, watched: Bools | None = None, room: int = 0, stops: bool = False) -> Survey:
        """Where the units go, with `room` to list that many crossings of the watched arcs."""
        found = self._blank_survey(watched, room)._replace(stops_at_pins=stops)
        self._run(kernel.follow, self._arrays, found)
        return found

    def crossings(self, arcs: Bools, stops: bool = False) -> tuple[Ints, Ints, Floats]:
        """The row, the arc and the share, for each time that a flow takes one of the arcs."""
        units, count = self.units, self.survey(arcs, 0, stops).crossings
        found, each = self.survey(arcs, int(count.sum()), stops), count[units.of_row]
        shift = (np.cumsum(count) - count)[units.of_row] - (np.cumsum(each) - each)
        entry = np.arange(each.sum()) + np.repeat(shift, each)
        return np.repeat(units.rows, each), found.arc[entry], found.share[entry]

    def negotiate(self, limit: Floats, cap: Floats, watched: Bools, patience: float) -> bool:
        if not (reached := super().negotiate(limit, cap, watched, patience)):
            self.recount()
        return reached

    def _sweep(self, terms: Terms, limit: Floats, movable: Bools, forced: bool = False) -> int:
        state = self._arrays.state._replace(movable=movable & self.has_choice, limit=limit)
        state.forced[:] = forced
        arrays = self._arrays._replace(state=state)
        searches = self._run_sweep(kernel.sweep, self._is_worth_compiling, arrays, terms)
        self.effort.arcs_tried += len(self.units) + len(limit) // 16
        return searches

    @property
    def _is_worth_compiling(self) -> bool:
        return self._is_large or self.effort.arcs_tried > WORTH_COMPILING

    def _run(self, entry: Callable[..., None], *arguments: Any) -> None:
        is_compiled = self._is_worth_compiling and is_ready(entry, self.effort, *arguments)
        (compiled(entry) if is_compiled else entry)(*arguments)

    def _counted(self, demand: Floats, fixed: Ints, stops: bool) -> State:
        """A state whose loads are counted afresh."""
        units, (switches, work, state, _) = self.units, self._arrays
        arcs, slots = len(self.load), len(units.slot_job)
        slot_load, job_load = np.zeros((slots, arcs)), np.zeros((len(work.job_first) - 1, arcs))
        row, hop = np.nonzero(fixed != NONE)
        slot, arc = units.slot[self.flows.slot[row]], fixed[row, hop]
        np.add.at(slot_load, (slot, arc), demand[row] * switches.per_bit[arc])
        np.maximum.at(job_load, (units.slot_job[slot], arc), slot_load[slot, arc])
        state = state._replace(load=job_load.sum(axis=0), slot_load=slot_load, job_load=job_load)
        work = work._replace(entry_demand=_entry_demands(units, demand))
        found = self._blank_survey(None, 0)._replace(adds_load=True, stops_at_pins=stops)
        self._run(kernel.follow, self._arrays._replace(work=work, state=state), found)
        return state

    def _blank_survey(self, watched: Bools | None, room: int) -> Survey:
        count, arcs = len(self.units), len(self.load)
        return Survey(
            adds_load=False,
            stops_at_pins=False,
            watched=np.zeros(arcs, bool) if watched is None else watched,
            crossings=np.zeros(count, np.int64),
            arc=np.zeros(room, np.int64),
            share=np.zeros(room),
            missing_pins=np.zeros(count, np.int64),
            unsteered=np.zeros(count, bool),
            path=np.full((count, self.fixed.shape[1]), NONE),
            expected=np.zeros(arcs, bool),
        )


def _switches(steering: Steering) -> Switches:
    graph, hops = steering.graph, steering.next_hops
    return Switches(
        graph.tail,
        graph.head,
        graph.long,
        graph.live,
        switch_keys(graph),
        1 / graph.capacity,
        ~steering.takes_no_pins,
        steering.by_destination,
        hops.hop_set,
        hops.first,
        np.append(hops.arc, np.arange(len(graph.ports))),
    )


def _work(flows: Flows, steering: Steering, units: PinUnits) -> Work:
    dst, job = flows.dst[units.row], flows.job[units.row]
    return Work(
        destination_first=np.append(np.flatnonzero(np.diff(dst, prepend=NONE)), len(units)),
        src=flows.src_switch[units.row],
        column=steering.routes.shortest.column[dst],
        key=(flows.src_switch[units.row] * len(flows.graph.nic_arc) + dst) * 40503,
        size=units.size,
        job_key=job_keys(flows)[job],
        entry_first=np.searchsorted(units.entry_unit, np.arange(len(units) + 1)),
        entry_slot=units.entry_slot,
        entry_demand=_entry_demands(units, flows.demand),
        slot_job=units.slot_job,
        job_first=np.searchsorted(units.slot_job, np.arange(units.slot_job[-1] + 2)),
        home=np.full((len(units), 1), NONE),
    )


def _entry_demands(units: PinUnits, demand: Floats) -> Floats:
    return np.bincount(units.entry_of_row, demand[units.rows]).astype(float)


def _scratch(steering: Steering, units: int, width: int) -> Scratch:
    """With room to lift that many units."""
    switches, arcs = steering.graph.switches, len(steering.graph.ports)
    return Scratch(
        order=np.zeros(switches, np.int64),
        share=np.zeros(switches),
        onward=np.zeros(switches),
        own_pin=np.full(switches, NONE),
        home_pin=np.full(switches, NONE),
        shared_pin=np.full(switches, NONE),
        arc=np.zeros(arcs, np.int64),
        arc_share=np.zeros(arcs),
        lifted=np.zeros(units, np.int64),
        lifted_pins=np.zeros((units, width), np.int64),
    )
