"""The controller against real Open vSwitch, and the model fabric against both."""

import re
import time

import pytest

from aidc.formats import load_job
from aidc.status import JobState
from aidc.telemetry_client import TelemetryClient
from aidc_controller.southbound.openflow.cookies import COOKIE
from tests.support.cases import COPY, NARROW, SPLIT
from tests.support.serving import UNCABLED, eventually

pytestmark = pytest.mark.lab


def test_packets_take_the_same_ports_in_ovs_as_in_the_model(
    serve, ovs, embedded, client, two_sites, examples
):
    served = serve("--openflow", "127.0.0.1:0", UNCABLED)
    ovs.build(two_sites, served.openflow)
    served.client.apply_topology(two_sites)
    served.client.wait_installed()
    empty = ovs.tables()
    job = load_job(examples / "train.yaml")
    for controller in (served.client, client):
        controller.submit_job(job)
        controller.wait_job(job.name)

    assert {name: len(lines) for name, lines in ovs.tables().items()} == {
        name: len(tables.rules) + len(tables.groups) for name, tables in embedded.tables().items()
    }
    for flow in served.client.get_plan().flows[::3]:
        assert ovs.walk(flow.src, flow.dst) == embedded.walk(flow.src, flow.dst).path == flow.path
    assert two_sites.peer(ovs.walk("b-h1:eth1", "a-h0:eth0")[-1]) == "a-h0:eth0"

    served.client.delete_job(job.name)
    served.client.wait_installed()
    assert ovs.tables() == empty


def test_a_restart_mends_what_is_wrong_and_touches_nothing_else(serve, ovs, two_sites, tmp_path):
    first = serve()
    ovs.build(two_sites, first.openflow)
    first.client.apply_topology(two_sites)
    first.client.submit_job(COPY)
    first.client.wait_installed()
    eventually(lambda: TelemetryClient(first.client).accounting().counting)
    ovs.ofctl("add-flow", "a-l0", "cookie=7,table=10,priority=5,arp,actions=drop")
    ovs.ofctl("add-group", "a-l0", "group_id=7,type=all,bucket=output:1")
    before = ovs.tables()
    first.kill()

    ours = f"cookie={COOKIE:#x},table=10"
    ovs.ofctl("add-flow", "a-l0", f"{ours},ip,reg0=1,nw_ttl=3,actions=dec_ttl,write_metadata:1")
    ovs.ofctl("mod-flows", "a-l1", "table=10,ip,actions=drop")
    ovs.ofctl("del-flows", "a-s0")
    group = re.findall(r"group_id=\d+", ovs.ofctl("dump-groups", "b-l0"))[0]
    ovs.ofctl("mod-group", "b-l0", f"{group},type=all,bucket=output:1")
    stopped = time.monotonic()
    client = serve().client
    assert client.wait_installed().revision == 2
    eventually(lambda: TelemetryClient(client).accounting().counting)
    assert ovs.tables() == before
    since_stop = time.monotonic() - stopped
    ages = re.findall(r"duration=([\d.]+)", ovs.ofctl("dump-flows", "b-l1"))
    assert min(map(float, ages)) > since_stop, "no rule that was right has been written again"


def test_port_status_replans_and_a_full_table_degrades(serve, ovs, two_sites):
    served = serve(UNCABLED)
    client = served.client
    ovs.build(two_sites, served.openflow)
    client.apply_topology(two_sites)
    client.wait_installed()

    limit = "--id=@t create flow_table flow_limit=1 overflow_policy=refuse"
    bridge = ovs.bridge["a-l0"]
    ovs.run("ovs-vsctl", *f"-- {limit} -- set bridge {bridge} flow_tables:10=@t".split())
    client.submit_job(COPY)
    eventually(lambda: "TABLE_FULL" in client.get_job("copy").reason)
    assert client.get_job("copy").state is JobState.DEGRADED
    ovs.run("ovs-vsctl", "clear", "bridge", bridge, "flow_tables")
    client.wait_job("copy")

    cut = client.get_plan().flows[0].path[2]
    ovs.set_port(cut, up=False)
    eventually(lambda: client.wait_installed().down_ports == (cut,))
    for flow in client.get_plan().flows:
        assert cut not in flow.path
        assert ovs.walk(flow.src, flow.dst) == flow.path
    ovs.set_port(cut, up=True)
    eventually(lambda: not client.wait_installed().down_ports)


def test_source_ports_spread_under_ecmp_and_are_bound_under_a_plan(serve, ovs):
    served = serve(UNCABLED)
    client = served.client
    ovs.build(NARROW, served.openflow)
    ovs.run("ovs-appctl", "dpif/set-dp-features", ovs.bridge["a-l0"], "max_hash_alg", 0)
    client.apply_topology(NARROW)
    client.wait_installed()
    entry = NARROW.peer("a-h0:eth0")
    assert len(ovs.forward(entry, "a-h0:eth0", "a-h5:eth0", range(50000, 50064))) == 2

    def is_bound():
        for flow in SPLIT.flows:
            ovs.receive(NARROW.peer(flow.src), flow.src, flow.dst, (50001, 60002))
        return client.get_plan().summary.max_load_until_bound == 1.5

    client.submit_job(SPLIT)
    eventually(is_bound)
    client.wait_installed()
    bound = [flow for flow in client.get_plan().flows if flow.source_port]
    assert {flow.source_port for flow in bound} == {50001, 60002}
    for flow in bound:
        eventually(lambda f=flow: ovs.walk(f.src, f.dst, f.source_port) == f.path)
