"""Paths for some rows, among the others in their region, and room for their rules."""

import numpy as np

from aidc_te.arrays import NONE, highest
from aidc_te.flows import Ints
from aidc_te.graph import Bools, Graph
from aidc_te.load import SLACK
from aidc_te.planning.effort import Effort
from aidc_te.planning.ledger.borders import floor
from aidc_te.planning.ledger.entries import Table
from aidc_te.planning.ledger.ledger import Ledger
from aidc_te.planning.ledger.loads import Region
from aidc_te.planning.paths.balance import balance
from aidc_te.planning.paths.choose import placed_row
from aidc_te.planning.paths.repair import Repair
from aidc_te.planning.paths.units import units_of
from aidc_te.planning.rules import fitting


class NeedsFullPlanError(Exception):
    """The edit is not of a kind that the ledger handles. The argument says why."""


def reachable(graph: Graph, src: Ints, dst: Ints) -> Ints:
    """An arc of each link that a legal path between any of these pairs of switches may take."""
    src, dst = src[src != dst], dst[src != dst]
    crosses = (graph.site[src] != graph.site[dst]).any()
    found, seen = [src[:0]], np.zeros(graph.switches, bool)
    switches = np.union1d(src, dst)
    while len(switches):
        seen[switches] = True
        arcs = graph.arcs_of(switches)
        arcs = arcs[graph.live[arcs] & (graph.climb[arcs] >= 0) & (crosses | ~graph.long[arcs])]
        found.append(arcs)
        switches = np.unique(heads[~seen[heads]] if len(heads := graph.head[arcs]) else heads)
    return np.concatenate(found)


def placed(
    ledger: Ledger, table: Table, region: Region, loose: Bools, unsettled: Bools, effort: Effort
) -> Ints:
    """The table's paths, once the `loose` rows have one. Others move only to lower the load.

    The load of those that are `unsettled` is not put up with just because it was there before.
    """
    rows, routes, flows = table.rows, ledger.routes, table.flows(region.graph)
    inside = region.number[rows.paths]
    is_cut = ((inside == NONE) & (rows.paths != NONE)).any(axis=1) & ~loose
    # What is left of a path that leaves the region is only load, and stays where it is.
    inside = np.take_along_axis(inside, np.argsort(inside == NONE, axis=1, kind="stable"), axis=1)
    inside[loose] = NONE
    units = units_of(flows)
    row = placed_row(units, loose)
    is_fixed = is_cut | (rows.part != NONE) | ~rows.pinned
    fixed = highest(units.of_row, is_fixed * 1.0, len(units)) > 0
    home, is_loose = inside[row], loose[row]
    if (loose & (is_cut | (rows.part != NONE))[row][units.of_row]).any():
        raise NeedsFullPlanError("a flow shares the way of one that cannot be followed here")

    paths, new = home.copy(), row[is_loose]
    paths[is_loose] = region.number[routes.ecmp_arcs(rows.src[new], rows.dst[new], 0, ledger.width)]
    if (
        (paths[is_loose] != NONE).sum(axis=1) < routes.distance(rows.src[new], rows.dst[new])
    ).any():
        raise NeedsFullPlanError("a flow within a site must leave it")
    forced = floor(ledger.borders, region.graph)
    tolerated = flows.loads(np.where(unsettled[:, None], NONE, inside))
    limit = np.maximum(forced, tolerated)
    repair = Repair(
        flows, units, paths, is_loose, home, effort, fixed & ~(is_loose & rows.pinned[row])
    )
    effort.units_to_place = int((loose | unsettled)[row].sum())
    repair.place(limit)
    if (repair.load > limit + SLACK).any():
        if (rows.possible_parts[loose] > 1).any():
            raise NeedsFullPlanError("queue pairs may lower the load")
        distance = routes.distance(rows.src[row], rows.dst[row]).astype(np.int64)
        balance(repair, forced, tolerated, distance)
    takes_new = loose | (paths != home).any(axis=1)[units.of_row]
    return np.where(
        takes_new[:, None], np.append(region.arcs, NONE)[paths[units.of_row]], rows.paths
    )


def without_room(ledger: Ledger, switches: Ints, moved: dict[str, Ints]) -> tuple[Table, Bools]:
    """The pinned rows at these switches, and those of the `moved` ones with no rule left."""
    table = ledger.crossing(ledger.graph.arcs_of(switches)).pinned()
    draft = table.draft(ledger.graph)
    (matches, rows), pair = draft.matches(), draft.flows.pair
    is_old = np.isin(pair, pair[~table.has(moved)])
    order = np.lexsort((-draft.flows.demand[rows], matches.whole != NONE, ~is_old[rows]))
    lacking = np.isin(pair, pair[rows[~fitting(ledger.routes, matches, np.argsort(order))]])
    if (lacking & is_old).any():
        raise NeedsFullPlanError("a flow would lose its rules")
    return table, lacking
