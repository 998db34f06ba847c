import json

import pytest

from aidc import schema, wire
from aidc.errors import InputError
from aidc.formats import load_topology, to_yaml
from aidc.topology import Topology
from aidc.v1 import topology_pb2
from tests.support.reading import refusal
from tests.support.topology_files import EXPLICIT


def test_yaml_guesses_no_types(write):
    topology = load_topology(write(EXPLICIT))
    assert topology.peer("h0:eth0") == "1:20"
    assert topology.node["0010"].site == "no"


def test_defaults(write):
    topology = load_topology(write(EXPLICIT)).filled()
    short, long = topology.links
    assert (short.pfc, long.pfc) == (True, False)
    assert long.delay == pytest.approx(600e-6)
    assert topology.node["h0"].gpus == 1
    assert topology.node["h0"].addresses == {"eth0": "10.0.0.1"}
    assert topology.node["1"].max_rules == 1000
    assert topology.port_number == {"1:20": 20, "1:21": 21, "0010:up": 1}


@pytest.mark.parametrize(
    "saved",
    [
        EXPLICIT.encode("utf-8-sig"),
        EXPLICIT.encode("utf-16"),
        EXPLICIT.encode("utf-16-be"),
        EXPLICIT.replace("\n", "\r\n"),
        f"---\n{EXPLICIT}---\n",
        EXPLICIT.replace("nodes", "Nodes").replace("role: leaf", "Role: LEAF"),
        EXPLICIT.replace("400Gbps", "400 Gb/s").replace("120km", "120000"),
        EXPLICIT.replace("site: no", "site: no, dpid: null"),
    ],
)
def test_ordinary_variations_read_like_the_clean_file(write, saved):
    assert load_topology(write(saved, "saved")) == load_topology(write(EXPLICIT))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1:21", "1:20", "7: links[1].a: port 1:20 is used twice: links[0] has it too"),
        ("h0:eth0", "h00:eth0", "6: links[0].a: unknown node 'h00'; did you mean 'h0'?"),
        ("capacity: 4", "capcity: 4", "6: links[0].capcity: unknown key; did you mean 'capacity'?"),
        (", capacity: 400Gbps", "", "6: links[0]: 'capacity' is missing"),
        ("400Gbps", "0", "6: links[0].capacity: must be above zero, got '0'"),
        ("0010:up", "1:22", "7: links[1]: the link joins 1 to itself"),
        ("role: host", "role: host, role: leaf", "2: 'role' is given twice"),
        ("role: host", "role: host, dpid: 7", "2: nodes[0].dpid: h0 is a host, which has no dpid"),
        (
            "role: host",
            "role: host, addresses: {eth1: 10.0.0.1}",
            "2: nodes[0].addresses.eth1: no link ends at h0:eth1",
        ),
        (
            ", site: no",
            "",
            "4: nodes[2]: 0010 needs a site: only otn and router nodes may be in none",
        ),
    ],
)
def test_a_fault_is_named_with_its_line(write, old, new, message):
    assert refusal(write(EXPLICIT.replace(old, new))) == f"input.yaml:{message}"


def test_faults_come_together(write):
    message = refusal(write(EXPLICIT.replace("host", "hots").replace("120km", "far")))
    assert [line.split(":")[1] for line in message.splitlines()] == ["2", "7"]


def test_json_faults_have_lines_too(write):
    nodes = [{"name": "s", "role": "leaf"}, {"name": "s", "role": "leaf"}]
    assert refusal(write({"nodes": nodes})) == "input.yaml:8: nodes[1].name: 's' is declared twice"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes:\n  - {name: a\nlinks: []\n", "input.yaml:3: broken YAML"),
        ("nodes:\n\t- {}\n", "indent with spaces"),
        ('{"nodes": [\n{"name" "a"}]}', "input.yaml:2: broken JSON"),
        ('{"nodes": [],\n"nodes": []}', "input.yaml:2: 'nodes' is given twice"),
        ("# nothing\n", "the file is empty"),
        ("name: job\n", "not a topology"),
        (b"nodes:\n - {name: caf\xe9}", "input.yaml:2: not UTF-8"),
        ("nodes: " + "[" * 40 + "]" * 40, "nested more than 32 deep"),
        ('{"nodes": ' + "[" * 100_000, "nested too deeply"),
        ("nodes: &a [*a]", "aliases stand for more than"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "aliases stand for more than",
        ),
        ("nodes: *gone", "input.yaml:1: broken YAML: no anchor &gone"),
        ("nodes: [{{ name }}]", "render a template first"),
        ("\nndoes: []", "input.yaml:2: ndoes: not a topology: unknown key; did you mean 'nodes'?"),
        ("# racks\nSwitchName=s0 Nodes=n[1-4]", "input.yaml:2: Slurm's topology.conf is a tree"),
        (b"PK\x03\x04\x14\x00", "save it as CSV"),
    ],
    ids=range(16),
)
def test_broken_files(write, text, message):
    assert message in refusal(write(text))


def test_missing_file(tmp_path):
    assert refusal(tmp_path / "gone.yaml") == "gone.yaml: cannot read it: No such file or directory"


def test_assigned_addresses_avoid_declared_ones_and_outgrow_a_block(write):
    hosts = [{"name": f"h{i}", "role": "host"} for i in range(300)]
    hosts[7]["addresses"] = {"eth0": "10.0.0.1"}
    links = [{"a": f"h{i}:eth0", "b": f"s:{i}", "capacity": 1e9} for i in range(300)]
    topology = load_topology(
        write({"nodes": [*hosts, {"name": "s", "role": "leaf"}], "links": links})
    )
    assert topology.address["h7:eth0"] == "10.0.0.1"
    assert len(set(topology.address.values())) == 300
    assert len(set(topology.port_number.values())) == 300


@pytest.mark.parametrize("fill", [False, True])
def test_every_form_reads_back_the_same(write, two_sites, fill):
    topology = two_sites.with_links_down(["a-l0:3"])
    topology = topology.filled() if fill else topology
    assert load_topology(write(to_yaml(schema.plain(topology)))) == topology
    assert load_topology(write(json.dumps(schema.plain(topology)))) == topology
    assert wire.from_message(wire.to_message(topology, topology_pb2.Topology), Topology) == topology


def test_a_message_is_checked_like_a_file():
    message = topology_pb2.Topology(nodes=[{"name": "a"}], links=[{"a": "a:1", "b": "b:1"}])
    with pytest.raises(InputError) as caught:
        wire.from_message(message, Topology)
    assert [found.field for found in caught.value.problems] == ["nodes[0]", "links[0].capacity"]


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({"up": False}, "up=False"),
        ({"UP": "no"}, "up=False"),
        ({"up": None}, "up=True"),
        ({"up": 1}, "links[90].up: expected true or false, got 1"),
        ({"capacity": None}, "links[90]: 'capacity' is missing"),
        ({"a": "s:3"}, "links[90].a: port s:3 is used twice"),
    ],
)
def test_long_lists_read_like_short_ones(change, outcome):
    nodes = [{"name": "s", "role": "leaf"}, {"name": "t", "role": "leaf"}]
    links = [{"a": f"s:{i}", "b": f"t:{i}", "capacity": "1G", "up": True} for i in range(100)]
    links[90] = {"a": "s:90", "b": "t:90", "capacity": "1G"} | change
    try:
        found = str(schema.read(Topology, {"nodes": nodes, "links": links}).links[90])
    except InputError as error:
        found = str(error)
    assert outcome in found
