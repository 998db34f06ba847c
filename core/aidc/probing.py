"""What a host can learn of a path from TTL probes, and so where it can steer by source port.

A probe expires at a switch that routes by itself, and the answer comes from one of that switch's
addresses. OpenFlow switches leave the TTL alone, so they never answer.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from aidc.abilities import Matching
from aidc.fields import Address, Port
from aidc.topology import Role, Topology, node_of


class Probing:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology

    @cached_property
    def obstacles(self) -> Mapping[str, str]:
        """For each switch that takes no pins, why probes cannot tell which next hop it chose.

        The text is empty if they can. Hosts steer at those switches only.
        """
        switches = self._topology.switches
        chosen = (s.name for s in switches if s.abilities.matching is Matching.NOTHING)
        return {switch: self._obstacle(switch) for switch in chosen}

    def steers_at(self, switch: str) -> bool:
        return self.obstacles.get(switch) == ""

    def is_parallel(self, port: Port) -> bool:
        """Whether another link joins the same two nodes."""
        return self._links_between[node_of(port), node_of(self._topology.peer(port))] > 1

    def answering(self, port: Port) -> tuple[Address, ...]:
        """The addresses from which the next switch may answer a probe that left by this port."""
        far = self._topology.peer(port)
        if self.is_parallel(port):
            return (self._topology.given_address[far],)
        return self._addresses.get(node_of(far), ())

    def _obstacle(self, switch: str) -> str:
        topology = self._topology
        for port in topology.ports[switch]:
            far = topology.peer(port)
            neighbour = topology.node[node_of(far)]
            if neighbour.role is Role.HOST:
                continue
            if neighbour.abilities.routes:
                return f"its neighbour {neighbour.name} is an OpenFlow switch, and answers no probe"
            if self.is_parallel(port) and far not in topology.given_address:
                return f"its parallel links to {neighbour.name} have no addresses"
        return ""

    @cached_property
    def _links_between(self) -> Counter[tuple[str, str]]:
        a, b = self._topology.link_ends
        return Counter((*zip(a, b, strict=True), *zip(b, a, strict=True)))

    @cached_property
    def _addresses(self) -> Mapping[str, tuple[Address, ...]]:
        found = defaultdict[str, list[Address]](list)
        for switch in self._topology.switches:
            found[switch.name] += filter(None, (switch.loopback, switch.management))
        for port, address in self._topology.given_address.items():
            found[node_of(port)].append(address)
        return {node: tuple(addresses) for node, addresses in found.items()}
