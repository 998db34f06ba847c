"""Keeps the packets that a link loses when it goes down from being blamed on anything else.

The news that a port is down and the count of what it lost come by different ways, in either order.

- The count may be late, as a block stays unknown until both ends have been read in time. So a link
  counts as cut until enough of its blocks have been closed since it was last down.
- The news may be late, as a switch needs time to notice. So the figures of a link that has lost
  packets, and on which nothing arrives any more, are held back for a few intervals.
"""

from collections.abc import Collection, Iterable

import numpy as np

from aidc.fields import Port
from aidc_flowctl.accounting.counters import Ints
from aidc_flowctl.accounting.figures import COUNTED, Column, Table
from aidc_flowctl.accounting.marking import COLOURS

CUT_BLOCKS = 2
"""How many blocks of each colour must be closed after a cut before a loss has another cause."""
HOLD_INTERVALS = 2
"""How long a link that has gone quiet has to be reported down."""

_COUNTS = slice(Column.PACKETS, COUNTED)


class Cuts:
    """Each direction of a link is named by the port that packets leave by."""

    def __init__(self) -> None:
        self._blocks_left: dict[Port, list[int]] = {}
        """For each link that counts as cut, by colour."""
        self._held: dict[Port, tuple[int, Ints]] = {}
        """The intervals still to wait, and the counts so far."""
        self._black_holes: set[Port] = set()
        """The quiet links that were waited for in vain, and are not waited for again."""

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def note_down(self, ports: Iterable[Port]) -> None:
        for port in ports:
            self._blocks_left[port] = [CUT_BLOCKS] * len(COLOURS)

    def settle(self, links: Table, colour: int, quiet: Collection[Port]) -> set[Port]:
        """Hold back or give out the figures of one block, and return the links that count as cut.

        `quiet` are those of its lossy links at whose far end nothing arrived in the last round.
        """
        cut, values = set(self._blocks_left), links.values
        self._black_holes.intersection_update(quiet)
        lossy = {port for (port,), _ in links.having(Column.LOST)}
        for port in lossy.intersection(quiet) - cut - self._black_holes:
            self._held.setdefault(port, (HOLD_INTERVALS, np.zeros_like(values[_COUNTS, 0])))
        if not (watched := cut | self._held.keys()):
            return cut
        for index, (port,) in enumerate(links.keys):
            if port in watched:
                if port in cut and values[Column.KNOWN, index]:
                    self._count_block(port, colour)
                if port in self._held:
                    self._hold(port, values[:, index], is_cut=port in cut)
        return cut

    def _count_block(self, port: Port, colour: int) -> None:
        self._blocks_left[port][colour] -= 1
        if max(self._blocks_left[port]) <= 0:
            del self._blocks_left[port]

    def _hold(self, port: Port, row: Ints, *, is_cut: bool) -> None:
        """An interval whose counts are held back is unknown, and a later one tells what it held."""
        wait, counts = self._held.pop(port)
        counts += row[_COUNTS]
        if wait and not is_cut:
            self._held[port] = wait - 1, counts
            row[Column.KNOWN], row[Column.UNKNOWN], row[_COUNTS] = 0, 1, 0
        else:
            self._black_holes.add(port)
            row[Column.KNOWN], row[Column.UNKNOWN], row[_COUNTS] = 1, 0, counts
