"""Each interval's figures from the switches' own port counters, where packets cannot be coloured.

Invariants:
- A drop that a switch has counted is told exactly, and once.
- Two readings of a port are compared only if nothing suggests that its counters began again or
  wrapped in between. Otherwise that time is unknown.
- What a link drops around the time that it was down is put down to that, and to no other cause.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from aidc.fields import Port
from aidc.topology import Topology
from aidc_flowctl.accounting.figures import COUNTED, WIDEST, Column, Key, Kind, PortColumn, Table
from aidc_flowctl.accounting.port_counts import PortCounts, PortReading
from aidc_flowctl.accounting.silent_loss import SilentLoss, Total

CUT_SECONDS = 20.0
"""Drops that are counted this soon after a link was down belong to that: queue counters lag."""
BUSY_PACKETS = 50
"""A port that carries more than this from one reading to the next is busy."""
_PASSAGE_SECONDS = 0.02
"""How long a packet may take from one counter to the other, beyond the link's declared delay."""
_LARGEST_STEP = 2**48
"""No counter rises by this much between two readings."""
_NOTHING = PortCounts()


@dataclass
class _PortState:
    counts: PortCounts
    lifetime: object
    first: PortCounts
    """The first counts of this lifetime."""
    told: PortCounts
    """The counts at the end of the last interval."""
    is_read: bool = False
    """Whether this interval has had a reading that continues the one before."""


class PortAccounts:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._ports: dict[Port, _PortState] = {}
        self._last: dict[str, PortReading] = {}
        self._down_at: dict[Port, float] = {}
        self._silent: dict[Port, SilentLoss] = {}
        """By the port that packets leave."""
        ports = [port for switch in topology.switches for port in topology.ports[switch.name]]
        to_nics = [port for port in ports if topology.peer(port) in topology.nic_index]
        self._keys: dict[Kind, tuple[Key, ...]] = {
            Kind.LINKS: tuple((p,) for p in ports if topology.peer(p) not in topology.nic_index),
            Kind.EDGES: tuple((end,) for port in to_nics for end in (topology.peer(port), port)),
            Kind.SWITCHES: tuple((switch.name,) for switch in topology.switches),
        }

    def transit_seconds(self, port: Port) -> float:
        """How long after a port has sent a packet the far end has surely counted it."""
        return 1.25 * self.topology.link[port].delay_seconds + _PASSAGE_SECONDS

    def take(self, switch: str, reading: PortReading) -> bool:
        """Take a switch's next reading, and return whether any of its ports is busy."""
        if (last := self._last.get(switch)) and last.counts == reading.counts:
            # A switch that has stopped reading its chip answers with the same numbers.
            reading = reading._replace(earliest=last.earliest)
        self._last[switch] = reading
        for port in reading.down:
            self._forget(port)
            self._down_at[port] = self._down_at[self.topology.peer(port)] = reading.latest
        is_busy = False
        for port, counts in reading.counts.items():
            state, lifetime = self._ports.get(port), reading.lifetimes.get(port)
            if state and state.lifetime == lifetime and _continues(state.counts, counts):
                is_busy |= _packets(counts) - _packets(state.counts) > BUSY_PACKETS
                state.counts, state.is_read = counts, True
            else:
                self._ports[port] = _PortState(counts, lifetime, counts, counts)
                self._forget(port)
            if reading.earliest > self._down_at.get(port, -np.inf):
                self._compare(port, counts, reading)
        return is_busy

    def close(self, now: float) -> dict[Kind, Table]:
        """End an interval. `now` is on the clock of the readings."""
        cut = {port for port, at in self._down_at.items() if at > now - CUT_SECONDS}
        rises = {port: _rise(state) for port, state in self._ports.items() if state.is_read}
        rows = {
            kind: [self._link_row(port, rises, port in cut) for (port,) in self._keys[kind]]
            for kind in (Kind.LINKS, Kind.EDGES)
        }
        tables = {kind: _table(self._keys[kind], rows[kind], WIDEST) for kind in rows}
        tables[Kind.SWITCHES] = _table(self._keys[Kind.SWITCHES], self._switch_rows(rises), COUNTED)
        for state in self._ports.values():
            state.told, state.is_read = state.counts, False
        return {kind: tables.get(kind) or _table((), (), COUNTED) for kind in Kind}

    def _forget(self, port: Port) -> None:
        self._silent.pop(port, None)
        self._silent.pop(self.topology.peer(port), None)

    def _compare(self, port: Port, counts: PortCounts, reading: PortReading) -> None:
        """Unicast is compared where both ends count it: they may differ over control frames."""
        peer = self.topology.peer(port)
        if not (far := self._ports.get(peer)) or _has_unicast(far.counts) != _has_unicast(counts):
            return
        sent, received = counts.sent_packets, counts.received_packets
        if _has_unicast(counts):
            sent, received = counts.sent_unicast, counts.received_unicast
        for end in {port, peer} - self._silent.keys():
            self._silent[end] = SilentLoss(self.transit_seconds(port))
        if sent is not None:
            drops = _sum(counts.sent_discards, counts.sent_errors)
            self._silent[port].sent.append(Total(reading.earliest, reading.latest, sent, drops))
        if received is not None:
            drops = _sum(counts.received_discards, counts.received_errors)
            total = Total(reading.earliest, reading.latest, received, drops)
            self._silent[peer].received.append(total)

    def _link_row(self, port: Port, rises: dict[Port, PortCounts], is_cut: bool) -> list[int]:
        """A NIC's counters are not read, so what it sends is what its switch receives."""
        out, into = rises.get(port, _NOTHING), rises.get(self.topology.peer(port), _NOTHING)
        packets, size = out.sent_packets, out.sent_bytes
        if port not in self._ports:
            packets, size = into.received_packets, into.received_bytes
        row = [0] * WIDEST
        is_known = packets is not None and size is not None
        row[Column.KNOWN], row[Column.UNKNOWN] = is_known, not is_known
        row[PortColumn.FROM_PORTS] = is_known
        row[Column.PACKETS] = _sum(packets, out.queue_drops) * is_known
        row[Column.BYTES] = _sum(size) * is_known
        errors = _sum(out.sent_errors, into.received_errors)
        row[Column.LOST] = _sum(out.queue_drops, errors)
        row[PortColumn.WITH_DROPS] = out.queue_drops is not None
        row[PortColumn.WITH_ERRORS] = into.received_errors is not None
        if not is_cut:
            row[Column.CONGESTION], row[PortColumn.ERRORS] = _sum(out.queue_drops), errors
        if port in self._silent and (bounds := self._silent[port].close()):
            row[Column.LOST] += bounds.proven
            row[Column.SILENT], row[PortColumn.RISE], row[PortColumn.SKEW] = bounds
            row[PortColumn.BOUNDED] = 1
        return row

    def _switch_rows(self, rises: dict[Port, PortCounts]) -> Iterator[list[int]]:
        """A switch has lost the packets that it received and discarded."""
        for (switch,) in self._keys[Kind.SWITCHES]:
            own = [rises[port] for port in self.topology.ports[switch] if port in rises]
            is_known = any(rise.received_discards is not None for rise in own)
            row = [0] * COUNTED
            row[Column.KNOWN], row[Column.UNKNOWN] = is_known, not is_known
            row[Column.PACKETS] = _sum(*(rise.received_packets for rise in own))
            row[Column.LOST] = _sum(*(rise.received_discards for rise in own))
            yield row


