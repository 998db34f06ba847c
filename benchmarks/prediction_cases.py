"""Jobs whose communication is both predicted and sent, and the published cases."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from aidc import schema
from aidc.formats import compact, load_job, load_jobs, load_topology
from aidc.job import Flow, Job
from aidc.prediction import Conditions, Paths, Prediction
from aidc.topology import Topology
from aidc_lab import Hosts, Lab
from aidc_lab.experiments import balance, collectives
from aidc_lab.experiments.iteration import Iteration
from aidc_lab.experiments.result import INPUTS
from aidc_lab.layout import Layout
from aidc_sim.packet.settings import Paths as SimulatedPaths
from aidc_sim.packet.settings import Scheme, Settings
from aidc_sim.packet.simulation import simulate
from aidc_te.prediction import predict
from aidc_te.traffic import expand, transformer
from aidc_te.traffic.replay import collective_steps

EXAMPLES = Path(__file__).parent.parent / "examples"
AS_SIMULATED = Conditions(acknowledged=True)
"""The packet simulator ends a flow when its sender has the last acknowledgement."""
SLOW_LAB = replace(collectives.SETTINGS, nic_rate=2.5e6, queue_seconds=8)
"""At the usual rate, eight NICs that all send are limited by a busy CPU and not by their links."""
LLAMA3_TFLOPS = {8192: 430, 16384: 400}


def fabric(sites: list[dict[str, object]], **rest: object) -> Topology:
    return compact.expand(schema.read(compact.Fabric, {"sites": sites, **rest}))


def job(**fields: object) -> Job:
    return schema.read(Job, {"name": "job", **fields})


def small_cases() -> Iterator[tuple[str, Topology, Job]]:
    site = {"leaves": 2, "hosts_per_leaf": 3, "spines": 2, "gateways": 1}
    long_link = {"capacity": "400Gbps", "length": "100km"}
    two = fabric([{"name": n, **site} for n in "ab"], capacity="400Gbps", long_links=[long_link])
    pods = fabric([{"name": "a", **site, "pods": 2, "spines": 1}], capacity="400Gbps")
    for name, topology, pairs in (
        ("three flows share the long link", two, [(f"a-h{n}", f"b-h{n}") for n in range(3)]),
        ("three flows on two uplinks", two, [(f"a-h{n}", f"a-h{n + 3}") for n in range(3)]),
        ("incast from both sites", two, [(src, "b-h0") for src in ("a-h0", "a-h3", "b-h3")]),
        ("between oversubscribed pods", pods, [("a-h0", "a-h6"), ("a-h3", "a-h9")]),
    ):
        flows = [{"src": f"{a}:eth0", "dst": f"{b}:eth0", "bytes": "100MB"} for a, b in pairs]
        yield name, topology, job(flows=flows)
    for op, algorithm in (
        ("all-reduce", "ring"),
        ("all-reduce", "hierarchical"),
        ("all-reduce", "halving-doubling"),
        ("all-to-all", "ring"),
    ):
        collective = {"op": op, "bytes": "64MB", "algorithm": algorithm}
        name = op if op == "all-to-all" else f"{algorithm} {op}"
        yield name, two, job(hosts="a-h[2-3],b-h[2-3]", collectives=[collective])


def simulated_seconds(topology: Topology, bare: Job) -> float:
    """In the packet simulator. A collective's steps become phases, which take turns."""
    if bare.collectives:
        steps = enumerate(collective_steps(topology, bare))
        flows = (Flow(*sent, phase=f"step-{n}") for n, step in steps for sent in step.transfers)
        bare = Job(bare.name, flows=tuple(flows))
    result = simulate(topology, [expand(topology, bare)], Settings(scale=1))
    return max(flow.finish_seconds or math.inf for flow in result.flows)


