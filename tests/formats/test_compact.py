from collections import Counter

import pytest

from aidc.errors import InputError
from aidc.formats import load_topology
from aidc.topology import node_of


def neighbours(topology, name):
    return Counter(node_of(topology.peer(port)) for port in topology.ports[name])


def shape(sites="a", long_links=(), **site):
    site = {"leaves": 2, "hosts_per_leaf": 2, "spines": 2} | site
    sites = [{"name": name} | site for name in sites]
    return {"capacity": "400G", "sites": sites, "long_links": list(long_links)}


def test_each_rail_has_its_own_leaf(two_sites):
    assert [node_of(two_sites.peer(nic)) for nic in two_sites.ports["b-h1"]] == ["b-l0", "b-l1"]


def test_all_layers_and_parallel_long_links(two_sites):
    assert neighbours(two_sites, "a-otn1") == {"a-gw0": 1, "a-gw1": 1, "b-otn1": 2}
    assert [link.length for link in two_sites.links if two_sites.is_long(link)] == [1e6] * 4


def test_pods_and_planes(write):
    uplinks = {"links": 3, "capacity": "800G"}
    topology = load_topology(write(shape(pods=2, cores=4, planes=2, spine_uplinks=uplinks)))
    assert neighbours(topology, "a-s3") == {"a-l2": 1, "a-l3": 1, "a-c1": 3, "a-c3": 3}
    assert {topology.link[port].capacity for port in topology.ports["a-c0"]} == {8e11}


def test_long_links_join_all_sites_unless_they_name_some(write):
    mesh = load_topology(write(shape("abc", [{"length": "80km"}], gateways=1)))
    chain = load_topology(write(shape("abc", [{"between": ["a", "b"]}], gateways=1)))
    assert {"b-gw0", "c-gw0"} <= set(neighbours(mesh, "a-gw0"))
    assert "c-gw0" not in neighbours(chain, "a-gw0")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (shape(rails=3), r"sites\[0\].rails: 3 rails do not divide 2 leaves"),
        (shape(pods=2), "several pods need cores or gateways"),
        (shape(spines=0), "need spines"),
        (shape("aa"), "site 'a' is declared twice"),
        (shape("ab", [{"between": ["a", "c"]}]), "unknown site 'c'"),
        (shape("a", [{}]), "two or more different sites"),
        (shape(leaves=10**6, spines=10**6), "the limit is 4,000,000"),
        (shape(hosts_per_leaf=600_000), "nodes; the limit is 1,000,000"),
        (shape([f"s{i}" for i in range(257)]), "needs 1 to 256 sites"),
        (shape(["x" * 250]), "too long to start the names"),
        (shape(leaf_planes=2), "leaf planes must divide"),
    ],
)
def test_refusals(write, data, message):
    with pytest.raises(InputError, match=message):
        load_topology(write(data))
