"""Why a link lost packets: its queue was full, it was cut, or nothing says why."""

from collections.abc import Collection, Iterable

import numpy as np

from aidc.fields import Port
from aidc_flowctl.accounting.figures import Column, Table


class _Drops:
    """Queues count no colours, so a drop is heard of an interval or two before its block closes."""

    def __init__(self) -> None:
        self._last: dict[Port, int] = {}
        self._unclaimed: dict[Port, int] = {}

    def note(self, port: Port, total: int) -> None:
        if change := total - self._last.setdefault(port, total):
            self._last[port] = total
            self._unclaimed[port] = max(self._unclaimed.get(port, 0) + change, 0)

    def claim(self, port: Port, lost: int) -> int:
        if claimed := min(lost, self._unclaimed.get(port, 0)):
            self._unclaimed[port] -= claimed
        return claimed


class Causes:
    def __init__(self) -> None:
        self._counted, self._estimated = _Drops(), _Drops()
        self._counted_over: dict[Port, tuple[float, float]] = {}
        """From an agent's first report to its latest."""

    def count(self, port: Port, drops: int, time: float) -> None:
        """All that the port's queue had dropped by then, as its agent says."""
        first, latest = self._counted_over.get(port, (time, 0))
        if time > latest:
            self._counted_over[port] = first, time
            self._counted.note(port, drops)

    def estimate(self, ports: Iterable[Port], given: Iterable[int], sent: Iterable[int]) -> None:
        """What a port was given and has not sent was dropped, or still waits: an upper bound."""
        for port, offered, gone in zip(ports, given, sent, strict=True):
            self._estimated.note(port, offered - gone)

    def explain(self, links: Table, start: float, end: float, cut: Collection[Port]) -> None:
        """Fill in the congestion and silent loss of the block of that time."""
        for index in np.flatnonzero(links.values[Column.LOST]):
            port, lost = links.keys[index][0], int(links.values[Column.LOST, index])
            counted, estimated = self._counted.claim(port, lost), self._estimated.claim(port, lost)
            if port not in cut:
                first, latest = self._counted_over.get(port, (0, 0))
                is_covered = first <= start and latest >= end
                congestion = counted if is_covered else max(counted, estimated)
                links.values[Column.CONGESTION, index] = congestion
                links.values[Column.SILENT, index] = lost - congestion
