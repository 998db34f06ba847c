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
    PortColumn,
    Table,
    intervals_measuring,
)
from aidc_te.flows import Floats, Ints

RATE_SECONDS = 3.0
"""Traffic is the mean over the last so many that have been accounted for..."""
STALE_SECONDS = 15.0
"""...unless those are older than this."""

Point = tuple[float, float | None]


class FlowKeys:
    """The keys of a table of flows, as numbers."""

    def __init__(self, indexed: IndexedTopology, keys: Sequence[Key]) -> None:
        self.pairs = np.array([indexed.pair_number(key[0], key[1]) for key in keys], np.int64)
        self._names: dict[str, int] = {}
        self._jobs = np.array([self._names.setdefault(key[2], len(self._names)) for key in keys])

    def of_job(self, job: str) -> Ints:
        numbers = [number for names, number in self._names.items() if job in names.split(",")]
        return np.flatnonzero(np.isin(self._jobs, numbers))


class Arcs:
    """The arc of each of a table's keys. Tables share their keys while a topology lasts."""

    def __init__(self, indexed: IndexedTopology) -> None:
        self.count = len(indexed.arc)
        self._indexed = indexed
        self._known: dict[int, tuple[tuple[Key, ...], Ints]] = {}
        self._flows: dict[int, tuple[tuple[Key, ...], FlowKeys]] = {}

    def of(self, table: Table) -> Ints:
        if not (known := self._known.get(id(table.keys))):
            arcs = [self._indexed.arc.get(key[0], NOWHERE) for key in table.keys]
            known = self._known[id(table.keys)] = table.keys, np.array(arcs, np.int64)
        return known[1]

    def flows(self, table: Table) -> FlowKeys:
        if not (known := self._flows.get(id(table.keys))):
            known = self._flows[id(table.keys)] = table.keys, FlowKeys(self._indexed, table.keys)
        return known[1]

    def keep_only(self, entries: Sequence[Figures]) -> None:
        used = {id(table.keys) for entry in entries for table in entry.tables.values()}
        # Another thread may be adding to them, so each is copied in one step first.
        self._known = {key: known for key, known in self._known.copy().items() if key in used}
        self._flows = {key: known for key, known in self._flows.copy().items() if key in used}


class Measured:
    def __init__(self, arcs: Arcs, entries: Sequence[Figures] = (), now: float = 0.0) -> None:
        self.entries = entries
        self._arcs, self._now = arcs, now
        self._parts: dict[tuple[int, int], Measured] = {}

    def part(self, first: int, stop: int) -> "Measured":
        """What a run of the entries measured."""
        if (first, stop) == (0, len(self.entries)):
            return self
        if (first, stop) not in self._parts:
            self._parts[first, stop] = Measured(self._arcs, self.entries[first:stop], self._now)
        return self._parts[first, stop]

    def flow_tables(self) -> Iterator[tuple[Figures, Table, FlowKeys]]:
        for entry in self.entries:
            yield entry, (table := entry.tables[Kind.FLOWS]), self._arcs.flows(table)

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
            for kind in (Kind.LINKS, Kind.EDGES):
                table = entry.tables[kind]
                intervals[self._arcs.of(table)] += _measuring_loss(table.values, kind)
        return np.where(intervals[:NOWHERE] > 0, self._total(Column.LOST), np.nan)

    @cached_property
    def most_lost(self) -> Floats:
        """The upper end of `lost`. It is infinite where silent loss was never given a range."""
        if self.is_exact:
            return self.lost
        rise, skew, silent, bounded, exact = np.zeros((5, self._arcs.count + 1))
        for entry in self.entries:
            for arcs, values in self._tables(entry):
                silent[arcs] += values[Column.SILENT]
                if len(values) == WIDEST:
                    rise[arcs] += values[PortColumn.RISE]
                    skew[arcs] += values[PortColumn.SKEW] * (bounded[arcs] == 0)
                    bounded[arcs] += values[PortColumn.BOUNDED]
                    exact[arcs] -= values[PortColumn.FROM_PORTS]
                exact[arcs] += values[Column.KNOWN]
        doubt = np.where(bounded + exact > 0, np.maximum(rise + skew - silent, 0), np.inf)
        return self.lost + doubt[:NOWHERE]

    def times_of_loss(self, arcs: Ints) -> tuple[float, float] | None:
        """From the first to the last interval in which any of these arcs lost a packet."""
        lossy = [
            entry
            for entry in (self.entries if np.nansum(self.lost[arcs]) else ())
            if any(
                values[Column.LOST, np.isin(at, arcs)].any() for at, values in self._tables(entry)
            )
        ]
        return (lossy[0].start, lossy[-1].end) if lossy else None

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
        columns: dict[int, Ints] = {}
        for entry in self.entries:
            own = {}
            for kind in (Kind.LINKS, Kind.EDGES):
                table = entry.tables[kind]
                if id(table.keys) not in columns:
                    columns[id(table.keys)] = np.flatnonzero(is_wanted[self._arcs.of(table)])
                own[kind] = table.values.take(columns[id(table.keys)], axis=1)
            values = np.hstack([each[: len(Column)] for each in own.values()])
            bps, per_second = rates(entry, values)
            if not any(_measuring_loss(each, kind).any() for kind, each in own.items()):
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


def _measuring_loss(values: Ints, kind: Kind) -> Ints:
    """For each link or edge, in how many intervals its loss was measured."""
    if len(values) == WIDEST:
        return intervals_measuring(values, kind)[Column.LOST]
    known: Ints = values[Column.KNOWN] * (kind is Kind.LINKS)
    return known


def _known_seconds(entry: Figures, values: Ints) -> Floats:
    intervals = np.maximum(values[Column.KNOWN] + values[Column.UNKNOWN], 1)
    seconds: Floats = (entry.end - entry.start) * values[Column.KNOWN] / intervals
    return seconds


def _ratio(top: Floats, bottom: Floats) -> Floats:
    found = np.full(len(top), np.nan)
    np.divide(top, bottom, out=found, where=bottom > 0)
    return found
