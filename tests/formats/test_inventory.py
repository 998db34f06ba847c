"""Drivers, addresses and anchors, in aidc's own forms."""

from dataclasses import replace
from ipaddress import IPv4Network

import jsonschema
import pytest
import yaml

from aidc import wire
from aidc.abilities import Abilities, Matching
from aidc.anchors import Anchors, with_anchors
from aidc.errors import InputError
from aidc.formats import Overrides, load_topology, open_topology
from aidc.formats.json_schema import topology_schema
from aidc.topology import Driver, Topology
from aidc.v1 import topology_pb2
from aidc_controller.forwarding.compilation import compile_intents
from aidc_te import planning
from aidc_te.traffic import expand
from tests.support.planning_cases import wired
from tests.support.reading import notes, refusal
from tests.support.static_exports import ACROSS, routed_fabric, routed_topology

ROUTED = """\
nodes:
  - {name: h0, role: host}
  - {name: h1, role: host, addresses: {eth0: 172.16.0.3}}
  - {name: l0, role: leaf, driver: bgp, management: 192.0.2.1, asn: 65001, loopback: 10.9.0.1/32,
     anchor: 10.8.0.1/24}
  - {name: s0, role: spine, driver: none, management: 192.0.2.2, gnmi_port: 8080}
  - {name: s1, role: spine}
links:
  - {a: "h0:eth0", b: "l0:1", capacity: 1G, a_address: 172.16.0.1/31, b_address: 172.16.0.0/31}
  - {a: "h1:eth0", b: "l0:2", capacity: 1G}
  - {a: "l0:3", b: "s0:1", capacity: 1G, a_address: 10.0.0.1/30, b_address: 10.0.0.2/30}
  - {a: "l0:4", b: "s1:1", capacity: 1G}
"""
COMPACT = """\
capacity: 1G
driver: none
drivers: {gateway: bgp}
sites:
  - {name: a, leaves: 1, hosts_per_leaf: 1, gateways: 1}
  - {name: b, leaves: 1, hosts_per_leaf: 1, gateways: 1, driver: openflow, drivers: {leaf: bgp}}
"""
ANCHORS = IPv4Network("10.8.0.0/16")


def drivers(topology):
    return {switch.name: switch.effective_driver for switch in topology.switches}


def test_a_routed_fabric(write):
    topology = load_topology(write(ROUTED))
    assert topology.address == {"h0:eth0": "172.16.0.1", "h1:eth0": "172.16.0.3"}
    assert topology.given_address["s0:1"] == "10.0.0.2"
    assert topology.link["s0:1"].address_at("s0:1") == "10.0.0.2/30"
    assert Anchors(topology).of("l0") == ["10.8.0.1", "10.8.1.1"]
    assert topology.node["l0"].loopback == "10.9.0.1"
    assert [switch.abilities for switch in topology.switches] == [
        Abilities(Matching.DESTINATION, routes=False, fences=False, failover=False),
        Abilities(Matching.NOTHING, routes=False, fences=False, failover=False),
        Abilities(),
    ]


def test_it_survives_a_message_and_fits_the_schema(write):
    topology = load_topology(write(ROUTED))
    for each in (topology, topology.filled()):
        assert wire.from_message(wire.to_message(each, topology_pb2.Topology), Topology) == each
    for text in (ROUTED, COMPACT):
        jsonschema.validate(yaml.safe_load(text), topology_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(ROUTED.replace("/31", "/x")), topology_schema())


def test_beside_given_addresses_none_is_made_up(write):
    source = open_topology(write(ROUTED.replace(", addresses: {eth0: 172.16.0.3}", "")))
    assert source.topology.unaddressed_nics == ("h1:eth0",)
    assert source.topology.filled().node["h1"].addresses == {}
    assert "1 NIC(s) have no address" in notes(source)
    # The lab's address for it keeps out of the links' 10.0.0.0/24.
    assert source.topology.address["h1:eth0"] == "10.0.1.1"


def test_a_switch_that_routes_by_itself_gets_no_pin_to_a_made_up_address():
    data = routed_fabric()
    data["nodes"][0]["driver"] = "bgp"
    del next(link for link in data["links"] if link["b"] == "b-h0:eth0")["b_address"]
    topology = routed_topology(data)
    intents = compile_intents(topology, planning.plan(topology, [expand(topology, ACROSS)]))
    assert [pin.dst for pin in intents["a-l0"].pins] == ["172.17.1.1", "172.17.2.1", "172.17.3.1"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("driver: bgp", "driver: p4", "4: nodes[2].driver: 'p4' is not one of openflow, bgp, none"),
        ("h0, role: host", "h0, role: host, asn: 1", "h0 is a host, which has no asn"),
        ("asn: 65001", "asn: 65001.0", "write an ASN as one number"),
        ("asn: 65001", "asn: 4294967295", "at most 4,294,967,294"),
        ("asn: 65001", "asn: 65001, password: x", "password: unknown key"),
        ("192.0.2.1,", "l0.example,", "management: expected an IPv4 address"),
        ("192.0.2.2, gnmi_port: 8080", "192.0.2.1", "s0 has the same management address as l0"),
        ("management: 192.0.2.2, ", "", "s0 has a TCP port, but no management address"),
        ("10.9.0.1/32", "10.9.0.1/24", "loopback: expected an IPv4 address"),
        ("10.0.0.2/30", "10.0.0.5/30", "11: links[2].b_address: the ends are in different subnets"),
        ("10.0.0.2/30", "10.0.0.2/29", "different subnets"),
        ("10.0.0.2/30", "10.0.1.2", "different subnets"),
        ("10.0.0.2/30", "10.0.0.3/30", "a network or broadcast address"),
        ("10.0.0.2/30", "10.0.0.1/30", "both ends have the address 10.0.0.1"),
        ("10.0.0.2/30", "10.0.0.2/33", "such as 10.10.0.0/31"),
        ("172.16.0.3", "172.16.0.1", "172.16.0.1 is given to h1:eth0 and to h0:eth0"),
        ("172.16.0.3", "172.16.0.0", "172.16.0.0 is given to h1:eth0 and to l0:1"),
        ("10.8.0.1", "10.9.0.1", "to the loopback of l0 and to the anchor of l0"),
        ('"l0:2",', '"l0:2", a_address: 172.16.0.5/31,', "but 172.16.0.3 in the addresses of h1"),
        ("10.8.0.1/24", "10.8.0.1", "expected an address in a subnet"),
        ("s1, role: spine", "s1, role: spine, anchor: 10.8.0.2/24", "s1 has no NICs"),
        ("s1, role: spine", "s1, role: spine, anchor: 10.8.1.2/24", "share one subnet"),
    ],
)
def test_mistakes_are_named(write, old, new, message):
    assert message in refusal(write(ROUTED.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("192.0.2.2", "192.0.2.1"),
        ('"s1:1",', '"s1:1", a_address: 10.9.0.1/32, b_address: 10.9.0.9/32,'),
        ('"l0:2",', '"s1:2", b_address: 172.16.0.0,'),
    ],
    ids=["one address with two TCP ports", "borrowed loopbacks", "an anycast gateway"],
)
def test_addresses_that_may_be_shared(write, old, new):
    assert load_topology(write(ROUTED.replace(old, new))) != load_topology(write(ROUTED))


