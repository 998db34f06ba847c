"""Past figures, fine while they are new and coarser with age, within a fixed size."""

import json
import zlib
from itertools import pairwise

import numpy as np

from aidc_flowctl.accounting.figures import Figures, Kind, Table

MAX_ENTRIES = 400
MAX_BYTES = 256 * 2**20
RETENTION_SECONDS = 24 * 3600
STORED_KEYS = 2000


class History:
    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.entries: tuple[Figures, ...] = ()
        """Oldest first. It is replaced and never altered, so any thread may read it."""
        self._max_bytes = max_bytes

    def add(self, figures: Figures) -> None:
        now = figures.end
        entries = [e for e in self.entries if e.end > now - RETENTION_SECONDS] + [figures]
        while len(entries) > 2 and (
            len(entries) > MAX_ENTRIES or sum(e.bytes for e in entries) > self._max_bytes
        ):
            # Join the neighbours that will be shortest for their age, and never the newest.
            blur = [(b.end - a.start) / max(now - b.end, 1e-3) for a, b in pairwise(entries[:-1])]
            index = blur.index(min(blur))
            entries[index : index + 2] = [entries[index] + entries[index + 1]]
            # Joining saves nothing where flows never recur.
            if entries[index].bytes > self._max_bytes / 2:
                del entries[: index + 1]
        self.entries = tuple(entries)

    def between(self, start: float, end: float) -> list[Figures]:
        """The entries that overlap that time."""
        return [entry for entry in self.entries if entry.end > start and entry.start < end]


def trimmed(figures: Figures) -> Figures:
    """Small enough for a store: a large table keeps only its worst keys."""
    tables = {kind: table.worst(STORED_KEYS) for kind, table in figures.tables.items()}
    return Figures(figures.start, figures.end, tables)


def pack(figures: Figures) -> bytes:
    tables = {kind: (t.keys, t.values.tolist()) for kind, t in trimmed(figures).tables.items()}
    return zlib.compress(json.dumps([figures.start, figures.end, tables]).encode())


def unpack(data: bytes) -> Figures:
    """Raises ValueError."""
    try:
        start, end, tables = json.loads(zlib.decompress(data))
        return Figures(float(start), float(end), {kind: _table(*tables[kind]) for kind in Kind})
    except (zlib.error, KeyError, TypeError, OverflowError) as error:
        raise ValueError(repr(error)) from None


def _table(keys: list[list[str]], values: list[list[int]]) -> Table:
    shape = len(values), len(keys)
    return Table(tuple(map(tuple, keys)), np.array(values, np.int64).reshape(shape))
