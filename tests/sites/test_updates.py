"""Updates that span sites, and sites that are cut off, over model switches."""

import asyncio
from contextlib import closing
from dataclasses import replace

import pytest

from aidc.plan import Plan
from aidc.status import JobState
from aidc.topology import node_of
from aidc.wire import from_message
from aidc_cli.commands.status import lines
from aidc_controller.server import Settings, running
from aidc_controller.sites.division import Division
from aidc_controller.southbound.device import Sample
from aidc_controller.southbound.openflow.model import ModelSwitch
from aidc_controller.store.etcd.cluster import Cluster
from tests.support.cases import flows_job
from tests.support.fabrics import FABRICS, all_pairs
from tests.support.parts import apply_topology, delete_job, put_job
from tests.support.sites import THREE_SITES, running_fabric, soon

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("one_process")]

A_TO_B = flows_job("a-to-b", ("a-h0", "b-h0"), ("a-h1", "b-h1"))
B_TO_A = flows_job("b-to-a", ("b-h0", "a-h0"))
A_TO_C = flows_job("a-to-c", ("a-h0", "c-h0"))
WITHIN_A = flows_job("within-a", ("a-h0", "a-h1"))


@pytest.fixture
def writes(monkeypatch):
    """Each write to a model switch, in order. The sites that receive are the slow ones."""
    seen, apply = [], ModelSwitch.apply

    async def noting(switch, put, delete):
        await asyncio.sleep(0.05 if switch in noting.slow else 0)
        await apply(switch, put, delete)
        seen.append((switch, put, delete))
        noting.after()

    noting.slow, noting.after, noting.seen = (), lambda: None, seen
    monkeypatch.setattr(ModelSwitch, "apply", noting)
    return noting


def flows(fabric):
    return from_message(fabric.controller.state.plan(), Plan).flows


def state_of(fabric, job):
    return fabric.controller.jobs.get(job.name).state


def pins(fabric, switch):
    own = fabric[fabric.owners[switch]].controller.reconciler.switches[switch].intent.pins
    return {(fabric.topology.nic_at[pin.src], fabric.topology.nic_at[pin.dst]) for pin in own}


async def submit(fabric, *jobs):
    for job in jobs:
        await put_job(fabric.controller, job)
    await fabric.settle()


def empty(fabric, name):
    """As when a switch restarts with its links up."""
    switch = fabric.model.switches[name]
    fabric.disconnected(switch)
    switch._rules.clear()
    switch._groups.clear()
    fabric.connected(switch)


@pytest.mark.parametrize("divide", ["", "a2=a-s[0-1] b2=b-l[0-1]"])
async def test_paths_fill_from_their_ends_and_no_packet_is_lost(url, tmp_path, writes, divide):
    async with running_fabric(url, tmp_path, divide=divide) as fabric:
        model, lost = fabric.model, []
        names = {switch: name for name, switch in model.switches.items()}
        pairs = [p for p in all_pairs(THREE_SITES) if {p[0][0], p[1][0]} == {"a", "b"}]
        writes.slow = {switch for switch, name in names.items() if name.startswith("b-")}
        writes.after = lambda: lost.extend(p for p in pairs if model.walk(*p, 1).arrived != p[1])
        writes.seen.clear()
        await submit(fabric, A_TO_B)
        order = [names[switch] for switch, put, _ in writes.seen if put[0].stage > 0]
        for flow in flows(fabric):
            assert model.walk(flow.src, flow.dst, 1).path == flow.path
            pinned = [name for name in map(node_of, flow.path) if name in order]
            assert {name[0] for name in pinned} == {"a", "b"}
            assert sorted(pinned, key=order.index, reverse=True) == pinned

        drains, gateway = fabric.controller.drains, node_of(flows(fabric)[0].path[4])
        for change in (drains.drain, drains.undrain):
            writes.seen.clear()
            await change(gateway)
            await drains.settled()
            await fabric.settle()
            assert {names[switch][0] for switch, *_ in writes.seen} >= {"a", "b"}
        assert not lost
        assert not (await fabric.controller.operator.verify(repair=False)).differences


