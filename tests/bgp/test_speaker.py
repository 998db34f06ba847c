"""The whole controller, with a peer on loopback for each switch."""

import logging
from dataclasses import replace

import pytest

from aidc.errors import AidcError
from aidc.status import SwitchState
from aidc.topology import Driver, Topology
from aidc_controller.operations.requests import SetBypass
from aidc_controller.southbound.bgp import switch as connection
from aidc_controller.southbound.bgp.settings import BgpSettings
from tests.support.bgp_controller import BOTH_WAYS, FABRIC, running, troubles_of
from tests.support.bgp_peers import (
    GRACEFUL_RESTART,
    UPDATE,
    changed,
    message,
    open_message,
    peers_for,
    until,
)
from tests.support.cases import flows_job
from tests.support.parts import apply_topology, delete_job, put_job

pytestmark = pytest.mark.usefixtures("planner_in_this_process")

CEASE = 6, 3


def pins(peers):
    return sum(len(peer.routes) for peer in peers.values())


def without_anchors(topology):
    for index, switch in enumerate(topology.switches, 1):
        topology = changed(topology, {switch.name}, anchor=None, loopback=f"192.0.2.{index}")
    return topology


async def test_pins_follow_jobs_and_bypass(tmp_path):
    async with peers_for(FABRIC) as (topology, peers), running(tmp_path, topology) as controller:
        await put_job(controller, BOTH_WAYS)
        await until(lambda: pins(peers) == 4)
        assert sorted(peers["a-l0"].routes) == ["10.0.1.1/32", "10.0.1.2/32"]
        assert sorted(peers["a-l0"].routes.values()) == ["172.16.0.2", "172.16.1.2"]
        assert await controller.rollout.installed(30)
        assert not (await controller.operator.verify(repair=False)).differences
        for bypass, count in ((True, 0), (False, 4)):
            await controller.writer.submit(SetBypass(bypass))
            await until(lambda count=count: pins(peers) == count)
        await delete_job(controller, BOTH_WAYS.name)
        await until(lambda: not pins(peers))
        assert {(peer.connections, peer.ends_of_rib) for peer in peers.values()} == {(1, 1)}


async def test_a_restart_changes_no_route_and_sweeps_away_what_is_not_wanted(tmp_path):
    async with peers_for(FABRIC) as (topology, peers):
        async with running(tmp_path, topology, BOTH_WAYS):
            await until(lambda: pins(peers) == 4 and all(p.ends_of_rib for p in peers.values()))
        leaf, spine = peers["a-l0"], peers["a-s0"]
        await until(lambda: len(leaf.stale) == 2 and not spine.writer)
        spine.routes, spine.stale = {"10.9.9.9/32": "172.16.0.1"}, {"10.9.9.9/32"}
        async with running(tmp_path):
            await until(lambda: all(peer.ends_of_rib == 2 for peer in peers.values()))
            assert (len(leaf.routes), leaf.stale, leaf.changes, spine.routes) == (2, set(), 2, {})


async def test_without_anchors_the_pins_go_with_the_controller(tmp_path):
    async with peers_for(FABRIC) as (topology, peers):
        async with running(tmp_path, topology, BOTH_WAYS) as controller:
            await until(lambda: pins(peers) == 4)
            await apply_topology(controller, without_anchors(topology))
            await until(lambda: {*peers["a-l0"].routes.values()} == {"192.0.2.3", "192.0.2.4"})
            assert GRACEFUL_RESTART not in peers["a-l0"].capabilities
            assert ("no_anchors", "a-l0") in await troubles_of(controller)
        await until(lambda: not pins(peers))


async def test_a_switch_that_is_no_longer_steered_gets_a_cease_and_no_other_does(tmp_path):
    async with peers_for(FABRIC) as (topology, peers), running(tmp_path, topology) as controller:
        await put_job(controller, BOTH_WAYS)
        await until(lambda: pins(peers) == 4)
        watched = changed(topology, {"a-l0"}, driver=Driver.NONE)
        nodes = tuple(node for node in watched.nodes if node.name != "a-s1")
        links = tuple(link for link in watched.links if "a-s1" not in link.a + link.b)
        await apply_topology(controller, Topology(nodes, links))
        await until(lambda: peers["a-l0"].notifications and peers["a-s1"].notifications)
        assert [peer.notifications for peer in peers.values()] == [[CEASE], [], [], [CEASE]]
        assert peers["a-l0"].routes == {}

        await apply_topology(controller, topology)
        assert await controller.rollout.installed(30)
        assert [peer.connections for peer in peers.values()] == [2, 1, 1, 2]


