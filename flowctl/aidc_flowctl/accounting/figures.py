"""What was measured over a stretch of time, as tables of whole numbers that can be added."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum, auto

import numpy as np

from aidc_flowctl.accounting.counters import Ints

Key = tuple[str, ...]


class Column(IntEnum):
    KNOWN = 0
    UNKNOWN = 1
    """Both count intervals."""
    PACKETS = 2
    BYTES = 3
    LOST = 4
    LOST_BYTES = 5
    # Only links and edges have the rest.
    CONGESTION = 6
    SILENT = 7
    UNANNOUNCED = 8
    TIMED = 9
    """The intervals in which the next two were measured, and over which they are summed."""
    DELAY_NS = 10
    JITTER_NS = 11
    IMPOSSIBLE = 12
    """The intervals whose delay only a clock offset can explain."""


class PortColumn(IntEnum):
    """More columns, which links and edges have only where they come from ports' own counters."""

    FROM_PORTS = 13
    """How many of the known intervals came from those. The next three also count intervals."""
    WITH_DROPS = 14
    WITH_ERRORS = 15
    BOUNDED = 16
    """The intervals in which silent loss was given a range. SILENT is its lower end."""
    ERRORS = 17
    RISE = 18
    SKEW = 19
    """These two add up to the range's upper end. SKEW is that of the first interval, not a sum."""


COUNTED = Column.LOST_BYTES + 1
WIDEST = len(Column) + len(PortColumn)


class Kind(StrEnum):
    LINKS = auto()
    """Between switches. The key is the port that packets leave by."""
    EDGES = auto()
    """Likewise, to and from NICs. Only the switch counts there, so no loss can show."""
    SWITCHES = auto()
    FLOWS = auto()
    """From entry to exit. The key is: src, dst, the jobs joined by commas, and the path."""
    HOPS = auto()
    """Of flows that are counted on the way: src, dst, from switch, to switch, the path joined."""


@dataclass(frozen=True, eq=False)
class Table:
    keys: tuple[Key, ...]
    values: Ints
    """By `Column`, then by key."""

    def __add__(self, other: "Table") -> "Table":
        """The other table is the later one."""
        width = max(len(self.values), len(other.values))
        keys, mine, theirs = other.keys, widened(self.values, width), widened(other.values, width)
        if self.keys is not other.keys:
            # The other's keys come first, and if they are all, the sum shares them.
            place = {key: index for index, key in enumerate(other.keys)}
            indexes = [place.setdefault(key, len(place)) for key in self.keys]
            keys = other.keys if len(place) == len(other.keys) else tuple(place)
            spread = np.zeros((2, width, len(place)), np.int64)
            spread[0][:, indexes], spread[1][:, : len(other.keys)] = mine, theirs
            mine, theirs = spread
        values = mine + theirs
        if width == WIDEST:
            values[PortColumn.SKEW] -= theirs[PortColumn.SKEW] * (mine[PortColumn.BOUNDED] > 0)
        return Table(keys, values)

    def rows(self, indexes: Iterable[int] | None = None) -> Iterator[tuple[Key, list[int]]]:
        """Each row has every column, with zero in those that the table lacks."""
        rest = [0] * (WIDEST - len(self.values))
        for index in range(len(self.keys)) if indexes is None else indexes:
            yield self.keys[index], self.values[:, index].tolist() + rest

    def having(self, column: int) -> Iterator[tuple[Key, list[int]]]:
        return self.rows(np.flatnonzero(self.values[column : column + 1]).tolist())

    def where(self, is_wanted: Callable[[Key], bool]) -> "Table":
        return self._only([index for index, key in enumerate(self.keys) if is_wanted(key)])

    def worst(self, most: int) -> "Table":
        """At most so many keys: those that lost most, and then those that carried most."""
        if len(self.keys) <= most:
            return self
        order = np.lexsort((-self.values[Column.PACKETS], -self.values[Column.LOST]))[:most]
        return self._only(order.tolist())

    def _only(self, indexes: list[int]) -> "Table":
        return Table(tuple(self.keys[index] for index in indexes), self.values[:, indexes])


def widened(values: Ints, width: int = WIDEST) -> Ints:
    """A table's values with so many columns."""
    return np.pad(values, ((0, width - len(values)), (0, 0))) if len(values) < width else values


def intervals_measuring(values: Ints, kind: Kind) -> dict[int, Ints]:
    """For each column of loss, in how many intervals each link or edge had it measured.

    Colours tell nothing of an edge's loss, and count errors as silent loss.
    """
    values = widened(values)
    coloured = (values[Column.KNOWN] - values[PortColumn.FROM_PORTS]) * (kind is Kind.LINKS)
    drops, errors, bounded = values[PortColumn.WITH_DROPS : PortColumn.BOUNDED + 1]
    return {
        Column.LOST: coloured + np.maximum.reduce([drops, errors, bounded]),
        Column.LOST_BYTES: coloured,
        Column.CONGESTION: coloured + drops,
        Column.SILENT: coloured + bounded,
        PortColumn.ERRORS: errors,
    }


@dataclass(frozen=True, eq=False)
class Figures:
    start: float
    end: float
    """Seconds since 1970."""
    tables: Mapping[Kind, Table]

    def __add__(self, later: "Figures") -> "Figures":
        tables = {kind: table + later.tables[kind] for kind, table in self.tables.items()}
        return Figures(self.start, later.end, tables)

    @property
    def bytes(self) -> int:
        return sum(table.values.nbytes for table in self.tables.values())
