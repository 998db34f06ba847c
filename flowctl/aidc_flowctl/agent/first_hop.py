"""Slowing what arrives at a port: a NIC's flows by CNP or PFC, and a switch's bursts by PFC."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from socket import inet_ntoa
from typing import NamedTuple

from aidc_flowctl import frames, law
from aidc_flowctl.agent.bursts import Burst
from aidc_flowctl.agent.policy import PortPolicy
from aidc_flowctl.agent.terms import Stream, Terms
from aidc_flowctl.notification import FlowId

_RENEW_PERIODS = law.LONGEST_PAUSE_PERIODS - 1
"""A pause of full length is renewed early. Software is late, and each gap lets a packet out."""


class Origin(NamedTuple):
    """What it takes to slow the sender of a packet."""

    macs: bytes
    priority: int
    queue_pair: int | None


@dataclass(slots=True)
class _Sender:
    meter: law.Meter
    by_cnp: bool = False
    priority: int = frames.DATA_PRIORITY


class Ingress:
    """The receiving side of a port. Only one that faces a NIC meters single flows."""

    def __init__(
        self,
        policy: PortPolicy,
        period: float,
        mac: str,
        send: Callable[[bytes], None],
        counters: Counter[str],
    ) -> None:
        self.policy = policy
        self._period, self._mac, self._send, self._counters = period, mac, send, counters
        self._senders: dict[Stream, _Sender] = {}
        self._pause_ends: dict[Stream, float] = {}
        self._held_for: Burst | None = None
        self._hold_ends, self._held_priority = math.inf, frames.DATA_PRIORITY
        self._paused_until = [-math.inf] * 8
        """By priority."""

    @property
    def due(self) -> float:
        """When to call `renew_pauses`."""
        return min(self._hold_ends, min(self._pause_ends.values(), default=math.inf))

    def police(self, flow: FlowId, terms: Terms, origin: Origin, size: int, now: float) -> None:
        """A packet has come from the NIC."""
        sender, (macs, priority, src_qp) = self._sender(terms), origin
        sender.by_cnp, sender.priority = src_qp is not None, priority
        law.charge(sender.meter, size, now, self._period)
        if src_qp is not None and law.wants_cnp(sender.meter, now, self._period):
            self._counters["cnps_sent"] += 1
            self._send(_cnp(flow, macs, src_qp))
        if sender.meter.debt > 0 and terms.stream not in self._pause_ends:
            self._pause(terms.stream, now)

    def charge_burst(self, burst: Burst, priority: int, size: int, now: float) -> None:
        """A packet has come that counts in this burst."""
        law.charge(burst.meter, size, now, self._period)
        if self._held_for is None:
            self._held_priority = priority
            self._hold(burst, now)

    def accept(self, terms: Terms, limit: float, source: int, now: float) -> None:
        # The law divides by the limit.
        law.accept(self._sender(terms).meter, max(limit, 1.0), source, now, self._period)

    def renew_pauses(self, now: float) -> None:
        for stream in [stream for stream, end in self._pause_ends.items() if end <= now]:
            del self._pause_ends[stream]
            self._pause(stream, now)
        if self._held_for and self._hold_ends <= now:
            self._hold(self._held_for, now)

    def keep_only(self, streams: Collection[Stream], now: float) -> None:
        """Forget the other streams, except for limits that are waiting for them to start."""
        self._senders = {
            stream: sender
            for stream, sender in self._senders.items()
            if stream in streams or now < sender.meter.expires_at
        }
        self._pause_ends = {s: end for s, end in self._pause_ends.items() if s in streams}

    def _sender(self, terms: Terms) -> _Sender:
        if (sender := self._senders.get(terms.stream)) is None:
            sender = self._senders[terms.stream] = _Sender(law.Meter(0.0))
        sender.meter.line_rate, sender.meter.ceiling = self.policy.capacity_bps, terms.ceiling
        return sender

    def _pause(self, stream: Stream, now: float) -> None:
        sender = self._senders[stream]
        if seconds := law.pause_seconds(sender.meter, now, self._period, sender.by_cnp):
            self._pause_ends[stream] = self._send_pause(sender.priority, seconds, now)

    def _hold(self, burst: Burst, now: float) -> None:
        self._held_for, self._hold_ends = None, math.inf
        if seconds := law.hold_seconds(burst.meter, burst.tolerated, now, self._period):
            self._held_for = burst
            self._hold_ends = self._send_pause(self._held_priority, seconds, now)

    def _send_pause(self, priority: int, seconds: float, now: float) -> float:
        """Returns when to see whether the pause must go on."""
        # A new pause replaces the one in force, which may be another stream's longer one.
        if now + seconds > self._paused_until[priority]:
            self._paused_until[priority] = now + seconds
            self._counters["pauses_sent"] += 1
            quanta = frames.pause_quanta(seconds, self.policy.capacity_bps)
            self._send(frames.pause(self._mac, quanta, priority))
        return now + min(seconds, _RENEW_PERIODS * self._period)


def _cnp(flow: FlowId, macs: bytes, src_qp: int) -> bytes:
    """What the receiver would have sent."""
    addresses = (macs[:6].hex(":"), macs[6:].hex(":"), inet_ntoa(flow.dst), inet_ntoa(flow.src))
    return frames.Channel(*addresses, flow.source_port, src_qp).cnp()
