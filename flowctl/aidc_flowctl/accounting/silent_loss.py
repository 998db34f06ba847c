"""Bounds what one direction of a link loses, from two counters that are never read at one instant.

At 400G, a second between the two readings is twelve million packets, so subtracting them proves
nothing. But each reading of the sender lies between two readings of the receiver:

    receiver ──[before]──────────────────────────[after]──►
    sender   ────────────[reading]──(transit)─────────────►  time

Call "sent less received" the link's deficit. It starts at an arbitrary number, and only loss raises
it. At that reading it is at most `reading - before`, and at least `reading - after`. So loss is
proven by as much as a lower bound exceeds an earlier upper bound. No switch's clock is needed, and
a slow answer only widens the bounds.
"""

from collections import deque
from typing import NamedTuple

CONFIRMATIONS = 3
"""A bound is believed once it has held in this many intervals, in case one reading was stale."""
_MAX_READINGS = 128


class Total(NamedTuple):
    """One end's running totals, which were true at some moment from `earliest` to `latest`."""

    earliest: float
    latest: float
    packets: int
    drops: int
    """Counted discards and errors. Switches differ in whether `packets` includes them, so they are
    taken off the deficit when loss is proven, and left in it for the most that there can be."""


class Bounds(NamedTuple):
    """What one interval adds to the range of silent loss."""

    proven: int
    rise: int
    """Of the deficit's upper bound. It may be negative."""
    skew: int
    """How far apart the deficit's bounds were as the interval began. A run of intervals has lost
    at most their rises and the first one's skew."""


class SilentLoss:
    """Make a new one whenever either counter may have begun again, or the link has been down."""

    def __init__(self, transit_seconds: float) -> None:
        self._transit = transit_seconds
        self.sent: deque[Total] = deque(maxlen=_MAX_READINGS)
        self.received: deque[Total] = deque(maxlen=_MAX_READINGS)
        """The readings that are still needed. Append each new one."""
        self._lows: deque[int] = deque(maxlen=CONFIRMATIONS)
        self._highs: deque[int] = deque(maxlen=CONFIRMATIONS)
        self._explained: int | None = None
        """The deficit up to which nothing more is proven."""
        self._last: tuple[int, int] | None = None
        """The last upper bound with drops left in, and the skew that the next interval tells."""

    def close(self) -> Bounds | None:
        """End an interval. None if its readings tell nothing new."""
        if not (brackets := self._brackets()):
            return None
        self._lows.append(max(_deficit(sent, after) for _, sent, after in brackets))
        self._highs.append(min(_deficit(sent, before) for before, sent, _ in brackets))
        low = max(sent.packets - after.packets for _, sent, after in brackets)
        high = min(sent.packets - before.packets for before, sent, _ in brackets)
        last, self._last = self._last, (high, max(high - low, 0)) if self._last else (low, 0)
        proven = self._proven()
        return Bounds(proven, high - last[0], last[1]) if last else None

    def _proven(self) -> int:
        if len(self._lows) < CONFIRMATIONS:
            return 0
        low, high = min(self._lows), max(self._highs)
        explained = high if self._explained is None else self._explained
        proven = max(low - explained, 0)
        self._explained = min(explained + proven, high)
        return proven

    def _brackets(self) -> list[tuple[Total, Total, Total]]:
        """Each new reading of the sender, between the nearest two of the receiver."""
        found, received = [], self.received
        while self.sent:
            sent = self.sent[0]
            after = next((r for r in received if r.earliest >= sent.latest + self._transit), None)
            if after is None:
                break
            self.sent.popleft()
            while len(received) > 1 and received[1].latest <= sent.earliest:
                received.popleft()
            if received[0].latest <= sent.earliest:
                found.append((received[0], sent, after))
        return found


def _deficit(sent: Total, received: Total) -> int:
    return sent.packets - sent.drops - received.packets - received.drops
