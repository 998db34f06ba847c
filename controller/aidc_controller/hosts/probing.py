"""What a host can learn of a planned path from TTL probes.

A probe expires at a switch that routes by itself, and the answer comes from one of that switch's
addresses. OpenFlow switches leave the TTL alone, so they never answer.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from aidc.fields import Address, Port
from aidc.plan import PlannedFlow
from aidc.topology import Driver, Topology, node_of
from aidc_flowctl.host.values import ProbedHop


class CannotProbeError(Exception):
    """The message says what the topology lacks."""


class Probing:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._links_between = Counter[tuple[str, str]]()
        self._trunks = Counter[str]()
        self._addresses = defaultdict[str, list[Address]](list)
        for switch in topology.switches:
            self._addresses[switch.name] += filter(None, (switch.loopback, switch.management))
            for port in topology.ports[switch.name]:
                if (far := topology.peer(port)) not in topology.nic_index:
                    self._links_between[switch.name, node_of(far)] += 1
                    self._trunks[switch.name] += 1
                    self._addresses[switch.name] += filter(None, [topology.given_address.get(port)])

    def hops(self, flow: PlannedFlow) -> tuple[ProbedHop, ...]:
        """The choices on its path that its source port must decide. Raises CannotProbeError."""
        hops = tuple(self._hops(flow))
        # An address that aidc made up may be anybody's, so it must never be probed.
        for nic in (flow.src, flow.dst) if hops else ():
            if nic not in self._topology.given_address:
                raise CannotProbeError(f"the topology gives no address for {nic}")
        return hops

    def _hops(self, flow: PlannedFlow) -> Iterator[ProbedHop]:
        topology, last, ttl = self._topology, node_of(flow.path[-1]), 1
        planned = flow.path if flow.pinned else flow.pinned_ports or ()
        for before, port in pairwise(flow.path[:-1]):
            switch, following = node_of(port), node_of(topology.peer(port))
            ttl += not topology.node[switch].abilities.routes
            choices = self._trunks[switch] - self._links_between[switch, node_of(before)]
            if following == last:
                choices = self._links_between[switch, last]
            if choices > 1 and port in planned and topology.node[switch].driver is Driver.HOSTS:
                yield ProbedHop(switch, choices, following, ttl, self._answering(port))

    def _answering(self, port: Port) -> tuple[Address, ...]:
        """The addresses from which the next switch may answer a probe that left by this port."""
        topology, far = self._topology, self._topology.peer(port)
        switch, following = node_of(port), node_of(far)
        if topology.node[following].abilities.routes:
            raise CannotProbeError(f"{following} is an OpenFlow switch, and answers no probe")
        if self._links_between[switch, following] > 1:
            if far not in topology.given_address:
                cause = f"the parallel links from {switch} to {following} need addresses"
                raise CannotProbeError(f"{cause}, for probes to tell them apart")
            return (topology.given_address[far],)
        if not self._addresses[following]:
            cause = f"{following} needs a loopback or addresses on its links"
            raise CannotProbeError(f"{cause}, for probes to recognise it")
        return tuple(self._addresses[following])
