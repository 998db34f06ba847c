"""The notification that a congested port sends to a flow's first hop: its bytes, and its checks.

It is a UDP datagram to the flow's sender, so the default routes carry it, and the first hop takes
it off the wire. docs/flow-control.md has the layout. There is no I/O and no clock here.

Invariants:

- Only the version and the length are read before the tag is checked.
- A message that fails the tag changes no state, so forgeries cannot crowd out real ones.
- A message is accepted once at most: it must be fresh, and newer than the last for its flow.
"""

import hmac
import struct
from dataclasses import dataclass
from enum import StrEnum
from socket import inet_aton
from typing import NamedTuple

from aidc_flowctl import frames

VERSION = 1
UDP_PORT = 61791
"""Private, and above the ports that Linux hands to sockets."""
SOURCE_ADDRESS = "192.0.0.8"
"""IPv4's dummy address: a switch needs none of its own."""
FRESH_NS = 10**9
"""Switches' clocks must agree within this, less the path's delay."""
MOST_PER_PERIOD = 64
"""How many notifications one switch may send in a period, on average."""

_BODY = struct.Struct("!BxHQQ4s4sHxxQ")
_TAG_BYTES = 16
SIZE = _BODY.size + _TAG_BYTES
_IP_UDP = struct.Struct("!BBHHHBBH4s4sHHHH")
_BURST_PERIODS = 4


class FlowId(NamedTuple):
    """What switches tell flows apart by. The addresses are as on the wire."""

    src: bytes
    dst: bytes
    source_port: int


@dataclass(frozen=True, slots=True)
class Notification:
    switch: int
    """The datapath id of the congested switch."""
    port: int
    sent_ns: int
    """Since 1970."""
    flow: FlowId
    limit: int
    """In bit/s."""


class Fault(StrEnum):
    """Why a notification is dropped."""

    MALFORMED = "malformed"
    UNKNOWN_VERSION = "unknown_version"
    FORGED = "forged"
    STALE = "stale"
    REPLAYED = "replayed"
    FLOODING = "flooding"
    UNKNOWN_FLOW = "unknown_flow"


class NotificationError(ValueError):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault


def encode(message: Notification, key: bytes) -> bytes:
    origin = (message.port, message.switch, message.sent_ns)
    body = _BODY.pack(VERSION, *origin, *message.flow, message.limit)
    return body + _tag(body, key)


def decode(payload: bytes, key: bytes) -> Notification:
    """Raises NotificationError, and nothing else."""
    if payload and payload[0] != VERSION:
        raise NotificationError(Fault.UNKNOWN_VERSION)
    if len(payload) != SIZE:
        raise NotificationError(Fault.MALFORMED)
    body, tag = payload[: _BODY.size], payload[_BODY.size :]
    if not hmac.compare_digest(tag, _tag(body, key)):
        raise NotificationError(Fault.FORGED)
    _, port, switch, sent_ns, src, dst, source_port, limit = _BODY.unpack(body)
    return Notification(switch, port, sent_ns, FlowId(src, dst, source_port), limit)


def frame(payload: bytes, macs: bytes, sender: bytes) -> bytes:
    """The Ethernet frame for the NIC at address `sender`. `macs` is destination, then source."""
    length = _IP_UDP.size + len(payload)

    def headers(checksum: int) -> bytes:
        start = (0x45, frames.CNP_DSCP << 2, length, 0, 0x4000, 64, 17, checksum)
        udp = (UDP_PORT, UDP_PORT, length - 20, 0)
        return _IP_UDP.pack(*start, inet_aton(SOURCE_ADDRESS), sender, *udp)

    packet = headers(-int.from_bytes(headers(0)[:20]) % 0xFFFF) + payload
    return macs + frames.IPV4_ETHERTYPE.to_bytes(2) + packet


class Budget:
    """A token bucket for one switch's notifications."""

    def __init__(self, period: float, burst_periods: float = _BURST_PERIODS) -> None:
        self._rate, self._most = MOST_PER_PERIOD / period, MOST_PER_PERIOD * burst_periods
        self._left, self._at = self._most, 0.0

    def spend(self, now: float, *, is_urgent: bool = True) -> bool:
        """Whether one may be sent. Half of the bucket is kept for those that are urgent."""
        self._left = min(self._left + max(now - self._at, 0) * self._rate, self._most)
        self._at = now
        if self._left < (1 if is_urgent else self._most / 2):
            return False
        self._left -= 1
        return True


class Gate:
    """Lets through the notifications that a first hop may act on."""

    def __init__(self, period: float, started_ns: int) -> None:
        self._period = period
        # What an earlier run of the agent accepted is forgotten, so nothing that old is fresh.
        self._started_ns = started_ns
        self._latest: dict[tuple[int, int, FlowId], int] = {}
        self._budgets: dict[int, Budget] = {}
        self._swept_ns = started_ns

    def admit(self, payload: bytes, key: bytes, now_ns: int) -> Notification:
        """Raises NotificationError, and nothing else."""
        message = decode(payload, key)
        if abs(now_ns - message.sent_ns) > FRESH_NS or message.sent_ns < self._started_ns:
            raise NotificationError(Fault.STALE)
        self._sweep(now_ns)
        subject = (message.switch, message.port, message.flow)
        if message.sent_ns <= self._latest.get(subject, 0):
            raise NotificationError(Fault.REPLAYED)
        if message.switch not in self._budgets:
            # Twice the sender's burst, since queues on the way bunch messages up.
            self._budgets[message.switch] = Budget(self._period, 2 * _BURST_PERIODS)
        if not self._budgets[message.switch].spend(now_ns / 1e9):
            raise NotificationError(Fault.FLOODING)
        self._latest[subject] = message.sent_ns
        return message

    def _sweep(self, now_ns: int) -> None:
        if abs(now_ns - self._swept_ns) > FRESH_NS:
            self._swept_ns, oldest = now_ns, now_ns - FRESH_NS
            self._latest = {subject: ns for subject, ns in self._latest.items() if ns >= oldest}
            heard = {switch for switch, _, _ in self._latest}
            self._budgets = {s: budget for s, budget in self._budgets.items() if s in heard}


def _tag(body: bytes, key: bytes) -> bytes:
    return hmac.digest(key, body, "sha256")[:_TAG_BYTES]
