"""What flows lost between their first switch and their last, and on which path they lost it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from aidc_controller.web.view.measured import FlowKeys, Measured, Point, rates
from aidc_flowctl.accounting.figures import COUNTED, Column, Key
from aidc_te.flows import Floats, Ints

LATE_SECONDS = 5.0
"""An interval's counts are filed under the path that the flow has when they are complete, which
may be this long after the packets were sent."""


@dataclass
class Stay:
    """A time in which a flow kept one path."""

    path: Key
    first: int
    stop: int
    """These two are its run of the history's entries."""
    start: float
    end: float
    packets: int = 0
    lost: float = np.nan


class FlowTotals:
    """Each NIC pair's counts over the whole window, whatever its paths were."""

    def __init__(self, measured: Measured) -> None:
        sums: dict[FlowKeys, Ints] = {}
        for _, table, keys in measured.flow_tables():
            sums[keys] = sums.get(keys, 0) + table.values[:COUNTED]
        # No pair has the highest number, and so every search ends at a column.
        pairs = np.concatenate([[np.iinfo(np.int64).max], *(keys.pairs for keys in sums)])
        values = np.hstack([np.zeros((COUNTED, 1), np.int64), *sums.values()])
        self._pairs, place = np.unique(pairs, return_inverse=True)
        self._known, self._packets, self._lost = (
            np.bincount(place, values[c]) for c in (Column.KNOWN, Column.PACKETS, Column.LOST)
        )

    def of(self, pairs: Ints) -> tuple[Floats, Floats]:
        """Their lost packets, with NaN for a pair that was not counted, and all their packets."""
        at = np.searchsorted(self._pairs, pairs)
        is_known = (self._pairs[at] == pairs) & (self._known[at] > 0)
        return np.where(is_known, self._lost[at], np.nan), self._packets[at] * is_known


@dataclass
class Counts:
    """Of some flows together."""

    packets: int
    lost: float
    traffic: list[Point]
    loss: list[Point]


def counts(measured: Measured, wanted: Callable[[FlowKeys], Ints]) -> Counts:
    found, known, columns = Counts(0, 0, [], []), 0, dict[FlowKeys, Ints]()
    for entry, table, keys in measured.flow_tables():
        if keys not in columns:
            columns[keys] = wanted(keys)
        values = table.values[:, columns[keys]]
        for line, value in zip((found.traffic, found.loss), rates(entry, values), strict=True):
            line.append((entry.end, value))
        known += int(values[Column.KNOWN].sum())
        found.packets += int(values[Column.PACKETS].sum())
        found.lost += int(values[Column.LOST].sum())
    found.lost = found.lost if known else np.nan
    return found


def stays(measured: Measured, arc: Mapping[str, int], pair: int) -> list[Stay]:
    """The paths that a NIC pair had, oldest first. Those of an earlier topology are left out."""
    found: list[Stay] = []
    columns: dict[FlowKeys, list[int]] = {}
    for index, (entry, table, keys) in enumerate(measured.flow_tables()):
        if keys not in columns:
            # An entry that was joined from several has the later path first.
            columns[keys] = np.flatnonzero(keys.pairs == pair).tolist()[::-1]
        for key, row in table.rows(columns[keys]):
            if not all(port in arc for port in key[3:]):
                continue
            if not found or found[-1].path != key[3:]:
                found.append(Stay(key[3:], index, index, entry.start, entry.end))
            stay = found[-1]
            stay.stop, stay.end = index + 1, entry.end
            if row[Column.KNOWN]:
                stay.packets += row[Column.PACKETS]
                stay.lost = np.nan_to_num(stay.lost)
                if row[Column.LOST] and _is_late(measured, arc, found, index):
                    stay = found[-2]
                    stay.stop = index + 1
                stay.lost = np.nan_to_num(stay.lost) + row[Column.LOST]
    return found


def _is_late(measured: Measured, arc: Mapping[str, int], so_far: list[Stay], index: int) -> bool:
    """Whether a loss just after a move was on the path before, as the links' own counts show.

    A link's count of an interval may be unknown when the flow's is known, so the path before is
    judged by all that it lost around the move.
    """
    if len(so_far) < 2 or measured.entries[index].start > so_far[-1].start + LATE_SECONDS:
        return False
    old, new = so_far[-2:]
    first = bisect_left(measured.entries, new.start - LATE_SECONDS, key=attrgetter("end"))
    stop = bisect_right(measured.entries, new.start + LATE_SECONDS, key=attrgetter("start"))

    def has_lost(stay: Stay, first: int, stop: int) -> bool:
        return bool(np.nansum(measured.part(first, stop).lost[[arc[port] for port in stay.path]]))

    return has_lost(old, first, stop) and not has_lost(new, new.first, index + 1)
