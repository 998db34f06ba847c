"""The switches that have NICs, in classes whose members look alike from everywhere else.

A *stub* is such a switch whose links to other switches all go up, so no legal path passes through
it. Stubs under the same switches, such as the leaves of a pod, form one class: every other switch
is equally far from each of them. Any other switch with NICs is a class by itself.

A table of distances then needs a column for each class, and not for each leaf. An entry is the
distance to a member other than the row's own switch.
"""

import numpy as np
from numpy.typing import NDArray

from aidc_te.flows import Ints
from aidc_te.graph import Bools, Graph

Hops = NDArray[np.int16]

NO_ROUTE = 2**14


class Destinations:
    def __init__(self, graph: Graph, apart: Bools | None = None) -> None:
        """A switch at one of the arcs `apart` is a class by itself."""
        usable = graph.live & graph.inner
        self.edges, self.column = graph.edges
        """The switches that have NICs, and for each NIC index its switch's place among them."""
        odd = usable & ((graph.climb <= 0) if apart is None else (graph.climb <= 0) | apart)
        self.is_stub: Bools = (
            np.bincount(graph.tail[odd], minlength=graph.switches)[self.edges] == 0
        )
        first, arcs = graph.by_tail(usable)
        heads, starts, known = graph.head[arcs], first.tolist(), dict[object, int]()
        keys = (
            heads[starts[edge] : starts[edge + 1]].tobytes() if is_stub else edge
            for edge, is_stub in zip(self.edges.tolist(), self.is_stub.tolist(), strict=True)
        )
        self.kind: Ints = np.array([known.setdefault(key, len(known)) for key in keys], np.int64)
        """The class of each of `edges`."""
        self.count, self._switches = len(known), graph.switches

    def table(self) -> Hops:
        """A row for each switch and a column for each class, with 0 where it is a member."""
        table = np.full((self._switches, self.count), NO_ROUTE, np.int16)
        table[self.edges, self.kind] = 0
        return table

    def reopen(self, table: Hops) -> None:
        """Once the switches above have their distances: a stub is not the member that is meant."""
        table[self.edges[self.is_stub], self.kind[self.is_stub]] = NO_ROUTE

    def look_up(
        self, table: NDArray[np.generic], switches: Ints | int, columns: Ints, own: int = 0
    ) -> Hops:
        """For switches and places in `edges`, broadcast together. A switch's own entry is `own`."""
        found = table[switches, self.kind[columns]]
        return np.where(self.edges[columns] == switches, np.int16(own), found)


def twins(graph: Graph, apart: Bools, *labels: Hops) -> list[int]:
    """A number for each switch. Twins, such as the spines of a pod, have the same one.

    Twins are cabled alike: their n-th live arcs have equal `labels`, and lead to the same switch
    or to twins again. So they choose their n-th arcs for the same destinations. A switch that has
    NICs, or one of the arcs `apart`, has no twin.
    """
    usable, may_have_twin = graph.live & graph.inner, np.ones(len(graph.nodes), bool)
    may_have_twin[graph.edges[0]] = may_have_twin[graph.tail[usable & apart]] = False
    first, arcs = graph.by_tail(usable & may_have_twin[graph.tail])
    tail, head = graph.tail[arcs], graph.head[arcs]
    _, earliest, same = np.unique(tail * graph.switches + head, True, True)
    place_of_parallel = earliest[same] - first[tail]
    rows = np.column_stack([head, place_of_parallel, *(label[arcs] for label in labels)])
    others = np.flatnonzero(may_have_twin[: graph.switches])
    own = [rows[first[switch] : first[switch + 1]] for switch in others.tolist()]
    number, count = -1 - np.arange(graph.switches), 0
    number[others] = graph.tier[others]
    while True:
        rows[:, 0], known = number[head], dict[tuple[int, bytes], int]()
        keys = zip(number[others].tolist(), map(np.ndarray.tobytes, own), strict=True)
        number[others] = [known.setdefault(key, len(known)) for key in keys]
        if len(known) == count:
            return list(number.tolist())
        count = len(known)
