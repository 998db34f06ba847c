"""Sends one iteration of a submitted job through a lab."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from aidc.plan import PlannedFlow
from aidc_flowctl.host.calls import list_hosts
from aidc_lab.directory import LabError
from aidc_lab.experiments.iteration import Iteration
from aidc_lab.hosts import Hosts
from aidc_lab.lab import Lab

_PATIENCE = 20
"""A phase is given up after so many times what its NICs need, and ten seconds more."""


@dataclass(frozen=True)
class Sent:
    job: str
    flows: int
    byte_scale: float
    """How many times smaller the flows were made."""
    ideal_seconds: float
    seconds: float | None
    """None if some of the traffic never arrived."""
    sent_packets: int
    lost_packets: int

    def sections(self) -> Iterator[str]:
        took = "did not all arrive" if self.seconds is None else f"took {self.seconds:.2f} s"
        flows = "flow" if self.flows == 1 else f"{self.flows:,} flows"
        yield (
            f"The {flows} of {self.job}, made {self.byte_scale:,.6g} times smaller,"
            f" {took}, where the NICs alone allow {self.ideal_seconds:.2f} s."
            f" Of {self.sent_packets:,} packets, {self.lost_packets:,} were lost."
        )


def send_job(lab: Lab, job: str, seconds: float) -> Sent:
    """Its phases take turns. A flow has the source port that its host or the plan gives it."""
    if not (flows := lab.client.get_plan(job).flows):
        raise LabError(f"job {job} has no flows: nothing of it leaves a host, or has a route")
    iteration = Iteration.of(flows, lab.layout, seconds).seeded(0)
    hosts = (list_hosts(lab.client, each.host) for each in list_hosts(lab.client))
    chosen = {(c.src, c.dst): c.source_port for found in hosts for h in found for c in h.choices}

    def source_port(flow: PlannedFlow, drawn: int) -> int:
        ends = lab.topology.address[flow.src], lab.topology.address[flow.dst]
        return flow.source_port or chosen.get(ends) or drawn ^ (flow.queue_pair or 0)

    outcomes = []
    with Hosts(lab) as nics:
        for phase in iteration.phases:
            pairs = zip(phase.flows, phase.transfers, strict=True)
            transfers = [replace(t, source_port=source_port(f, t.source_port)) for f, t in pairs]
            outcomes.append(nics.send(transfers, _PATIENCE * phase.seconds + 10))
    times = [outcome.seconds for outcome in outcomes]
    return Sent(
        *(job, len(flows), iteration.shrunk_by, iteration.seconds),
        seconds=None if None in times else sum(filter(None, times)),
        sent_packets=sum(outcome.sent_packets for outcome in outcomes),
        lost_packets=sum(outcome.lost_packets for outcome in outcomes),
    )
