"""From the topology and the plan to each switch agent's policy. It does no I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from math import inf
from socket import inet_aton

import networkx as nx

from aidc.fields import Port
from aidc.job import Job
from aidc.plan import PlannedFlow
from aidc.topology import Topology, node_of
from aidc_flowctl import grants
from aidc_flowctl.admission import admission_rates, burst_allowances
from aidc_flowctl.agent.policy import Grant, Policy, PortPolicy, Region, SenderQueuePair


class JobPart:
    """One job's flows and known queue pairs, by the switches that need them."""

    def __init__(self, topology: Topology, job: Job, flows: Iterable[PlannedFlow]) -> None:
        self.flows: dict[str, list[PlannedFlow]] = defaultdict(list)
        for flow in flows:
            for port in flow.current_path[1:]:
                self.flows[node_of(port)].append(flow)
        self.queue_pairs: dict[str, list[SenderQueuePair]] = defaultdict(list)
        address = topology.address
        for each in job.connections:
            if each.src_qp is not None and each.src in address and each.dst in address:
                usual = job.source_ports[each.queue_pair] if job.source_ports else None
                ends, source_port = (
                    (address[each.src], address[each.dst]),
                    each.source_port or usual,
                )
                self.queue_pairs[node_of(topology.peer(each.src))].append(
                    SenderQueuePair(*ends, each.src_qp, each.dst_qp, source_port)
                )


class Policies:
    """Makes the policies of one topology's switches."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        lit = topology.with_lit()
        self._admission, self._burst = admission_rates(lit), burst_allowances(lit)
        self._long_links: nx.MultiGraph[str] = nx.MultiGraph()
        self._long_links.add_nodes_from(map(self._place, topology.node))
        for link in filter(topology.is_long, topology.links):
            ends = self._place(node_of(link.a)), self._place(node_of(link.b))
            self._long_links.add_edge(*ends, weight=link.delay_seconds)

        def kind(nic: Port) -> tuple[str, float]:
            return self._place(node_of(nic)), topology.link[nic].capacity

        in_order = sorted(topology.nics, key=lambda nic: inet_aton(topology.address[nic]))
        self._runs = [
            (place, rate, [topology.address[nic] for nic in run])
            for (place, rate), run in groupby(in_order, kind)
        ]

    def of(self, switch: str, jobs: Sequence[JobPart]) -> Policy:
        node, here = self.topology.node[switch], self._place(switch)
        delay = nx.single_source_dijkstra_path_length(self._long_links, here)
        return Policy(
            node.datapath_id,
            node.buffer_bytes,
            tuple(map(self._port, self.topology.ports[switch])),
            tuple(
                Region(run[0], run[-1], rate, delay.get(place, 0.0), place != here)
                for place, rate, run in self._runs
            ),
            tuple(self._grants(switch, (f for job in jobs for f in job.flows.get(switch, ())))),
            tuple(known for job in jobs for known in job.queue_pairs.get(switch, ())),
        )

    def _port(self, port: Port) -> PortPolicy:
        topology = self.topology
        return PortPolicy(
            port,
            topology.port_number[port],
            topology.link[port].capacity,
            topology.address.get(topology.peer(port)),
            self._admission.get(port),
            self._burst.get(port),
        )

    def _grants(self, switch: str, flows: Iterable[PlannedFlow]) -> Iterator[Grant]:
        alike, address = defaultdict(list), self.topology.address
        number, peer = self.topology.port_number, self.topology.peer
        for flow in flows:
            alike[flow.src, flow.dst, flow.source_port].append(flow)
        for (src, dst, source_port), some in alike.items():
            rate, ceiling = grants.granted_rate(some), grants.ceiling(some)
            finite = ceiling if ceiling < inf else None
            hops = pairwise(some[0].current_path)
            ports = next((number[peer(a)], number[b]) for a, b in hops if node_of(b) == switch)
            yield Grant(address[src], address[dst], rate, finite, source_port, *ports)

    def _place(self, node: str) -> str:
        """A node's site, or the node itself if it is outside all sites."""
        site = self.topology.node[node].site
        return f"site {site}" if site or not self.topology.sites else node