class Routed(NamedTuple):
    """Flows under a routing, or beside a neighbour that sends for longer than they do."""

    topology: Topology
    job: Job
    paths: Paths
    beside: tuple[Job, ...] = ()

    def predicted(self) -> float:
        conditions = replace(AS_SIMULATED, paths=self.paths)
        return predict(self.topology, self.job, conditions, self.beside).iteration_seconds

    def simulated(self, seeds: int) -> float:
        """The simulator cannot spray, so there each flow is halved over its two paths."""
        settings, jobs = Settings(scale=1), [self.job, *self.beside]
        if self.paths is not Paths.PLANNED:
            settings = replace(settings, scheme=Scheme.FIRST_HOP)
        if self.paths is Paths.ECMP:
            settings = replace(settings, paths=SimulatedPaths.ECMP)
        if self.paths is Paths.SPRAY:
            jobs = [replace(each, queue_pairs=2, source_ports=(50000, 50001)) for each in jobs]
        traffic, ends = [expand(self.topology, each) for each in jobs], []
        for seed in range(seeds if self.paths is Paths.ECMP else 1):
            flows = simulate(self.topology, traffic, replace(settings, seed=seed)).flows
            ends.append(max(f.finish_seconds or math.inf for f in flows if f.job == self.job.name))
        return statistics.fmean(ends)


def routed_cases() -> dict[str, Routed]:
    site = {"leaves": 2, "hosts_per_leaf": 4, "spines": 2, "gateways": 1}
    wide = {"leaf_uplinks": {"capacity": "1.6Tbps"}, "spine_uplinks": {"capacity": "3.2Tbps"}}
    long_links = [{"links": 2, "capacity": "400Gbps", "length": "10km"}]
    two = fabric(
        [{"name": n, **site, **wide} for n in "ab"], capacity="400Gbps", long_links=long_links
    )
    one = fabric([{"name": "a", **site}], capacity="400Gbps")

    def flows(hosts: range, to: str, shift: int = 0, size: str = "40MB", **more: object) -> Job:
        ends = [(f"a-h{n}:eth0", f"{to}-h{n + shift}:eth0") for n in hosts]
        return job(flows=[{"src": a, "dst": b, "bytes": size} for a, b in ends], **more)

    across, inside = flows(range(4), "b"), flows(range(4), "a", 4)
    other = flows(range(4, 8), "b", size="120MB", name="other")
    light = flows(range(4, 6), "b", size="240MB", name="other")
    return {
        "ECMP, 4 flows on 2 long links": Routed(two, across, Paths.ECMP),
        "ECMP, 8 flows on 2 long links": Routed(two, flows(range(8), "b"), Paths.ECMP),
        "ECMP, 4 queue pairs": Routed(two, replace(across, queue_pairs=4), Paths.ECMP),
        "ECMP, 4 flows on 2 uplinks": Routed(one, inside, Paths.ECMP),
        "sprayed, 3 flows on 2 long links": Routed(two, flows(range(3), "b"), Paths.SPRAY),
        "sprayed, 3 flows on 2 uplinks": Routed(one, flows(range(3), "a", 4), Paths.SPRAY),
        "planned, beside an equal job": Routed(two, across, Paths.PLANNED, (other,)),
        "planned, beside a smaller job": Routed(two, across, Paths.PLANNED, (light,)),
        "planned, beside a weightier job": Routed(
            two,
            across,
            Paths.PLANNED,
            (replace(flows(range(4, 8), "b", size="200MB", name="other"), weight=3),),
        ),
        "ECMP, beside an equal job": Routed(two, across, Paths.ECMP, (other,)),
        "sprayed, beside an equal job": Routed(two, across, Paths.SPRAY, (other,)),
    }


