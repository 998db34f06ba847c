"""One iteration of a planned job, shrunk to the lab's scale and paced as its NICs allow."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from aidc.fields import Port
from aidc.plan import PlannedFlow
from aidc_lab.layout import Layout
from aidc_lab.transport import Transfer

PACE = 0.98
"""The share of its demand at which a flow is sent. At all of it, a queue would never drain."""
_SOURCE_PORTS = range(49152, 65536)


@dataclass(frozen=True)
class Phase:
    flows: tuple[PlannedFlow, ...]
    transfers: tuple[Transfer, ...]
    """One for each flow."""
    seconds: float
    """What the phase takes if only NICs limit it."""


@dataclass(frozen=True)
class Iteration:
    phases: tuple[Phase, ...]
    shrunk_by: float

    @classmethod
    def of(cls, flows: Sequence[PlannedFlow], layout: Layout, seconds: float) -> "Iteration":
        """The flows with their bytes divided alike, so that all phases take about `seconds`."""
        by_phase = defaultdict(list)
        for flow in flows:
            by_phase[flow.phase].append(flow)
        whole = sum(_phase(some, layout, 1).seconds for some in by_phase.values())
        shrunk_by = float(f"{whole / seconds:.2g}")
        return cls(tuple(_phase(some, layout, shrunk_by) for some in by_phase.values()), shrunk_by)

    @property
    def seconds(self) -> float:
        """No choice of paths can beat this."""
        return sum(phase.seconds for phase in self.phases)

    def seeded(self, seed: int, queue_pairs: int = 1) -> "Iteration":
        """With a random UDP source port for each queue pair, as at a new start of the job."""

        def parts(whole: Transfer) -> Iterator[Transfer]:
            chance = random.Random(f"{seed} {whole.src} {whole.dst}")
            rate = whole.rate and whole.rate / queue_pairs
            for index, port in enumerate(chance.sample(_SOURCE_PORTS, queue_pairs)):
                size = (whole.bytes + index) // queue_pairs
                yield replace(whole, bytes=max(size, 1), rate=rate, source_port=port)

        def split(phase: Phase) -> Phase:
            flows = tuple(flow for flow in phase.flows for _ in range(queue_pairs))
            transfers = tuple(part for whole in phase.transfers for part in parts(whole))
            return replace(phase, flows=flows, transfers=transfers)

        return replace(self, phases=tuple(map(split, self.phases)))


def _phase(flows: Sequence[PlannedFlow], layout: Layout, shrunk_by: float) -> Phase:
    sizes = [max(round(flow.bytes / shrunk_by), 1) for flow in flows]
    sent: Counter[Port] = Counter()
    received: Counter[Port] = Counter()
    for flow, size in zip(flows, sizes, strict=True):
        sent[flow.src] += layout.wire_bytes(size)
        received[flow.dst] += layout.wire_bytes(size)
    seconds = max(8 * total / layout.rate(nic) for nic, total in (sent | received).items())
    transfers = (
        Transfer(flow.src, flow.dst, size, rate=PACE * 8 * layout.wire_bytes(size) / seconds)
        for flow, size in zip(flows, sizes, strict=True)
    )
    return Phase(tuple(flows), tuple(transfers), seconds)
