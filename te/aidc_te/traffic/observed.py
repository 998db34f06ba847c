"""The NIC pairs that NCCL logged, beside those that a job's description leads one to expect."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from aidc.errors import InputError, few
from aidc.fields import Port
from aidc.job import Device, ObservedPair
from aidc.plan import OBSERVED_PHASE
from aidc.topology import Topology
from aidc.units import count_of
from aidc_te.flows import Floats, Ints, Traffic
from aidc_te.traffic.gpus import host_fault, spread
from aidc_te.traffic.rows import Rows, check_flow_count, merge

CHANNEL_BYTES = 10**9
"""Logs hold no sizes. Within a phase only the ratios between flows matter to a plan."""


@dataclass(frozen=True)
class Comparison:
    """Directed NIC pairs, each as its source and destination."""

    matching: list[tuple[Port, Port]]
    unexpected: list[tuple[Port, Port]]
    """Only in the logs, or only seen in the running job."""
    unseen: list[tuple[Port, Port]]
    """Only expected."""


def compare(
    topology: Topology, expected: Traffic, seen: Collection[tuple[Port, Port]] | None = None
) -> Comparison:
    """With the pairs that were `seen`, or else with those of the job's logs."""

    def named(src: Ints, dst: Ints) -> set[tuple[Port, Port]]:
        return {(nics[a], nics[b]) for a, b in zip(src.tolist(), dst.tolist(), strict=True)}

    def in_order(pairs: set[tuple[Port, Port]]) -> list[tuple[Port, Port]]:
        return sorted(pairs, key=lambda pair: [index.get(nic, len(index)) for nic in pair])

    nics, index = topology.nics, topology.nic_index
    real = named(*_nic_pairs(topology, expected.job.observed)[:2]) if seen is None else set(seen)
    wanted = named(expected.src, expected.dst)
    return Comparison(*map(in_order, (real & wanted, real - wanted, wanted - real)))


def with_observed(topology: Topology, expected: Traffic) -> Traffic:
    """The expected bytes between two hosts, moved onto the NIC pairs that were seen between them.

    Hosts that no log joins keep their expected flows, since logs are often partial. Hosts that
    only a log joins get flows of a nominal size, in a phase of their own.
    """
    if not expected.job.observed:
        return expected
    return merge(expected.job, _moved(topology, expected))


def _moved(topology: Topology, expected: Traffic) -> Iterator[Rows]:
    host, _ = spread(np.array([len(topology.ports[node.name]) for node in topology.hosts]))
    src, dst, channels = _nic_pairs(topology, expected.job.observed)
    order = np.argsort(host[src] << 32 | host[dst], kind="stable")
    src, dst, channels = src[order], dst[order], channels[order]
    joined, first, count = np.unique(
        host[src] << 32 | host[dst], return_index=True, return_counts=True
    )
    owner, _ = spread(count)
    share = channels / np.bincount(owner, channels)[owner]

    hosts = host[expected.src] << 32 | host[expected.dst]
    is_seen, total = np.isin(hosts, joined), 0
    for index, phase in enumerate(expected.phases):
        kept, moved = ((expected.phase == index) & rows for rows in (~is_seen, is_seen))
        near, far = expected.src[kept], expected.dst[kept]
        yield Rows(phase, near, far, expected.bytes[kept], expected.start[kept])
        size = np.bincount(np.searchsorted(joined, hosts[moved]), expected.bytes[moved], len(first))
        rows = np.flatnonzero(size[owner])
        check_flow_count(total := total + len(rows), "observed")
        yield Rows(phase, src[rows], dst[rows], size[owner[rows]] * share[rows])
    new = ~np.isin(joined, hosts)[owner]
    yield Rows(OBSERVED_PHASE, src[new], dst[new], channels[new] * CHANNEL_BYTES)


def _nic_pairs(topology: Topology, pairs: Sequence[ObservedPair]) -> tuple[Ints, Ints, Floats]:
    """NCCL deals a connection's queue pairs round the NICs of a merged device, at both ends."""
    hosts, index_of = _hosts(topology, pairs), topology.nic_index
    rows = []
    for index, pair in enumerate(pairs):
        near, far = (_nics(topology, hosts[end.host], end, index) for end in (pair.src, pair.dst))
        if hosts[pair.src.host] != hosts[pair.dst.host]:
            ways = max(len(near), len(far))
            for src, dst, _ in zip(cycle(near), cycle(far), range(ways)):
                rows.append((index_of[src], index_of[dst], pair.channels / ways))
    src_nics, dst_nics, channels = np.array(rows, dtype=np.float64).reshape(-1, 3).T
    return src_nics.astype(np.int64), dst_nics.astype(np.int64), channels


def _hosts(topology: Topology, pairs: Sequence[ObservedPair]) -> dict[str, str]:
    """By each name in the logs. NCCL logs a host's name only up to its first dot."""
    full_names = {host.name.partition(".")[0]: host.name for host in topology.hosts}
    logged = dict.fromkeys(end.host for pair in pairs for end in (pair.src, pair.dst))
    hosts = {name: name if name in topology.node else full_names.get(name, name) for name in logged}
    if unknown := [name for name, host in hosts.items() if host_fault(topology, host)]:
        cause = (
            f"NCCL's logs name {few(unknown, most=20)}, but the topology has no such host. For pods"
            f" or containers, give each one's host in the job: host_names: {{{unknown[0]}: HOST}}"
        )
        raise InputError.at("observed", cause=cause)
    return hosts


def _nics(topology: Topology, host: str, device: Device, index: int) -> list[Port]:
    """By their labels, or else by counting: device n of two NICs each is NICs 2n and 2n + 1."""
    nics, names = topology.ports[host], (device.name or "").split("+")
    if set(named := [f"{host}:{name}" for name in names]) <= set(nics):
        return named
    counted = nics[device.index * len(names) :][: len(names)]
    if len(counted) < len(names) or (len(names) > 1 and not set(named).isdisjoint(nics)):
        cause = (
            f"NCCL used device {device.index} of {host}, which has {count_of(len(nics), 'NIC')}; "
            f"label them in the topology as NCCL names them, such as {names[-1] or 'mlx5_0'}"
        )
        raise InputError.at("observed", index, cause=cause)
    return list(counted)
