import pytest

from aidc.formats import load_topology, open_topology
from tests.support.reading import notes, refusal, roles, sites
from tests.support.topology_files import CUMULUS


def test_management_fake_and_self_links_are_dropped_aloud(write):
    source = open_topology(write(CUMULUS))
    assert [*roles(source.topology).values()] == ["leaf", "leaf", "spine", "host", "host"]
    assert len(source.topology.links) == 4
    for remark in ("management node(s) and their 2 link(s): watch", "ghost", "itself: t1:swp45"):
        assert remark in notes(source)


@pytest.mark.parametrize(
    "saved",
    [
        CUMULUS.replace("\n", ";\r\n").encode("utf-16"),
        CUMULUS.replace("graph lab {", 'strict DiGraph "a: b"\n{').replace("--", "->"),
        CUMULUS.replace('function="leaf"', "Function = LEAF,"),
        CUMULUS.replace('"t1"', "t1").replace('"swp1"', "swp1:n").replace('"top"', '"t" + "op"'),
        CUMULUS.replace("  BFD", "/* a -- b */ label=<<b>x -- y</b>> // c -- d\n BFD"),
    ],
    ids=range(5),
)
def test_other_spellings_read_the_same(write, saved):
    assert load_topology(write(saved, "saved")) == load_topology(write(CUMULUS))


def test_subgraphs_defaults_and_labels(write):
    text = """graph {
      edge [speed="100 Gb/s"]
      subgraph cluster_1 { site=north; node [role=host]; {m-1 m-2} -- {node [role=leaf] t-1} }
      subgraph { site=south; m-3 [role=host]; m-3 -- t-2 }
      t-1 -- t-2 [speed="800G" length="80 km" taillabel=up]
    }"""
    topology = load_topology(write(text))
    assert [*sites(topology).values()] == ["north"] * 3 + ["south"] * 2
    assert [link.capacity / 1e9 for link in topology.links] == [100, 100, 100, 800]
    assert (topology.link["t-1:up"].b, topology.link["t-1:up"].length) == ("t-2:2", 80e3)


def test_a_file_without_hosts_says_so(write):
    source = open_topology(write('graph G { "switch1":"swp1" -- "switch2":"swp41" }'))
    assert "found no hosts" in notes(source)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"top":"swp2"', '"top:"swp2"', "13: broken DOT: a quote is never closed"),
        ('"top":"swp2"', "]", "13: broken DOT: expected a node or a closing brace, got ']'"),
        ("}", "", "got the end of the file"),
        ("}", "} graph {}", "18: broken DOT: expected nothing after"),
        ("  BFD", "{" * 99, "3: nested more than 32 deep"),
    ],
)
def test_refusals(write, old, new, message):
    assert message in refusal(write(CUMULUS.replace(old, new)))


def test_edges_that_multiply_are_refused(write):
    crowd = "{" + " ".join(f"n{i}" for i in range(2100)) + "}"
    assert "more than 4,000,000 edges" in refusal(write(f"graph {{ {crowd} -- {crowd} }}"))
