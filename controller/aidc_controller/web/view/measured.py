"""History by arc. NaN stands for what was not measured."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from aidc_controller.web.view.indexed import NOWHERE, IndexedTopology
from aidc_flowctl.accounting.figures import (
    WIDEST,
    Column,
    Figures,
    Key,
    Kind,
    Table,
    intervals_measuring,
)
from aidc_te.flows import Floats, Ints

RATE_SECONDS = 3.0
"""Traffic is the mean over the last so many that have been accounted for..."""
STALE_SECONDS = 15.0
"""...unless those are older than this."""

Point = tuple[float, float | None]


class Arcs:
    """The arc of each of a table's keys. Tables share their keys while a topology lasts."""

    def __init__(self, indexed: IndexedTopology) -> None:
        self.count = len(indexed.arc)
        self._arc = indexed.arc
        self._known: dict[int, tuple[tuple[Key, ...], Ints]] = {}

    def of(self, table: Table) -> Ints:
        if id(table.keys) not in self._known:
            arcs = np.array([self._arc.get(key[0], NOWHERE) for key in table.keys], np.int64)
            self._known[id(table.keys)] = table.keys, arcs
        return self._known[id(table.keys)][1]

    def keep_only(self, entries: Sequence[Figures]) -> None:
        used = {id(table.keys) for entry in entries for table in entry.tables.values()}
        self._known = {key: known for key, known in self._known.items() if key in used}


class Measured:
    def __init__(self, arcs: Arcs, entries: Sequence[Figures] = (), now: float = 0.0) -> None:
        self.entries = entries
        self._arcs, self._now = arcs, now

    @cached_property
    def traffic(self) -> Floats:
        """In bit/s."""
        is_fresh = self.entries and self.entries[-1].end > self._now - STALE_SECONDS
        since = self.entries[-1].end - RATE_SECONDS if is_fresh else np.inf
        bits, seconds = np.zeros((2, self._arcs.count + 1))
        for entry in (entry for entry in self.entries if entry.end > since):
            for arcs, values in self._tables(entry):
                bits[arcs] += 8 * values[Column.BYTES]
                seconds[arcs] += _known_seconds(entry, values)
        return _ratio(bits, seconds)[:NOWHERE]

    @cached_property
    def packets(self) -> Floats:
        return self._total(Column.PACKETS)

    @cached_property
    def lost(self) -> Floats:
        """Where silent loss is a range, this counts its lower end."""
        intervals = np.zeros(self._arcs.count + 1)
        for entry in self.entries:
            for arcs, measuring in self._measuring_loss(entry):
                intervals[arcs] += measuring
        return np.where(intervals[:NOWHERE] > 0, self._total(Column.LOST), np.nan)

    @cached_property
    def is_exact(self) -> bool:
        """False if some loss comes from ports' own counters, which may not show all of it."""
        return all(len(entry.tables[Kind.LINKS].values) < WIDEST for entry in self.entries)

    @cached_property
    def lost_in_switches(self) -> int:
        tables = (entry.tables[Kind.SWITCHES] for entry in self.entries)
        return sum(int(table.values[Column.LOST].sum()) for table in tables)

    @cached_property
    def loss(self) -> Floats:
        """As a share of the packets."""
        return self.lost / np.maximum(self.packets, 1)

    @cached_property
    def delay(self) -> Floats:
        return _ratio(self._total(Column.DELAY_NS) / 1e9, self._total(Column.TIMED))

    def series(self, arcs: Ints) -> tuple[list[Point], list[Point], list[Point]]:
        """Over time, on these arcs together: bit/s, lost packets a second, and the worst delay."""
        is_wanted = np.zeros(self._arcs.count + 1, bool)
        is_wanted[arcs] = True
        traffic: list[Point] = []
        lost: list[Point] = []
        delay: list[Point] = []
        for entry in self.entries:
            values = np.hstack([each[:, is_wanted[at]] for at, each in self._tables(entry)])
            bps, per_second = rates(entry, values)
            if not any(n[is_wanted[at]].any() for at, n in self._measuring_loss(entry)):
                per_second = None
            timed = values[:, values[Column.TIMED] > 0]
            delays = timed[Column.DELAY_NS] / timed[Column.TIMED] / 1e9
            traffic.append((entry.end, bps))
            lost.append((entry.end, per_second))
            delay.append((entry.end, float(delays.max()) if len(delays) else None))
        return traffic, lost, delay

    def _total(self, column: Column) -> Floats:
        found = np.zeros(self._arcs.count + 1)
        for entry in self.entries:
            for arcs, values in self._tables(entry):
                found[arcs] += values[column]
        return found[:NOWHERE]

    def _measuring_loss(self, entry: Figures) -> Iterator[tuple[Ints, Ints]]:
        """Arcs, and in how many of the entry's intervals their loss was measured."""
        for kind in (Kind.LINKS, Kind.EDGES):
            table = entry.tables[kind]
            if len(table.values) == WIDEST:
                yield self._arcs.of(table), intervals_measuring(table.values, kind)[Column.LOST]
            elif kind is Kind.LINKS:
                yield self._arcs.of(table), table.values[Column.KNOWN]

    def _tables(self, entry: Figures) -> Iterator[tuple[Ints, Ints]]:
        for table in (entry.tables[Kind.LINKS], entry.tables[Kind.EDGES]):
            yield self._arcs.of(table), table.values


def rates(entry: Figures, values: Ints) -> tuple[float | None, float | None]:
    """Bit/s and lost packets a second, over those of an entry's keys that were measured."""
    seconds = _known_seconds(entry, values)
    if not (known := seconds > 0).any():
        return None, None
    size, lost = (values[c, known] / seconds[known] for c in (Column.BYTES, Column.LOST))
    return 8 * float(size.sum()), float(lost.sum())


def _known_seconds(entry: Figures, values: Ints) -> Floats:
    intervals = np.maximum(values[Column.KNOWN] + values[Column.UNKNOWN], 1)
    seconds: Floats = (entry.end - entry.start) * values[Column.KNOWN] / intervals
    return seconds


def _ratio(top: Floats, bottom: Floats) -> Floats:
    found = np.full(len(top), np.nan)
    np.divide(top, bottom, out=found, where=bottom > 0)
    return found