async def test_lossy_ports_last_until_every_site_has_its_routes(url, tmp_path, writes):
    ring, steps = FABRICS["pfc ring"], []
    async with running_fabric(url, tmp_path, ring) as fabric:
        switches = [
            s for site in fabric.sites for s in site.controller.reconciler.switches.values()
        ]

        def note():
            _, put, delete = writes.seen[-1]
            moves = any(entry.stage > 0 for entry in (*put, *delete))
            steps.append((moves, any(switch.intent.lossy_ports for switch in switches)))

        writes.after, guarded = note, 0
        for link in filter(ring.is_long, ring.links):
            for up in (False, True):
                steps.clear()
                fabric.model.set_link(link.a, up=up)
                await soon(lambda up=up: len(fabric.controller.state.down_ports) == 2 * (not up))
                await fabric.settle()
                await soon(lambda: not fabric.controller.sites.switches.unpublished)
                assert not any(switch.intent.lossy_ports for switch in switches)
                if any(is_lossy for _, is_lossy in steps):
                    guarded += 1
                    assert (True, False) not in steps
        assert guarded


async def test_an_edit_in_one_site_sends_nothing_to_the_others(fabric):
    before = {name: fabric[name].controller.intents.current for name in "abc"}
    await submit(fabric, WITHIN_A)
    await delete_job(fabric.controller, WITHIN_A.name)
    await fabric.settle()
    for name in "abc":
        await fabric[name].controller.intents.catch_up()
        assert (fabric[name].controller.intents.current is before[name]) == (name != "a")
    site = before["b"].site
    assert {node.name[0] for node in site.topology.hosts} == {"b"}
    assert set(before["b"].intents) == site.switches == {n for n in fabric.tables() if n[0] == "b"}


async def test_a_site_that_is_cut_off_holds_up_only_the_flows_that_touch_it(fabric, writes):
    controller = fabric.controller
    await fabric.cut_off("b")
    for job in (A_TO_B, B_TO_A, A_TO_C, WITHIN_A):
        await put_job(controller, job)
    await soon(lambda: state_of(fabric, A_TO_C) is state_of(fabric, WITHIN_A) is JobState.INSTALLED)
    assert pins(fabric, "a-l0") == {("a-h0:eth0", "c-h0:eth0"), ("a-h0:eth0", "a-h1:eth0")}
    assert ("b-h0:eth0", "a-h0:eth0") in pins(fabric, "a-gw0") | pins(fabric, "a-gw1")
    assert state_of(fabric, A_TO_B) is state_of(fabric, B_TO_A) is JobState.ACCEPTED
    assert "site b has been out of touch" in controller.jobs.get(A_TO_B.name).reason
    assert not await controller.rollout.installed(0)

    # What is deleted meanwhile is never installed.
    await delete_job(controller, B_TO_A.name)
    writes.seen.clear()
    fabric["b"].relay.is_cut = False
    await fabric.settle()
    assert state_of(fabric, A_TO_B) is JobState.INSTALLED
    assert all(fabric.model.walk(f.src, f.dst, 1).path == f.path for f in flows(fabric))
    own = {switch for name, switch in fabric.model.switches.items() if name[0] == "b"}
    assert not any(delete for switch, _, delete in writes.seen if switch in own)


async def test_a_flow_leaves_a_failed_link_without_waiting_for_its_far_site(fabric):
    await submit(fabric, A_TO_B)
    await fabric.cut_off("b")
    failed = flows(fabric)[0].path[3]
    fabric.model.set_link(failed, up=False)
    await soon(lambda: failed not in flows(fabric)[0].path)
    moved = flows(fabric)[0]
    await soon(lambda: fabric.model.walk(moved.src, moved.dst, 1).path[:4] == moved.path[:4])
    assert fabric.model.walk(moved.src, moved.dst, 1).arrived == moved.dst


