"""The tables and fields that these tests expect passed SONiC's YANG models: see docs/exports.md.

Validate against those models again before you change one.
"""

import json

import pytest

from aidc.errors import AidcError
from aidc.formats.sonic import port_names, read_switch_config
from aidc.topology import Link, Node, Role, Topology
from aidc_controller.southbound.exports.sonic import SonicExport
from aidc_flowctl.audit.profiles import read_profiles
from tests.support.static_exports import ACROSS, plan_for, routed_fabric, routed_topology

PORT_CONFIG = """\
## The name of a port is that of its first lane.
# name      lanes    speed   alias      index
Ethernet0   0,1,2,3  400000  Ethernet4  1
Ethernet4   4,5,6,7  400000  Ethernet2  2

Ethernet8   8,9      200000  etp3a      3
Ethernet10  10,11    200000  etp3b      3
"""
SHEET = """\
A Device,A Port,A IP,B Device,B Port,B IP,Speed
gpu1,eth0,172.16.0.1/31,leaf1,Ethernet0,172.16.0.0/31,400G
gpu2,eth0,172.16.1.1/31,leaf2,Ethernet0,172.16.1.0/31,400G
leaf1,Ethernet64,10.1.0.0/31,spine1,swp1,10.1.0.1/31,400G
leaf1,Ethernet72,10.1.0.2/31,spine2,swp1,10.1.0.3/31,100G
leaf2,Ethernet64,10.1.0.4/31,spine1,swp2,10.1.0.5/31,400G
leaf2,Ethernet72,10.1.0.6/31,spine2,swp2,10.1.0.7/31,100G
"""


def fragments(folder):
    return {path.stem: json.loads(path.read_text()) for path in folder.iterdir()}


def test_a_cabling_sheet_gives_static_routes_on_its_own_next_hops(aidc, write, tmp_path):
    job = write('{name: j, flows: [{src: "gpu1:eth0", dst: "gpu2:eth0", bytes: 1GB}]}', "job.yaml")
    done = aidc.run("export", "sonic", write(SHEET), job, "--write", tmp_path / "out")
    route = {"nexthop": "10.1.0.1", "ifname": "Ethernet64", "advertise": "false"}
    assert fragments(tmp_path / "out") == {
        "leaf1": {"STATIC_ROUTE": {"default|172.16.1.1/32": route}},
        "leaf2": {},
    }
    assert "no SONiC file for spine1, spine2" in done.stderr
    assert "nothing of this has run on SONiC itself" in done.stderr


def test_numbered_ports_are_refused_until_a_port_config_names_them(aidc, examples, write, tmp_path):
    command = ["export", "sonic", examples / "two-sites.yaml", examples / "train.yaml"]
    command += ["--write", tmp_path / "out"]
    assert "--switch-config" in aidc.refusal(*command)
    assert not (tmp_path / "out").exists()

    def layout(lanes):
        rows = (f"Ethernet{lanes * n} {lanes * n} etp{n + 1} {n + 1}\n" for n in range(8))
        return write("".join(rows), f"{lanes}.ini")

    done = aidc.run(*command, "--switch-config", layout(8), "--switch-config", f"*-l?={layout(4)}")
    assert "new ones from 100.64.0.0/10" in done.stderr
    found = fragments(tmp_path / "out")
    assert {table for tables in found.values() for table in tables} == {"INTERFACE", "STATIC_ROUTE"}
    for switch, lanes in (("a-l0", 4), ("a-s0", 8)):
        ports = {key for key in found[switch]["INTERFACE"] if "|" not in key}
        assert ports == {f"Ethernet{lanes * n}" for n in range(4)}
    addresses = {key.partition("|")[2] for tables in found.values() for key in tables["INTERFACE"]}
    for route in found["a-l0"]["STATIC_ROUTE"].values():
        assert route["ifname"] in ("Ethernet8", "Ethernet12")
        assert f"{route['nexthop']}/31" in addresses


