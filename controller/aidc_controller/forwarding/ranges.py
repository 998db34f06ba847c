"""One switch's next hops, as runs of adjacent address blocks that take the same arcs.

Adjacent blocks whose switches are of one class, such as a pod's leaves, are one *piece*, and their
next hops are computed once. Only a switch that is cabled to those leaves tells them apart. The
leaves of a class also share all their runs, but for the gap that each one's own blocks leave, and
so do twins, such as the spines of a pod.

Where an operator's addresses do not follow the pods, pieces are small. That costs time and rules,
but changes nothing else.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from aidc_controller.forwarding.prefixes import Block, prefixes
from aidc_te.arrays import stretches
from aidc_te.destinations import Destinations
from aidc_te.flows import Ints
from aidc_te.graph import Bools, Graph

Choices = Callable[[int, Ints], tuple[Ints, Bools]]


class Run(NamedTuple):
    first: int
    last: int
    """Like `first`, the number of a block."""
    taken: bytes
    """A flag for each of the switch's `Ranges.arcs`."""


class Ranges:
    """For one set of routes. A piece is given by the number of its first block."""

    def __init__(
        self,
        graph: Graph,
        blocks: Sequence[Block],
        twin_of: Callable[[int], int],
        *classes: Destinations,
    ) -> None:
        """Destinations are alike only if they are so in each of `classes`."""
        self._twin_of, self._of_twins = twin_of, dict[int, list[Run]]()
        self._graph, self._blocks = graph, blocks
        start, end, self.nics = np.array(blocks, np.int64).reshape(-1, 3).T
        """A NIC index in each block."""
        self._gap_before: Bools = start != np.append(-1, end[:-1])
        edges, column = graph.edges[0], graph.edges[1][self.nics]
        kinds = np.array([each.kind for each in classes])
        differs = np.diff(kinds[:, column], prepend=-1).any(axis=0)
        self._pieces = np.flatnonzero(self._gap_before | differs)
        self._by_switch = np.argsort(edges[column], kind="stable")
        self._first = np.searchsorted(
            edges[column][self._by_switch], np.arange(len(graph.nodes) + 1)
        )
        is_stub = classes[0].is_stub
        self._stub_kind = dict(
            zip(edges[is_stub].tolist(), classes[0].kind[is_stub].tolist(), strict=True)
        )
        self._shared: dict[int, list[Run]] = {}
        """By class of stubs."""
        self._first_arc, self._arcs = graph.by_tail(graph.live & graph.inner)

    def pieces(self, switch: int) -> Ints:
        """With each block of the switch and of its neighbours as a piece by itself."""
        near = np.append(self._graph.head[self._graph.arcs_of(np.array([switch]))], switch)
        own = self._by_switch[stretches(self._first[near], self._first[near + 1])]
        return np.union1d(self._pieces, np.append(own, own[own + 1 < len(self._blocks)] + 1))

    def arcs(self, switch: int) -> Ints:
        """Its live arcs to other switches."""
        return self._arcs[self._first_arc[switch] : self._first_arc[switch + 1]]

    def runs(self, switch: int, choices: Choices, stub_choices: Choices) -> list[Run]:
        """In the order of the addresses, and without the blocks that have no next hop."""
        if (kind := self._stub_kind.get(switch)) is None:
            if (twin := self._twin_of(switch)) not in self._of_twins:
                pieces = self.pieces(switch)
                self._of_twins[twin] = self.joined(pieces, choices(switch, self.nics[pieces])[1])
            return self._of_twins[twin]
        if kind not in self._shared:
            # Its neighbours are no stubs, so each of them is a class and a piece by itself.
            _, taken = stub_choices(switch, self.nics[self._pieces])
            self._shared[kind] = self.joined(self._pieces, taken)
        runs = self._shared[kind].copy()
        for block in self._by_switch[self._first[switch] : self._first[switch + 1]].tolist():
            _cut_out(runs, block)
        return runs

    def joined(self, pieces: Ints, taken: Bools, *more: Ints) -> list[Run]:
        """Join adjacent pieces that take the same arcs, and are equal in the rows of `more`."""
        opens = self._gap_before[pieces]
        for rows in (taken, *more):
            opens[1:] |= (rows[:, 1:] != rows[:, :-1]).any(axis=0)
        firsts, flags = pieces[opens], np.ascontiguousarray(taken[:, opens].T)
        lasts, is_routed = np.append(firsts, len(self._blocks))[1:] - 1, flags.any(axis=1)
        bounds = firsts[is_routed].tolist(), lasts[is_routed].tolist()
        return list(map(Run, *bounds, map(np.ndarray.tobytes, flags[is_routed])))

    def prefixes(self, run: Run) -> tuple[str, ...]:
        return prefixes(self._blocks[run.first].start, self._blocks[run.last].end)


def _cut_out(runs: list[Run], block: int) -> None:
    at = bisect_right(runs, block, key=itemgetter(0)) - 1
    if at >= 0 and (run := runs[at]).last >= block:
        parts = Run(run.first, block - 1, run.taken), Run(block + 1, run.last, run.taken)
        runs[at : at + 1] = [part for part in parts if part.first <= part.last]
