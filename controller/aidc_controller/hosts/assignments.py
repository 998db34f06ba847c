"""What the plan asks of each host. It has no clock and no I/O.

A host gets a path only if the topology says that it `steers`, and the source port decides
something on the way: a switch chooses by ECMP, or switches hold rules for each queue pair.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from aidc.plan import PlannedFlow
from aidc.probing import Probing
from aidc.topology import Topology, node_of
from aidc.v1 import host_pb2 as api
from aidc.wire import to_message
from aidc_controller.state.revision import DecodedJob, Revision
from aidc_flowctl.host.values import Assignment, HostPath, ProbedHop

NO_PATHS = api.Assignment(serial=1)

_Paths = Mapping[str, tuple[HostPath, ...]]
"""By host."""


class Assignments:
    """Follows the revisions of one topology. It works again only on the jobs that have changed."""

    def __init__(self, topology: Topology) -> None:
        self.topology, self._probing = topology, Probing(topology)
        self._steering = {host.name for host in topology.hosts if host.abilities.source_ports}
        self._of_job: dict[DecodedJob, _Paths] = {}
        self._made: dict[str, tuple[Assignment, api.Assignment]] = {}

    def of(self, revision: Revision) -> dict[str, api.Assignment]:
        """The assignment of each host that has paths."""
        if not self._steering or revision.state.operations.bypass:
            return {}
        known = self._of_job
        self._of_job = {
            job: known[job] if job in known else self._paths(job.share.flows)
            for job in revision.jobs.values()
        }
        paths = defaultdict[str, dict[HostPath, None]](dict)
        for of_job in self._of_job.values():
            for host, own in of_job.items():
                paths[host] |= dict.fromkeys(own)

        state = revision.state
        links = sorted(state.down_ports), sorted(state.operations.lit_ports)
        fabric = f"{_digest(repr((state.topology_etag, links)).encode()):x}"
        earlier, self._made = self._made, {}
        for host, found in paths.items():
            wanted = Assignment(fabric=fabric, paths=tuple(found))
            is_same = host in earlier and earlier[host][0] == wanted
            self._made[host] = earlier[host] if is_same else (wanted, _message(wanted))
        return {host: message for host, (_, message) in self._made.items()}

    def _paths(self, flows: Iterable[PlannedFlow]) -> _Paths:
        topology = self.topology
        own = [flow for flow in flows if node_of(flow.src) in self._steering]
        # If some parts of a split had ports and others none, no queue pair would take the others.
        unbound = {(f.src, f.dst) for f in own if f.queue_pair is not None and not f.source_port}
        # An address that aidc made up may be anybody's, so it must never be probed.
        given, found = topology.given_address, defaultdict[str, list[HostPath]](list)
        for flow in own:
            hops = tuple(self._hops(flow)) if flow.src in given and flow.dst in given else ()
            if hops or (flow.source_port and (flow.src, flow.dst) not in unbound):
                ends = topology.address[flow.src], topology.address[flow.dst]
                found[node_of(flow.src)].append(HostPath(*ends, hops, flow.source_port))
        return {host: tuple(paths) for host, paths in found.items()}

    def _hops(self, flow: PlannedFlow) -> Iterator[ProbedHop]:
        topology, probing = self.topology, self._probing
        planned = flow.path if flow.pinned else flow.pinned_ports or ()
        last_switch, ttl = node_of(flow.path[-1]), 1
        for port in flow.path[1:-1]:
            switch, following = node_of(port), node_of(topology.peer(port))
            ttl += not topology.node[switch].abilities.routes
            has_choice = following != last_switch or probing.is_parallel(port)
            if has_choice and port in planned and probing.steers_at(switch):
                yield ProbedHop(ttl, following, probing.answering(port))


def _message(assignment: Assignment) -> api.Assignment:
    """Its serial number follows from its content, so every replica gives it the same one."""
    message = to_message(assignment, api.Assignment)
    message.serial = _digest(message.SerializeToString(deterministic=True))
    return message


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())
