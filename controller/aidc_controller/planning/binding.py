"""Binding the queue pairs of split NIC pairs to the source ports that first hops have seen.

The parts of a split are equal, so it does not matter which part gets which port. NCCL opens
a job's `queue_pairs` for each channel, so more ports than parts make for more parts.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from aidc.fields import Port
from aidc.job import Connection, Job
from aidc.plan import Plan
from aidc.topology import Topology
from aidc_controller.planning.edits import Seen

MAX_CHANNELS = 8
"""A NIC pair is split into at most this many times its job's `queue_pairs`."""


def bind(
    topology: Topology, plan: Plan, jobs: Mapping[str, Job], samples: Collection[Seen]
) -> dict[str, list[Connection]]:
    """For each job, the bindings that the samples add to a plan."""
    parts = defaultdict[tuple[str, Port, Port], dict[int, int | None]](dict)
    for flow in plan.flows:
        if flow.queue_pair is not None:
            parts[flow.job, flow.src, flow.dst][flow.queue_pair] = flow.source_port
    nic_at, seen = topology.nic_at, defaultdict[tuple[Port | None, Port | None], set[int]](set)
    for near, far, port in samples if parts else ():
        seen[nic_at.get(near), nic_at.get(far)].add(port)

    found = defaultdict(list)
    for (name, src, dst), bound in sorted(parts.items()):
        job, ports = jobs[name], sorted(seen[src, dst].difference(bound.values(), [0]))
        most = min(job.most_queue_pairs, MAX_CHANNELS * job.queue_pairs)
        free = (index for index in range(max(most, len(bound))) if not bound.get(index))
        for index, port in zip(free, ports, strict=False):
            found[name].append(Connection(src, dst, index, port))
    return found


def with_ports(job: Job, observed: Iterable[Connection]) -> Job:
    """The job as if it had declared these source ports."""
    known = {(c.src, c.dst, c.queue_pair): c for c in job.connections}
    for seen in observed:
        key = seen.src, seen.dst, seen.queue_pair
        known[key] = replace(known.get(key, seen), source_port=seen.source_port)
    return replace(job, connections=tuple(known.values()))
