import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aidc import schema
from aidc.errors import InputError
from aidc.formats import load_topology, to_yaml
from aidc.formats.exports.dot import to_dot
from aidc.formats.exports.own import as_written
from aidc.topology import Driver, Link, Node, Role, Topology
from tests.support import topology_files

LETTERS = st.characters(categories=["L", "N", "P", "S"], exclude_characters=":,[]")
TRAPS = ["no", "~", "null", "0010", "1e3", "node", "n", "<<", "a\\", '"', "\\n", "=1+1", "#", "--"]
NAMES = st.sampled_from(TRAPS) | st.text(LETTERS, min_size=1, max_size=5).filter(str.isprintable)
LABELS = NAMES | st.sampled_from(["1", "20", "a:b", "Gi 0/1", "[x],y"])
AMOUNTS = st.sampled_from([4e11, 2.5e9, 120e3, 1e-6, 0.1]) | st.floats(1e-12, 1e15)


def maybe(strategy):
    return st.none() | strategy


@st.composite
def topologies(draw):
    names = draw(st.lists(NAMES, min_size=3, max_size=7, unique=True))
    site = draw(st.sampled_from([st.none(), NAMES]))
    switches, hosts = names[::2], names[1::2]
    links, used = [], set()
    for _ in range(draw(st.integers(0, 8))):
        a, b = draw(st.sampled_from(names)), draw(st.sampled_from(switches))
        ends = {f"{a}:{draw(LABELS)}": a, f"{b}:{draw(LABELS)}": b}
        if a != b and used.isdisjoint(ends):
            used.update(ends)
            optional = (maybe(AMOUNTS), maybe(AMOUNTS), st.booleans(), maybe(st.booleans()))
            groups = tuple(draw(st.lists(LABELS, max_size=2)))
            numbers = {"b_address": f"10.8.{len(links)}.1/31"}
            if a in switches:
                numbers["a_address"] = f"10.8.{len(links)}.0"
            given = {key: draw(maybe(st.just(value))) for key, value in numbers.items()}
            links.append(Link(*ends, draw(AMOUNTS), *map(draw, optional), groups, **given))
    nodes = []
    for index, name in enumerate(names):
        if name in hosts:
            labels = sorted(p.partition(":")[2] for p in used if p.partition(":")[0] == name)
            addresses = {label: f"10.9.{index}.{n}" for n, label in enumerate(labels)}
            extras = {"gpus": st.integers(0, 8), "addresses": st.just(addresses)}
            role = Role.HOST
        else:
            extras = {"dpid": st.just(2**64 - 1 - index), "buffer": st.integers(1, 2**60)}
            extras |= {"max_rules": st.integers(0, 9), "asn": st.integers(1, 2**32 - 2)}
            extras |= {"driver": st.sampled_from(Driver), "loopback": st.just(f"10.6.0.{index}")}
            extras["management"] = st.just(f"192.0.2.{index}")
            role = draw(st.sampled_from(list(Role)[1:]))
        nodes.append(Node(name, role, draw(site), **{k: draw(maybe(s)) for k, s in extras.items()}))
    return Topology(tuple(nodes), tuple(links))


WRITERS = {
    "yaml": lambda topology: to_yaml(as_written(topology)),
    "json": lambda topology: json.dumps(schema.plain(topology)),
    "dot": to_dot,
}


@pytest.mark.slow
@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=100)
@given(topologies())
def test_export_then_import_is_the_identity(tmp_path_factory, form, topology):
    path = tmp_path_factory.getbasetemp() / "exported"
    path.write_text(text := WRITERS[form](topology), encoding="utf-8")
    assert (again := load_topology(path)) == topology
    assert WRITERS[form](again) == text


FILES = {
    "explicit": topology_files.EXPLICIT,
    "compact": topology_files.PODS,
    "ns3": topology_files.NS3,
    "simai": "4 2 1 1 3 H100\n2 3\n0 2 9Gbps 1ns 0\n0 3 1Gbps 1us 0\n1 3 1Gbps 1us 0\n",
    "containerlab": topology_files.CONTAINERLAB,
    "dot": topology_files.CUMULUS,
    "our dot": to_dot(
        Topology((Node("h", Role.HOST), Node("s", Role.LEAF)), (Link("h:0", "s:1", 1),))
    ),
    "sheet": topology_files.SHEET,
    "hosts": topology_files.HOST_LIST,
}
SCRAPS = st.sampled_from(
    [*'{}[]:,;&*!<>-="\\#/.\n \t09aé\0\x0b', "--", "[]", "{}", "1e999", "9" * 5000]
)
EDITS = st.tuples(st.floats(0, 1), st.integers(0, 12), st.lists(SCRAPS, max_size=3).map("".join))


@pytest.mark.slow
@pytest.mark.parametrize("form", FILES)
@settings(max_examples=150)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_mangled_text_is_read_or_refused(tmp_path_factory, form, edits):
    text, path = FILES[form], tmp_path_factory.getbasetemp() / "mangled"
    for share, cut, inserted in edits:
        start = int(share * len(text))
        text = text[:start] + inserted + text[start + cut :]
    path.write_text(text, encoding="utf-8")
    try:
        outcome = load_topology(path).nodes
    except InputError as error:
        outcome = all(found.file == str(path) for found in error.problems)
    assert outcome


@pytest.mark.timeout(60)
@pytest.mark.parametrize("start", ["", "graph {", "graph ", "from,to,speed\nh,s,", "3 1 2\n"])
@pytest.mark.parametrize("unit", [" ", "\n", "/*", '"\\', "<", "1,", "#", "a"])
def test_long_repeats_do_not_make_a_pattern_backtrack(write, start, unit):
    try:
        assert load_topology(write(start + unit * 200_000)).nodes
    except InputError as error:
        assert error.problems  # noqa: PT017
