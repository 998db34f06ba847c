"""Learns which queue pair sends a NIC's data, as a CNP must name it and no data packet does.

Packets carry only their receiver's queue pair, so the sender's is in what comes back. An ACK bears
the PSN of a packet that was sent lately, and a READ request the PSN of its first response. A guess
would slow the wrong flow, so nothing is learnt from a packet that fits two queue pairs.
"""

from collections import deque
from dataclasses import dataclass, field

from aidc_flowctl import frames
from aidc_flowctl.agent.packets import Data, Reverse

MAX_QUEUE_PAIRS = 16_384
KEEP_SECONDS = 600.0
_WINDOW = 2**16
"""More packets than a queue pair has in flight."""
_REQUESTS_KEPT = 256


@dataclass(slots=True)
class _Stream:
    """The data that goes to one queue pair."""

    source_port: int
    highest_psn: int
    seen_at: float
    span: int = 0
    """How many PSNs before the highest have been sent."""
    sender: int | None = None

    def behind(self, psn: int) -> int:
        """How far the PSN is behind the highest. It is negative if it is ahead."""
        half = frames.PSN_MODULUS // 2
        return (self.highest_psn - psn + half) % frames.PSN_MODULUS - half


@dataclass(slots=True)
class _NicPair:
    streams: dict[int, _Stream] = field(default_factory=dict)
    """By the receiver's queue pair."""
    requests: deque[Reverse] = field(default_factory=lambda: deque(maxlen=_REQUESTS_KEPT))


class QueuePairs:
    def __init__(self) -> None:
        self._pairs: dict[tuple[bytes, bytes], _NicPair] = {}
        self._streams = 0

    def sender(self, packet: Data, now: float) -> int | None:
        """Note a data packet from a NIC, and return the queue pair that sent it, if it is known."""
        flow, pair = packet.flow, self._pair(packet.flow.src, packet.flow.dst)
        stream = pair.streams.get(packet.dst_qp)
        if stream is None and self._streams >= MAX_QUEUE_PAIRS:
            return None
        self._streams += stream is None
        is_same = stream and stream.source_port == flow.source_port
        if not (stream and is_same and abs(stream.behind(packet.psn)) < _WINDOW):
            stream = pair.streams[packet.dst_qp] = _Stream(flow.source_port, packet.psn, now)
        if (ahead := -stream.behind(packet.psn)) > 0:
            stream.highest_psn, stream.span = packet.psn, min(stream.span + ahead, _WINDOW)
        stream.seen_at = now
        if stream.sender is None and packet.is_read_response:
            taken = {other.sender for other in pair.streams.values()}
            asked = (r for r in pair.requests if r.psn == packet.psn and r.dst_qp not in taken)
            found = {request.dst_qp: request.flow.source_port for request in asked}
            stream.sender = _the_one(found, flow.source_port)
        return stream.sender

    def note(self, packet: Reverse) -> None:
        """An ACK or a READ request has left for a NIC."""
        pair = self._pair(packet.flow.dst, packet.flow.src)
        if packet.is_request:
            pair.requests.append(packet)
        elif all(stream.sender != packet.dst_qp for stream in pair.streams.values()):
            found = {
                number: stream.source_port
                for number, stream in pair.streams.items()
                if stream.sender is None and 0 <= stream.behind(packet.psn) <= stream.span
            }
            if (number := _the_one(found, packet.flow.source_port)) is not None:
                pair.streams[number].sender = packet.dst_qp

    def forget_idle(self, now: float) -> None:
        for pair in self._pairs.values():
            streams = pair.streams.items()
            pair.streams = {n: s for n, s in streams if now < s.seen_at + KEEP_SECONDS}
        self._pairs = {ends: pair for ends, pair in self._pairs.items() if pair.streams}
        self._streams = sum(len(pair.streams) for pair in self._pairs.values())

    def _pair(self, src: bytes, dst: bytes) -> _NicPair:
        if (pair := self._pairs.get((src, dst))) is None:
            pair = _NicPair()
            if len(self._pairs) < MAX_QUEUE_PAIRS:
                self._pairs[src, dst] = pair
        return pair


def _the_one(source_ports: dict[int, int], other_way: int) -> int | None:
    """The only queue pair that fits, if there is one.

    NCCL starts them all at PSN 0, but by default each has a source port of its own, in both ways.
    """
    alike = [number for number, port in source_ports.items() if port == other_way]
    found = alike or list(source_ports)
    return found[0] if len(found) == 1 else None
