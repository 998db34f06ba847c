"""A job's traffic for people to read: groups, bytes, what crosses sites, and each assumption."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from aidc.fields import Port
from aidc.job import Algorithm, Dispatcher, Job, Library, Op, Parallelism, Sharding
from aidc.topology import Topology, node_of
from aidc.units import SIZE
from aidc_te.collectives.gloo import ACK_SHARE
from aidc_te.flows import Ints, Traffic
from aidc_te.traffic import direct, sync, transformer
from aidc_te.traffic.exchange import Exchange
from aidc_te.traffic.observed import Comparison, compare, with_observed
from aidc_te.traffic.training import Iteration
from aidc_te.traffic.workload import Workload

_SHARDING = {
    Sharding.DDP: "Gradients are all-reduced once an iteration.",
    Sharding.ZERO1: "Gradients are reduce-scattered and parameters gathered once an iteration.",
    Sharding.ZERO2: "Gradients are reduce-scattered every micro-batch, parameters gathered once.",
    Sharding.ZERO3: "Every micro-batch gathers parameters twice and reduce-scatters gradients.",
}


@dataclass(frozen=True)
class PhaseSummary:
    name: str
    flows: int
    bytes: int
    long_haul_bytes: int


@dataclass(frozen=True)
class CollectiveSummary:
    axis: str
    what: str
    op: Op
    algorithm: Algorithm
    ranks: int
    buffer_bytes: int
    """Of the group with the largest, like `calls`."""
    calls: float
    """In an iteration. An exchange between sites may have less than one."""
    bytes: int
    """Between hosts, over all groups and calls."""
    long_haul_bytes: int


@dataclass(frozen=True)
class SiteTraffic:
    src: str
    dst: str
    bytes: int


@dataclass(frozen=True)
class Explanation:
    """Bytes are per iteration, and modelled."""

    name: str
    parameters: int
    """0 for a job without a model."""
    degrees: dict[str, int]
    groups: dict[str, list[list[int]]]
    period_seconds: float | None
    phases: list[PhaseSummary]
    collectives: list[CollectiveSummary]
    between_sites: list[SiteTraffic]
    assumptions: list[str]
    observed: Comparison | None


def explain(
    topology: Topology, job: Job, seen: Collection[tuple[Port, Port]] | None = None
) -> Explanation:
    """`seen` are the NIC pairs that the running job has used. By default, those of its logs."""
    workload = Workload.of(topology, job)
    expected, iteration = workload.expected(), workload.iteration
    traffic = with_observed(topology, expected)
    site = np.array([workload.long_haul.site_of(node_of(nic)) for nic in topology.nics], dtype=int)
    degrees = iteration.layout.degrees if iteration else {}
    return Explanation(
        name=job.name,
        parameters=transformer.parameters(job.model_shape) if job.model_shape else 0,
        degrees=degrees,
        groups={axis: iteration.layout.groups(axis).tolist() for axis in degrees if iteration},
        period_seconds=workload.period,
        phases=_phases(traffic, site),
        collectives=_collectives(workload, site),
        between_sites=_between_sites(topology, traffic, site),
        assumptions=list(_assumptions(workload)),
        observed=compare(topology, expected, seen) if job.observed or seen is not None else None,
    )


def _sums(labels: Ints, size: Ints, count: int = 0) -> list[int]:
    return [round(total) for total in np.bincount(labels, size, count).tolist()]


def _phases(traffic: Traffic, site: Ints) -> list[PhaseSummary]:
    crossing = traffic.bytes * (site[traffic.src] != site[traffic.dst])
    columns = (np.ones_like(traffic.bytes), traffic.bytes, crossing)
    sums = (_sums(traffic.phase, column, len(traffic.phases)) for column in columns)
    return [PhaseSummary(*row) for row in zip(traffic.phases, *sums, strict=True)]


def _collectives(workload: Workload, site: Ints) -> list[CollectiveSummary]:
    sent: Counter[Exchange] = Counter()
    crossing: Counter[Exchange] = Counter()
    for exchange, rows in workload.exchange_rows():
        sent[exchange] += round(rows.bytes.sum())
        crossing[exchange] += round(rows.bytes[site[rows.src] != site[rows.dst]].sum())
    return [
        CollectiveSummary(
            axis=each.axis,
            what=each.what,
            op=each.op,
            algorithm=each.algorithm,
            ranks=each.groups.shape[1],
            buffer_bytes=round(each.bytes.max()),
            calls=round(calls) if (calls := float(each.calls.max())) >= 1 else calls,
            bytes=sent[each],
            long_haul_bytes=crossing[each],
        )
        for each in workload.exchanges
    ]


def _between_sites(topology: Topology, traffic: Traffic, site: Ints) -> list[SiteTraffic]:
    sites = topology.sites
    ways = site[traffic.src] * len(sites) + site[traffic.dst]
    return [
        SiteTraffic(sites[way // len(sites)], sites[way % len(sites)], size)
        for way, size in enumerate(_sums(ways, traffic.bytes))
        if size and way % (len(sites) + 1)
    ]


def _assumptions(workload: Workload) -> Iterator[str]:
    job, shape = workload.job, workload.job.model_shape
    if shape and not shape.vocabulary:
        yield "The vocabulary is unknown, so embeddings are left out: give shape.vocabulary."
    if shape and (shape.linear or shape.mlp_only_layers or shape.window):
        yield f"The model's layers: {transformer.described(shape)}."
    if workload.iteration:
        yield from _training_assumptions(job, workload.iteration)
    if workload.exchanges:
        yield "A host's GPUs share its NICs in order. Traffic inside a host is no flow."
        yield from _library_assumptions(job)
    if job.storage:
        yield "Every compute NIC moves an equal share, and so does every storage NIC."
        if shape and not job.storage.checkpoint:
            yield f"A checkpoint holds {direct.CHECKPOINT_BYTES_PER_PARAMETER} bytes per parameter."
    if job.inference and shape:
        size = SIZE.format(direct.cache_bytes(job.inference, shape))
        yield f"A request's cache is {size} in {job.inference.precision}, and is sent once."
        yield "Requests spread evenly over all pairs of prefill and decode hosts, rail to rail."
    if job.observed:
        yield "Logs hold no sizes: the bytes between two hosts are shared out by channel."


def _library_assumptions(job: Job) -> Iterator[str]:
    if job.library is Library.GLOO:
        yield "gloo has one ring, in rank order, and its all-reduce sends to the rank before."
        yield f"TCP's acknowledgements are flows too, of {ACK_SHARE:.1%} of the data."
        return
    yield "NCCL's rings and trees have one channel per rail, and stay on it."
    leaves_by = "the NIC on the receiver's rail (PXN)" if job.pxn else "the GPU's own NIC"
    yield f"Direct sends leave by {leaves_by}."


def _training_assumptions(job: Job, iteration: Iteration) -> Iterator[str]:
    training, sizes = iteration.training, iteration.layout.degrees
    placed = "follow the rank map" if job.rank_map else "fill one host after another"
    yield f"Ranks {placed}, in order {(job.parallelism or Parallelism()).order}, fastest first."
    gathered = training.parameter_precision or training.precision
    yield (
        f"Activations travel in {training.precision}, parameters in {gathered} "
        f"and gradients in {training.gradient_precision}."
    )
    yield f"{training.sharding}: {_SHARDING[iteration.acts_as]}"
    if training.replicas > 1:
        yield f"Gradient shards are all-reduced once over {training.replicas} replicas."
    if training.syncs_sites_apart:
        yield sync.described(training, iteration.exchanges())
    if sizes["tp"] > 1:
        yield f"Sequence parallelism is {'on' if training.sequence_parallel else 'off'}."
    if sizes["pp"] > 1:
        layers = ", ".join(f"{count:.0f}" for count in iteration.by_stage())
        yield f"{iteration.micro_batches} micro-batches pass through stages of {layers} layers."
    if sizes["cp"] > 1:
        yield "Context parallelism is ring attention."
    if sizes["ep"] > 1 and training.dispatcher is Dispatcher.ALLGATHER:
        yield "The dispatcher is allgather, Megatron's default: each expert rank gets all tokens."
    elif sizes["ep"] > 1:
        yield "Tokens spread evenly over the experts. None is dropped, and each copy is sent."
    if 0 < (recomputed := iteration.recomputed.sum()) < iteration.shape.layers:
        yield f"{recomputed:.0f} of the {iteration.shape.layers} layers are recomputed."
    else:
        yield f"Layers are {'' if training.recompute else 'not '}recomputed."
    yield "All axes run together." if iteration.overlaps else "The axes take turns."
    if not job.period:
        yield f"The period follows from {training.gpu_tflops:g} TFLOP/s achieved per GPU."
