"""Fabrics that are no Clos: all switches are leaves, and are cabled to each other."""

import random
from collections import Counter
from itertools import combinations

import networkx as nx

from aidc.topology import Link, Node, Role, Topology
from tests.support.cases import flows_job


def fabric_of(edges, hosts_per_switch=4, **switch_keys):
    used = Counter()

    def port(node):
        used[node] += 1
        return f"{node}:{used[node]}"

    names = {switch: f"s{n}" for n, switch in enumerate(sorted({s for e in edges for s in e}))}
    hosts = {f"{s}h{n}": s for s in names.values() for n in range(hosts_per_switch)}
    pairs = [*hosts.items(), *((names[a], names[b]) for a, b in edges)]
    nodes = [Node(name, Role.LEAF, **switch_keys) for name in names.values()]
    nodes += [Node(host, Role.HOST) for host in hosts]
    return Topology(tuple(nodes), tuple(Link(port(a), port(b), 400e9) for a, b in pairs))


def dragonfly(size=8, global_links=4, **more):
    """Groups of `size` switches in a full mesh, with one link between each two groups."""
    groups = range(size * global_links + 1)
    local = [((g, a), (g, b)) for g in groups for a, b in combinations(range(size), 2)]
    pairs = combinations(groups, 2)
    far = [((g, (h - 1) // global_links), (h, g // global_links)) for g, h in pairs]
    return fabric_of(local + far, **more)


def torus(*sides):
    return fabric_of(list(nx.grid_graph(sides, periodic=True).edges))


def jellyfish(switches, degree):
    return fabric_of(list(nx.random_regular_graph(degree, switches, seed=0).edges))


def permutation(topology):
    order = random.Random(0).sample(topology.nics, len(topology.nics))
    return flows_job("permutation", *zip(order, order[1:] + order[:1], strict=True))
