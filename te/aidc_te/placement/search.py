"""Weigh host orders by the job's real traffic, and keep the best."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from aidc.domains import Level, levels
from aidc.errors import InputError
from aidc.fields import listed
from aidc.hostlist import fold
from aidc.job import Job
from aidc.placement import UNPLACED, Constraints, Placed
from aidc.prediction import Conditions
from aidc.topology import Topology, node_of
from aidc_te.advice import cost
from aidc_te.advice.options import host_orders
from aidc_te.flows import Traffic
from aidc_te.placement import fresh, resize
from aidc_te.placement.crowding import Crowding
from aidc_te.placement.pool import Address, Pool
from aidc_te.prediction.iteration import times
from aidc_te.prediction.network import Network
from aidc_te.traffic import Workload
from aidc_te.traffic.gpus import check_hosts
from aidc_te.traffic.longhaul import LongHaul
from aidc_te.traffic.timing import Stopwatch

MAX_ORDERS = 200
MIN_ORDERS = 6
MAX_WEIGHED_RANKS = 200_000
"""Summed over the orders that are weighed. It bounds the search without a clock."""
AS_GOOD = 0.01
"""Within this share of the best figure, the next figure decides."""


def place(
    topology: Topology,
    job: Job,
    constraints: Constraints,
    running: Sequence[Traffic] = (),
    within: Collection[str] | None = None,
) -> Placed:
    """Choose the job's hosts. No host outside `within` counts as free.

    Raises InputError, with a path into the job, or else one that starts with ``constraints``.
    """
    _check(topology, job, constraints)
    count = constraints.count or len(job.hosts)
    old = job.hosts if constraints.keep or constraints.without else ()
    leaving = set(constraints.without)
    staying = [host for host in old if host not in leaving]
    check_hosts(topology, staying, "hosts")
    others = [traffic for traffic in running if traffic.job.name != job.name]
    offered = _unused(topology, others) if constraints.free is None else constraints.free
    if within is not None:
        allowed = set(listed(within))
        offered = [host for host in offered if host in allowed]
    free, gpus, notes = _usable(topology, offered, set(old), staying or job.hosts)
    if len(free) < (needed := count - len(staying)):
        cause = "; ".join([f"the job needs {needed:,} free hosts, and has {len(free):,}", *notes])
        raise InputError.at("constraints", "free", cause=cause)

    network, tree = Network.of(topology, Conditions()).balanced(), list(levels(topology))
    stopwatch = network.stopwatch
    crowding = Crowding(stopwatch, tree, others)
    pools = [Pool(free, _addresses(topology, tree))]
    if not crowding.is_empty:
        pools.append(replace(pools[0], load=crowding.around))
    if old:
        stages = job.parallelism.pp if job.parallelism and job.parallelism.order[-2:] == "pp" else 1
        rows = 1 if len(old) % stages or count % stages else stages
        orders = fresh.in_turn([resize.orders(pool, old, leaving, count, rows) for pool in pools])
    else:
        orders = _fresh_orders(stopwatch.long_haul, job, pools, count)

    budget = min(max(MAX_WEIGHED_RANKS // (count * max(gpus, 1)), MIN_ORDERS), MAX_ORDERS)
    tried = list(islice(_distinct(orders), budget + 1))
    if len(tried) > budget:
        notes.append(f"only the {budget} likeliest orders were weighed")
    best = _best(
        network, _weighed(stopwatch, crowding, (_on(job, hosts) for hosts in tried[:budget]))
    )
    before, after = set(old), set(best.job.hosts)
    return replace(
        best,
        sites=Counter(filter(None, (topology.node[host].site for host in best.job.hosts))),
        added=tuple(host for host in best.job.hosts if host not in before),
        removed=tuple(host for host in old if host not in after),
        notes=tuple(notes),
    )


def _check(topology: Topology, job: Job, constraints: Constraints) -> None:
    if not (job.training or job.collectives):
        raise InputError.at(cause="only training and collectives have hosts to choose and order")
    if job.rank_map:
        raise InputError.at("rank_map", cause="placement deals out whole hosts: leave this out")
    if job.hosts == UNPLACED and (constraints.keep or constraints.without or not constraints.count):
        raise InputError.at(cause="list the job's hosts or, for a new job, give a count")
    if strangers := sorted(set(constraints.without) - set(job.hosts)):
        raise InputError.at(
            "constraints", "without", cause=f"{strangers[0]} is not one of the job's hosts"
        )
    check_hosts(topology, constraints.free or (), "constraints", "free")


def _unused(topology: Topology, running: Sequence[Traffic]) -> list[str]:
    used: set[str] = set()
    for traffic in running:
        ends = np.union1d(traffic.src, traffic.dst).tolist()
        used.update(traffic.job.hosts, map(node_of, traffic.job.rank_map))
        used.update(node_of(topology.nics[nic]) for nic in ends)
    return [host.name for host in topology.hosts if host.name not in used]


def _usable(
    topology: Topology, offered: Sequence[str], own: Collection[str], like: Sequence[str]
) -> tuple[list[str], int, list[str]]:
    """The hosts that the job can take, their GPU count, and why it cannot take the others."""
    wanted = set(offered).difference(own)
    hosts = [h.name for h in topology.hosts if h.name in wanted and topology.ports[h.name]]
    known = [host for host in like if host in topology.node]
    counts = Counter(filter(None, map(topology.gpus, known or hosts)))
    gpus = max(counts, key=counts.__getitem__, default=1)
    faults = {
        "a NIC is down": [
            h for h in hosts if not all(topology.link[p].up for p in topology.ports[h])
        ],
        f"not {gpus} GPUs": [host for host in hosts if topology.gpus(host) != gpus],
    }
    unfit = {host for found in faults.values() for host in found}
    notes = [f"left out, {why}: {fold(found):.200}" for why, found in faults.items() if found]
    return [host for host in hosts if host not in unfit], gpus, notes


def _addresses(topology: Topology, tree: Sequence[Level]) -> Mapping[str, Address]:
    inside = [level.domain for level in reversed(tree) if level.role]
    return {
        host.name: (host.site or "", *(domain[host.name] for domain in inside))
        for host in topology.hosts
        if topology.ports[host.name]
    }


def _fresh_orders(
    long_haul: LongHaul, job: Job, pools: Sequence[Pool], count: int
) -> Iterator[tuple[str, ...]]:
    """Each choice of hosts as it is made, and also in advice's order: sites along their tour."""
    iteration = Workload(long_haul, _on(job, tuple(pools[0].hosts[:count]))).iteration
    sizes = [size for size in iteration.layout.dense.values() if size > 1] if iteration else []
    rows = sizes[-1] if sizes and count % sizes[-1] == 0 else 1
    for hosts in _distinct(fresh.in_turn([fresh.orders(pool, count, rows) for pool in pools])):
        yield from (other.hosts for other in host_orders(Workload(long_haul, _on(job, hosts))))


