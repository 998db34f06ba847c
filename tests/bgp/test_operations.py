"""Operating fabrics with BGP switches: on the model fabric, and while only observing."""

import asyncio
from contextlib import closing
from dataclasses import replace

import pytest

from aidc.client import Client
from aidc.operations import DrainStage
from aidc.status import JobState, Reason, SwitchState
from aidc.topology import Driver, Topology, node_of
from aidc_controller.controller import Controller
from aidc_controller.embedded import EmbeddedController
from aidc_controller.store.sqlite import SqliteStore
from tests.support.bgp_controller import BOTH_WAYS, FABRIC, running, troubles_of
from tests.support.bgp_peers import changed, peers_for, until
from tests.support.cases import flows_job
from tests.support.parts import put_job
from tests.support.serving import eventually, refused

SPINES = {"a-s0", "a-s1"}
MIXED = changed(changed(FABRIC, SPINES, driver=Driver.NONE), {"a-l1"}, driver=Driver.OPENFLOW)
SOURCE_PORTS = range(49152, 49172)


@pytest.fixture
def model(planner_in_this_process):
    with EmbeddedController() as embedded, Client(embedded.address) as client:
        yield embedded, client


def start(client, topology, job=BOTH_WAYS):
    client.apply_topology(topology)
    client.submit_job(job)
    client.wait_installed()


def paths(embedded, flow):
    return {embedded.walk(flow.src, flow.dst, port).path for port in SOURCE_PORTS}


def switches_used(embedded, client):
    walked = (path for flow in client.get_plan().flows for path in paths(embedded, flow))
    return {node_of(port) for path in walked for port in path}


def kinds(client):
    return {trouble.kind: trouble.message for trouble in client.get_status().troubles}


@pytest.mark.parametrize("topology", [FABRIC, MIXED], ids=["bgp", "all three drivers"])
def test_packets_follow_the_plan_through_a_cut_a_drain_and_bypass(model, topology):
    embedded, client = model
    start(client, topology)
    flows = client.get_plan().flows
    assert [paths(embedded, flow) for flow in flows] == [{flow.path} for flow in flows]
    assert not client.verify().differences

    embedded.set_link("a-l0:3", up=False)
    assert set(client.wait_installed().down_ports) == {"a-l0:3", "a-s0:1"}
    assert switches_used(embedded, client) & SPINES == {"a-s1"}
    embedded.set_link("a-l0:3", up=True)
    assert not client.wait_installed().down_ports

    client.drain("a-s1")
    (drain,) = client.wait_drains()
    assert (drain.stage, drain.still_routed, drain.obstacle) == (DrainStage.DRAINED, True, "")
    assert switches_used(embedded, client) & SPINES == {"a-s0"}
    assert "still sends unplanned traffic" in kinds(client)["drained"]

    client.set_bypass(True)
    client.wait_installed()
    assert len(paths(embedded, flows[0])) == 2
    assert "bypass has withdrawn the pins" in kinds(client)["drain_incomplete"]


def test_a_drain_that_pins_cannot_carry_out_is_refused_or_shown(model, aidc):
    embedded, client = model
    start(client, changed(FABRIC, {"a-l0"}, driver=Driver.NONE))
    with refused(Reason.LAST_PATH, "a-l0:3 stays in use: a-l0 takes no pins"):
        client.drain("a-l0:3")
    assert not client.get_operations().drains
    done = aidc.run("drain", "a-l0:3", "--force", "--server", embedded.address)
    assert "a-l0 takes no pins" in done.stderr
    assert "a-l0 takes no pins" in kinds(client)["drain_incomplete"]
    client.delete_job(BOTH_WAYS.name)
    assert list(kinds(client)) == ["drained"]


def test_trace_follows_a_pin_that_another_sender_brought(model, aidc):
    embedded, client = model
    start(client, FABRIC, flows_job("two", ("a-h0", "a-h2"), ("a-h0", "a-h3")))
    for flow in client.get_plan().flows:
        done = aidc.run("trace", "a-h1", flow.dst, "--server", embedded.address, "-o", "json")
        assert f'"{flow.path[1]}"' in done.stdout
        assert "a-l0 was sent its pins, but its forwarding table cannot be read" in done.stdout


def test_the_model_reports_a_link_between_two_switches_with_no_driver(model):
    embedded, client = model
    start(client, changed(FABRIC, driver=Driver.NONE))
    embedded.set_link("a-l0:3", up=False)
    eventually(lambda: "link_down" in kinds(client))
    missing = {feature.name: feature.switches for feature in client.get_status().missing_features}
    assert missing == {"pins": 4, "tenant_fences": 4, "link_probes": 4}


def test_a_nic_with_no_given_address_is_never_pinned(model):
    _, client = model
    given = {f"a-h{n}": {"eth0": f"172.31.{n // 2}.{n + 1}"} for n in range(3)}
    nodes = (replace(node, addresses=given.get(node.name)) for node in FABRIC.nodes)
    start(client, Topology(tuple(nodes), FABRIC.links))
    assert [pin.dst for pin in client.get_intent("a-l0").pins] == ["172.31.1.3"]
    assert client.get_status().pins.sent == 3
    assert "unaddressed" in kinds(client)


@pytest.mark.usefixtures("planner_in_this_process")
@pytest.mark.parametrize("setting", ["model_fabric", "observe_only"])
async def test_nothing_is_dialled(tmp_path, setting):
    async with (
        peers_for(FABRIC) as (topology, peers),
        running(tmp_path, topology, BOTH_WAYS, **{setting: True}) as controller,
    ):
        settled = SwitchState.INSTALLED, SwitchState.DEGRADED
        statuses = controller.reconciler.statuses
        await until(lambda: sum(s.state in settled for s in statuses()) == len(topology.switches))
        found = await controller.operator.verify(repair=True)
        unsent = [("a-l0", 2), ("a-l1", 2)] if setting == "observe_only" else []
        assert [(each.switch, each.missing) for each in found.differences] == unsent
        assert not any(peer.connections for peer in peers.values())


@pytest.mark.usefixtures("planner_in_this_process")
async def test_a_fence_that_a_leaf_cannot_hold_is_a_fault(tmp_path):
    isolated = {"red": {"a-h0"}, "blue": {"a-h2"}}
    async with running(tmp_path, MIXED, model_fabric=True) as controller:
        await put_job(controller, flows_job("open", ("a-h0", "a-h2")))
        await put_job(controller, flows_job("fenced", ("a-h2", "a-h0")))
        assert ("not_fenced", "a-l0") not in await troubles_of(controller)
    with closing(SqliteStore(tmp_path)) as store:
        controller = Controller(store, isolated=isolated, model_fabric=True, accounting=False)
        await controller.writer.load()
        task = asyncio.create_task(controller.run())
        await until(lambda: len(controller.jobs.feed.jobs) == 2)
        assert "1 leaf switch(es)" in (await troubles_of(controller))["not_fenced", "a-l0"]
        jobs = controller.jobs.feed.jobs
        assert [name for name in jobs if jobs[name].state is JobState.DEGRADED] == ["fenced"]
        task.cancel()
        await controller.close()
