import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from ipaddress import IPv4Network

import pytest

from aidc import schema
from aidc.errors import AidcError
from aidc.formats import load_topology
from aidc.topology import node_of
from aidc_controller.southbound.exports.frr import FrrExport
from aidc_controller.southbound.exports.sonic import SonicExport
from tests.support import frr_lab
from tests.support.cases import NARROW, SPLIT, flows_job, leaf_spine
from tests.support.static_exports import ACROSS, plan_for, routed_fabric, routed_topology

FABRIC = """\
capacity: 400Gbps
sites:
  - &site {name: a, leaves: 2, hosts_per_leaf: 1, spines: 2, gateways: 1}
  - {<<: *site, name: b}
long_links: [{links: 2, length: 100km}]
"""
UNPLANNED = ["a-h1:eth0", "a-h0:eth0"]


@pytest.fixture
def real_frr(pytestconfig):
    if not (frr_lab.DAEMONS / "pbrd").exists() or os.geteuid():
        pytest.skip("needs Debian's frr, and root for its user")

    def run(topology, *steps):
        unshare = "unshare --net --mount --pid --fork --mount-proc --kill-child"
        done = subprocess.run(
            [*unshare.split(), sys.executable, "-m", frr_lab.__name__],
            input=json.dumps({"topology": schema.plain(topology), "steps": steps}),
            cwd=pytestconfig.rootpath,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def pairs(plan):
    return [(flow.src, flow.dst) for flow in plan.flows]


def all_on_their_paths(plan):
    return [dict.fromkeys(flow.path, frr_lab.PACKETS) for flow in plan.flows]


@pytest.mark.lab
def test_real_frr_forwards_on_the_planned_paths(real_frr, write):
    export = FrrExport(load_topology(write(FABRIC)))
    job = flows_job("j", ("a-h0", "b-h0"), ("a-h0", "b-h1"), ("b-h0", "b-h1"), ("b-h1", "a-h0"))
    plan = plan_for(export, job)
    step = {"load": export.files(plan), "probes": [*pairs(plan), UNPLANNED]}
    ((*planned, unplanned),) = real_frr(export.topology, step)
    assert planned == all_on_their_paths(plan)
    assert len([port for port in unplanned if port.startswith("a-l1:")]) == 2


def as_sonic_tells_frr(fragment):
    """SONiC's bgpcfgd gives FRR one such line for each entry of STATIC_ROUTE."""
    routes = json.loads(fragment).get("STATIC_ROUTE", {})
    return "".join(
        f"ip route {key.removeprefix('default|')} {hop['nexthop']} {hop.get('ifname', '')} tag 2\n"
        for key, hop in routes.items()
    )


@pytest.mark.lab
def test_real_frr_follows_both_exports_beside_its_own_bgp(real_frr):
    topology = routed_topology()
    sonic, frr = SonicExport(topology), FrrExport(topology)
    by_destination, by_pair = plan_for(sonic, ACROSS), plan_for(frr, ACROSS)
    for plan in (by_destination, by_pair):
        assert len({flow.path[2] for flow in plan.flows}) == 3
    static = {name: as_sonic_tells_frr(text) for name, text in sonic.files(by_destination).items()}
    removal = {name: text.replace("ip route", "no ip route") for name, text in static.items()}

    def to_b(*interfaces):
        return {f"172.17.{host}.0/31": [f"Ethernet{n}" for n in interfaces] for host in range(4)}

    routes = {"a-l0": to_b(256, 264), "a-s0": to_b(8, 16), "a-s1": to_b(8)}
    routes |= {"b-s0": to_b(0), "b-s1": to_b(0)}
    with_static, ecmp, with_policy, after_cut = real_frr(
        topology,
        {"routes": routes, "load": static, "probes": pairs(by_destination)},
        {"load": removal, "probes": pairs(by_pair)[:1]},
        {"load": frr.files(by_pair), "probes": pairs(by_pair)},
        {"cut": "a-l0:Ethernet264", "probes": pairs(by_pair)},
    )
    assert with_static == all_on_their_paths(by_destination)
    assert len([port for port in ecmp[0] if node_of(port) == "a-l0"]) == 2
    assert with_policy == all_on_their_paths(by_pair)
    assert [sent["a-l0:Ethernet256"] for sent in after_cut] == [frr_lab.PACKETS] * 4


def test_a_routed_fabric_gets_only_policy_on_its_own_next_hops():
    export = FrrExport(routed_topology(), IPv4Network("100.64.0.0/10"))
    files = export.files(plan_for(export, ACROSS))
    assert re.findall("^ nexthop (.*)", files["a-l0"], re.M) == [
        "10.10.1.1 Ethernet256",
        "10.255.1.3",
    ]
    assert not re.search(r"ip (address|route|forwarding)|100\.64", "".join(files.values()))
    assert export.notes == ["--link-network is not used: the topology has its own addresses"]


def test_a_fabric_with_no_numbered_link_is_given_no_addresses_either():
    data = routed_fabric()
    del data["links"][-2]
    nodes = {node["name"]: node for node in data["nodes"]}
    for link in data["links"]:
        link.pop("a_address", None)
        if (address := link.pop("b_address", None)) and link["b"].endswith("eth0"):
            nodes[node_of(link["b"])]["addresses"] = {"eth0": address.removesuffix("/31")}
    export = FrrExport(routed_topology(data))
    text = export.files(plan_for(export, ACROSS))["a-l0"]
    assert set(re.findall(r"^ nexthop (\S+)", text, re.M)) == {"10.255.1.2", "10.255.1.3"}
    assert "ip address" not in text


@pytest.mark.parametrize(
    ("link", "message"),
    [(0, "NICs that have no address: a-h0:eth0"), (4, "give a-s0 its `loopback`")],
)
def test_a_missing_address_is_never_invented(link, message):
    data = routed_fabric()
    del data["links"][link]["b_address"], data["nodes"][1]["loopback"]
    export = FrrExport(routed_topology(data))
    with pytest.raises(AidcError, match=message):
        export.files(plan_for(export, ACROSS))


def test_a_switch_with_no_driver_gets_no_file():
    data = routed_fabric()
    data["nodes"][0]["driver"] = "none"
    export = FrrExport(routed_topology(data))
    plan = plan_for(export, ACROSS)
    assert "a-l0" not in export.files(plan)
    assert plan.summary.unsteered_flows == 4
    assert export.notes == ["no pins for a-l0, whose driver is none"]


def test_a_pair_gets_one_rule_because_frr_cannot_match_source_ports():
    export = FrrExport(NARROW)
    plan = plan_for(export, replace(SPLIT, source_ports=(50001, 50002)))
    assert [flow.queue_pair for flow in plan.flows] == [None] * 3
    assert export.files(plan)["a-l0"].count("pbr-map") == 3


def test_the_plan_keeps_to_the_rules_that_frr_holds():
    export = FrrExport(leaf_spine(leaves=2, hosts_per_leaf=30, spines=2))
    job = flows_job("j", *((f"a-h{a}", f"a-h{b}") for a in range(30) for b in range(30, 60)))
    assert 0 < export.files(plan_for(export, job))["a-l0"].count("pbr-map") <= 700


def test_invented_addresses_and_names_come_with_a_warning(aidc, examples, tmp_path):
    inputs = (examples / "two-sites.yaml", examples / "train.yaml")
    said = aidc.run("export", "frr", *inputs, "--write", tmp_path).stderr
    assert "new ones from 100.64.0.0/10" in said
    assert "assume that a-l0:1 is swp1" in said
    assert " ip address 100.64.0." in (tmp_path / "a-l0.conf").read_text()


@pytest.mark.parametrize(
    ("network", "message"), [("10.0.0.0/16", "choose another"), ("192.0.2.0/30", "too small")]
)
def test_the_link_network_must_be_free_and_large_enough(write, network, message):
    with pytest.raises(AidcError, match=message):
        FrrExport(load_topology(write(FABRIC)), IPv4Network(network))
