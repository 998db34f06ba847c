"""A site's BGP sessions, agents and hosts: through to the planner, and while it is cut off."""

import asyncio
from contextlib import closing
from dataclasses import replace

import pytest

from aidc.client import Client
from aidc.errors import InputError
from aidc.status import JobState
from aidc.v1.telemetry_pb2 import ReportStampsRequest
from aidc.v1.telemetry_pb2_grpc import TelemetryServiceStub
from aidc_controller.southbound.gnmi.settings import GnmiSettings
from aidc_flowctl.agent.uplink import Uplink, list_agents
from aidc_flowctl.host.values import Report
from tests.support.bgp_controller import BOTH_WAYS, FABRIC
from tests.support.bgp_peers import peers_for
from tests.support.cases import flows_job, leaf_spine
from tests.support.gnmi_switches import OpenConfigSwitch, managed
from tests.support.hosts import attached, connection, planned_pairs, steered_by_hosts
from tests.support.parts import apply_topology, put_job
from tests.support.sites import THREE_SITES, Fabric, running_fabric, soon

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("one_process")]

JOB = flows_job("a-to-b", ("a-h0", "b-h0"), ("a-h1", "b-h1"))


async def asking(address, question):
    def ask():
        with Client(address) as client:
            return question(client)

    return await asyncio.to_thread(ask)


async def test_cut_off_it_keeps_its_pins_and_withdraws_those_over_a_failed_link(url, tmp_path):
    async with peers_for(FABRIC) as (topology, peers):
        fabric = Fabric(url, tmp_path, topology, has_model=False)
        async with fabric.stack, fabric.planner_stack:
            site = await fabric.add_site("a")
            await fabric.start_planner()
            await apply_topology(fabric.controller, topology)
            await put_job(fabric.controller, BOTH_WAYS)
            await fabric.settle()
            await soon(lambda: sum(len(peer.routes) for peer in peers.values()) == 4)
            assert (await fabric.controller.monitor.look())[1].pins.sent == 4
            before, leaf = dict(peers["a-l0"].routes), peers["a-l0"]
            await fabric.cut_off("a")
            leaf.writer.transport.abort()
            await soon(lambda: leaf.ends_of_rib == 2)
            assert leaf.routes == before

            # The link from a spine down to a-l1 carries one pin of each leaf.
            port = topology.ports["a-l1"][-1]
            site.controller.switches.observed({port: False})
            await soon(lambda: [len(peers[name].routes) for name in ("a-l0", "a-l1")] == [1, 1])
            site.controller.switches.observed({port: True})
            await soon(lambda: leaf.routes == before)


async def test_ports_counters_and_cables_come_by_gnmi_through_two_processes(url, tmp_path):
    servers = {switch.name: OpenConfigSwitch(FABRIC, switch.name) for switch in FABRIC.switches}
    topology = managed(leaf_spine(leaves=2, hosts_per_leaf=2, spines=2), servers)
    fabric = Fabric(url, tmp_path, topology, "spines=a-s[0-1]", has_model=False)
    fabric.settings = replace(fabric.settings, accounting=True)
    async with fabric.stack, fabric.planner_stack:
        for server in servers.values():
            fabric.stack.callback(server.stop)
        for name in ("a", "spines"):
            await fabric.add_site(name, gnmi=GnmiSettings(counter_age=0))
        await fabric.start_planner()
        controller, leaf = fabric.controller, servers["a-l0"]
        await apply_topology(controller, topology)
        telemetry, (name, port) = controller.telemetry, list(leaf.interfaces.items())[-1]
        await soon(lambda: telemetry.source.counting == servers.keys())
        spines = fabric["spines"].controller
        assert set(spines.observers.by_name(spines.intents.current.site.topology)) == {
            "a-s0",
            "a-s1",
        }
        leaf.counts[name]["packets"] = 7
        await soon(lambda: telemetry.source.port_counts[port].sent_packets == 7)
        cables = (await telemetry.discovery.discover(telemetry.source.topology, 4e11)).cables
        assert [cable.as_declared for cable in cables] == [True] * 4

        leaf.down.add(name)
        await soon(lambda: port in controller.state.down_ports)
        leaf.down.clear()
        await soon(lambda: not controller.state.down_ports)


async def test_an_agent_s_timestamps_reach_the_planner(fabric, monkeypatch):
    heard = []
    monkeypatch.setattr(fabric.controller.telemetry, "hear_stamps", heard.append)
    await soon(lambda: fabric["a"].controller.relay.agents.unsent)
    reports = [ReportStampsRequest(switch=name, queue_drops={1: 5}) for name in ("b-l0", "a-l0")]
    for report in reports:
        await asking(
            fabric["a"].address, lambda c, r=report: TelemetryServiceStub(c.channel).ReportStamps(r)
        )
    assert await soon(lambda: heard) == reports[1:]


async def test_an_agent_gets_its_policy_from_its_site_even_while_that_is_cut_off(fabric):
    await put_job(fabric.controller, JOB)
    site, planner = fabric["a"].address, fabric.server.address
    with closing(Uplink(Client(site), "a-l0")) as uplink:
        update = await soon(uplink.take)
        assert (len(update.policy.grants), len(update.key)) == (1, 32)
        uplink.report(update.serial, {"cnps": 3})
        await soon(lambda: fabric.controller.agents.counters().get("a-l0"))
        (agent,) = await asking(planner, list_agents)
        assert (agent.switch, agent.current, agent.counters) == ("a-l0", True, {"cnps": 3})
        await put_job(fabric.controller, flows_job("more", ("a-h0", "c-h0")))
        update = await soon(uplink.take)
        assert len(update.policy.grants) == 2
    await soon(lambda: not fabric.controller.agents.latest())

    await fabric.cut_off("a")
    with closing(Uplink(Client(site), "a-l0")) as uplink:
        assert await soon(uplink.take) == update


async def test_a_site_speaks_only_for_its_own_agents(fabric):
    with (
        closing(Uplink(Client(fabric["a"].address), "b-l0")),
        closing(Uplink(Client(fabric["a"].address), "a-l0")),
    ):
        await soon(lambda: len(fabric["a"].controller.relay.agents.reports) == 2)
        await soon(lambda: not any(fabric["a"].controller.relay.agents.unsent))
        await soon(fabric.controller.agents.latest)
        assert list(fabric.controller.agents.latest()) == ["a-l0"]


async def test_a_host_gets_its_paths_and_its_connections_join_the_plan(url, tmp_path):
    topology = steered_by_hosts(THREE_SITES)
    async with running_fabric(url, tmp_path, topology) as fabric:
        await put_job(fabric.controller, JOB)
        await soon(lambda: "paths/a-h0" in fabric["a"].controller.intents.current.rows)
        with attached(fabric["a"].address, "a-h0") as uplink:
            assignment = await soon(uplink.take)
            assert [path.dst for path in assignment.paths] == [topology.address["b-h0:eth0"]]
            assert fabric.controller.jobs.get(JOB.name).state is JobState.ACCEPTED
            uplink.send(Report("a-h0", connections=(connection(topology, "a-h0", "b-h1"),)))
            assert len((await soon(uplink.take)).paths) == 2
            pairs = await asking(fabric.server.address, planned_pairs)
            assert ("a-h0:eth0", "b-h1:eth0") in pairs
        await fabric.cut_off("a")
        with attached(fabric["a"].address, "a-h1") as uplink:
            assert len((await soon(uplink.take)).paths) == 1


async def test_a_site_sends_clients_to_the_planner(fabric):
    with pytest.raises(InputError, match="process of site a: give --server the planner's address"):
        await asking(fabric["a"].address, Client.list_jobs)
