"""A long link's side of the law: meter the planned flows to each receiver together."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from aidc_flowctl import law
from aidc_flowctl.agent.terms import Index

BurstKey = tuple[int, bytes]
"""The number of a port that feeds a long link, and a receiver's address."""


@dataclass(slots=True)
class Burst:
    meter: law.Meter
    tolerated: float
    """The debt, in bytes, beyond which the links that bring these flows are paused."""


def bursts(index: Index, old: Mapping[BurstKey, Burst], period: float) -> dict[BurstKey, Burst]:
    """One for each receiver that this site's planned flows reach by a long link of this switch.

    Those in `old` keep their debts.
    """
    found: dict[BurstKey, Burst] = {}
    ceilings: dict[BurstKey, float] = defaultdict(float)
    for flow, terms in index.with_ceilings():
        port = index.ports.get(terms.out_port or 0)
        if port and port.burst_bytes and not terms.source.remote:
            key, line_rate = (port.number, flow.dst), terms.destination.line_rate_bps
            ceilings[key] += terms.ceiling
            burst = found.setdefault(key, old.get(key) or Burst(law.Meter(0.0), 0.0))
            burst.meter.line_rate = port.capacity_bps
            burst.meter.ceiling = min(ceilings[key], line_rate)
            burst.tolerated = law.tolerated_burst(port.burst_bytes, line_rate, period)
    return found
