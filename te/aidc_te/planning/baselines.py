"""ECMP, least-loaded greedy and ideal spraying. Each returns the load of every arc."""

import numpy as np

from aidc_te.arrays import NONE, sums
from aidc_te.flows import Floats, Ints
from aidc_te.load import Usage
from aidc_te.planning.demand import Flows, grouped
from aidc_te.planning.draft import path_width
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths.repair import Repair
from aidc_te.planning.paths.units import units_of
from aidc_te.routing import Routes, by_switch

_SPRAYED_AT_ONCE = 4096


def ecmp(flows: Flows, routes: Routes, queue_pairs: int, seed: int) -> Floats:
    """A perfect hash: each queue pair draws each hop on its own."""
    parts = flows.split(np.minimum(flows.bytes, queue_pairs))[0]
    row, match = parts.matches()
    paths = routes.ecmp_arcs(parts.src[row], parts.dst[row], seed, path_width(flows, routes))
    return parts.loads(parts.end_to_end(paths[match]))


def greedy(flows: Flows, routes: Routes) -> Floats:
    """Each NIC pair in turn, the largest first, takes its least loaded path and keeps it."""
    units = units_of(flows)
    paths = routes.ecmp_arcs(
        flows.src[units.row], flows.dst[units.row], 0, path_width(flows, routes)
    )
    repair = Repair(flows, units, paths, paths[:, 0] != NONE, np.full_like(paths, NONE), Effort())
    repair.place(np.ones(len(repair.load)))
    return flows.loads(flows.end_to_end(paths[units.of_row]))


def spraying(flows: Flows, routes: Routes) -> Floats:
    """Each switch divides every flow exactly among its next hops, in proportion to capacity."""
    order = np.lexsort((flows.dst_switch, flows.slot))
    batches = np.split(order, range(_SPRAYED_AT_ONCE, len(order), _SPRAYED_AT_ONCE))
    cells = [cell for rows in batches for cell in _sprayed(flows.take(rows), routes)]
    load = flows.loads(flows.end_to_end(np.empty((len(flows), 0), np.int64)))
    if cells:
        arc, slot, demand = map(np.concatenate, zip(*cells, strict=True))
        usage = Usage(arc[:, None], slot, flows.slot_job, len(load))
        load += usage.total(demand) / flows.graph.capacity
    return load


def _sprayed(flows: Flows, routes: Routes) -> list[tuple[Ints, Ints, Floats]]:
    """Arcs, slots and demands. What has one slot and one last switch travels together."""
    graph, slots, cells = flows.graph, len(flows.slot_job), []
    first, stream = grouped(flows.slot * graph.switches + flows.dst_switch)
    nic, goal, slot = flows.dst[first], flows.dst_switch[first], flows.slot[first]
    here, demand = flows.src_switch, flows.demand
    while (on_the_way := here != goal[stream]).any():
        steps = []
        for switch, rows in by_switch(here, on_the_way):
            arcs, taken, column = routes.distinct_choices(switch, nic[stream[rows]])
            weight = taken * graph.capacity[arcs, None]
            choice, row = np.nonzero(taken[:, column])
            share = (weight / weight.sum(axis=0))[choice, column[row]]
            steps.append((arcs[choice], stream[rows[row]], demand[rows[row]] * share))
        arc, stream, demand = map(np.concatenate, zip(*steps, strict=True))
        one, cell = grouped(arc * slots + slot[stream])
        cells.append((arc[one], slot[stream[one]], sums(cell, demand, len(one))))
        one, together = grouped(stream * graph.switches + graph.head[arc])
        here, stream, demand = graph.head[arc[one]], stream[one], sums(together, demand, len(one))
    return cells
