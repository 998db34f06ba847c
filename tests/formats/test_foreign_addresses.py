"""Addresses in cabling sheets and containerlab files."""

import pytest

from aidc.formats import load_topology, open_topology
from tests.support.reading import notes, refusal

HEADER = "A Device,A Port,A IP,B Device,B Port,B IP\n"
ROWS = """\
gpu1,eth0,172.16.0.1/31,leaf1,swp1,172.16.0.0/31
leaf1,swp2,10.1.0.0/31,spine1,swp1,10.1.0.1/31
leaf1,swp3,,spine2,swp1,
"""
SHEET = HEADER + ROWS
EXPECTED = [("172.16.0.1/31", "172.16.0.0/31"), ("10.1.0.0/31", "10.1.0.1/31"), (None, None)]
LAB = """\
topology:
  nodes:
    leaf1: {mgmt-ipv4: 192.0.2.1, config: {vars: {clab_system_ip: 10.9.0.1/32, asn: 65001}}}
    spine1: {mgmt-ipv4: "${SPINE}"}
  links:
    - LINK
"""
ENDS = "endpoints: ['leaf1:e1', 'spine1:e1']"


def addresses(topology):
    return [(link.a_address, link.b_address) for link in topology.links]


@pytest.mark.parametrize(
    "saved",
    [
        SHEET,
        "Device,Port,IP,Device,Port,IP\n" + ROWS,
        "Node,Interface,IP Address,Peer,Peer Interface,Peer IP Address\n" + ROWS,
        "Host,Host Port,Host IP,Switch,Switch Port,Switch IP\n" + ROWS,
        "src,src_if,src_ipv4,dst,dst_if,dst_ipv4\n" + ROWS,
        SHEET.replace("/31", " / 31"),
        SHEET.replace("/31", " 255.255.255.254"),
        SHEET.replace("10.1.0.0/31", '"10.1.0.0/31, 2001:db8::/127"'),
        SHEET.replace("swp3,,", "swp3,unnumbered,").replace("spine2,swp1,", "spine2,swp1,fe80::1"),
        SHEET.replace(",10.1.0.1/31", ",") + "spine1,swp1,10.1.0.1/31,leaf1,swp2,\n",
    ],
    ids=range(10),
)
def test_a_sheets_addresses_are_read(write, saved):
    topology = load_topology(write(saved))
    assert addresses(topology) == EXPECTED
    assert topology.address == {"gpu1:eth0": "172.16.0.1"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("10.1.0.1/31", "10.1.0.300/31", "3: expected an IPv4 address"),
        ("10.1.0.1/31", "10.1.O.1/31", "3: expected an IPv4 address"),
        ("10.1.0.1/31", "10.1.1/31", "3: expected an IPv4 address"),
        ("10.1.0.1/31", "10.1.0.3/31", "3: the ends are in different subnets"),
        ("10.1.0.1/31", "10.1.0.1/31 10.2.0.1/31", "holds several addresses"),
        ("swp3,,", "swp3,172.16.0.1/31,", "4: 172.16.0.1 is given to gpu1:eth0 and to leaf1:swp3"),
        ("leaf1,swp3,,spine2,swp1,", "spine1,swp1,10.1.0.9,leaf1,swp2,", "on line 3"),
    ],
)
def test_a_sheets_mistakes_are_named_with_their_line(write, old, new, message):
    assert message in refusal(write(SHEET.replace(old, new)))


@pytest.mark.parametrize(
    ("sheet", "remark"),
    [
        ("Switch,Port,Server,Port,IP\nleaf1,1,gpu1,eth0,10.0.0.1\n", "'IP' names no end"),
        ("From,From IP,To\nleaf1,10.0.0.1,gpu1\nleaf1,10.0.0.1,gpu2\n", "10.0.0.1 of leaf1"),
        ("From,From Address,To\nleaf1,12 High Street,gpu1\n", "no IPv4 address or ASN: 12 High"),
    ],
)
def test_what_may_not_be_a_ports_address_is_noted_and_left_out(write, sheet, remark):
    source = open_topology(write(sheet))
    assert not source.topology.given_address
    assert remark in notes(source)


def test_a_sheet_describes_its_switches(write):
    sheet = (
        "From,From Mgmt IP,From ASN,From Loopback,To\n"
        "leaf1,192.0.2.1/24,AS65001,10.9.0.1/32,spine1\n"
        "leaf1,192.0.2.1/24,,,spine2\n"
    )
    topology = load_topology(write(sheet))
    leaf = topology.node["leaf1"]
    assert (leaf.management, leaf.asn, leaf.loopback) == ("192.0.2.1", 65001, "10.9.0.1")
    assert "3: the asn of 'leaf1' is '7' here" in refusal(write(sheet.replace("24,,", "24,7,")))


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (f"{ENDS}, ipv4: [10.1.0.0/31, 10.1.0.1/31]", ("10.1.0.0/31", "10.1.0.1/31")),
        (f"{ENDS}, ipv4: [10.1.0.0/31]", ("10.1.0.0/31", None)),
        (f"{ENDS}, vars: {{ipv4: ['', 10.1.0.1/31]}}", (None, "10.1.0.1/31")),
        (f"{ENDS}, vars: {{clab_link_ip: 10.1.0.1/31}}", ("10.1.0.1/31", "10.1.0.0/31")),
        (f"{ENDS}, vars: {{clab_link_ip: 10.1.0.1/30}}", ("10.1.0.1/30", "10.1.0.2/30")),
        (f"{ENDS}, vars: {{clab_link_ip: 10.1.0.2/30}}", ("10.1.0.2/30", "10.1.0.1/30")),
        (f"{ENDS}, ipv6: ['2001:db8::1/64']", (None, None)),
        (
            "endpoints: [{node: leaf1, interface: e1, ipv4: 10.1.0.0/31},"
            " {node: spine1, interface: e1, vars: {ipv4: 10.1.0.1/31}}]",
            ("10.1.0.0/31", "10.1.0.1/31"),
        ),
    ],
)
def test_containerlabs_link_addresses(write, link, expected):
    assert addresses(load_topology(write(LAB.replace("LINK", f"{{{link}}}")))) == [expected]


def test_containerlab_describes_its_switches(write):
    source = open_topology(write(LAB.replace("LINK", ENDS)))
    found = [(node.management, node.asn, node.loopback) for node in source.topology.nodes]
    assert found == [("192.0.2.1", 65001, "10.9.0.1"), (None, None, None)]
    assert "${SPINE}" in notes(source)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("ipv4: 10.1.0.0/31", "6: topology.links[0]: expected a list"),
        ("ipv4: [10.1.0.0/31, 10.1.0.2/31]", "6: the ends are in different subnets"),
        ("vars: {clab_link_ip: 10.1.0.1}", "room for both ends"),
    ],
)
def test_containerlabs_mistakes_are_named_with_their_line(write, given, message):
    assert message in refusal(write(LAB.replace("LINK", f"{{{ENDS}, {given}}}")))
