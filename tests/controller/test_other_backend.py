"""The whole controller over a backend that it has never met, which matches destinations alone."""

import asyncio
from contextlib import asynccontextmanager, closing
from dataclasses import replace

from aidc.topology import Driver, Topology
from aidc_controller.controller import Controller
from aidc_controller.state.pages import Share, stored_share
from aidc_controller.store.sqlite import SqliteStore
from tests.support.cases import flows_job, leaf_spine
from tests.support.destination_backend import DestinationBackend, DestinationSwitch, all_paths
from tests.support.fabrics import all_pairs
from tests.support.parts import apply_topology, delete_job, put_job

FABRIC = leaf_spine(leaves=3, hosts_per_leaf=3, spines=3)
SHIFT = flows_job("shift", *((f"a-h{n}", f"a-h{(n + 3) % 9}") for n in range(9)))


@asynccontextmanager
async def running(topology, directory):
    with closing(SqliteStore(directory)) as store:
        controller = Controller(store, backends={Driver.OPENFLOW: DestinationBackend()})
        await controller.writer.load()
        switches = {node.name: DestinationSwitch(node.name) for node in topology.switches}
        for switch in switches.values():
            controller.reports.connected(switch)
        task = asyncio.create_task(controller.run())
        try:
            await apply_topology(controller, topology)
            assert await controller.rollout.installed(60)
            yield controller, switches
        finally:
            task.cancel()
            await controller.close()


def flows_of(controller, job):
    return list(stored_share(controller.state.jobs[job].pages, Share()).flows)


async def test_a_job_is_planned_installed_verified_and_removed(tmp_path):
    async with running(FABRIC, tmp_path) as (controller, switches):
        before = {name: dict(switch.entries) for name, switch in switches.items()}
        await put_job(controller, SHIFT)
        assert await controller.rollout.installed(60)
        assert controller.revisions.current.summary.max_load == 1
        flows = flows_of(controller, "shift")
        assert len(flows) == 9
        for flow in flows:
            assert all_paths(FABRIC, switches, flow.src, flow.dst) == [flow.path]
        assert all(all_paths(FABRIC, switches, *pair) for pair in all_pairs(FABRIC))

        switches["a-l0"].entries.popitem()
        (found,) = (await controller.operator.verify(repair=True)).differences
        assert (found.switch, found.missing) == ("a-l0", 1)

        await delete_job(controller, "shift")
        assert await controller.rollout.installed(60)
        assert {name: switch.entries for name, switch in switches.items()} == before


async def test_two_senders_of_one_leaf_reach_one_destination_by_one_path(tmp_path):
    async with running(FABRIC, tmp_path) as (controller, switches):
        await put_job(controller, flows_job("incast", ("a-h0", "a-h3"), ("a-h1", "a-h3")))
        assert await controller.rollout.installed(60)
        first, second = flows_of(controller, "incast")
        assert first.path[1:] == second.path[1:]
        assert all_paths(FABRIC, switches, second.src, second.dst) == [second.path]


async def test_a_switch_with_no_driver_is_neither_written_to_nor_waited_for(tmp_path):
    nodes = (replace(n, driver=Driver.NONE) if n.name == "a-s0" else n for n in FABRIC.nodes)
    async with running(Topology(tuple(nodes), FABRIC.links), tmp_path) as (controller, switches):
        await put_job(controller, SHIFT)
        assert await controller.rollout.installed(60)
        assert [name for name, switch in switches.items() if not switch.entries] == ["a-s0"]