async def test_every_view_shows_a_site_that_is_out_of_touch(fabric):
    controller = fabric.controller
    await submit(fabric, A_TO_B, flows_job("within-c", ("c-h0", "c-h1")))
    assert not (await controller.monitor.look())[1].troubles
    await fabric.cut_off("b")
    _, status = await controller.monitor.look()
    (trouble,) = status.troubles
    assert (trouble.kind, trouble.subject, trouble.jobs) == ("site_out_of_touch", "b", ("a-to-b",))
    assert [(s.in_touch, s.age_seconds > 0) for s in status.sites] == [
        (name != "b", name == "b") for name in "abc"
    ]
    differences = (await controller.operator.verify(repair=False)).differences
    assert {each.switch for each in differences} == {n for n in fabric.tables() if n[0] == "b"}
    assert "out of touch since" in differences[0].fault
    assert "site b" in controller.operator.doubt(THREE_SITES, flows(fabric)[0].path)
    metrics = controller.telemetry.metrics.text()
    assert 'aidc_site_in_touch{site="b"} 0.0' in metrics
    assert 'aidc_site_report_age_seconds{site="a"} 0.0' in metrics
    assert "out of touch for" in (await controller.console.view(60, "", {}))["overview"]

    fabric["b"].relay.is_cut = False
    await fabric.settle()
    await controller.monitor.look()
    kinds = [event.kind for event in controller.events.after(0) if event.subject == "b"]
    assert kinds[-2:] == ["site_out_of_touch", "site_out_of_touch_over"]


async def test_cut_off_it_repairs_its_switches_even_after_its_own_restart(fabric, writes):
    await submit(fabric, A_TO_B)
    tables, site = fabric.tables(), fabric["b"]
    await fabric.cut_off("b")
    altered = fabric.model.switches["b-s0"]
    await altered.apply([], [min(altered.tables.rules, key=repr).entry()])
    empty(fabric, "b-l0")
    await soon(lambda: fabric.tables() == tables)

    await site.stop()
    writes.seen.clear()
    site.start()
    await soon(lambda: site.controller and not site.controller.reconciler.behind())
    assert (len(site.controller.reconciler.switches), writes.seen) == (6, [])
    empty(fabric, "b-l1")
    await soon(lambda: fabric.tables() == tables)


async def test_its_events_reach_the_planner_on_its_return(fabric):
    await fabric.cut_off("b")
    fabric.model.switches["b-s0"]._rules.popitem()
    await fabric["b"].controller.verifier.verify(repair=True)
    fabric["b"].relay.is_cut = False
    await soon(lambda: fabric.controller.events.counts["rules_altered"])


