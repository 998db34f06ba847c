import pytest

from aidc.formats import open_topology
from tests.support.reading import notes, refusal, roles, sites, unrouted
from tests.support.topology_files import CONTAINERLAB


def test_roles_and_sites_come_from_names_images_and_cabling(write):
    topology = open_topology(write(CONTAINERLAB)).topology
    assert " ".join(roles(topology).values()) == "router gateway gateway leaf leaf host host"
    assert [*sites(topology).values()] == [None, "dc1", "dc2", "dc1", "dc2", "dc1", "dc2"]
    assert not unrouted(topology)


def test_an_images_publisher_does_not_make_a_host_a_switch(write):
    text = """
    topology:
      nodes: {leaf1: {kind: srl}, leaf2: {kind: srl}, ce1: {kind: linux, image: srl-labs/alpine}}
      links:
        - endpoints: ["ce1:eth1", "leaf1:e1-1"]
        - endpoints: ["ce1:eth2", "leaf2:e1-1"]
    """
    assert roles(open_topology(write(text)).topology)["ce1"] == "host"


def test_a_client_that_runs_a_routing_image_is_a_host(write):
    text = """
    topology:
      nodes: {leaf1: {kind: srl}, east-cli1: {kind: linux, image: frrouting/frr}}
      links: [{endpoints: ["east-cli1:eth1", "leaf1:e1-1"]}]
    """
    assert roles(open_topology(write(text)).topology)["east-cli1"] == "host"


def test_commands_and_configurations_that_are_not_read_are_noted(write):
    text = """
    topology:
      kinds: {srl: {startup-config: leaf.cfg}}
      nodes:
        leaf1: {kind: srl}
        host1: {kind: linux, exec: [ip address add 192.0.2.1/24 dev eth1]}
        host2: {kind: linux}
      links:
        - endpoints: ["host1:eth1", "leaf1:e1-1"]
        - endpoints: ["host2:eth1", "leaf1:e1-2"]
    """
    said = notes(open_topology(write(text)))
    assert "2 node(s) may get from exec or startup-config: leaf1, host1" in said


def test_what_is_assumed_or_dropped_is_said(write):
    source = open_topology(write(CONTAINERLAB))
    assert [link.capacity / 1e9 for link in source.topology.links] == [400] * 4 + [100, 400]
    assert [link.length for link in source.topology.links] == [None, None, 4e4, 1e5, None, None]
    for remark in ("400 Gbit/s for 5 link(s)", "100 km for 1 long link", "2 link(s) that leave"):
        assert remark in notes(source)
    assert "a GPU for each NIC of 2 host(s)" in notes(source)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"bob:eth1"', '"bbob:eth1"', "24: topology.links[5]: unknown node 'bbob'; did you mean"),
        ('"bob:eth1", ', "", "24: topology.links[5]: expected two endpoints"),
        ('"bob:eth1"', "bob", "24: topology.links[5]: an endpoint is node:interface"),
        ("wide:eth2", "wide:eth1", "20: port 'wide:eth1' is used twice: line 19 has it too"),
        ("100G", "fast", "21: 'fast' is not a rate"),
        ("  links:", "  lniks:", "topology.lniks is unknown; did you mean 'links'?"),
        ("  nodes:", "  knots:", "maps names to nodes under topology.nodes"),
    ],
)
def test_refusals(write, old, new, message):
    assert message in refusal(write(CONTAINERLAB.replace(old, new)))
