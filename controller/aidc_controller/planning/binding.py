"""Binding the queue pairs of split NIC pairs to the source ports that first hops have seen.

The parts of a split are equal, so it does not matter which part gets which port.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from aidc.job import Connection, Job
from aidc.plan import Plan
from aidc.topology import Topology
from aidc_controller.southbound.device import Sample


def bind(
    topology: Topology, plan: Plan, samples: Collection[Sample]
) -> dict[str, list[Connection]]:
    """For each job, the bindings that the samples add to a plan."""
    nic_at = {address: nic for nic, address in topology.address.items()}
    seen = defaultdict(set)
    for sample in samples:
        if sample.source_port and sample.src in nic_at and sample.dst in nic_at:
            seen[nic_at[sample.src], nic_at[sample.dst]].add(sample.source_port)

    unbound = set()
    for flow in plan.flows:
        if flow.queue_pair is not None and (pair := (flow.src, flow.dst)) in seen:
            if flow.source_port is None:
                unbound.add((flow.job, pair, flow.queue_pair))
            else:
                seen[pair].discard(flow.source_port)

    found = defaultdict(list)
    for job, pair, queue_pair in sorted(unbound):
        if ports := seen[pair]:
            ports.remove(port := min(ports))
            found[job].append(Connection(*pair, queue_pair, port))
    return found


def with_ports(job: Job, observed: Iterable[Connection]) -> Job:
    """The job as if it had declared these source ports."""
    known = {(c.src, c.dst, c.queue_pair): c for c in job.connections}
    for seen in observed:
        key = seen.src, seen.dst, seen.queue_pair
        known[key] = replace(known.get(key, seen), source_port=seen.source_port)
    return replace(job, connections=tuple(known.values()))
