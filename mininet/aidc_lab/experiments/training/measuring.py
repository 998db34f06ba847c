"""One training run in the lab, with every packet captured."""

from contextlib import ExitStack
from itertools import pairwise
from socket import inet_ntoa
from statistics import median

from aidc.fields import Port
from aidc.job import Algorithm, Job
from aidc.telemetry_client import TelemetryClient
from aidc.topology import Topology, node_of
from aidc_lab import counters
from aidc_lab.capture import Captured, capture
from aidc_lab.experiments.training.order import Step
from aidc_lab.experiments.training.ranks import Ranks
from aidc_lab.experiments.training.result import Run
from aidc_lab.lab import Lab
from aidc_te.traffic import transformer

_Pair = tuple[Port, Port]


def measure(lab: Lab, ranks: Ranks, job: Job, alone: list[list[Step]], *, planned: bool) -> Run:
    """`alone` are the steps of the same run on one host. Only a `planned` job is submitted."""
    assert job.training
    topology, client, telemetry = lab.topology, lab.client, TelemetryClient(lab.client)
    client.delete_job(job.name, allow_missing=True)
    if planned:
        client.submit_job(job)
    client.wait_installed()
    telemetry.loss(wait=True)
    earlier, before = len(telemetry.events()), lab.counters()
    with ExitStack() as stack:
        captured = {link.a: stack.enter_context(capture(lab, [link.a])) for link in topology.links}
        steps = ranks.train(job, len(alone[0]))
    telemetry.loss(wait=True)

    since = max(rank[0].end_time for rank in steps)
    on_link = {link: _by_pair(topology, frames, since) for link, frames in captured.items()}
    passed = {port: on_link[link.a] for port, link in topology.link.items()}
    sent = {p: sizes for nic in topology.nics for p, sizes in passed[nic].items() if p[0] == nic}
    paths = {(flow.src, flow.dst): flow.path for flow in client.get_plan().flows}
    on_plan = sum(min(len(passed[port].get(p, ())) for port in path) for p, path in paths.items())
    site = {nic: topology.node[node_of(nic)].site for nic in topology.nics}
    in_site = sum(sum(sizes) for (src, dst), sizes in sent.items() if site[src] == site[dst])
    packets, later_steps = sum(map(len, sent.values())), len(steps) * (len(steps[0]) - 1)
    events = telemetry.events()[earlier:] if planned else ()
    return Run(
        paths="planned" if planned else "ecmp",
        hook=job.training.algorithm is Algorithm.HIERARCHICAL,
        step_seconds=step_seconds(steps),
        packets=packets,
        on_plan=on_plan / packets if planned else None,
        lost_packets=sum(c.queue_drops for c in counters.since(before, lab.counters()).values()),
        in_site_share=in_site / later_steps / gradient_bytes(job),
        warnings=tuple(f"{event.kind} {event.subject}: {event.message}" for event in events),
        losses=_losses(steps)[0],
        same_losses=_losses(steps) == _losses(alone),
    )


def _by_pair(topology: Topology, frames: list[Captured], since: float) -> dict[_Pair, list[int]]:
    """The sizes of the IPv4 packets that passed after that time."""
    found: dict[_Pair, list[int]] = {}
    for time_ns, frame in frames:
        packet = frame[16:] if frame[12:14] == b"\x81\x00" else frame[12:]
        if time_ns > since * 1e9 and packet[:2] == b"\x08\x00":
            src, dst = (topology.nic_at[inet_ntoa(packet[at : at + 4])] for at in (14, 18))
            found.setdefault((src, dst), []).append(len(packet) - 2)
    return found


def step_seconds(ranks: list[list[Step]]) -> float:
    ends = [max(step.end_time for step in steps) for steps in zip(*ranks, strict=True)]
    return float(median(later - earlier for earlier, later in pairwise(ends)))


def _losses(ranks: list[list[Step]]) -> list[tuple[float, ...]]:
    return [tuple(step.loss for step in steps) for steps in ranks]


def gradient_bytes(job: Job) -> int:
    assert job.model_shape
    return 4 * transformer.parameters(job.model_shape)
