"""One training job over two sites: under ECMP with several seeds, then under the plan.

The ECMP runs come before the job is submitted, so they are traffic that nobody announced, on the
controller's default routes. All runs send the same bytes at the same pace.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from aidc.client import Client
from aidc.fields import Port
from aidc.formats import load_job, load_topology
from aidc.progress import Progress, silent
from aidc.topology import node_of
from aidc.units import count_of
from aidc_controller.web.export import plan_page
from aidc_lab import tables
from aidc_lab.directory import LabError
from aidc_lab.experiments.balance_result import MANY_QUEUE_PAIRS, Backend, Balance, LinkLoad, Run
from aidc_lab.experiments.iteration import Iteration, Phase
from aidc_lab.experiments.result import INPUTS, describe
from aidc_lab.hosts import Hosts, Outcome
from aidc_lab.lab import Lab
from aidc_lab.layout import Layout, Settings

SEEDS = (1, 2, 3, 4, 5)
SECONDS = 3.0
SEEDS_WITH_MANY = 2
"""Of those, the first so many are also run with many queue pairs."""
# Few, large packets leave a small machine time to spare, and the burst forgives its stalls.
# The queues hold a whole phase: go-back-N would punish ECMP for losses that PFC prevents.
SETTINGS = Settings(nic_rate=4e6, payload_bytes=4096, queue_seconds=2 * SECONDS, burst_seconds=0.1)

_SAMPLE = 100
"""A survey sends one part in this many of each flow..."""
_SURVEY_PACE = 1 / 8
"""...and so slowly that no queue fills."""

Trial = Callable[[Iteration, bool], Run]
"""Runs an iteration, and is told whether the job's rules are installed."""
OnPage = Callable[[str], None]
"""Takes the installed plan, drawn as one HTML page."""


def run(
    progress: Progress = silent, seeds: Sequence[int] = SEEDS, on_page: OnPage | None = None
) -> Balance:
    progress("starting Mininet, Open vSwitch and the controller")
    topology = load_topology(INPUTS / "balance-topology.yaml")
    with Lab.start(topology, SETTINGS) as lab, Hosts(lab) as hosts:
        trial = partial(_measure, lab, hosts)
        method = describe(lab)
        return _compare(
            Backend.MININET, method, lab.client, lab.layout, trial, seeds, progress, on_page
        )


def model(
    progress: Progress = silent, seeds: Sequence[int] = SEEDS, on_page: OnPage | None = None
) -> Balance:
    """The same without a lab: packets are walked through the rules of model switches."""
    from aidc_controller.embedded import EmbeddedController

    progress("starting the controller and its model fabric")
    layout = Layout(load_topology(INPUTS / "balance-topology.yaml"), SETTINGS)
    method = (
        "Modelled, not measured: the real controller programs model switches, and each flow is"
        f" walked through their rules. Times are for links {layout.scale:,.0f} times slower than"
        " declared, as in the lab, and follow from each phase's busiest link."
    )
    with EmbeddedController() as controller, Client(controller.address) as client:
        client.apply_topology(layout.topology)
        client.wait_installed()

        def trial(iteration: Iteration, planned: bool) -> Run:
            carried, followed = [], 0
            for phase in iteration.phases:
                paths = [controller.walk(t.src, t.dst, t.source_port).path for t in phase.transfers]
                carried.append(_carried(layout, phase, paths))
                followed += sum(f.path == path for f, path in zip(phase.flows, paths, strict=True))
            result = _from_loads(layout, iteration, carried)
            return replace(result, confirmed_flows=followed if planned else None)

        return _compare(Backend.MODEL, method, client, layout, trial, seeds, progress, on_page)


def _compare(
    backend: Backend,
    method: str,
    client: Client,
    layout: Layout,
    trial: Trial,
    seeds: Sequence[int],
    progress: Progress,
    on_page: OnPage | None,
) -> Balance:
    job = load_job(INPUTS / "balance-job.yaml")
    flows = client.plan([job]).flows
    unannounced = Iteration.of(flows, layout, SECONDS)
    draws = [(seed, 1) for seed in seeds]
    draws += [(seed, MANY_QUEUE_PAIRS) for seed in seeds[:SEEDS_WITH_MANY]]
    ecmp = []
    for done, (seed, count) in enumerate(draws):
        progress(f"ECMP, seed {seed}, {count_of(count, 'queue pair')}", done / (len(draws) + 1))
        ecmp.append(replace(trial(unannounced.seeded(seed, count), False), seed=seed))

    progress("the plan", len(draws) / (len(draws) + 1))
    client.submit_job(job)
    client.wait_installed()
    plan = client.get_plan(job.name)
    if on_page:
        on_page(plan_page(layout.topology, plan))
    announced = Iteration.of(plan.flows, layout, SECONDS)
    return Balance(
        backend=backend,
        method=method,
        model=job.model or job.name,
        gpus=sum(map(layout.topology.gpus, job.hosts)),
        flows=len(flows),
        rate_scale=layout.scale,
        byte_scale=announced.shrunk_by,
        ideal_seconds=announced.seconds,
        ecmp=tuple(ecmp[: len(seeds)]),
        ecmp_many_queue_pairs=tuple(ecmp[len(seeds) :]),
        planned=trial(announced.seeded(seeds[0]), True),
    )