async def test_a_switch_that_is_dropped_between_two_sessions_loses_its_stale_pins(tmp_path):
    async with peers_for(FABRIC) as (topology, peers), running(tmp_path, topology) as controller:
        await put_job(controller, BOTH_WAYS)
        await until(lambda: pins(peers) == 4)
        (leaf := peers["a-l0"]).writer.transport.abort()
        await until(lambda: controller.reconciler.status("a-l0").reason)
        await apply_topology(controller, changed(topology, {"a-l0"}, driver=Driver.NONE))
        await until(lambda: not leaf.routes)
        assert leaf.notifications == [CEASE]


async def test_a_full_table_can_be_replaced_and_then_made_smaller(tmp_path):
    fabric = changed(FABRIC, max_rules=1)
    async with peers_for(fabric) as (topology, peers), running(tmp_path, topology) as controller:
        for host, prefix in (("a-h2", "10.0.1.1/32"), ("a-h3", "10.0.1.2/32")):
            await put_job(controller, flows_job("one", ("a-h0", host)))
            await until(lambda prefix=prefix: list(peers["a-l0"].routes) == [prefix])
        await apply_topology(controller, changed(topology, max_rules=0))
        await until(lambda: not pins(peers))
        assert not peers["a-l0"].notifications


async def test_malformed_bgp_closes_only_that_connection(tmp_path):
    async with peers_for(FABRIC) as (topology, peers), running(tmp_path, topology) as controller:
        await put_job(controller, BOTH_WAYS)
        await until(lambda: pins(peers) == 4)
        leaf = peers.pop("a-l0")
        for count, garbage in enumerate([b"?" * 100, message(UPDATE, b"\xff" * 8)], 2):
            leaf.writer.write(garbage)
            await until(lambda n=count: leaf.connections == n and len(leaf.routes) == 2)
        assert leaf.notifications == [(1, 1), (3, 1)]
        assert [(p.connections, p.changes) for p in peers.values()] == [(1, 2), (1, 0), (1, 0)]


async def test_the_status_says_why_a_switch_has_no_session(tmp_path):
    async with peers_for(FABRIC) as (topology, peers):
        peers["a-l0"].open = open_message(65011)
        peers["a-l1"].server.close()
        topology = changed(topology, {"a-s0"}, management=None, bgp_port=None)
        async with running(tmp_path, changed(topology, {"a-s1"}, asn=None)) as controller:
            statuses = controller.reconciler.statuses
            await until(lambda: all(s.reason or s.state == "INSTALLED" for s in statuses()))
            said = {name: text for (_, name), text in (await troubles_of(controller)).items()}
    assert "at 127.0.0.1: its ASN is 65011, but the topology gives" in said.pop("a-l0")
    assert "connection refused" in said.pop("a-l1")
    assert "no `management` address" in said.pop("a-s0")
    assert not said


@pytest.mark.parametrize("theirs", ["s3cret-key", "another", None])
async def test_only_a_peer_with_the_same_key_gets_anything(tmp_path, monkeypatch, caplog, theirs):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    caplog.set_level(logging.DEBUG)
    bgp = BgpSettings(password="s3cret-key")
    async with (
        peers_for(FABRIC, theirs) as (topology, peers),
        running(tmp_path, topology, BOTH_WAYS, bgp=bgp) as controller,
    ):
        if theirs == bgp.password:
            await until(lambda: pins(peers) == 4)
        else:
            statuses = controller.reconciler.statuses
            await until(lambda: all("TCP-MD5" in status.reason for status in statuses()))
            assert {status.state for status in statuses()} == {SwitchState.DISCONNECTED}
            assert not any(peer.connections for peer in peers.values())
        assert bgp.password not in f"{await controller.monitor.look()} {caplog.text} {bgp}"


@pytest.mark.parametrize(
    "keys", [{"password": ""}, {"password": "é" * 41}, {"restart_seconds": 4096}]
)
def test_settings_that_bgp_cannot_carry_are_refused(keys):
    with pytest.raises(AidcError):
        replace(BgpSettings(), **keys)
