"""A plan in the making."""

from dataclasses import dataclass, fields, replace

import numpy as np

from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools, Graph
from aidc_te.planning.demand import Flows, grouped
from aidc_te.planning.rules import Matches
from aidc_te.routing import Routes

_DETOUR = 2
"""The hops across that a path may take beyond the longest default route."""


@dataclass(frozen=True, eq=False)
class Draft:
    """Columns beside those of `flows`. Paths hold the arcs between switches only."""

    flows: Flows
    paths: Ints
    loose: Bools
    """The rows that have no path yet."""
    whole: Ints
    """The NIC pair's path, for a row that is one queue pair of it."""
    home: Ints
    """The path in the previous plan, where that is still legal."""
    settled: Bools
    """The rows whose load the previous plan put up with already."""

    @classmethod
    def blank(cls, flows: Flows, width: int) -> "Draft":
        empty = np.full((len(flows), width), NONE)
        loose = flows.src_switch != flows.dst_switch
        return cls(flows, empty, loose, empty, empty, np.zeros(len(flows), bool))

    def loads(self) -> Floats:
        """Of the arcs between switches."""
        return self.flows.loads(self.paths)

    def tolerated(self) -> Floats:
        return self.flows.loads(np.where(self.settled[:, None], self.home, NONE))

    def take(self, rows: Ints, flows: Flows) -> "Draft":
        return Draft(flows, *(getattr(self, column.name)[rows] for column in fields(self)[1:]))

    def split(self, parts: Ints) -> "Draft":
        """Cut each row into that many queue pairs, all on its path."""
        flows, origin = self.flows.split(parts)
        draft = self.take(origin, flows)
        return replace(draft, whole=np.where((parts > 1)[origin, None], draft.paths, draft.whole))

    def rejoined(self, chosen: Bools) -> "Draft":
        """Put the queue pairs of the chosen rows' NIC pairs together again, on their whole path."""
        flows = self.flows
        chosen = np.isin(flows.pair, flows.pair[chosen]) & (flows.part != NONE)
        rows = np.flatnonzero(~chosen | (flows.part == 0))
        joined = replace(
            flows.take(rows),
            part=np.where(chosen, NONE, flows.part)[rows],
            bytes=np.add.reduceat(flows.bytes, rows),
            demand=np.add.reduceat(flows.demand, rows),
        )
        paths = np.where(chosen[:, None], self.whole, self.paths)
        return replace(self, paths=paths).take(rows, joined)

    def matches(self) -> tuple[Matches, Ints]:
        """What the switches must tell apart, and a row of each."""
        flows = self.flows
        rows = flows.matches()[0]
        is_part = flows.part[rows] != NONE
        first, pair = grouped(flows.pair[rows[is_part]])
        wholes = rows[is_part][first]
        whole = np.full(len(rows) + len(wholes), NONE)
        whole[np.flatnonzero(is_part)] = len(rows) + pair
        paths = np.vstack([self.paths[rows], self.whole[wholes]])
        rows = np.append(rows, wholes)
        return Matches(flows.dst[rows], paths, whole, flows.steering), rows


def path_width(flows: Flows, routes: Routes) -> int:
    """The most arcs between switches that a path may have."""
    return least_width(flows.graph, int(routes.distance(flows.src, flows.dst).max(initial=0)))


def least_width(graph: Graph, longest: int = 0) -> int:
    """The same, given the longest of the flows' default routes."""
    up_and_down = 2 * (len(np.unique(graph.tier[: graph.switches])) - 1)
    return max(up_and_down, longest, 1) + _DETOUR * int((graph.climb == 0).any())
