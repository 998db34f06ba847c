"""The stages in order, each only if the one before left something to gain."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from aidc_te.arrays import NONE, highest
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK
from aidc_te.planning.bounds import Bound
from aidc_te.planning.draft import Draft
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths import exact
from aidc_te.planning.paths.balance import balance, smooth
from aidc_te.planning.paths.clos import decompose
from aidc_te.planning.paths.drawing import try_default_routes
from aidc_te.planning.paths.repair import Repair
from aidc_te.planning.paths.trunks import untangle
from aidc_te.planning.paths.units import Units, units_of
from aidc_te.routing import Routes


class Depth(IntEnum):
    """The last stage to run."""

    PLACE = 0
    REPAIR = 1
    SEARCH = 2


def choose_paths(
    draft: Draft,
    routes: Routes,
    bound: Bound,
    effort: Effort,
    depth: Depth,
    enough: Floats | float = 0.0,
) -> Draft:
    """Give every row a path. No arc need go below `enough`. The later stages may raise `bound`."""
    flows, units = draft.flows, units_of(draft.flows)
    row = placed_row(units, draft.loose)
    paths, loose, home = draft.paths[row], draft.loose[row], draft.home[row]
    distance = routes.distance(flows.src[row], flows.dst[row]).astype(np.int64)

    # Decomposition is blind to the paths that are there already, so it is for a fresh start.
    if depth is Depth.SEARCH and 2 * loose.sum() > np.count_nonzero(distance):
        effort.report("Decomposing")
        new = np.flatnonzero(loose)
        ends = flows.src_switch[row[new]], flows.dst_switch[row[new]]
        paths[new], placed = decompose(
            flows.graph, *ends, units.slot[new], units.size[new], distance[new], paths.shape[1]
        )
        loose[new] = ~placed
    paths[loose] = routes.ecmp_arcs(flows.src[row[loose]], flows.dst[row[loose]], 0, paths.shape[1])

    tolerated = np.maximum(draft.tolerated(), enough)
    if loose.any() or _is_above(flows.loads(paths[units.of_row]), bound, tolerated):
        effort.report("Repairing")
        undecomposed = loose
        # Nor does it make jobs take turns on links with themselves rather than with each other.
        if (np.bincount(flows.slot_job)[np.unique(flows.job[draft.loose])] > 1).sum() > 1:
            loose = draft.loose[row]
        repair = Repair(flows, units, paths, loose, home, effort)
        repair.place(np.maximum(bound.floor, tolerated))
        if depth is Depth.PLACE:
            smooth(repair, np.full(len(tolerated), np.inf), tolerated, distance)
        elif _is_above(repair.load, bound, tolerated):
            if not draft.settled.any():
                bound.tighten(effort)
            balance(repair, bound.floor, tolerated, distance)
        if depth is Depth.SEARCH and (home == NONE).all():
            _search(repair, routes, bound, distance)
        if effort.is_over and _is_above(repair.load, bound, tolerated):
            try_default_routes(repair, routes, undecomposed)
    return replace(draft, paths=paths[units.of_row], loose=np.zeros(len(flows), bool))


def placed_row(units: Units, loose: Bools) -> Ints:
    """A row of each unit: one that has a path, if any has."""
    placed = np.flatnonzero(~loose)
    row = highest(units.of_row[placed], placed, len(units), initial=NONE).astype(np.int64)
    return np.where(row == NONE, units.row, row)


def _is_above(load: Floats, bound: Bound, tolerated: Floats) -> bool:
    return bool((load > np.maximum(bound.floor, tolerated) + SLACK).any())


def _untangle(repair: Repair, routes: Routes, bound: Bound) -> None:
    """First look for a cut that shows the attempt to be in vain."""
    flows, worst = repair.flows, repair.load.max()
    on_worst = repair.crossing(repair.load > worst - SLACK)
    bound.explain(worst, flows.pair[repair.units.row[on_worst]], repair.effort)
    if bound.value <= 1 + SLACK:
        untangle(repair, routes)


def _search(repair: Repair, routes: Routes, bound: Bound, distance: Ints) -> None:
    if bound.value <= 1 + SLACK < repair.load.max(initial=0):
        _untangle(repair, routes, bound)
    worst = repair.load.max(initial=0)
    if worst <= max(bound.value, 1.0) + SLACK:
        return
    repair.effort.report("Searching with CP-SAT")
    proven = exact.solve(repair, bound.value)
    if not repair.units.bundled:
        bound.proven_by_search(proven)
    if repair.load.max() < worst - SLACK:
        floor = np.where(repair.load > bound.value - SLACK, repair.load, bound.floor)
        balance(repair, np.maximum(floor, bound.floor), np.zeros(len(floor)), distance)