def test_drivers_by_tier_and_site(write):
    found = drivers(load_topology(write(COMPACT)))
    assert found == {"a-l0": "none", "a-gw0": "bgp", "b-l0": "bgp", "b-gw0": "openflow"}
    assert "drivers.host: choose among" in refusal(write(COMPACT.replace("{leaf", "{host")))


def test_drivers_by_pattern(aidc, write):
    flags = "--driver-pattern", "s1=bgp", "--driver-pattern", "*=none"
    nodes = aidc.json("export", "yaml", write(ROUTED), *flags)["nodes"]
    assert [node.get("driver") for node in nodes] == [None, None, "none", "none", "bgp"]
    assert "matches no switch" in refusal(write(ROUTED), Overrides(drivers={"h*": Driver.BGP}))


def test_show_counts_what_is_given(aidc, write):
    shown = " ".join(aidc.text("topology", "show", write(ROUTED)).split())
    assert "openflow 1 0 0 0 0 bgp 1 1 1 1 1 none 1 1 0 0 0" in shown
    assert "2 NICs and 3 switch ports" in shown


def test_ports_that_may_compete_for_a_leaf_have_different_anchors():
    topology = wired("a-h0/a-l0 a-h1/a-l1 a-l0/a-s0 a-l1/a-s0*2 a-s0/b-s0*2 b-s0/b-l0 b-h0/b-l0")
    anchors = Anchors(with_anchors(topology, ANCHORS))
    assert [anchors.number[port] for port in topology.ports["a-s0"]] == [2, 2, 3, 0, 1]
    assert anchors.of("a-l1") == ["10.8.0.2", "10.8.1.2", "10.8.2.2", "10.8.3.2"]
    assert anchors.for_pin("a-s0:5", topology.ports["b-h0"][0]) == "10.8.1.3"


def test_anchors_stay_when_leaves_are_added():
    topology = wired("a-h0/a-l0 a-h1/a-l1 a-l0/a-s0 a-l1/a-s0")
    old = (replace(n, anchor="10.8.0.1/28") if n.name == "a-l1" else n for n in topology.nodes)
    after = with_anchors(replace(topology, nodes=tuple(old)), ANCHORS)
    assert [after.node[leaf].anchor for leaf in ("a-l0", "a-l1")] == ["10.8.0.2/28", "10.8.0.1/28"]


UNANCHORED = ROUTED.replace("anchor: 10.8.0.1/24", "")


@pytest.mark.parametrize(
    ("network", "first"), [("10.8.0.0/16", "10.8.0.1/24"), ("10.8.0.0/28", "10.8.0.1/29")]
)
def test_export_adds_anchors(aidc, write, network, first):
    nodes = aidc.json("export", "yaml", write(UNANCHORED), "--anchors", network)["nodes"]
    assert [node.get("anchor") for node in nodes] == [None, None, first, None, None]


@pytest.mark.parametrize(
    ("text", "network", "message"),
    [
        (UNANCHORED, "10.8.0.0/30", "need a /29, and 10.8.0.0/30 is smaller"),
        (UNANCHORED, "10.0.0.0/24", "overlap 10.0.0.1/30|10.0.0.1 is given to"),
        (UNANCHORED, "192.0.2.0/24", "overlap 192.0.2.1 of l0"),
        (UNANCHORED, "224.0.0.0/16", "overlap 224.0.0.0/3 of reserved addresses"),
        (ROUTED, "10.8.0.0/24", "need 10.8.1.0/24, which is not in 10.8.0.0/24"),
    ],
)
def test_anchors_need_a_free_prefix(write, text, network, message):
    with pytest.raises(InputError, match=message):
        with_anchors(load_topology(write(text)), IPv4Network(network))


def test_a_topology_whose_later_anchors_are_other_addresses_is_refused(write):
    text = ROUTED.replace("anchor: 10.8.0.1/24", "anchor: 192.0.1.1/24")
    with pytest.raises(
        InputError, match=r"anchor: anchors 192.0.1.0 to .* overlap 192.0.2.1 of l0"
    ):
        load_topology(write(text))
