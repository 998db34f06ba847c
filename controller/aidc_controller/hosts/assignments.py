"""What the plan asks of each host. It has no clock and no I/O.

A host gets a path where the source port decides something on the way: a switch with the driver
`hosts` has several next hops, or switches hold rules for each queue pair.
"""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from aidc.topology import Driver, Topology, node_of
from aidc.v1 import host_pb2 as api
from aidc.wire import to_message
from aidc_controller.hosts.probing import CannotProbeError, Probing
from aidc_controller.state.revision import DecodedJob, Revision
from aidc_flowctl.host.values import Assignment, HostPath

NO_PATHS = api.Assignment(serial=1)


@dataclass
class JobPaths:
    by_host: dict[str, list[HostPath]] = field(default_factory=lambda: defaultdict(list))
    problem: str = ""
    """Why some of its paths cannot be steered."""

    @cached_property
    def probing_hosts(self) -> list[str]:
        """Those without which its packets would not follow the plan."""
        return sorted(h for h, paths in self.by_host.items() if any(p.hops for p in paths))


class Assignments:
    """Follows the revisions of one topology. It works again only on the jobs that have changed."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._steered = {s.name for s in topology.switches if s.driver is Driver.HOSTS}
        self._of_job: dict[DecodedJob, JobPaths] = {}
        self._made: dict[str, tuple[Assignment, api.Assignment]] = {}

    def of(self, revision: Revision) -> tuple[dict[str, api.Assignment], Mapping[str, JobPaths]]:
        """The assignment of each host that has paths, and the paths of each job."""
        state, known = revision.state, self._of_job
        jobs = {} if state.operations.bypass else revision.jobs
        self._of_job = {j: known.get(j) or self._paths(j) for j in jobs.values()}
        paths = defaultdict[str, dict[HostPath, None]](dict)
        for of_job in self._of_job.values():
            for host, own in of_job.by_host.items():
                paths[host] |= dict.fromkeys(own)

        links = sorted(state.down_ports), sorted(state.operations.lit_ports)
        fabric = f"{_digest(repr((state.topology_etag, links)).encode()):x}"
        earlier, self._made = self._made, {}
        for host, found in paths.items():
            wanted = Assignment(fabric=fabric, paths=tuple(found))
            is_same = host in earlier and earlier[host][0] == wanted
            self._made[host] = earlier[host] if is_same else (wanted, _message(wanted))
        messages = {host: message for host, (_, message) in self._made.items()}
        return messages, {name: self._of_job[job] for name, job in jobs.items()}

    @cached_property
    def _probing(self) -> Probing:
        return Probing(self.topology)

    def _paths(self, job: DecodedJob) -> JobPaths:
        flows = job.share.flows if self._steered or job.job.queue_pairs > 1 else ()
        own, found = [f for f in flows if self._steered or f.queue_pair is not None], JobPaths()
        # If some parts of a split had ports and others none, no queue pair would take the others.
        unbound = {(f.src, f.dst) for f in own if f.queue_pair is not None and not f.source_port}
        for flow in own:
            try:
                hops = self._probing.hops(flow) if self._steered else ()
            except CannotProbeError as error:
                found.problem = found.problem or str(error)
                continue
            if hops or (flow.source_port and (flow.src, flow.dst) not in unbound):
                ends = self.topology.address[flow.src], self.topology.address[flow.dst]
                found.by_host[node_of(flow.src)].append(HostPath(*ends, hops, flow.source_port))
        return found


def _message(assignment: Assignment) -> api.Assignment:
    """Its serial number follows from its content, so every replica gives it the same one."""
    message = to_message(assignment, api.Assignment)
    message.serial = _digest(message.SerializeToString(deterministic=True))
    return message


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())
