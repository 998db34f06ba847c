"""Prefixes, and the OpenFlow encoding held to os-ken's."""

from ipaddress import IPv4Address, summarize_address_range

from hypothesis import given
from hypothesis import strategies as st
from os_ken.ofproto import ofproto_v1_3 as ofp

from aidc_controller.forwarding.compiler import Compiler
from aidc_controller.forwarding.prefixes import blocks, prefixes
from aidc_controller.southbound.openflow import codec
from aidc_controller.southbound.openflow.values import (
    CONTROLLER,
    Field,
    GoTo,
    Output,
    Rule,
    ToGroup,
)
from aidc_te.routing import Routes
from tests.support.cases import leaf_spine
from tests.support.plain_encoding import plain_flow_mod

addresses = st.integers(0, 2**32 - 1)


@given(addresses, addresses)
def test_prefixes_are_the_standard_librarys(one, other):
    first, last = sorted((one, other))
    networks = summarize_address_range(IPv4Address(first), IPv4Address(last))
    assert [*prefixes(first, last + 1)] == [*map(str, networks)]


@given(st.dictionaries(st.integers(0, 1000), st.sampled_from("xyz")))
def test_each_address_is_in_one_block_which_is_its_switchs(switch_at):
    switches = list(switch_at.values())
    found = blocks(list(switch_at), switches)
    for address, switch in switch_at.items():
        assert [switches[b.nic] for b in found if b.start <= address < b.end] == [switch]


def test_a_leaf_needs_few_routes_to_other_leaves():
    topology = leaf_spine(leaves=256, hosts_per_leaf=2, spines=2)
    compiler, routes = Compiler(topology), Routes(topology)
    for switch, count in (("a-l77", 2 + 8), ("a-s0", 256)):
        assert sum(len(r.prefixes) for r in compiler.default_routes(routes, switch)) == count


@st.composite
def rules(draw):
    def prefix():
        length = draw(st.integers(1, 32))
        mask = 2**32 - 2 ** (32 - length)
        return draw(addresses) & mask, None if length == 32 else mask

    match = [(Field.ETH_TYPE, 0x0800, None), (Field.IP_PROTO, 17, None)]
    match += [(field, *prefix()) for field in (Field.IPV4_SRC, Field.IPV4_DST)]
    match += [(Field.UDP_SRC, draw(st.integers(0, 65535)), None)]
    action = st.builds(Output, st.integers(1, 999) | st.just(CONTROLLER))
    actions = draw(st.lists(action | st.builds(ToGroup, addresses), max_size=2))
    actions += draw(st.lists(st.builds(GoTo, st.integers(1, 200)), max_size=1))
    kept = tuple(field for field in match if draw(st.booleans()))
    return Rule(draw(st.integers(0, 200)), draw(st.integers(0, 65535)), kept, tuple(actions))


@given(rules(), st.sampled_from([ofp.OFPFC_ADD, ofp.OFPFC_DELETE_STRICT]), addresses)
def test_rules_are_encoded_to_os_kens_bytes(rule, command, xid):
    assert codec.flow_mod(rule, command, xid) == plain_flow_mod(rule, command, xid)
