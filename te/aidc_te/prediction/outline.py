"""A fabric cut down to its long haul, on which other long hauls are quick to try.

It keeps the switches from the gateways up, those that have a long link, and the NICs that send
across sites. In each site, one leaf stands for all the leaves that reach the same kept switches.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, islice

import numpy as np

from aidc.fields import Port
from aidc.topology import Link, Node, Role, Topology, node_of
from aidc_te.flows import Floats, Ints, Traffic
from aidc_te.planning.demand import Flows
from aidc_te.planning.draft import path_width
from aidc_te.prediction.routing import Router
from aidc_te.prediction.variants import long_links
from aidc_te.routing import Routes

Span = tuple[str, str]
"""What a long link joins: two sites, or in a site's place a switch that is in none."""


def span_of(topology: Topology, link: Link) -> Span:
    a, b = sorted(_place(topology, port) for port in (link.a, link.b))
    return a, b


def spans(topology: Topology) -> dict[Span, list[Link]]:
    """The long links that are up. In each list, links between other switches come first."""
    parallel: dict[tuple[str, ...], int] = defaultdict(int)
    found: dict[Span, list[tuple[int, Link]]] = defaultdict(list)
    for link in long_links(topology):
        ends = tuple(sorted(map(node_of, (link.a, link.b))))
        found[span_of(topology, link)].append((parallel[ends], link))
        parallel[ends] += 1
    return {
        span: [link for _, link in sorted(links, key=lambda pair: pair[0])]
        for span, links in found.items()
    }


def with_link_counts(topology: Topology, counts: Mapping[Span, int]) -> Topology:
    """So many long links on each span. More than it has are copies of its own, taken in turn."""
    links = [link for link in topology.links if not topology.is_long(link)]
    for span, present in spans(topology).items():
        for index, link in enumerate(islice(cycle(present), counts[span])):
            copy = f"-{index // len(present)}" * (index >= len(present))
            links.append(
                replace(link, a=link.a + copy, b=link.b + copy, a_address=None, b_address=None)
            )
    return Topology(topology.nodes, tuple(links))


def outline(topology: Topology, nics: Iterable[int]) -> Topology:
    """`nics` are those that send across sites. All sites keep their numbers."""
    kept = {node.name for node in topology.switches if node.role.tier >= Role.GATEWAY.tier}
    kept |= set(map(node_of, topology.long_ports))
    links = [k for k in topology.links if k.up and {node_of(k.a), node_of(k.b)} <= kept]
    above: dict[str, set[str]] = defaultdict(set)
    from_below: dict[str, float] = defaultdict(float)
    for link in topology.links:
        low, high = sorted((topology.node[node_of(p)] for p in (link.a, link.b)), key=_tier)
        if link.up and low.name not in kept and 0 < _tier(low) < _tier(high):
            above[low.name].add(high.name)
            from_below[high.name] += link.capacity

    @cache
    def reached(switch: str) -> frozenset[str]:
        if switch in kept:
            return frozenset([switch])
        return frozenset().union(*map(reached, above[switch]))

    leaves: dict[frozenset[str], str] = {}
    for index in nics:
        nic = topology.nics[index]
        leaf = node_of(topology.peer(nic))
        leaf = leaves.setdefault(reached(leaf), leaf)
        links.append(replace(topology.link[nic], a=nic, b=f"{leaf}:nic-{index}"))
    for tops, leaf in leaves.items():
        for top in sorted(tops - {leaf}):
            links.append(Link(f"{leaf}:to-{top}", f"{top}:to-{leaf}", from_below[top]))
    names = {node_of(port) for link in links for port in (link.a, link.b)}
    bare = (replace(link, a_address=None, b_address=None) for link in links)
    return Topology(tuple(_bare_nodes(topology, names)), tuple(bare))


def packed(flows: Flows, routes: Routes) -> Floats:
    """The long links' loads if each flow, the largest first, takes the emptiest on each span.

    That is nearly what the planner finds. It leaves out every other link.
    """
    graph, job = flows.graph, flows.jobs[0]
    ends = {
        arc: tuple(_place(graph.topology, graph.ports[end]) for end in (arc, arc ^ 1))
        for arc in np.flatnonzero(graph.long & graph.live).tolist()
    }
    parallel: dict[tuple[str, ...], list[tuple[float, int]]] = defaultdict(list)
    for arc, way in ends.items():
        parallel[way].append((0.0, arc))
    paths = routes.ecmp_arcs(flows.src, flows.dst, 0, path_width(flows, routes)).tolist()
    load, parts = np.zeros(len(graph.ports)), len(job.source_ports) or 1
    for row in np.argsort(-flows.demand, kind="stable").tolist():
        for links in parts * [parallel[ends[arc]] for arc in paths[row] if arc in ends]:
            emptiest = links[0][1]
            load[emptiest] += flows.demand[row] / parts / graph.capacity[emptiest]
            heapq.heapreplace(links, (load[emptiest], emptiest))
    return load


def _place(topology: Topology, port: Port) -> str:
    node = topology.node[node_of(port)]
    return node.site or node.name


def _tier(node: Node) -> int:
    return node.role.tier


def _bare_nodes(topology: Topology, names: set[str]) -> Iterator[Node]:
    """Without addresses and limits. The first node of each site stays too, to keep their order."""
    sites = set()
    for node in topology.nodes:
        if node.name in names or node.site not in sites:
            yield Node(node.name, node.role, node.site, driver=node.driver)
        sites.add(node.site)


@dataclass(frozen=True, eq=False)
class TwoParts:
    """A router for a whole fabric, from one for its sites and one for its outline."""

    sites: Router
    """On the whole fabric, with a long haul that holds nothing up."""
    long_haul: Router
    site: Ints
    """By the whole fabric's NIC, like `place`."""
    place: Ints
    """The NIC's index in the outline."""

    def seconds(self, flows: Traffic) -> float:
        seconds = self.sites.seconds(flows)
        if not len(far := np.flatnonzero(self.site[flows.src] != self.site[flows.dst])):
            return seconds
        src, dst = self.place[flows.src[far]], self.place[flows.dst[far]]
        columns = flows.phase[far], src, dst, flows.bytes[far], flows.start[far]
        return max(seconds, self.long_haul.seconds(Traffic(flows.job, flows.phases, *columns)))
