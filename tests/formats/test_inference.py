import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aidc.formats import Overrides, load_topology, open_topology
from aidc.topology import Role
from tests.support.reading import drawing, notes, refusal, roles, sites, unrouted


def test_unnamed_nodes_take_roles_from_the_cabling(write):
    topology = load_topology(write(drawing("x1/y1/z/y2/x2 x3/y2")))
    assert [*roles(topology).values()] == ["host", "leaf", "spine", "leaf", "host", "host"]


def test_a_leaf_without_hosts_stays_a_leaf(write):
    topology = load_topology(write(drawing("h1/leaf1/spine1/SuperSpine1 leaf2/spine1")))
    assert [*roles(topology).values()] == ["host", "leaf", "spine", "core", "leaf"]


def test_a_host_may_be_named_after_its_leaf(write):
    topology = load_topology(write(drawing("leaf1-host1/leaf1/spine1/gpu-leaf2")))
    assert [*roles(topology).values()] == ["host", "leaf", "spine", "leaf"]


def test_nodes_left_without_links_are_dropped_aloud(write):
    source = open_topology(write(drawing("h1/leaf1 grafana server9/oob-switch")))
    assert "dropped 2 node(s) without links: grafana, server9" in notes(source)
    assert "holds no link" in refusal(write(drawing("h1 leaf1")))


def test_roles_give_way_where_they_would_leave_a_valley(write):
    source = open_topology(write(drawing("h1/leaf1/spine1/leaf2/spine2/leaf3/h3 h2/leaf2")))
    assert "changed the role of 2 switch(es)" in notes(source)
    assert not unrouted(source.topology)


def test_border_leaves_become_gateways_and_the_spines_stay(write):
    sites = (f"{s}-h1/{s}-leaf1/{s}-spine/{s}-leaf2/{s}-h2" for s in ("dc1", "dc2"))
    topology = open_topology(write(drawing(" ".join((*sites, "dc1-leaf2/dc2-leaf2"))))).topology
    found = roles(topology)
    assert [found[f"dc1-{n}"] for n in ("leaf1", "spine", "leaf2")] == ["leaf", "spine", "gateway"]
    assert not unrouted(topology)


def test_fabrics_that_meet_only_at_hosts_are_counted(write):
    source = open_topology(write(drawing("h1/p0-leaf/h2 h1/p1-leaf/h2 h3/p1-leaf")))
    assert "2 fabrics that no switch joins, with this many links: 2, 3" in notes(source)
    assert source.topology.sites == ("a",)


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ("h1/dc1-leaf/pe1/pe2/dc2-leaf/h2", ["dc1", "dc1", None, None, "dc2", "dc2"]),
        ("oslo-h1/oslo-leaf/riga-leaf/riga-h1", ["oslo", "oslo", "riga", "riga"]),
        ("h1.oslo/leaf.oslo/wan/leaf.riga/h1.riga", ["oslo", "oslo", None, "riga", "riga"]),
        ("pod1-h1/pod1-leaf/pod2-leaf/pod2-h1", ["a"] * 4),
        ("red-h1/red-leaf/spine/blue-leaf/blue-h1", ["a"] * 5),
        ("red-h1/leaf1/leaf2/blue-h1", ["a"] * 4),
    ],
)
def test_sites_in_names(write, edges, expected):
    assert [*sites(load_topology(write(drawing(edges)))).values()] == expected


def test_names_that_no_port_can_hold_are_changed_aloud(write):
    source = open_topology(write("from,to\nServer 1,Leaf [A]\n"))
    assert source.topology.links[0].a == "Server-1:eth0"
    assert "renamed 2 node(s)" in notes(source)
    assert "which is taken" in refusal(write("from,to\nh 1,leaf\nh-1,leaf\n"))


def test_overrides(write):
    path = write(drawing("x/oob-1/y1/y2/z y2/extra"))
    overrides = Overrides(
        link_speed=1e11,
        long_haul_length=5e5,
        sites={"y2": "far", "y*": "near"},
        roles={"oob*": Role.LEAF, "[xz]": Role.HOST, "extra": None},
    )
    topology = load_topology(path, overrides)
    assert [*sites(topology).values()] == ["near", "near", "near", "far", "far"]
    assert {link.capacity for link in topology.links} == {1e11}
    assert [link.length for link in topology.links] == [None, None, 5e5, None]
    assert "'q*' matches no node" in refusal(path, Overrides(sites={"q*": "a"}))


