import json
import os
import subprocess
import sys
from ipaddress import IPv4Network

import pytest

from aidc import schema
from aidc.errors import AidcError
from aidc.formats import load_topology
from aidc.plan import Plan, PlannedFlow, Summary
from aidc_controller.southbound.exports import frr
from tests.support import frr_lab

LINK_NETWORK = "100.64.0.0/10"
FABRIC = """\
capacity: 400Gbps
sites:
  - &site {name: a, leaves: 2, hosts_per_leaf: 1, spines: 2, gateways: 1}
  - {<<: *site, name: b}
long_links: [{links: 2, length: 100km}]
"""
JOBS = """\
name: whole
flows:
  - {src: "a-h0:eth0", dst: "b-h0:eth0", bytes: 1GB}
  - {src: "a-h0:eth0", dst: "b-h1:eth0", bytes: 1GB}
  - {src: "b-h0:eth0", dst: "b-h1:eth0", bytes: 1GB, phase: local}
---
name: split
queue_pairs: 2
source_ports: [50001, 50002]
flows: [{src: "b-h1:eth0", dst: "a-h0:eth0", bytes: 1GB}]
"""
UNPLANNED = ["a-h1:eth0", "a-h0:eth0"]


@pytest.mark.lab
def test_real_frr_forwards_on_the_planned_paths(aidc, write, tmp_path, pytestconfig):
    if not (frr_lab.DAEMONS / "pbrd").exists() or os.geteuid():
        pytest.skip("needs Debian's frr, and root for its user")
    # Long links of half a NIC fit the first job's flows whole, but the second's only if split.
    fabric = write(FABRIC.replace("length", "capacity: 200Gbps, length"))
    jobs = write(JOBS, "jobs.yaml")
    flows = aidc.json("plan", fabric, jobs)["flows"]
    assert any("whole_path" in flow for flow in flows)
    paths = {(flow["src"], flow["dst"]): flow.get("whole_path", flow["path"]) for flow in flows}

    request = aidc.json("export", "frr", fabric, jobs, "--write", tmp_path / "frr") | {
        "topology": schema.plain(load_topology(fabric)),
        "link_network": LINK_NETWORK,
        "probes": [*paths, UNPLANNED],
    }
    unshare = "unshare --net --mount --pid --fork --mount-proc --kill-child"
    done = subprocess.run(
        [*unshare.split(), sys.executable, "-m", frr_lab.__name__],
        input=json.dumps(request),
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    *planned, unplanned = json.loads(done.stdout)
    assert planned == [dict.fromkeys(path, frr_lab.PACKETS) for path in paths.values()]
    assert len([port for port in unplanned if port.startswith("a-l1:")]) == 2


def test_more_pins_than_frr_holds_are_refused(write, monkeypatch):
    topology = load_topology(write(FABRIC))
    path = ("a-h0:eth0", "a-l0:2", "a-s0:2", "a-l1:1")
    plan = Plan(Summary(), (PlannedFlow("j", "main", path[0], "a-h1:eth0", 1, 1.0, path),))
    monkeypatch.setattr(frr, "MAX_POLICY_RULES", 0)
    with pytest.raises(AidcError, match="a-l0 needs 1 policy rules"):
        frr.frr_configs(topology, plan, IPv4Network(LINK_NETWORK))


@pytest.mark.parametrize(
    ("network", "message"), [("10.0.0.0/16", "choose another"), ("192.0.2.0/30", "too small")]
)
def test_the_link_network_must_be_free_and_large_enough(write, network, message):
    with pytest.raises(AidcError, match=message):
        frr.frr_configs(load_topology(write(FABRIC)), Plan(Summary()), IPv4Network(network))
