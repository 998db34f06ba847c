"""The other ways to run the same job. Each function yields the job as it is first."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, pairwise, permutations

import numpy as np

from aidc.errors import InputError
from aidc.job import NAMED_ORDERS, OPS_OF, Algorithm, Collective, Job, Parallelism, Sharding
from aidc.topology import node_of
from aidc_te.traffic import Workload
from aidc_te.traffic.longhaul import LongHaul
from aidc_te.traffic.training import Iteration

MAX_TOURED_SITES = 8
"""Up to here every order of the sites is tried; beyond, they keep the job's order."""
MOST_LEFT_OUT = 0.25
MAX_REPLICAS = 16
"""Hosts are left out to make up to this many equal parts, or as many as there are stages."""

# NCCL has no halving-doubling, and nothing here could make it real.
_ALGORITHMS = (Algorithm.RING, Algorithm.HIERARCHICAL, Algorithm.TREE)


def host_orders(workload: Workload) -> Iterator[Job]:
    """Hosts site by site, and then also leaf by leaf with the sites along their shortest tour."""
    job, long_haul, hosts = workload.job, workload.long_haul, workload.gpus.hosts
    topology = long_haul.topology
    site = {host: long_haul.site_of(host) for host in hosts}
    sites = list(dict.fromkeys(site.values()))
    tour = _tour(long_haul, sites)
    # The topology lists neighbouring leaves together, so its order also keeps pods together.
    place = {node.name: index for index, node in enumerate(topology.switches)}
    leaf = {host: place[node_of(topology.peer(topology.ports[host][0]))] for host in hosts}
    by_site = tuple(sorted(hosts, key=lambda host: sites.index(site[host])))
    by_leaf = tuple(sorted(hosts, key=lambda host: (tour.index(site[host]), leaf[host])))
    yield job
    for order in dict.fromkeys([by_site, by_leaf]):
        position = {host: index for index, host in enumerate(order)}
        rank_map = tuple(sorted(job.rank_map, key=lambda entry: position[node_of(entry)]))
        if (order, rank_map) != (hosts, job.rank_map):
            yield replace(job, hosts=order, rank_map=rank_map)


def _tour(long_haul: LongHaul, sites: Sequence[int]) -> Sequence[int]:
    """The order with the fewest hops and least delay: as a ring first, then as a pipeline."""
    if not 3 <= len(sites) <= MAX_TOURED_SITES:
        return sites
    hops = long_haul.hops
    distance = {
        pair: (len(route), round(1e9 * sum(hops[hop][1] for hop in route)))
        for pair, route in long_haul.routes.items()
    }

    def length(order: Sequence[int]) -> list[int]:
        legs = [distance.get(pair, (len(sites), 0)) for pair in pairwise([*order, order[0]])]
        return [sum(column) for way in (legs, legs[:-1]) for column in zip(*way, strict=True)]

    return min(permutations(sites), key=length)


def axis_orders(job: Job) -> Iterator[Job]:
    """The two orders that Megatron-LM offers: the pipeline crosses sites, or data parallelism."""
    yield job
    parallelism = job.parallelism or Parallelism()
    if parallelism.pp > 1:
        for order in (NAMED_ORDERS["megatron"], NAMED_ORDERS["llama3"]):
            if order != parallelism.order:
                yield replace(job, parallelism=replace(parallelism, order=order))


def bases(workload: Workload) -> Iterator[Workload]:
    """A training job's hosts and stages: the choices that set how long it computes."""
    orders = [Workload(workload.long_haul, job) for job in host_orders(workload)]
    for base in (*orders, *fewer_hosts(orders[-1])):
        yield from stage_sizes(base)


def fewer_hosts(workload: Workload) -> Iterator[Workload]:
    """Without the hosts that keep equal stages or replicas from ending at site borders.

    The hosts must be in the order of their sites. The job as it is does not come first.
    """
    job = workload.job
    by_site = [tuple(hosts) for _, hosts in groupby(job.hosts, workload.long_haul.site_of)]
    if job.rank_map or len(by_site) < 2:
        return
    parallelism, seen = replace(job.parallelism or Parallelism(), dp=None), set()
    fewest = math.ceil(len(job.hosts) * (1 - MOST_LEFT_OUT))
    for count in reversed(range(fewest, len(job.hosts))):
        for parts in dict.fromkeys([parallelism.pp, *range(1, MAX_REPLICAS + 1)]):
            size = count // parts if count % parts == 0 else len(job.hosts)
            whole = [host for hosts in by_site for host in hosts[: len(hosts) // size * size]]
            if len(hosts := tuple(whole[:count])) == count and hosts not in seen:
                seen.add(hosts)
                other = Workload(
                    workload.long_haul,
                    replace(job, hosts=hosts, parallelism=parallelism, observed=(), connections=()),
                )
                with suppress(InputError):  # The degrees and the batch must divide what is left.
                    if other.iteration:
                        yield other


def stage_sizes(workload: Workload) -> Iterator[Workload]:
    """In each order, and where stages then differ in speed, also with layers in proportion."""
    for job in axis_orders(workload.job):
        with suppress(InputError):  # Not every model can be laid out in every order.
            ordered = workload.with_job(job)
            assert ordered.iteration
            yield ordered
            training = ordered.iteration.training
            speeds = ordered.iteration.stage_tflops(training.gpu_tflops)
            if speeds.min() < speeds.max():
                ends = np.cumsum(speeds) / speeds.sum() * ordered.iteration.shape.layers
                layers = np.diff(ends.round().astype(int), prepend=0).tolist()
                changed = replace(training, stage_layers=tuple(layers))
                yield workload.with_job(replace(job, training=changed))


def reductions(workload: Workload) -> Iterator[Workload]:
    """Another algorithm for plain gradients; for sharded state, copies that stay in one site."""
    job, iteration = workload.job, workload.iteration
    assert iteration
    training = iteration.training
    others = [
        replace(training, algorithm=each)
        for each in _ALGORITHMS
        if training.sharding is Sharding.DDP
    ]
    if training.sharding is not Sharding.DDP:
        # Fewer replicas may end at some of the borders, and experts may allow no more.
        most = math.gcd(replicas_within_sites(iteration), iteration.layout.degrees["edp"])
        sharding = Sharding.HSDP if training.sharding is Sharding.FSDP else training.sharding
        counts = (count for count in range(2, most + 1) if most % count == 0)
        others += (replace(training, sharding=sharding, replicas=count) for count in counts)
    yield workload
    yield from (workload.with_job(replace(job, training=t)) for t in others if t != training)


def data_parallel_sites(iteration: Iteration) -> set[int]:
    """How many sites the data-parallel groups span."""
    sites = iteration.gpus.site[iteration.layout.groups("dp", "cp")]
    return {len(set(row)) for row in sites.tolist()}


def replicas_within_sites(iteration: Iteration) -> int:
    """The fewest equal replicas that end at every site border."""
    groups = iteration.layout.groups("dp", "cp")
    ranks, sites = groups.shape[1], iteration.gpus.site[groups]
    borders = np.flatnonzero((sites[:, 1:] != sites[:, :-1]).any(axis=0)) + 1
    return int(ranks // math.gcd(ranks, *borders.tolist()))


def algorithms(collective: Collective) -> Iterator[Collective]:
    yield collective
    for algorithm in _ALGORITHMS:
        if algorithm is not collective.algorithm and collective.op in OPS_OF[algorithm]:
            yield replace(collective, algorithm=algorithm)
