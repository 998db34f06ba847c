"""The fabric seen from afar: which sites are joined, by how much capacity and delay."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise, permutations
from typing import TYPE_CHECKING

import numpy as np

from aidc.topology import Link, Role, Topology, node_of
from aidc_te.flows import Floats, Ints

if TYPE_CHECKING:
    import networkx as nx

_Place = int | str
"""A site's number, for all of it below its gateways; or the name of a switch from there up."""
_PER_BIT = 2**140
"""The graph's units of capacity in 1 bit/s: so many that no allowed rate is rounded to zero."""


@dataclass(frozen=True, eq=False)
class LongHaul:
    """Sites are numbered as in the topology's `sites`. Links that are down do not count."""

    topology: Topology

    def site_of(self, node: str) -> int:
        """0 in a fabric that names no sites."""
        return self._numbers.get(self.topology.node[node].site, 0)

    def is_mesh(self, sites: Ints) -> bool:
        """Whether every two of these sites are joined without passing through a third.

        Links that are down count here: a job does not change its algorithm when one fails.
        """
        distinct = np.unique(sites).tolist()
        return len(distinct) < 3 or all(pair in self._cabled for pair in combinations(distinct, 2))

    @cached_property
    def hops(self) -> dict[tuple[int, int], tuple[float, float]]:
        """Capacity and least one-way delay between the sites that are joined directly."""
        import networkx as nx

        found = {}
        for near, far in self._cabled:
            graph = self._graph.subgraph(
                place for place in self._graph if self._site(place) in (near, far, None)
            )
            if capacity := nx.maximum_flow_value(graph, near, far):
                delay = nx.shortest_path_length(graph, near, far, weight="delay")
                found[near, far] = found[far, near] = (capacity / _PER_BIT, float(delay))
        return found

    @cached_property
    def routes(self) -> dict[tuple[int, int], list[tuple[int, int]]]:
        """The hops between any two sites that can reach each other: the fewest there are."""
        import networkx as nx

        paths = dict(nx.all_pairs_shortest_path(nx.Graph(sorted(self.hops))))
        return {
            (near, far): list(pairwise(paths[near][far]))
            for near, far in permutations(paths, 2)
            if far in paths[near]
        }

    @cached_property
    def exits(self) -> Floats:
        """By site, the most that it can send to all others together."""
        import networkx as nx

        sites = range(len(self.topology.sites))
        capacities = []
        for site in sites:
            graph = self._graph.to_directed()
            graph.add_node(-1)
            graph.add_edges_from((other, -1) for other in sites if other != site)
            capacities.append(nx.maximum_flow_value(graph, site, -1) / _PER_BIT)
        return np.array(capacities, dtype=np.float64)

    @cached_property
    def _cabled(self) -> set[tuple[int, int]]:
        """The pairs of sites, lower first, with nothing but nodes of no site between them."""
        beside: dict[_Place, set[_Place]] = defaultdict(set)
        for link in self._links:
            a, b = (self._site_or_name(node_of(port)) for port in (link.a, link.b))
            beside[a].add(b)
            beside[b].add(a)
        return {
            (site, other)
            for site in range(len(self.topology.sites))
            for other in _sites_reached(beside, site)
            if site < other
        }

    @cached_property
    def _links(self) -> list[Link]:
        """Every link that does not lie inside one place."""
        place = self._place
        return [k for k in self.topology.links if place[node_of(k.a)] != place[node_of(k.b)]]

    @cached_property
    def _graph(self) -> "nx.Graph[_Place]":
        import networkx as nx

        graph: nx.Graph[_Place] = nx.Graph()
        graph.add_nodes_from(range(len(self.topology.sites)))
        for link in filter(lambda link: link.up, self._links):
            a, b = self._place[node_of(link.a)], self._place[node_of(link.b)]
            known = graph.get_edge_data(a, b, {"capacity": 0, "delay": link.delay_seconds})
            delay = min(known["delay"], link.delay_seconds)
            # Whole numbers, because rounding errors can keep a max flow from ever ending.
            capacity = known["capacity"] + round(link.capacity * _PER_BIT)
            graph.add_edge(a, b, capacity=capacity, delay=delay)
        return graph

    @cached_property
    def _place(self) -> dict[str, _Place]:
        return {
            node.name: node.name
            if node.role.tier >= Role.GATEWAY.tier
            else self._numbers.get(node.site, 0)
            for node in self.topology.nodes
        }

    @cached_property
    def _numbers(self) -> dict[str | None, int]:
        return {site: number for number, site in enumerate(self.topology.sites)}

    def _site(self, place: _Place) -> int | None:
        return (
            place if isinstance(place, int) else self._numbers.get(self.topology.node[place].site)
        )

    def _site_or_name(self, name: str) -> _Place:
        return name if (site := self._site(name)) is None else site


def _sites_reached(beside: dict[_Place, set[_Place]], start: int) -> Collection[int]:
    seen: set[_Place] = {start}
    frontier: list[_Place] = [start]
    while frontier:
        new = beside[frontier.pop()] - seen
        seen |= new
        frontier.extend(place for place in new if isinstance(place, str))
    return [place for place in seen if isinstance(place, int)]
