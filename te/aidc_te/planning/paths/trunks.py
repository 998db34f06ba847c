"""The last conflicts in a fabric that equal flows fill to the brim.

Each needs a long chain of displacements, for which the repair is too slow and too strict. Here
parallel arcs are one *trunk* with a number of places, and a unit's options are its default routes,
listed once, so that a move is some ten times cheaper. Overfilling a wide trunk costs little at
first: one of its many units soon leaves again, and a chain must be able to pass through it.
"""

from typing import NamedTuple

import numpy as np

from aidc_te.arrays import NONE, ranks
from aidc_te.flows import Ints
from aidc_te.graph import Graph
from aidc_te.load import SLACK
from aidc_te.planning.demand import grouped
from aidc_te.planning.paths.compiling import compiled, is_ready
from aidc_te.planning.paths.repair import Repair
from aidc_te.planning.paths.walk import Position, Puzzle, walk
from aidc_te.routing import Routes, by_switch

_FEWEST_UNITS = 64
"""Below this, CP-SAT is done before the walk's machine code is loaded."""
_MOST_OPTIONS = 2_000_000
_WIDE_TOLL = 0.4
_TOLL_DECAY = 0.93
_MOVES_PER_UNIT = 4
"""In each round."""
_PATIENCE = 3000
"""Rounds without a gain before giving up on one last conflict; fewer where more are left."""
_LEAST_PATIENCE = 300
_MOST_WORK = 5e9
"""Options to try in all."""


class _Trunks(NamedTuple):
    of_arc: Ints
    """0 for an arc that is down or ends at a host."""
    arc: Ints
    """One arc of each trunk."""
    seats: Ints
    """Trunk by trunk, each arc as often as it has places, taking turns."""
    places: Ints


def untangle(repair: Repair, routes: Routes) -> None:
    """Aim for no conflict, if the units are of one size and always send. Never makes it worse."""
    flows, units = repair.flows, np.flatnonzero(repair.paths[:, 0] != NONE)
    size = repair.units.size[units]
    takes_turns = len(flows.slot_job) > len(flows.jobs)
    if repair.effort.is_over:
        return
    if len(units) < _FEWEST_UNITS or takes_turns or size.min() < size.max() * (1 - SLACK):
        return
    trunks = _trunks(flows.graph, float(size.max()))
    if not trunks or not (listed := _options(repair, routes, trunks, units)):
        return
    owner, options = listed
    held = np.where(repair.paths == NONE, 0, trunks.of_arc[repair.paths])[units, : options.shape[1]]
    first = np.searchsorted(owner, np.arange(len(units) + 1))
    nearest = np.lexsort(((options != held[owner]).sum(axis=1), owner))[first[:-1]]
    chosen = options[_solve(repair, first, options, trunks.places, nearest)]

    before, quality = repair.paths.copy(), _quality(repair)
    repair.paths[units] = NONE
    repair.paths[units, : options.shape[1]] = _seated(trunks, chosen)
    repair.recount()
    if _quality(repair) >= quality:
        repair.paths[:] = before
        repair.recount()


def _quality(repair: Repair) -> tuple[float, float]:
    return round(repair.load.max(), 7), round(np.maximum(repair.load - 1, 0).sum(), 7)


def _trunks(graph: Graph, size: float) -> _Trunks | None:
    """None if some link has no place at all."""
    arcs = np.flatnonzero(graph.live & graph.inner)
    room = np.floor(graph.capacity[arcs] / size + SLACK).astype(np.int64)
    if not room.all() or room.sum() > _MOST_OPTIONS:
        return None
    ends = graph.tail[arcs] * graph.switches + graph.head[arcs]
    first, trunk = grouped(2 * ends + (graph.slopes[0][arcs] != 0))
    of_arc = np.zeros(len(graph.ports), np.int64)
    of_arc[arcs] = trunk + 1
    seats = np.repeat(arcs, room)
    seats = seats[np.lexsort((ranks(seats), of_arc[seats]))]
    return _Trunks(of_arc, np.append(NONE, arcs[first]), seats, np.bincount(of_arc[seats]))


def _options(
    repair: Repair, routes: Routes, trunks: _Trunks, units: Ints
) -> tuple[Ints, Ints] | None:
    """Each option's index into `units`, in order, and its trunks. None if they are too many."""
    flows, rows = repair.flows, repair.units.row[units]
    here, goal, nic = flows.src_switch[rows], flows.dst_switch[rows], flows.dst[rows]
    owner, options = np.arange(len(units)), np.empty((len(units), 0), np.int64)
    while (under_way := here != goal[owner]).any():
        parents = [np.flatnonzero(~under_way)]
        hops, count = [np.zeros_like(parents[0])], len(parents[0])
        for switch, waiting in by_switch(here, under_way):
            arcs, taken = routes.choices(switch, nic[owner[waiting]])
            trunk, first = np.unique(trunks.of_arc[arcs], return_index=True)
            which, who = np.nonzero(taken[first])
            parents.append(waiting[who])
            hops.append(trunk[which])
            if (count := count + len(who)) > _MOST_OPTIONS:
                return None
        parent, hop = np.concatenate(parents), np.concatenate(hops)
        owner, options = owner[parent], np.column_stack([options[parent], hop])
        here = np.where(hop, flows.graph.head[trunks.arc[hop]], here[parent])
    order = np.argsort(owner, kind="stable")
    return owner[order], options[order]


def _solve(repair: Repair, first: Ints, options: Ints, places: Ints, choice: Ints) -> Ints:
    """An option for each unit: the choice with the fewest units too many that a round ended on."""
    room = np.minimum(np.bincount(options.ravel(), minlength=len(places)), len(choice))
    first_toll = np.where(places > np.median(places[room > 0]), _WIDE_TOLL, 1.0)
    puzzle = Puzzle(first, options.astype(np.int32), places, first_toll, np.cumsum(room) - room)
    taken, hot, hot_index = np.zeros((3, len(places)), np.int64)
    members, cost = np.zeros(room.sum(), np.int64), np.zeros(len(places))
    at = Position(choice.copy(), first_toll.copy(), taken, cost, members, hot, hot_index)

    least, gained_in, random = np.inf, 0, np.random.default_rng(0)
    for turn in range(int(_MOST_WORK / _MOVES_PER_UNIT / len(options))):
        if not least or repair.effort.is_over:
            break
        if turn - gained_in > max(_PATIENCE / least**0.5, _LEAST_PATIENCE):
            break
        arguments = puzzle, at, _MOVES_PER_UNIT * len(choice), int(random.integers(2**31))
        if not is_ready(walk, repair.effort, *arguments):
            break
        compiled(walk)(*arguments)
        at.toll[:] = first_toll + _TOLL_DECAY * (at.toll - first_toll)
        if (excess := int(np.maximum(taken - places, 0).sum())) < least:
            least, gained_in, choice = excess, turn, at.choice.copy()
            repair.effort.report(f"Untangling: {excess:,} conflicts left")
    return choice


def _seated(trunks: _Trunks, chosen: Ints) -> Ints:
    """Paths of arcs for rows of trunks."""
    trunk, paths = chosen[chosen > 0], np.full(chosen.shape, NONE)
    first = np.cumsum(trunks.places) - trunks.places
    paths[chosen > 0] = trunks.seats[first[trunk] + ranks(trunk) % trunks.places[trunk]]
    return paths
