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


COUNTED = Column.LOST_BYTES + 1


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
        if self.keys is other.keys:
            return Table(self.keys, self.values + other.values)
        # The other's keys come first, and if they are all, the sum shares them.
        place = {key: index for index, key in enumerate(other.keys)}
        mine = [place.setdefault(key, len(place)) for key in self.keys]
        values = np.zeros((len(self.values), len(place)), np.int64)
        values[:, : len(other.keys)] = other.values
        values[:, mine] += self.values
        return Table(other.keys if len(place) == len(other.keys) else tuple(place), values)

    def rows(self, indexes: Iterable[int] | None = None) -> Iterator[tuple[Key, list[int]]]:
        for index in range(len(self.keys)) if indexes is None else indexes:
            yield self.keys[index], self.values[:, index].tolist()

    def having(self, column: Column) -> Iterator[tuple[Key, list[int]]]:
        return self.rows(np.flatnonzero(self.values[column]).tolist())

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