def _continues(before: PortCounts, now: PortCounts) -> bool:
    return all(
        old is new if old is None or new is None else 0 <= new - old < _LARGEST_STEP
        for old, new in zip(before, now, strict=True)
    )


def _rise(state: _PortState) -> PortCounts:
    """What the interval added to each counter. `queue_drops` stands for all drops on the way out.

    A switch may count one drop at the queue and as a discard, at different times. So the larger of
    the two totals counts.
    """

    def dropped(counts: PortCounts) -> int:
        first = state.first
        discards = _sum(counts.sent_discards) - _sum(first.sent_discards)
        return max(discards, _sum(counts.queue_drops) - _sum(first.queue_drops))

    pairs = zip(state.told, state.counts, strict=True)
    rise = PortCounts(*(None if old is None or new is None else new - old for old, new in pairs))
    if rise.sent_discards is None and rise.queue_drops is None:
        return rise
    return rise._replace(queue_drops=dropped(state.counts) - dropped(state.told))


def _has_unicast(counts: PortCounts) -> bool:
    return counts.sent_unicast is not None and counts.received_unicast is not None


def _packets(counts: PortCounts) -> int:
    return _sum(counts.sent_packets, counts.received_packets)


def _sum(*counts: int | None) -> int:
    return sum(filter(None, counts))


def _table(keys: tuple[Key, ...], rows: Iterable[list[int]], width: int) -> Table:
    return Table(keys, np.array([*rows], np.int64).reshape(-1, width).T.copy())
