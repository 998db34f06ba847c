"""What the balance experiment found, and how the demo shows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from statistics import median

from aidc.fields import Port
from aidc.topology import node_of
from aidc_lab.experiments.result import Table

MANY_QUEUE_PAIRS = 16


class Backend(StrEnum):
    MININET = "mininet"
    MODEL = "model"


@dataclass(frozen=True)
class LinkLoad:
    port: Port
    peer: Port
    tier: str
    load: float
    """In the heaviest phase, demand leaving by `port` over capacity."""


@dataclass(frozen=True)
class Run:
    seconds: float
    allowed_seconds: float
    """The least that the capacities of this run's paths allow."""
    max_load: float
    links: tuple[LinkLoad, ...]
    seed: int | None = None
    sent_packets: int | None = None
    lost_packets: int | None = None
    confirmed_flows: int | None = None
    """Flows that were seen to take their planned path."""


@dataclass(frozen=True)
class Balance:
    backend: Backend
    method: str
    model: str
    gpus: int
    flows: int
    rate_scale: float
    byte_scale: float
    ideal_seconds: float
    """The least that link capacities allow, on any paths."""
    ecmp: tuple[Run, ...]
    planned: Run
    ecmp_many_queue_pairs: tuple[Run, ...] = ()

    def sections(self) -> Iterator[str | Table]:
        yield (
            f"The traffic of one training iteration of {self.model} on {self.gpus} GPUs in two"
            f" sites: {self.flows} flows, with their bytes divided by {self.byte_scale:,.0f}."
            " Nothing computes, so times are the network's alone; `aidc predict` gives step times."
        )
        yield self.method
        many = (f"{MANY_QUEUE_PAIRS} QP {run.seed}" for run in self.ecmp_many_queue_pairs)
        header = ["", *(f"ECMP {run.seed}" for run in self.ecmp), *many, "plan"]
        yield Table(header, list(self._rows()))
        yield self._verdict()
        if self.backend is Backend.MININET:
            floors = sorted(run.allowed_seconds / self.ideal_seconds for run in self.ecmp)
            yield (
                "Hosts keep the same pace in every run, and each ECMP seed draws new UDP source"
                " ports. The queues are deep enough to lose nothing, as PFC would, but without its"
                " harm to other flows. ECMP's busiest links alone"
                f" make it {floors[0]:.1f} to {floors[-1]:.1f} times as slow."
            )

    def _rows(self) -> Iterator[list[str]]:
        runs = (*self.ecmp, *self.ecmp_many_queue_pairs, self.planned)
        yield ["network time", *(f"{run.seconds:.2f} s" for run in runs)]
        if self.backend is Backend.MININET:
            shares = ((run.lost_packets or 0) / (run.sent_packets or 1) for run in runs)
            yield ["packets lost", *(f"{share:.1%}" if share else "0" for share in shares)]
        yield ["max load (demand / capacity)", *(f"{run.max_load:.1f}" for run in runs)]
        links = self.planned.links
        for index, link in sorted(enumerate(links), key=lambda entry: entry[1].port):
            if link.tier == "long":
                name = f"  long link {link.port} > {node_of(link.peer)}"
                yield [name, *(f"{run.links[index].load:.1f}" for run in runs)]
        for tier in dict.fromkeys(link.tier for link in reversed(links) if link.tier != "long"):
            worst = (max(link.load for link in run.links if link.tier == tier) for run in runs)
            yield [f"  busiest {tier}", *(f"{load:.1f}" for load in worst)]

    def _verdict(self) -> str:
        plan = self.planned
        ratios = sorted(run.seconds / plan.seconds for run in self.ecmp)
        many = " and ".join(f"{r.seconds / plan.seconds:.1f}" for r in self.ecmp_many_queue_pairs)
        with_many = (
            f" With {MANY_QUEUE_PAIRS} queue pairs (QP) for each flow, it took {many} times."
        )
        witness = "The switches' counters" if self.backend is Backend.MININET else "The walks"
        return (
            f"The plan took {plan.seconds / self.ideal_seconds:.2f} times the"
            f" {self.ideal_seconds:.2f} s that link capacities allow. ECMP took {ratios[0]:.1f} to"
            f" {ratios[-1]:.1f} times as long as the plan (median {median(ratios):.1f})."
            f"{with_many if many else ''}"
            f" {witness} confirm the planned path of {plan.confirmed_flows} of {self.flows} flows."
        )
