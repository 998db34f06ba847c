"""Collisions go without a command once they are avoidable."""

import asyncio
from contextlib import suppress
from itertools import pairwise
from random import Random

import pytest

from aidc.client import Client
from aidc.plan import Plan
from aidc.status import ControllerError
from aidc.wire import from_message
from aidc_controller.embedded import EmbeddedController
from aidc_controller.operations.requests import SetHealing
from aidc_controller.planning import rebalancing
from aidc_controller.planning.fabric import LiveFabric
from aidc_controller.planning.jobs import stored_jobs, traffic_of
from aidc_controller.server import Settings, running
from aidc_te.load import SLACK
from aidc_te.planning import plan
from tests.support.cases import flows_job, leaf_spine
from tests.support.fabrics import sites, trunks
from tests.support.parts import apply_topology, delete_job, put_job
from tests.support.serving import eventually

FABRIC = leaf_spine(leaves=2, hosts_per_leaf=3, spines=3)
JOBS = [flows_job(f"j{n}", (f"a-h{n}", f"a-h{n + 3}")) for n in range(3)]
UPLINK = "a-l0:4"
NAMES = "uvwxyz"


def lone_job(flows):
    """The job that shares its uplink with no other."""
    uplinks = [flow.path[1] for flow in flows]
    return next(flow.job for flow in flows if uplinks.count(flow.path[1]) == 1)


@pytest.mark.slow
def test_a_collision_goes_after_a_delete_and_a_repair_by_moving_one_flow():
    with EmbeddedController() as embedded, Client(embedded.address) as client:
        client.apply_topology(FABRIC)
        for job in JOBS:
            client.submit_job(job)
        embedded.set_link(UPLINK, up=False)
        client.wait_installed()
        client.delete_job(lone_job((before := client.get_plan()).flows))
        embedded.set_link(UPLINK, up=True)
        eventually(lambda: client.get_plan().summary.max_load == 1)
        client.wait_installed()
        after = client.get_plan().flows
        assert len({flow.path for flow in after} - {flow.path for flow in before.flows}) == 1
        assert all(embedded.walk(flow.src, flow.dst).path == flow.path for flow in after)


@pytest.fixture
def quickly(monkeypatch, request):
    request.getfixturevalue("planner_in_this_process")
    monkeypatch.setattr(rebalancing, "PAUSE_SECONDS", 0.002)


def modelled(state):
    return running(Settings(state, model_fabric=True, accounting=False))


def plan_of(controller):
    return from_message(controller.state.plan(), Plan)


async def set_link(server, port, up):
    server.model.set_link(port, up=up)
    await server.controller.rollout.status(60)


async def load_falls_to(controller, load):
    async with asyncio.timeout(60):
        while (seen := controller.revisions.current).summary.max_load > load + SLACK:
            await controller.revisions.after(seen)


async def load_after_a_while(controller):
    """Let the rebalancer look a few dozen times."""
    for _ in range(50):
        await asyncio.sleep(rebalancing.PAUSE_SECONDS)
    return controller.revisions.current.summary.max_load


async def collide(server):
    await apply_topology(server.controller, FABRIC)
    for job in JOBS:
        await put_job(server.controller, job)
    await set_link(server, UPLINK, up=False)
    assert plan_of(server.controller).summary.max_load == 2


async def test_no_flow_moves_onto_a_link_while_it_flaps(quickly, tmp_path, monkeypatch):
    async with modelled(tmp_path) as server:
        await collide(server)
        for _ in range(2):
            await set_link(server, UPLINK, up=True)
            await load_falls_to(server.controller, 1)
            await set_link(server, UPLINK, up=False)
        await set_link(server, UPLINK, up=True)
        assert await load_after_a_while(server.controller) == 2
        monkeypatch.setattr(rebalancing, "FLAP_SECONDS", 0)
        await load_falls_to(server.controller, 1)


async def test_nothing_moves_while_healing_is_off(quickly, tmp_path):
    async with modelled(tmp_path) as server:
        controller = server.controller
        await collide(server)
        await controller.writer.submit(SetHealing(False))
        await delete_job(controller, lone_job(plan_of(controller).flows))
        assert await load_after_a_while(controller) == 2
        await controller.writer.submit(SetHealing(True))
        await load_falls_to(controller, 1)


async def test_a_restart_moves_nothing(quickly, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(rebalancing, "PAUSE_SECONDS", 3600)
        async with modelled(tmp_path) as server:
            await collide(server)
            await delete_job(server.controller, lone_job(plan_of(server.controller).flows))
            await set_link(server, UPLINK, up=True)
            revision = server.controller.state.revision
    async with modelled(tmp_path) as server:
        assert await load_after_a_while(server.controller) == 2
        assert server.controller.state.revision == revision


async def random_event(server, topology, random):
    controller, name = server.controller, random.choice(NAMES)
    down, drains = sorted(controller.state.down_ports), controller.drains
    match random.choice(["submit", "submit", "delete", "link", "link", "drain"]):
        case "submit":
            # Jobs share no host, or else their NICs would be the busiest links on any paths.
            own = [host.name for host in topology.hosts][NAMES.index(name) :: len(NAMES)]
            hosts = random.sample(own, random.randint(2, len(own)))
            await put_job(controller, flows_job(name, *pairwise(hosts)))
        case "delete":
            await delete_job(controller, name)
        case "link" if random.random() < len(down) / 6:
            await set_link(server, random.choice(down), up=True)
        case "link":
            await set_link(server, random.choice(trunks(topology)), up=False)
        case "drain" if drains.all:
            await drains.undrain(drains.all[0].target)
        case "drain":
            await drains.drain(random.choice(trunks(topology)))
    await drains.settled()


@pytest.mark.slow
@pytest.mark.parametrize(
    "topology",
    [
        leaf_spine(leaves=4, hosts_per_leaf=6, spines=3),
        sites("ab", [{"capacity": "400G"}], hosts_per_leaf=6, spines=3, gateways=3),
    ],
    ids=["one site", "two sites"],
)
async def test_after_each_event_the_load_is_no_higher_than_a_fresh_plans(
    topology, quickly, tmp_path, monkeypatch
):
    # Events come so fast here that every link would count as flapping.
    monkeypatch.setattr(rebalancing, "FLAP_SECONDS", 0)
    random = Random(0)
    async with modelled(tmp_path) as server:
        controller = server.controller
        await apply_topology(controller, topology)
        for _ in range(150):
            # A job without a route is refused, and so is the drain of a last path.
            with suppress(ControllerError):
                await random_event(server, topology, random)
            fabric = LiveFabric.of(controller.state)
            fresh = plan(fabric.live, traffic_of(stored_jobs(controller.state, fabric)))
            await load_falls_to(controller, fresh.summary.max_load)
        assert controller.events.counts["rebalanced"]
