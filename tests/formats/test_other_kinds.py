"""NVIDIA Air's JSON, and the kinds of file that are refused by name."""

import pytest

from aidc.errors import InputError
from aidc.formats import load_job, open_topology
from tests.support.reading import notes, refusal, roles

AIR = {
    "nodes": {"x": {"os": "cumulus-vx-5.9"}, "y": {"os": "generic/ubuntu2404"}},
    "links": [
        [{"node": "x", "interface": "swp1"}, {"node": "y", "interface": "eth1"}],
        [{"node": "x", "interface": "swp2"}, "unconnected"],
    ],
}


@pytest.mark.parametrize("data", [AIR, {"format": "JSON", "title": "lab", "content": AIR}])
def test_air_json_is_read(write, data):
    source = open_topology(write(data, "lab.json"))
    assert (roles(source.topology), source.topology.nics) == (
        {"x": "leaf", "y": "host"},
        ("y:eth1",),
    )
    assert "unconnected or leave the simulation: x:swp2" in notes(source)


def test_a_link_to_an_unlisted_node_is_refused(write):
    link = [{"node": "x", "interface": "swp3"}, {"node": "z", "interface": "eth1"}]
    assert "links[0]: expected two ends" in refusal(write(AIR | {"links": [link]}, "lab.json"))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('vendid=0x2c9\nSwitch\t3 "S-01"\t# "a"\n[1]\t"H-02"[1]\n', "the output of ibnetdiscover"),
        ("\tGPU0\tGPU1\nGPU0\t X \tNV18\n", "the output of nvidia-smi topo"),
        ('<?xml version="1.0"?>\n<graphml a="b: c: d"/>\n', "XML"),
        ("graph [\n node [ id 0 ]\n]\n", "GML"),
        ("#!/bin/sh\n#SBATCH -N 2\nsrun a: b: c\n", "a shell script"),
        ("from mininet.topo import Topo\nclass T(Topo):\n\tpass\n", "a Python program"),
        ("hostname leaf1\ninterface swp1\n description to: a: b\n", "a switch's configuration"),
    ],
)
def test_another_kind_of_file_is_named(write, text, kind):
    path = write(text)
    assert refusal(path).endswith(f"not a topology that aidc reads: it is {kind}")
    with pytest.raises(InputError, match=f"not a job file that aidc reads: it is {kind}"):
        load_job(path)


def test_text_of_no_known_kind_is_not_called_broken_yaml(write):
    path = write("to do: a: b\n\tand c\n")
    assert "not a topology: expected" in refusal(path)
    with pytest.raises(InputError, match="not a job file"):
        load_job(path)
    assert "broken YAML" in refusal(write("nodes:\n\t- a\n"))


@pytest.mark.parametrize(
    ("text", "line"), [('// mine\n{"nodes": []}', 1), ('{"nodes": [],\n/* none */ "links": []}', 2)]
)
def test_a_comment_in_json_is_refused_at_its_line(write, text, line):
    assert refusal(write(text)) == f"input.yaml:{line}: JSON has no comments"


def test_links_beside_a_containerlab_topology_are_told_where_they_belong(write):
    text = "topology:\n  nodes: {a: {}, b: {}}\nlinks:\n- endpoints: ['a:1', 'b:1']\n"
    assert "3: `links` belongs under `topology`" in refusal(write(text))
