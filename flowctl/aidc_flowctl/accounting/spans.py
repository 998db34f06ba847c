"""Packets in minus packets out, for many spans at once. A span runs from one counter to another.

Invariants:
- A block is closed only if both of its counters were quiet in its colour, so that no packet of
  it was on the way.
- Counters are cumulative. A block that cannot be closed is unknown, and what it held is told with
  the next block of its colour, so a late report takes nothing from a total.
- After a reset, or if more came out than went in, the span starts afresh and tells nothing of the
  time between.
"""

from collections.abc import Mapping

import numpy as np

from aidc_flowctl.accounting.counters import Bools, Counters, Ints
from aidc_flowctl.accounting.figures import COUNTED, Column, Key, Table
from aidc_flowctl.accounting.marking import COLOURS


class Spans:
    def __init__(
        self,
        spans: Mapping[Key, tuple[int, int]],
        earlier: "Spans | None" = None,
        identity: slice = slice(None),
    ) -> None:
        """Spans give the rows of two counters. One goes on from the `earlier` span whose key has
        the same `identity`."""
        self.keys = tuple(spans)
        self._from, self._to = np.array([*spans.values()], np.int64).reshape(-1, 2).T.copy()
        shape = len(COLOURS), len(spans)
        self._sent: Ints = np.zeros((*shape, 2), np.int64)
        self._received: Ints = np.zeros((*shape, 2), np.int64)
        self._has_start: Bools = np.zeros(shape, bool)
        self._is_whole: Bools = np.zeros(shape, bool)
        """The start is from before the block began."""
        if earlier:
            self._carry_on(earlier, identity)

    def note(self, counters: Counters) -> None:
        """After every round."""
        reset = self._either(counters.reset) if counters.reset.any() else np.False_
        self._has_start &= ~reset
        self._is_whole &= ~reset
        for colour in COLOURS:
            if not len(new := np.flatnonzero(~self._has_start[colour])):
                continue
            values = counters.values[colour]
            is_empty = self._both(counters.heard[colour] & (values[:, 0] == 0)) & ~reset
            new = new[(is_empty | self._both(counters.quiet[colour]))[new]]
            self._sent[colour, new] = values[self._from[new]]
            self._received[colour, new] = values[self._to[new]]
            self._has_start[colour, new], self._is_whole[colour, new] = True, is_empty[new]

    def close(self, counters: Counters, colour: int, columns: int = COUNTED) -> Table:
        """The block of a colour that has been out of use for both of the last two rounds."""
        now_sent = counters.values[colour].take(self._from, axis=0)
        now_received = counters.values[colour].take(self._to, axis=0)
        sent = now_sent - self._sent[colour]
        lost = sent - (now_received - self._received[colour])
        is_closed = self._both(counters.quiet[colour]) & self._is_whole[colour]
        is_known = is_closed & (lost[:, 0] >= 0)
        np.copyto(self._sent[colour], now_sent, where=is_closed[:, None])
        np.copyto(self._received[colour], now_received, where=is_closed[:, None])
        self._is_whole[colour] = self._has_start[colour]

        values = np.zeros((columns, len(self.keys)), np.int64)
        values[Column.KNOWN], values[Column.UNKNOWN] = is_known, ~is_known
        np.multiply(sent.T, is_known, out=values[Column.PACKETS : Column.BYTES + 1])
        np.multiply(lost.T, is_known, out=values[Column.LOST : Column.LOST_BYTES + 1])
        return Table(self.keys, values)

    def _both(self, flags: Bools) -> Bools:
        return flags[self._from] & flags[self._to]

    def _either(self, flags: Bools) -> Bools:
        return flags[self._from] | flags[self._to]

    def _carry_on(self, earlier: "Spans", identity: slice) -> None:
        if earlier.keys == self.keys:
            self.keys = earlier.keys  # tables that share their keys are added much faster
        known = {key[identity]: index for index, key in enumerate(earlier.keys)}
        source = np.array([known.get(key[identity], -1) for key in self.keys], np.int64)
        target = np.flatnonzero(source >= 0)
        for name in ("_sent", "_received", "_has_start", "_is_whole"):
            getattr(self, name)[:, target] = getattr(earlier, name)[:, source[target]]
