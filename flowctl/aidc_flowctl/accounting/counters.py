"""The switches' reports, checked and laid side by side, one round at a time.

Invariants:
- A report counts only in its own round, only once, and only if all of it is well formed.
- A counter is `quiet` in a colour only if this round and the last both read it, and read the same.
- A counter that went backwards, or whose switch has a new epoch, is `reset`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aidc.fields import Port
from aidc.topology import node_of
from aidc_flowctl.accounting.marking import COLOURS, Points, Tally

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class Report:
    switch: str
    round: int
    epoch: int
    """Changes whenever the switch may have lost its counters."""
    counts: Ints
    """A row for each counter that is in use: its `counter_id`, packets and bytes."""


class Counters:
    """A row for each slot of each switch, and two more: all that came to it, and all that left."""

    def __init__(self, points: Points, earlier: "Counters | None" = None) -> None:
        self.round: int = earlier.round if earlier else 0
        self._points = points
        self._epochs: dict[str, int] = earlier._epochs if earlier else {}
        self._reported: set[str] = set()
        self._rows: dict[str, range] = {}
        end = 0
        for switch in points.topology.switches:
            self._rows[switch.name] = range(end, end := end + 2 + points.size(switch.name))
        self.values: Ints = np.zeros((len(COLOURS), end, 2), np.int64)
        """Packets and bytes, by colour and row."""
        self.heard: Bools = np.zeros((len(COLOURS), end), bool)
        self.quiet, self._heard_before = self.heard.copy(), self.heard.copy()
        self.reset = np.zeros(end, bool)
        self.has_moved = False
        """Whether this round has found any new packet."""
        if earlier:
            for name, rows in self._rows.items():
                old = earlier._rows[name][: len(rows)]
                source, target = slice(old.start, old.stop), slice(rows[0], rows[0] + len(old))
                self.values[:, target] = earlier.values[:, source]
                self.heard[:, target] = earlier.heard[:, source]

    def row(self, switch: str, slot: int) -> int:
        return self._rows[switch].start + 2 + slot

    def port_row(self, port: Port, tally: Tally) -> int:
        return self.row(node_of(port), self._points.slot(port, tally))

    def total_row(self, switch: str, tally: Tally) -> int:
        return self._rows[switch][tally]

    def given(self, switch: str) -> list[int]:
        """All the packets that each of a switch's ports has been given to send, in order."""
        first, end = self.row(switch, Tally.LEFT), self.row(switch, self._points.port_slots(switch))
        return list(self.values[:, first : end : len(Tally), 0].sum(axis=0).tolist())

    def begin_round(self) -> int:
        self.round += 1
        self._heard_before, self.heard = self.heard, np.zeros_like(self.heard)
        self.quiet[:] = self.reset[:] = False
        self.has_moved = False
        self._reported.clear()
        return self.round

    def end_round(self) -> None:
        """Whoever has not reported is too late."""
        self._reported.update(self._rows)

    def take(self, report: Report) -> bool:
        """False if the report is refused."""
        name = report.switch
        if report.round != self.round or name in self._reported or name not in self._rows:
            return False
        if (found := self._laid_out(report)) is None:
            return False
        self._reported.add(name)
        values, heard = found
        rows = slice(self._rows[name].start, self._rows[name].stop)
        change = np.where(heard[..., None], values - self.values[:, rows], 0)
        packets, size = change[..., 0], change[..., 1]
        reset = np.asarray(((packets < 0) | (size < 0)).any(axis=0))
        reset[:2] = reset[: 2 + self._points.port_slots(name)].any()
        self.has_moved |= name in self._epochs and bool(packets.any())
        if self._epochs.setdefault(name, report.epoch) != report.epoch:
            self._epochs[name], reset[:] = report.epoch, True
        self.values[:, rows] += change
        self.heard[:, rows], self.reset[rows] = heard, reset
        is_same = (packets == 0) & (size == 0)
        self.quiet[:, rows] = heard & self._heard_before[:, rows] & is_same & ~reset
        return True

    def _laid_out(self, report: Report) -> tuple[Ints, Bools] | None:
        counts, size = report.counts, len(self._rows[report.switch])
        if counts.dtype != np.int64 or counts.shape[1:] != (3,) or (counts < 0).any():
            return None
        slots, colours = np.divmod(counts[:, 0], len(COLOURS))
        ours = (slots >= 0) & (slots < size - 2)
        places = colours[ours], slots[ours] + 2
        values = np.zeros((len(COLOURS), size, 2), np.int64)
        heard = np.zeros((len(COLOURS), size), bool)
        values[places], heard[places] = counts[ours, 1:], True
        if heard.sum() != ours.sum():
            return None
        for tally in (Tally.ARRIVED, Tally.LEFT):
            ports = slice(2 + tally, 2 + self._points.port_slots(report.switch), len(Tally))
            values[:, tally] = values[:, ports].sum(axis=1)
            heard[:, tally] = heard[:, ports].all(axis=1)
        return values, heard
