"""The job of `aidc demo` on FRR routers: once under ECMP, and once pinned by destination."""

from dataclasses import replace

from aidc.formats import load_job, load_topology
from aidc_lab.directory import LabError
from aidc_lab.experiments import balance
from aidc_lab.experiments.bgp.result import JobRun
from aidc_lab.experiments.bgp.steering import wait_for_pins
from aidc_lab.experiments.iteration import Iteration
from aidc_lab.experiments.result import INPUTS
from aidc_lab.hosts import Hosts, Outcome
from aidc_lab.lab import Lab
from aidc_lab.layout import Switches


def run() -> JobRun:
    topology = load_topology(INPUTS / "balance-topology.yaml")
    job = load_job(INPUTS / "balance-job.yaml")
    settings = replace(balance.SETTINGS, switches=Switches.FRR)
    with Lab.start(topology, settings) as lab, Hosts(lab) as hosts:
        flows = lab.client.plan([job]).flows
        iteration = Iteration.of(flows, lab.layout, balance.SECONDS).seeded(balance.SEEDS[0])
        ecmp = [hosts.send(phase.transfers) for phase in iteration.phases]
        lab.client.submit_job(job)
        wait_for_pins(lab)
        pinned = [hosts.send(phase.transfers) for phase in iteration.phases]
    return JobRun(
        iteration.seconds,
        ecmp_seconds=_seconds(ecmp),
        seconds=_seconds(pinned),
        sent_packets=sum(outcome.sent_packets for outcome in pinned),
        lost_packets=sum(outcome.lost_packets for outcome in pinned),
    )


def _seconds(phases: list[Outcome]) -> float:
    if any(outcome.seconds is None for outcome in phases):
        raise LabError("some of the job's traffic never arrived")
    return sum(outcome.seconds or 0 for outcome in phases)
