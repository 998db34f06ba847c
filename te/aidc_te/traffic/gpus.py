"""Where a job's ranks are, and which NICs they use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from aidc.errors import InputError, Problem, refuse_if_any, suggestion
from aidc.job import MAX_RANKS, Job
from aidc.topology import Role, Topology
from aidc_te.flows import Floats, Ints

MAX_PROBLEMS = 10
"""A suggestion takes milliseconds in a large fabric, and a job may be wrong throughout."""


@dataclass(frozen=True, eq=False)
class Gpus:
    """One row per rank. A host's GPUs share its NICs evenly and in order."""

    hosts: tuple[str, ...]
    host: Ints
    """Index into `hosts`."""
    site: Ints
    """Index into the topology's `sites`; 0 if it names none."""
    rail: Ints
    """The first NIC of the GPU, counted within its host."""
    nic: Ints
    """The same NIC, as an index into the topology's `nics`."""
    width: Ints
    """How many NICs the GPU spreads its traffic over."""
    tflops: Floats
    """The `gpu_tflops` of its host, or infinity where the host states none."""

    def __len__(self) -> int:
        return len(self.host)

    def between(self, src: Ints, dst: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """The NIC pairs of GPU pairs: each one's row, its two NICs, and its row's pair count."""
        lanes = np.maximum(self.width[src], self.width[dst])
        row, lane = spread(lanes)
        src, dst = src[row], dst[row]
        return (
            row,
            self.nic[src] + lane % self.width[src],
            self.nic[dst] + lane % self.width[dst],
            lanes[row],
        )


def spread(counts: Ints) -> tuple[Ints, Ints]:
    """For counts 2, 3: whose each item is (0 0 1 1 1), and its place there (0 1 0 1 2)."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def locate(topology: Topology, job: Job) -> Gpus:
    """The job's ranks: by its rank map, or else every GPU of its hosts in order."""
    check_hosts(topology, job.hosts, "hosts")
    hosts, host, local = _by_map(topology, job) if job.rank_map else _in_order(topology, job)
    site_index = {site: index for index, site in enumerate(topology.sites)}
    site = np.array([site_index.get(topology.node[name].site or "", 0) for name in hosts])[host]
    gpus = np.array([topology.gpus(name) for name in hosts])[host]
    first_nic, nics = (column[host] for column in nic_ranges(topology, hosts))
    rail = local * nics // gpus
    width = np.maximum((local + 1) * nics // gpus - rail, 1)
    tflops = np.array([topology.node[name].gpu_tflops or np.inf for name in hosts])[host]
    return Gpus(hosts, host, site, rail, first_nic + rail, width, tflops)


def nic_ranges(topology: Topology, hosts: Sequence[str]) -> tuple[Ints, Ints]:
    """Each host's first NIC, as an index into the topology's `nics`, and how many it has."""
    ports = [topology.ports[name] for name in hosts]
    first = [topology.nic_index[nics[0]] for nics in ports]
    return np.array(first, dtype=np.int64), np.array([*map(len, ports)], dtype=np.int64)


def check_hosts(topology: Topology, hosts: Sequence[str], *path: str | int) -> None:
    causes = filter(None, (host_fault(topology, name) for name in hosts))
    refuse_if_any(Problem(cause, path) for cause in islice(causes, MAX_PROBLEMS))


def host_fault(topology: Topology, name: str) -> str | None:
    """Why a job cannot use the node of this name, if it cannot."""
    if (node := topology.node.get(name)) is None:
        return f"unknown host {name!r}{suggestion(name, (host.name for host in topology.hosts))}"
    if node.role is not Role.HOST:
        return f"{name} is a {node.role}, not a host"
    return None if topology.ports[name] else f"{name} has no NIC"


def _in_order(topology: Topology, job: Job) -> tuple[tuple[str, ...], Ints, Ints]:
    counts = np.array([topology.gpus(name) for name in job.hosts], dtype=np.int64)
    if not counts.all():
        raise InputError.at("hosts", cause=f"{job.hosts[np.argmin(counts)]} has no GPUs")
    if counts.sum() > MAX_RANKS:
        cause = f"{counts.sum():,} GPUs are more than the {MAX_RANKS:,} that a job may have"
        raise InputError.at("hosts", cause=cause)
    return (job.hosts, *spread(counts))


def _by_map(topology: Topology, job: Job) -> tuple[tuple[str, ...], Ints, Ints]:
    if len(job.rank_map) > MAX_RANKS:
        raise InputError.at("rank_map", cause=f"a job may have at most {MAX_RANKS:,} ranks")
    refuse_if_any(islice(_map_problems(topology, job), MAX_PROBLEMS))
    places = [entry.partition(":") for entry in job.rank_map]
    hosts: dict[str, int] = {}
    host = np.array([hosts.setdefault(name, len(hosts)) for name, _, _ in places])
    return tuple(hosts), host, np.array([int(gpu) for _, _, gpu in places])


def _map_problems(topology: Topology, job: Job) -> Iterator[Problem]:
    allowed = set(job.hosts)
    ranks: dict[tuple[str, int], int] = {}
    for rank, entry in enumerate(job.rank_map):
        name, _, gpu = entry.partition(":")
        place = ("rank_map", rank)
        if cause := host_fault(topology, name):
            yield Problem(cause, place)
        elif allowed and name not in allowed:
            yield Problem(f"{name} is not among the job's hosts", place)
        elif not gpu.isdecimal() or int(gpu) >= topology.gpus(name):
            cause = f"{name} has no GPU {gpu!r}: it has {topology.gpus(name)}, counted from 0"
            yield Problem(cause, place)
        elif (first := ranks.setdefault((name, int(gpu)), rank)) != rank:
            yield Problem(f"{entry} already holds rank {first}", place)