async def test_it_catches_up_after_snapshots_and_a_compaction(fabric, monkeypatch):
    """It is given changes that it cannot read, as when its lease outlasts the cut."""
    monkeypatch.setattr("aidc_controller.store.etcd.log.MAX_ENTRIES", 2)
    monkeypatch.setattr("aidc_controller.sites.planner.publisher.PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr("aidc_controller.sites.planner.publisher.LATE_SECONDS", 0.0)
    process = fabric.controller.sites.processes.by_name["b"]
    fabric["b"].relay.cut()
    for count in range(5):
        serial, pair = process.serial, ("b-h0", "b-h1")[:: (-1) ** count]
        await put_job(fabric.controller, flows_job("within-b", pair))
        await soon(lambda serial=serial: process.serial > serial)
    with closing(Cluster(fabric.location, 30)) as cluster:
        cluster.post("kv/compaction", {"revision": cluster.transact([]).revision, "physical": True})
    fabric["b"].relay.is_cut = False
    await fabric.settle()
    assert (pins(fabric, "b-l0"), pins(fabric, "b-l1")) == ({("b-h0:eth0", "b-h1:eth0")}, set())


async def test_an_owner_that_was_replaced_while_cut_off_stands_by(fabric, writes):
    old, standby = fabric["b"], await fabric.add_site("b")
    await soon(lambda: standby.address)
    old.relay.cut()
    await fabric.end_lease("b")
    await soon(lambda: standby.controller)
    writes.seen.clear()
    old.relay.is_cut = False
    await soon(lambda: not old.controller)
    await fabric.settle()
    assert not writes.seen

    # What it has kept no longer entitles it to the site.
    await old.stop()
    await standby.stop()
    old.relay.cut()
    old.address = None
    old.start()
    await soon(lambda: old.address)
    await asyncio.sleep(1)
    assert not old.controller


async def test_a_new_planner_publishes_nothing_that_the_sites_have(fabric):
    await submit(fabric, A_TO_B)
    serials = {name: fabric[name].controller.intents.current.serial for name in "abc"}
    await fabric.planner_stack.aclose()
    await fabric.start_planner()
    await fabric.settle()
    assert {each.name: each.serial for each in fabric.controller.sites.processes} == serials


async def test_a_controller_without_sites_leaves_them_no_old_intent(fabric, url, writes):
    await fabric.planner_stack.aclose()
    writes.seen.clear()
    async with running(Settings(fabric.directory, store=url, openflow="127.0.0.1:0")):
        await soon(lambda: not any(s.controller.reconciler.switches for s in fabric.sites))
    assert not writes.seen


async def test_a_process_that_the_topology_has_no_use_for_is_named(fabric):
    await fabric.add_site("nowhere")
    await soon(lambda: "nowhere" in fabric.in_touch())
    await apply_topology(fabric.controller, THREE_SITES)
    status = (await fabric.controller.monitor.look())[1]
    (trouble,) = status.troubles
    assert (trouble.kind, trouble.subject) == ("site_unused", "nowhere")
    assert "3 of 3 sites are in touch." in lines(status)


async def test_a_mistyped_switch_in_divide_is_named(url, tmp_path):
    async with running_fabric(url, tmp_path, divide="a2=a-l0,a-leaf1") as fabric:
        (trouble,) = (await fabric.controller.monitor.look())[1].troubles
    assert (trouble.kind, trouble.subject) == ("unknown_switch", "a-leaf1")


async def test_a_job_that_came_as_the_cut_began_and_went_during_it_is_never_installed(
    fabric, writes
):
    process, job = fabric.controller.sites.processes.by_name["b"], flows_job("b", ("b-h0", "b-h1"))
    fabric["b"].relay.cut()
    await put_job(fabric.controller, job)
    await soon(lambda: any(intent.pins for intent in process.intents.values()))
    await fabric.cut_off("b")
    await delete_job(fabric.controller, job.name)
    await soon(lambda: not any(intent.pins for intent in process.intents.values()))
    writes.seen.clear()
    fabric["b"].relay.is_cut = False
    await fabric.settle()
    assert not writes.seen


async def test_a_process_that_is_away_is_relieved_of_switches_that_go_to_another(url, tmp_path):
    async with running_fabric(url, tmp_path, divide="a2=a-l0") as fabric:
        await submit(fabric, WITHIN_A)
        await fabric["a2"].stop()
        await fabric.planner_stack.aclose()
        fabric.settings = replace(fabric.settings, sites=Division())
        fabric.owners = Division().owners(fabric.topology)
        fabric.connected(fabric.model.switches["a-l0"])
        await fabric.start_planner()
        await fabric.settle()
        fabric["a2"].start()
        returned = await soon(lambda: fabric["a2"].controller)
        assert not returned.switches.in_force.intents


async def test_a_long_link_that_flaps_during_a_cut_comes_back(fabric):
    await fabric.cut_off("b")
    topology = fabric.topology
    link = next(k for k in topology.links if {k.a[0], k.b[0]} == {"a", "b"})
    fabric.model.set_link(link.a, up=False)
    await soon(lambda: fabric.controller.state.down_ports == {link.a, link.b})
    fabric.model.set_link(link.a, up=True)
    await soon(lambda: not fabric.controller.state.down_ports)


async def test_a_site_cannot_report_traffic_between_other_sites_hosts(fabric):
    await submit(fabric, flows_job("all", ("a-h0", "b-h0"), ("b-h1", "a-h1")))
    address = fabric.topology.address
    for src, dst in (("b-h0", "b-h1"), ("a-h0", "a-h1")):
        sample = Sample(address[f"{src}:eth0"], address[f"{dst}:eth0"], 50000, is_data=True)
        fabric["a"].controller.relay.sampled(sample)
    added = await soon(lambda: fabric.controller.revisions.current.jobs["all"].corrections.added)
    assert added == {("a-h0:eth0", "a-h1:eth0")}