def names_of(labels, path):
    hosts = [Node(f"h{n}", Role.HOST) for n in range(len(labels))]
    links = [Link(f"h{n}:eth0", f"s:{label}", 4e11) for n, label in enumerate(labels)]
    topology = Topology((Node("s", Role.LEAF), *hosts), tuple(links))
    return list(port_names(topology, {"s": read_switch_config(path)})["s"].values())


@pytest.mark.parametrize(
    "labels", [["Ethernet0", "Ethernet4"], ["Ethernet4", "Ethernet2"], ["1", "2"]]
)
def test_labels_are_names_aliases_or_front_panel_numbers(write, labels):
    path = write(PORT_CONFIG.replace("\n", "\r\n"))
    assert names_of(labels, path) == ["Ethernet0", "Ethernet4"]
    config_db = write(read_switch_config(path).tables, "config_db.json")
    assert names_of(labels, config_db) == ["Ethernet0", "Ethernet4"]


@pytest.mark.parametrize(
    ("labels", "text", "message"),
    [
        (["1", "3"], PORT_CONFIG, "s:3 could be any of Ethernet8, Ethernet10"),
        (["1", "2", "9"], PORT_CONFIG, "no port has the index of s:9"),
        (["Ethernet0", "Ethernet1"], PORT_CONFIG, "no port has the name of s:Ethernet1"),
        (["1"], "# speed cable\n400000 5m 0 0 1", ":2: expected a port"),
        (["1"], "Ethernet0 0 a 1\nEthernet0 4 b 2", ":2: 'Ethernet0' is listed twice"),
        (["1"], '{"PORT": []}', "it lists no ports"),
    ],
)
def test_a_port_name_is_never_guessed(write, labels, text, message):
    with pytest.raises(AidcError, match=message):
        names_of(labels, write(text))


def exported(data):
    export = SonicExport(routed_topology(data))
    return export.files(plan_for(export, ACROSS))


def test_an_unnumbered_link_is_named_by_the_neighbours_loopback():
    routes = json.loads(exported(routed_fabric())["a-l0"])["STATIC_ROUTE"]
    assert {"nexthop": "10.255.1.3", "advertise": "false"} in routes.values()


def test_an_unnumbered_link_that_no_loopback_names_is_refused():
    data = routed_fabric()
    del data["nodes"][2]["loopback"]
    with pytest.raises(AidcError, match="give a-s1 its `loopback`"):
        exported(data)
    data = routed_fabric()
    del data["links"][-2]["a_address"], data["links"][-2]["b_address"]
    with pytest.raises(
        AidcError, match="a-s0:Ethernet16, whose next hop b-s0:Ethernet16 has no address"
    ):
        exported(data)


@pytest.mark.parametrize(
    "text",
    [
        '{"NTP": {"a": {}, "a": {"x": "1"}},'
        ' "PORT": {"Ethernet0": {"lanes": "1", "to": ["a", "b"]}}}',
        '{"PORT|Ethernet0": {"lanes": "1", "to@": "a,b"}}',
        '{"PORT|Ethernet0": {"type": "hash", "ttl": -1, "value": {"lanes": "1", "to@": "a,b"}}}',
    ],
)
def test_dumps_with_repeated_or_flat_keys_are_read(write, text):
    assert read_switch_config(write(text)).tables["PORT"] == {
        "Ethernet0": {"lanes": "1", "to": ["a", "b"]}
    }
    profile = text.replace("PORT", "BUFFER_PROFILE").replace("lanes", "xoff")
    (found,) = read_profiles(profile.replace("Ethernet0", "pg_lossless_400000_5m_profile"), "dump")
    assert (found.capacity, found.xoff_bytes) == (400e9, 1)


def test_a_repeat_that_would_change_the_answer_is_refused(write):
    with pytest.raises(AidcError, match="2: 'Ethernet0' is given twice, and differs"):
        read_switch_config(write('{"PORT": {"Ethernet0": {"lanes": "1"},\n"Ethernet0": {}}}'))