def llama3(virtual_stages: int = 8) -> Prediction:
    """The 16,384-GPU run, calibrated on the 8,192-GPU one. Pods are joined at 1:7."""
    site = {"name": "a", "pods": 6, "leaves": 192, "hosts_per_leaf": 2, "spines": 2, "cores": 2}
    wide = {"leaf_uplinks": {"capacity": "3.2Tbps"}, "spine_uplinks": {"capacity": "43.9Tbps"}}
    topology = fabric([{**site, **wide, "nics_per_rail": 8}], capacity="400Gbps")
    whole = load_job(EXAMPLES / "large" / "llama3-405b.yaml")
    assert whole.training
    assert whole.model_shape
    training = replace(whole.training, virtual_stages=virtual_stages)
    hosts = tuple(host.name for host in topology.hosts)
    tokens = training.global_batch * training.sequence
    flops = tokens * transformer.token_flops(whole.model_shape, training.sequence)
    measured = Conditions(measured_step=flops / (8192 * LLAMA3_TFLOPS[8192] * 1e12))
    half = predict(topology, replace(whole, hosts=hosts[:1024], training=training), measured)
    assert half.gpu_tflops
    training = replace(training, gpu_tflops=half.gpu_tflops)
    return predict(topology, replace(whole, hosts=hosts[:2048], training=training))


def field_trial() -> Iterator[tuple[str, Prediction]]:
    """1,024 GPUs, 500 km, 3.2 Tbit/s at 32:1. The rest is not reported, and is GPT-3's own."""
    site = {"leaves": 8, "rails": 8, "hosts_per_leaf": 64, "gateways": 1}
    sites = [{"name": n, **site, "leaf_uplinks": {"capacity": "12.8Tbps"}} for n in "ab"]
    long_link = {"links": 4, "capacity": "800Gbps", "length": "500km"}
    topology = fabric(sites, capacity="200Gbps", long_links=[long_link])
    for name, order, more in (
        ("the pipeline crosses", "megatron", {}),
        ("gradients cross, hierarchical", "llama3", {"algorithm": "hierarchical"}),
        ("the same in bf16", "llama3", {"algorithm": "hierarchical", "gradient_precision": "bf16"}),
        ("gradients cross, ring", "llama3", {}),
    ):
        for tflops in (150, 400):
            gpt = job(
                hosts="a-h[0-63],b-h[0-63]",
                model="gpt3-175b",
                parallelism={"tp": 8, "pp": 8, "order": order},
                training={"global_batch": 1536, "sequence": 2048, "gpu_tflops": tflops, **more},
            )
            yield f"{name}, {tflops} TFLOP/s", predict(topology, gpt)


def large() -> tuple[Topology, Job]:
    folder = EXAMPLES / "large"
    return load_topology(folder / "fabric.yaml"), load_job(folder / "llama3-405b.yaml")


def in_the_lab() -> Iterator[tuple[str, float, float]]:
    """The predicted and the measured seconds of the lab's two experiments."""
    yield training_in_the_lab()
    topology = load_topology(INPUTS / "collectives-topology.yaml")
    built = collectives.as_built(Layout(topology, SLOW_LAB))
    jobs = load_jobs(INPUTS / "collectives-jobs.yaml")
    for source, timing in zip(jobs, collectives.run(settings=SLOW_LAB).schedules, strict=True):
        yield timing.name, predict(built, source.job).iteration_seconds, timing.measured_seconds


def training_in_the_lab(runs: int = 3) -> tuple[str, float, float]:
    """The demo's iteration on its planned paths: the median of the runs."""
    topology = load_topology(INPUTS / "balance-topology.yaml")
    training = load_job(INPUTS / "balance-job.yaml")
    with Lab.start(topology, balance.SETTINGS) as lab, Hosts(lab) as hosts:
        lab.client.submit_job(training)
        lab.client.wait_installed()
        phases = Iteration.of(lab.client.get_plan().flows, lab.layout, balance.SECONDS).phases
        taken = [
            sum(hosts.send(p.transfers).seconds or math.inf for p in phases) for _ in range(runs)
        ]
        built = collectives.as_built(lab.layout)
    flows = (
        Flow(sent.src, sent.dst, sent.bytes, phase=phase.flows[0].phase)
        for phase in phases
        for sent in phase.transfers
    )
    predicted = predict(built, Job("shrunk", flows=tuple(flows))).iteration_seconds
    return "the demo's training iteration", predicted, statistics.median(taken)