@pytest.mark.parametrize("command", ["topology show", "audit", "export yaml"])
def test_every_command_takes_the_flags(aidc, write, command):
    path = write(drawing("h1/y1/y2/h2"))
    flags = "--link-speed 25G --site-pattern y1=p --site-pattern y2=q --role-pattern y?=spine"
    done = aidc.run(*command.split(), path, *flags.split(), "--long-haul-length", "7km")
    assert done.returncode == 0
    assert "assumed 25 Gbit/s" in done.stderr
    assert "2 site(s), as stated: p, q" in done.stderr


def test_flags_on_our_own_form(aidc, examples):
    path = examples / "two-sites.yaml"
    links = aidc.json("topology", "show", path, "--long-haul-length", "7km")["links"]
    assert {link.get("length") for link in links} == {None, 7000}
    assert "edit the file" in aidc.refusal("topology", "show", path, "--site-pattern", "*=a")
    assert "--link-speed: '400' is" in aidc.refusal("topology", "show", path, "--link-speed", "400")


WORDS = ["leaf", "spine", "core", "exit", "otn", "wan", "sw", "dc1-sw", "dc2-leaf", "dc3-spine"]


@settings(max_examples=200)
@given(st.data())
def test_whatever_switches_join_has_a_route(tmp_path_factory, data):
    words = data.draw(st.lists(st.sampled_from(WORDS), min_size=2, max_size=9))
    switch = st.sampled_from([f"{word}{index}" for index, word in enumerate(words)])
    trunks = data.draw(st.lists(st.tuples(switch, switch), min_size=1, max_size=14))
    edge = data.draw(st.lists(switch, min_size=2, max_size=6))
    path = tmp_path_factory.getbasetemp() / "random.dot"
    cables = [*trunks, *((f"host{index}", name) for index, name in enumerate(edge))]
    path.write_text(drawing(" ".join(map("/".join, cables))))
    graph = nx.Graph(cables)
    for src, dst in unrouted(load_topology(path)):
        assert not nx.has_path(graph, src.partition(":")[0], dst.partition(":")[0])


def two_fabrics(more, names=("A-", "B-")):
    fabrics = (
        f"h{n}1/{p}leaf{n}1/{p}spine{n}/{p}leaf{n}2/h{n}2 {p}leaf{n}2/router1 {p}leaf{n}2/router2"
        for n, p in enumerate(names, start=1)
    )
    return drawing(" ".join((*fabrics, more)))


@pytest.mark.parametrize(
    "more",
    [
        "B-leaf21/B-sw1/h9",
        "B-leaf21/B-leaf23/B-spine2 B-leaf21/h8/B-leaf23",
        "B-leaf21/B-leaf23/B-spine2 B-leaf21/B-sw1/B-leaf23 B-sw1/h9",
    ],
    ids=["an access switch", "an MLAG pair", "both"],
)
@pytest.mark.parametrize("patterns", [{}, {"A-*": "A", "B-*": "B"}])
def test_sites_and_roles_survive(write, more, patterns):
    topology = load_topology(write(two_fabrics(more)), Overrides(sites=patterns))
    found = roles(topology)
    assert (topology.sites, unrouted(topology)) == (("A", "B"), [])
    assert [name for name in found if found[name] == "router"] == ["router1", "router2"]
    assert [found[f"A-{name}"] for name in ("leaf11", "spine1", "leaf12")] == [
        "leaf",
        "spine",
        "gateway",
    ]
    assert {found[name] for name in found if name.startswith("B")} >= {"leaf", "spine", "gateway"}


def test_a_backbone_parts_two_fabrics_whose_names_say_nothing(write):
    source = open_topology(write(two_fabrics("", names=("", ""))))
    assert "2 site(s), parted by a backbone" in notes(source)
    assert (roles(source.topology)["spine2"], unrouted(source.topology)) == ("spine", [])


def test_an_access_switch_leaves_the_other_leaves_as_they_are(write):
    path = write(
        drawing("h1/leaf1/spine1/leaf2/spine2/leaf1 h2/leaf2/sw1/h3 spine1/leaf3/spine2 h4/leaf3")
    )
    found = roles(topology := load_topology(path))
    assert [found[n] for n in ("sw1", "leaf1", "leaf2", "spine1")] == [
        "leaf",
        "leaf",
        "spine",
        "core",
    ]
    assert not unrouted(topology)
