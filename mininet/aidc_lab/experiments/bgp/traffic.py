"""Test traffic between two NICs, from many UDP source ports so that ECMP uses every path."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from aidc.fields import Port
from aidc_lab import counters
from aidc_lab.directory import LabError
from aidc_lab.hosts import Hosts
from aidc_lab.lab import Lab
from aidc_lab.transport import Transfer

SOURCE_PORTS = 400
PACKETS_PER_SECOND = 1000

_FIRST_SOURCE_PORT = 49152
_STEADY_SOURCE_PORTS = 10
_LEAD_SECONDS = 0.2
_SMALL_PAYLOAD = 4
_PATIENCE_SECONDS = 60.0


@dataclass(frozen=True)
class Survey:
    """Where one packet from each source port went."""

    sent_by: Counter[Port]
    lost_packets: int

    def on_path(self, path: Sequence[Port]) -> int:
        """How many passed the least used port of the path."""
        return min(self.sent_by[port] for port in path)

    @property
    def has_loop(self) -> bool:
        return max(self.sent_by.values()) > SOURCE_PORTS


@dataclass(frozen=True)
class Loss:
    sent_packets: int
    lost_packets: int
    interruption_seconds: float
    """For the source port that fared worst: its lost packets, divided by their rate."""


@dataclass(frozen=True)
class Traffic:
    lab: Lab
    hosts: Hosts
    src: Port
    dst: Port

    def survey(self) -> Survey:
        one_each = [
            Transfer(
                *(self.src, self.dst, _SMALL_PAYLOAD),
                source_port=_FIRST_SOURCE_PORT + n,
                start=n / PACKETS_PER_SECOND,
                reliable=False,
            )
            for n in range(SOURCE_PORTS)
        ]
        before = self.lab.counters()
        outcome = self.hosts.send(one_each)
        sent = counters.since(before, self.lab.counters())
        return Survey(Counter({p: c.sent_packets for p, c in sent.items()}), outcome.lost_packets)

    def during(self, event: Callable[[], None], tail_seconds: float = 0.3) -> Loss:
        """Send steadily from before an event until after it. No packet is sent twice."""

        def meanwhile() -> float:
            time.sleep(_LEAD_SECONDS)
            event()
            time.sleep(tail_seconds)
            return time.monotonic()

        layout = self.lab.layout
        total = min(8 * layout.frame_bytes * PACKETS_PER_SECOND, layout.rate(self.src) / 2)
        rate, ports = total / _STEADY_SOURCE_PORTS, range(_STEADY_SOURCE_PORTS)
        steady = [
            Transfer(self.src, self.dst, 10**9, rate, _FIRST_SOURCE_PORT + n, reliable=False)
            for n in ports
        ]
        with ThreadPoolExecutor(1) as pool:
            began, ended = time.monotonic(), pool.submit(meanwhile)
            outcome = self.hosts.send(steady, math.inf, until=ended.done)
        # A busy machine sends less than it was asked to, which must not flatter the result.
        worst = max(d.lost_packets / d.sent_packets for d in outcome.deliveries)
        return Loss(outcome.sent_packets, outcome.lost_packets, worst * (ended.result() - began))


def wait(condition: Callable[[], object], otherwise: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(otherwise)
        time.sleep(0.1)