def _distinct(orders: Iterable[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    seen = set()
    for hosts in orders:
        if hosts not in seen:
            seen.add(hosts)
            yield hosts


def _on(job: Job, hosts: tuple[str, ...]) -> Job:
    """The job on these hosts, without what was true only of the old ones."""
    if hosts == job.hosts:
        return job
    if job.parallelism and len(hosts) != len(job.hosts) and job.hosts != UNPLACED:
        job = replace(job, parallelism=replace(job.parallelism, dp=None))
    there = set(hosts)
    kept = (each for each in job.connections if {node_of(each.src), node_of(each.dst)} <= there)
    return replace(job, hosts=hosts, observed=(), connections=tuple(kept))


def _weighed(stopwatch: Stopwatch, crowding: Crowding, jobs: Iterable[Job]) -> list[Placed]:
    """Those that can run: some sites may have no route between them. There is at least one."""
    found, refusals = [], []
    for job in jobs:
        try:
            workload = Workload(stopwatch.long_haul, job)
            harm = 0.0 if crowding.is_empty else crowding.harm(workload.expected())
            found.append(Placed(job, cost(stopwatch, job), harm=harm))
        except InputError as error:
            refusals.append(error)
    if not found:
        raise refusals[0]
    return found


def _best(network: Network, found: list[Placed]) -> Placed:
    """The least long-haul bytes, then harm, iteration and communication; then the earliest."""
    figures: list[Callable[[Placed], float]] = [
        lambda placed: placed.cost.long_haul_bytes,
        lambda placed: 1 + placed.harm,
        lambda placed: times(network, network.workload(placed.job)).total,
        lambda placed: placed.cost.seconds,
    ]
    for figure in figures:
        if len(found) > 1:
            values = np.array([figure(placed) for placed in found])
            found = list(compress(found, values <= (1 + AS_GOOD) * values.min()))
    return found[0]