def _measure(lab: Lab, hosts: Hosts, iteration: Iteration, planned: bool) -> Run:
    before = tables.sent_bytes(lab)
    outcomes = [hosts.send(phase.transfers) for phase in iteration.phases]
    if any(outcome.seconds is None for outcome in outcomes):
        raise LabError("some of the job's traffic never arrived")
    confirmed = _confirmed(lab, iteration, outcomes, before) if planned else None
    carried = [_survey(lab, hosts, phase) for phase in iteration.phases]
    return replace(
        _from_loads(lab.layout, iteration, carried),
        seconds=sum(outcome.seconds or 0 for outcome in outcomes),
        sent_packets=sum(outcome.sent_packets for outcome in outcomes),
        lost_packets=sum(outcome.lost_packets for outcome in outcomes),
        confirmed_flows=confirmed,
    )


def _survey(lab: Lab, hosts: Hosts, phase: Phase) -> dict[Port, float]:
    """The bytes that a phase asks of each port, from its counters while a sample of it passes.

    The run's own counts would also hold acknowledgements, and any repeats.
    """
    sample = [
        replace(
            t, bytes=-(-t.bytes // _SAMPLE), rate=t.rate and t.rate * _SURVEY_PACE, reliable=False
        )
        for t in phase.transfers
    ]
    whole, part = (
        sum(lab.layout.wire_bytes(t.bytes) for t in s) for s in (phase.transfers, sample)
    )
    before = lab.counters()
    hosts.send(sample)
    after = lab.counters()
    return {port: (after[port] - before[port]).sent_bytes * whole / part for port in after}


def _confirmed(
    lab: Lab, iteration: Iteration, outcomes: Sequence[Outcome], before: Counter[Port]
) -> int:
    """How many flows the switches' counters show on their planned path, and only there.

    Each port on the path must have sent what the plan puts on it. Wherever a switch has a rule for
    the flow's NIC pair, that rule must have matched all its packets, or none if it is off the path.
    """
    time.sleep(tables.COUNTER_LAG)
    sent, matched = tables.sent_bytes(lab) - before, tables.pair_packets(lab)
    planned: Counter[Port] = Counter()
    packets: Counter[tables.NicPair] = Counter()
    for phase, outcome in zip(iteration.phases, outcomes, strict=True):
        planned += _carried(lab.layout, phase, (flow.path for flow in phase.flows))
        for delivery in outcome.deliveries:
            packets[delivery.transfer.src, delivery.transfer.dst] += delivery.sent_packets
            packets[delivery.transfer.dst, delivery.transfer.src] += delivery.answers

    def followed(pair: tables.NicPair, ports: Sequence[Port]) -> bool:
        switches = set(map(node_of, ports))
        return all(
            abs(sent[port] - planned[port]) <= 0.02 * planned[port] for port in ports
        ) and all(
            count == (packets[pair] if switch in switches else 0)
            for switch, count in matched.get(pair, {}).items()
        )

    flows = (flow for phase in iteration.phases for flow in phase.flows)
    return sum(followed((flow.src, flow.dst), flow.path[1:]) for flow in flows)


def _carried(layout: Layout, phase: Phase, paths: Iterable[Sequence[Port]]) -> Counter[Port]:
    carried: Counter[Port] = Counter()
    for transfer, path in zip(phase.transfers, paths, strict=True):
        carried.update(dict.fromkeys(path, layout.wire_bytes(transfer.bytes)))
    return carried


def _from_loads(
    layout: Layout, iteration: Iteration, carried: Sequence[Mapping[Port, float]]
) -> Run:
    """What follows from the bytes on each port in each phase."""
    topology = layout.topology
    busy = [{p: 8 * c.get(p, 0) / layout.rate(p) for p in topology.link} for c in carried]
    links = []
    for port, link in topology.link.items():
        ends = sorted(
            (topology.node[node_of(p)].role for p in (link.a, link.b)), key=lambda r: r.tier
        )
        tier = "long" if topology.is_long(link) else "-".join(ends)
        load = max(b[port] / phase.seconds for b, phase in zip(busy, iteration.phases, strict=True))
        links.append(LinkLoad(port, topology.peer(port), tier, round(load, 2)))
    allowed = sum(max(seconds.values()) for seconds in busy)
    return Run(allowed, allowed, max(link.load for link in links), tuple(links))
