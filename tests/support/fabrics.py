"""Small fabrics of many shapes, and what can fail in them."""

from dataclasses import replace
from itertools import permutations

from aidc import schema
from aidc.formats import compact
from aidc.topology import Topology, node_of
from tests.support.cases import flows_job


def sites(names, long_links, **site):
    shape = {"leaves": 2, "hosts_per_leaf": 1, **site}
    fabric = {"capacity": "400G", "sites": [{"name": name, **shape} for name in names]}
    return compact.expand(schema.read(compact.Fabric, {**fabric, "long_links": long_links}))


def ring(names, **link):
    ends = zip(names, names[1:] + names[0], strict=True)
    return sites(names, [{"between": list(pair), **link} for pair in ends], leaves=1, gateways=1)


def with_conduits(topology, *conduits):
    """The long links, in order, each in a risk group."""
    names = iter(conduits)
    links = (
        replace(k, risk_groups=(next(names),)) if topology.is_long(k) else k for k in topology.links
    )
    return Topology(topology.nodes, tuple(links))


FABRICS = {
    "leaf-spine": sites("a", [], leaves=3, hosts_per_leaf=2, spines=3),
    "planes": sites("a", [], pods=2, spines=2, cores=4, planes=2),
    "two sites": sites("ab", [{}], spines=2, gateways=2, otns=2),
    "twin links": sites("ab", [{"links": 2}], spines=2, gateways=2, leaf_uplinks={"links": 2}),
    "conduits": with_conduits(sites("ab", [{}], gateways=3), "north", "north", "south"),
    "mesh": sites("abcd", [{}], leaves=1, gateways=2),
    "ring": ring("abcde"),
    "twin ring": ring("abcd", links=2),
    "pfc ring": ring("abcd", pfc=True),
}


def trunks(topology):
    return [k.a for k in topology.links if not {k.a, k.b} & topology.address.keys()]


def single_failures(topology):
    """The ports of what dies at once: each link, each risk group and each switch."""
    groups = sorted({name for link in topology.links for name in link.risk_groups})
    return [
        *((port,) for port in trunks(topology)),
        *(tuple(k.a for k in topology.links if name in k.risk_groups) for name in groups),
        *(topology.ports[switch.name] for switch in topology.switches),
    ]


def all_pairs(topology):
    return list(permutations(topology.nics, 2))


def random_job(random, topology, name):
    """Few NIC pairs, so that jobs collide and some flows take the long way round."""
    apart = [p for p in all_pairs(topology) if len({node_of(topology.peer(n)) for n in p}) == 2]
    return flows_job(name, *random.sample(apart, min(len(apart), random.randint(2, 6))))
