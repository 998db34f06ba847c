"""What the ledger keeps for each arc."""

from typing import NamedTuple

import numpy as np

from aidc_te.arrays import NONE, distinct
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools, Graph
from aidc_te.load import SLACK
from aidc_te.planning.ledger.entries import Table


class Region(NamedTuple):
    """Some links as a graph of their own, so that work on them does not grow with the fabric."""

    graph: Graph
    arcs: Ints
    """Each one's number in the whole graph."""
    number: Ints
    """For each arc of the whole graph, its number here or NONE."""

    @classmethod
    def of(cls, whole: Graph, *arcs: Ints) -> "Region":
        joined = np.concatenate([some.ravel() for some in arcs])
        return cls(*whole.restricted(distinct(joined[joined != NONE] // 2)))

    @classmethod
    def around(cls, whole: Graph, arcs: Ints, table: Table) -> "Region":
        """These arcs, and the links of the table's NICs, by which its flows know their switches."""
        return cls.of(whole, arcs, whole.nic_arc[table.rows.src], whole.nic_arc[table.rows.dst])


class Loads(NamedTuple):
    planned: Floats
    until_bound: Floats
    standing: Floats
    """Without the jobs that seldom send."""
    crosses_sites: Bools
    """Whether a flow that takes a long link passes, so that ceilings matter."""
    pinned: Ints
    """How many pinned rows pass. A switch needs no more rules than its arcs have of those."""

    @classmethod
    def of(cls, table: Table, whole: Graph, region: Region | None = None) -> "Loads":
        graph = region.graph if region else whole
        flows, rows = table.flows(graph), table.rows

        def end_to_end(paths: Ints) -> Ints:
            return flows.end_to_end(region.number[paths] if region else paths)

        def count(arcs: Ints) -> Ints:
            return np.bincount(arcs[arcs != NONE], minlength=len(graph.ports))

        paths, is_split = end_to_end(rows.paths), (rows.part != NONE).any()
        planned, is_standing = flows.loads(paths), (table.presence == 1)[table.job, None]
        either = np.hstack([rows.paths, rows.whole]) if is_split else rows.paths
        is_long = (whole.long[either] & (either != NONE)).any(axis=1)
        return cls(
            planned,
            flows.loads(end_to_end(table.until_bound())) if is_split else planned,
            planned if is_standing.all() else flows.loads(np.where(is_standing, paths, NONE)),
            count(end_to_end(either)[is_long]) > 0,
            count(end_to_end(either)[rows.pinned]),
        )

    def recounted(self, arcs: Ints, table: Table, whole: Graph) -> "Loads":
        """`table` has all the rows that cross these arcs."""
        region = Region.around(whole, arcs, table)
        found = Loads._make(map(np.copy, self))
        for column, values in zip(found, Loads.of(table, whole, region), strict=True):
            column[arcs] = values[region.number[arcs]]
        return found

    def matter_to_rates(self, arcs: Ints | slice = slice(None)) -> Bools:
        """A flow that crosses no such arc is granted its demand, and limits no other."""
        return (self.planned[arcs] > 1 + SLACK) | self.crosses_sites[arcs]
