"""Pins for the flows that may meet a limited switch, and what those pins lead to.

The search starts from the previous plan's pins, or from the paths that the planner for OpenFlow
finds. It takes over only what the switches can hold, and places the rest itself.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aidc.fields import Port
from aidc.plan import Plan
from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK, Crossings, Usage
from aidc_te.planning.bounds import Bound
from aidc_te.planning.budgets import within_rule_budgets
from aidc_te.planning.demand import Flows
from aidc_te.planning.draft import Draft
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths.balance import balance
from aidc_te.planning.paths.splitting import possible_parts
from aidc_te.planning.previous import path_matrix, unchanged, worst_before
from aidc_te.planning.report import Routed, Spread, bound_ports, paths_until_bound, port_tuples
from aidc_te.planning.rules import Matches, fitting
from aidc_te.planning.steered.arrivals import arrival_cuts
from aidc_te.planning.steered.repair import PinRepair
from aidc_te.planning.steered.units import PinUnits
from aidc_te.steering import Steering


class Start(NamedTuple):
    """Paths that were found as if every switch could tell NIC pairs apart."""

    draft: Draft
    bound: Bound | None = None


def needs_start(flows: Flows, steering: Steering, previous: Plan | None) -> bool:
    """Whether some flow keeps such a path, or a new plan can hope to."""
    flows = flows.take(flows.src_switch != flows.dst_switch)
    if not steering.limits(flows.src, flows.dst).all():
        return True
    return not (previous and previous.flows) and not steering.may_divide(flows.src, flows.dst).all()


def choose_pins(
    flows: Flows, steering: Steering, start: Start, previous: Plan | None, effort: Effort
) -> Routed:
    effort.report("Choosing pins")
    previous = previous if previous and previous.flows else None
    offered, limited = _with_limited_rows_whole(start.draft, steering)
    others = np.where(np.isin(offered.flows.pair, limited)[:, None], NONE, offered.paths)
    draft, pinned = within_rule_budgets(replace(offered, paths=others), steering.routes)
    units = PinUnits.of(draft.flows, np.isin(draft.flows.pair, limited))
    repair = PinRepair(draft.flows, steering, units, draft.paths, effort)

    bound, tolerated = _bound(flows, repair, start), repair.forced
    if previous:
        repair.start_from(_previous_pins(repair, previous))
        repair.home[~repair.loose] = repair.paths[~repair.loose]
    else:
        row_of_pair = np.zeros(flows.pairs, np.int64)
        row_of_pair[offered.flows.pair] = np.arange(len(offered.flows))
        repair.start_from(offered.paths[row_of_pair[draft.flows.pair[units.row]]])
    if previous:
        tolerated = np.maximum(tolerated, _tolerated(repair, previous, bound))
    unplaced = _search(repair, bound, tolerated)

    fits = _fitting(repair, draft, pinned) & ~unplaced
    if not fits.all():
        repair.paths[~fits] = NONE
        repair.recount()
    return _routed(repair, draft, bound, pinned, fits)


def _with_limited_rows_whole(draft: Draft, steering: Steering) -> tuple[Draft, Ints]:
    """Also returns the NIC pairs that may meet a limited switch on their way to another leaf."""
    flows = draft.flows
    meets = steering.limits(flows.src, flows.dst) & (flows.src_switch != flows.dst_switch)
    for paths in (draft.paths, draft.whole):
        passed = np.where(paths == NONE, flows.src_switch[:, None], flows.graph.tail[paths])
        meets |= (steering.is_limited[passed] & (paths != NONE)).any(axis=1)
    return draft.rejoined(meets), np.unique(flows.pair[meets])


def _previous_pins(repair: PinRepair, previous: Plan) -> Ints:
    flows, units = repair.flows, repair.units
    ports, nic_arc = np.array(flows.graph.ports, object), flows.graph.nic_arc
    known = {
        (flow.src, flow.dst): (flow.whole_path or flow.path)[1:-1]
        if flow.pinned
        else flow.pinned_ports
        for flow in previous.flows
    }
    pins: list[tuple[Port, ...]] = [()] * len(units)
    ends = (ports[nic_arc[nics[units.rows]]].tolist() for nics in (flows.src, flows.dst))
    for unit, src, dst in zip(units.of_row.tolist(), *ends, strict=True):
        pins[unit] = pins[unit] or known.get((src, dst)) or ()
    return path_matrix(flows.graph, pins)[0]


def _bound(flows: Flows, repair: PinRepair, start: Start) -> Bound:
    """The bound of the start holds too, if every flow takes one legal path."""
    if start.bound and not repair.is_fractional and repair.steering.next_hops.are_legal:
        bound = start.bound
    else:
        divided = repair.flows.pair[repair.units.rows[repair.may_divide[repair.units.of_row]]]
        bound = Bound(flows, possible_parts(flows), np.isin(flows.pair, divided))
    bound.forced_by_routing(repair.forced)
    if repair.is_fractional:
        bound.add_divisible(*arrival_cuts(repair))
    return bound


def _tolerated(repair: PinRepair, previous: Plan, bound: Bound) -> Floats:
    """The load that the previous plan put up with, unless capacity has come back since."""
    flows = repair.flows
    settled = unchanged(flows, previous)
    same_flows = settled.all() and len(flows) == len(previous.flows)
    if same_flows and bound.value < previous.summary.lower_bound - SLACK:
        return np.zeros(len(repair.load))
    load = repair.loads(flows.demand * settled, repair.fixed)
    return np.minimum(load, worst_before(flows.graph, previous))


def _search(repair: PinRepair, bound: Bound, tolerated: Floats) -> Bools:
    """Returns the units that there was no time to place. They are left to ECMP."""
    limit = np.maximum(bound.floor, tolerated)
    repair.place(limit)
    if (unplaced := repair.loose.copy()).any():
        repair.paths[unplaced], repair.loose[:] = NONE, False
        repair.recount()
    elif ((repair.load > limit + SLACK) & repair.flows.graph.live).any():
        _improve(repair, bound, tolerated)
    return unplaced


def _improve(repair: PinRepair, bound: Bound, tolerated: Floats) -> None:
    effort = repair.effort
    if (repair.home == NONE).all():
        bound.tighten(effort)
    balance(repair, bound.floor, tolerated, np.full(len(repair.units), repair.paths.shape[1]))
    if (worst := repair.load.max()) > max(bound.value, 1) + SLACK:
        bound.tighten(effort)
        on_worst = repair.units.row[repair.crossing(repair.load > worst - SLACK)]
        bound.explain(worst, repair.flows.pair[on_worst], effort)


def _fitting(repair: PinRepair, draft: Draft, pinned: Bools) -> Bools:
    """The units whose rules fit after those of the other flows: the oldest, then the largest."""
    units, pins = repair.units, repair.paths
    rows = np.flatnonzero(pinned & (draft.paths[:, 0] != NONE))
    others = draft.take(rows, draft.flows.take(rows)).matches()[0]
    more = ((0, 0), (0, pins.shape[1] - others.paths.shape[1]))
    matches = Matches(
        np.append(others.dst, draft.flows.dst[units.row]),
        np.vstack([np.pad(others.paths, more, constant_values=NONE), pins]),
        np.append(others.whole, np.full(len(units), NONE)),
        repair.steering,
    )
    rank = np.argsort(np.lexsort((-units.size, repair.home[:, 0] == NONE))) + 1
    rank = np.append(np.zeros_like(others.dst), rank)
    return fitting(repair.steering.routes, matches, rank)[len(others.dst) :]


def _routed(repair: PinRepair, draft: Draft, bound: Bound, pinned: Bools, fits: Bools) -> Routed:
    flows, units, found = repair.flows, repair.units, repair.survey()
    rows, unit = units.rows, units.of_row
    paths, unsteered = draft.paths.copy(), np.zeros(len(flows), bool)
    paths[rows], unsteered[rows] = found.path[unit], (found.unsteered & fits)[unit]
    pinned[rows] = (fits & ~found.unsteered)[unit]

    pinned_ports: Any = np.full(len(flows), None)
    has_pins = found.unsteered & (repair.paths[:, 0] != NONE)
    of_unit: Any = np.full(len(units), None)
    of_unit[has_pins] = port_tuples(np.array(flows.graph.ports, object), repair.paths[has_pins])
    pinned_ports[rows] = of_unit[unit]

    nic_load = flows.loads(flows.end_to_end(paths[:, :0]))
    load = until_bound = nic_load + repair.loads(flows.demand, repair.fixed)
    if (current := paths_until_bound(draft, bound_ports(draft))) is not None:
        until_bound = nic_load + repair.loads(flows.demand, current[:, 1:-1])
    draft = replace(draft, paths=paths)
    overloaded = _usage(repair, found.expected & (load > 1 + SLACK) & flows.graph.live)
    spread = Spread(unsteered, pinned_ports, found.expected, overloaded, until_bound)
    return Routed(draft, bound, pinned, load, spread)


def _usage(repair: PinRepair, arcs: Bools) -> Usage | None:
    """The share of each flow that each of these arcs can expect."""
    if not arcs.any():
        return None
    flows, (row, arc, share) = repair.flows, repair.crossings(arcs)
    fixed = Crossings.of(np.where(arcs[repair.fixed], repair.fixed, NONE))
    both = Crossings(
        np.append(row, fixed.row),
        np.append(arc, fixed.arc),
        np.append(share, np.ones(len(fixed.row))),
    )
    return Usage(both, flows.slot, flows.slot_job, len(arcs))
