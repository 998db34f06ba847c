"""Inference: the network's share of the time to the first token, and of each token after it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from aidc.errors import InputError
from aidc.job import Collective, Inference, Job, Op
from aidc.prediction import Conditions, Placement, Serving
from aidc.topology import Topology
from aidc.units import DURATION
from aidc_te.prediction.network import Network
from aidc_te.traffic import Workload, transformer
from aidc_te.traffic.direct import cache_bytes
from aidc_te.traffic.gpus import spread
from aidc_te.traffic.rows import Rows

MAX_SITES = 8
"""Other placements are tried in this many sites, the job's own first."""


def serving(network: Network, job: Job, conditions: Conditions) -> Serving:
    assert job.inference
    placements = [_placement("as given", network, job, conditions)]
    for name, inference in _elsewhere(network.stopwatch.long_haul.topology, job.inference):
        with suppress(InputError):  # Not every two sites are joined.
            moved = replace(job, inference=inference)
            placements.append(_placement(name, network, moved, conditions))
    return Serving(tuple(placements), _remedy(placements, conditions))


def serving_assumptions(job: Job, conditions: Conditions) -> Iterator[str]:
    yield (
        f"One host reads a prompt, at {conditions.prefill_tflops:g} TFLOP/s per GPU, and its whole"
        " cache then crosses to one decode host. No request waits for a GPU."
    )
    yield (
        f"A decode host answers {conditions.decode_batch:,} requests at once, and a token takes as"
        " long as reading their caches and its weights. Whether those fit is not checked."
    )
    if job.model_shape and job.model_shape.experts:
        yield "Experts are spread over all decode GPUs, with two all-to-alls in each layer."
    if job.period:
        yield "Requests arrive at random, and queue for the busiest link (M/D/1)."
    else:
        yield "The job gives no period, so each request has the fabric to itself."


def _placement(name: str, network: Network, job: Job, conditions: Conditions) -> Placement:
    workload = Workload(network.stopwatch.long_haul, job)
    transfer, load = _cache_transfer(network, workload)
    first = _prefill(workload, conditions) + transfer
    exchange = _expert_exchange(network, job, conditions)
    token = _decode(workload, conditions) + exchange
    misses = [
        f"{what} takes {DURATION.format(seconds)}, over the limit of {DURATION.format(limit)}"
        for what, seconds, limit in (
            ("the first token", first, conditions.first_token_limit),
            ("a token", token, conditions.token_limit),
        )
        if limit and seconds > limit
    ]
    if load >= 1:
        misses.append(f"caches need {load:.3g} times what the busiest link carries")
    return Placement(name, first, transfer / first, token, exchange / token, load, tuple(misses))


def _cache_transfer(network: Network, workload: Workload) -> tuple[float, float]:
    """The seconds that a request's cache takes between the slowest two hosts, and the load."""
    job, flows, stopwatch = workload.job, workload.expected(), network.stopwatch
    assert job.inference
    if not len(flows):
        return 0.0, 0.0
    topology, requests = workload.long_haul.topology, job.inference.requests
    host, _ = spread(np.array([len(topology.ports[each.name]) for each in topology.hosts]))
    pair = np.unique(host[flows.src] << 32 | host[flows.dst], return_inverse=True)[1]
    size = flows.bytes * (len(job.inference.prefill) * len(job.inference.decode) / requests)
    busy, delay = stopwatch.transfers(pair, flows.src, flows.dst, size.astype(np.float64))
    alone = float((busy + delay).max())
    if not job.period:
        return alone, 0.0
    together = network.at_once(workload, Rows("", flows.src, flows.dst, flows.bytes))
    load = max(together - float(delay.max()), 0.0) / job.period
    # An overloaded link has no steady queue; its miss says so.
    queueing = float(busy.max()) * load / (2 * (1 - load)) if load < 1 else 0.0
    return alone + queueing, load


def _prefill(workload: Workload, conditions: Conditions) -> float:
    inference, shape = workload.job.inference, workload.job.model_shape
    assert inference
    assert shape
    flops = inference.prompt * transformer.token_flops(shape, inference.prompt) / 3
    gpus = _fewest_gpus(workload, inference.prefill, "prefill")
    return flops / (gpus * conditions.prefill_tflops * 1e12)


def _decode(workload: Workload, conditions: Conditions) -> float:
    inference, shape = workload.job.inference, workload.job.model_shape
    assert inference
    assert shape
    experts = float(transformer.layer_parameters(shape)[1].sum())
    weights = transformer.parameters(shape) - experts + experts / len(inference.decode)
    read = weights * inference.precision.bytes
    read += conditions.decode_batch * cache_bytes(inference, shape)
    gpus = _fewest_gpus(workload, inference.decode, "decode")
    return 8 * read / (gpus * conditions.memory_bandwidth)


def _fewest_gpus(workload: Workload, hosts: tuple[str, ...], key: str) -> int:
    count, host = min((workload.long_haul.topology.gpus(host), host) for host in hosts)
    if not count:
        raise InputError.at("inference", key, cause=f"{host} has no GPUs")
    return count


def _expert_exchange(network: Network, job: Job, conditions: Conditions) -> float:
    """The seconds that one token spends going to its experts and coming back."""
    inference, shape, long_haul = job.inference, job.model_shape, network.stopwatch.long_haul
    assert inference
    assert shape
    if not shape.experts:
        return 0.0
    gpus = _fewest_gpus(Workload(long_haul, job), inference.decode, "decode")
    numbers = (
        conditions.decode_batch / gpus * shape.experts.active * transformer.routed_width(shape)
    )
    dispatch = Collective(Op.ALL_TO_ALL, max(round(numbers * inference.precision.bytes), 1))
    workload = Workload(long_haul, Job(job.name, inference.decode, collectives=(dispatch,)))
    layers = float(transformer.expert_layers(shape).sum())
    return 2 * layers * network.balanced().call(workload, workload.exchanges[0])


def _elsewhere(topology: Topology, given: Inference) -> Iterator[tuple[str, Inference]]:
    """As many prefill hosts in one site and decode hosts in one site, the job's own if it can."""
    own = {*given.prefill, *given.decode}
    hosts: dict[str, list[str]] = {}
    for host in sorted(topology.hosts, key=lambda host: host.name not in own):
        if host.site and topology.gpus(host.name) and topology.ports[host.name]:
            hosts.setdefault(host.site, []).append(host.name)
    for near, far in product(list(hosts)[:MAX_SITES], repeat=2):
        prefill = tuple(hosts[near][: len(given.prefill)])
        decode = tuple(hosts[far][len(prefill) * (near == far) :][: len(given.decode)])
        moved = replace(given, prefill=prefill, decode=decode)
        if (len(prefill), len(decode)) == (len(given.prefill), len(given.decode)):
            yield f"prefill in {near}, decode in {far}", moved


def _remedy(placements: list[Placement], conditions: Conditions) -> str | None:
    def excess(placement: Placement) -> float:
        first = placement.first_token_seconds / (conditions.first_token_limit or np.inf)
        token = placement.token_seconds / (conditions.token_limit or np.inf)
        return max(first, token, placement.load)

    if not placements[0].misses:
        return None
    best = min(placements, key=excess)
    if not best.misses:
        return f"it meets the limits with {best.name}"
    return f"so do all placements. The nearest is {best.name}, where {' and '.join(best.misses)}"
