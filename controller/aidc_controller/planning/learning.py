"""Decides which job a NIC pair that was seen belongs to, and so how each job's model is corrected.

Invariants:
- A pair joins a job only if that job has both hosts, and no job of another tenant has them too.
- A pair that a plan has already is left where it is.
- A job gains at most MAX_ADDED_PER_NIC pairs at each NIC, whatever its hosts report.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

import numpy as np

from aidc.job import Job
from aidc.topology import Topology, node_of
from aidc_controller.forwarding.fences import Fences
from aidc_controller.planning.edits import Seen
from aidc_controller.state.stored import oldest_first
from aidc_te.flows import Traffic
from aidc_te.traffic.corrections import Corrections, Pair, pair_keys

MAX_ADDED_PER_NIC = 64


class Running(Protocol):
    @property
    def created(self) -> int: ...

    @property
    def traffic(self) -> Traffic: ...

    @property
    def corrections(self) -> Corrections: ...


def with_seen(
    topology: Topology, fences: Fences, jobs: Mapping[str, Running], samples: Collection[Seen]
) -> dict[str, Corrections]:
    """The new corrections of each job that gains a pair."""
    if not (new := _unplanned(topology, jobs, samples)):
        return {}
    gains = defaultdict[str, set[Pair]](set)
    for name, job in jobs.items():
        if back := job.corrections.unused & new:
            gains[name] |= back
    new = new.difference(*gains.values())
    added = {name: Counter(src for src, _ in job.corrections.added) for name, job in jobs.items()}
    for name, pair in _owned(topology, jobs, sorted(new)):
        if added[name][pair[0]] < MAX_ADDED_PER_NIC and not fences.separates(*pair):
            added[name][pair[0]] += 1
            gains[name].add(pair)
    old = {name: jobs[name].corrections for name in gains}
    return {
        name: Corrections(old[name].added | (pairs - old[name].unused), old[name].unused - pairs)
        for name, pairs in gains.items()
    }


def without(corrections: Corrections, silent: frozenset[Pair]) -> Corrections:
    """The corrections of a job that has not used these pairs of its plan."""
    added, unused = corrections
    return Corrections(added - silent, unused | (silent - added))


def _unplanned(
    topology: Topology, jobs: Mapping[str, Running], samples: Collection[Seen]
) -> set[Pair]:
    nic_at = topology.nic_at
    ends = {(nic_at.get(src), nic_at.get(dst)) for src, dst, _ in samples}
    pairs = [(src, dst) for src, dst in ends if src and dst and node_of(src) != node_of(dst)]
    planned = [job.traffic.src << 32 | job.traffic.dst for job in jobs.values()]
    is_planned = np.isin(pair_keys(topology, pairs), np.concatenate(planned))
    return {pair for pair, is_known in zip(pairs, is_planned.tolist(), strict=True) if not is_known}


def _owned(
    topology: Topology, jobs: Mapping[str, Running], pairs: Collection[Pair]
) -> Iterator[tuple[str, Pair]]:
    """Among several jobs, a pair goes to the one that uses most of its NICs, then to the oldest."""
    jobs_of, nics = defaultdict[str, dict[str, Job]](dict), {}
    for name in oldest_first(jobs):
        traffic = jobs[name].traffic
        nics[name] = {topology.nics[nic] for nic in np.union1d(traffic.src, traffic.dst).tolist()}
        for host in traffic.job.named_hosts():
            jobs_of[host][name] = traffic.job
    for pair in pairs:
        near, far = (jobs_of[node_of(nic)] for nic in pair)
        both = [job for name, job in near.items() if name in far]
        if len({job.tenant for job in both}) == 1:
            rank = [(-len(nics[job.name].intersection(pair)), bool(job.storage)) for job in both]
            yield both[rank.index(min(rank))].name, pair
