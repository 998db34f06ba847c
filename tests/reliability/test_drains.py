"""Drains on the model fabric."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from aidc.errors import InputError
from aidc.operations import DrainStage
from aidc.status import ControllerError, Reason
from aidc_controller.server import Settings, running
from tests.support.cases import flows_job, leaf_spine
from tests.support.parts import apply_topology, put_job

FABRIC = leaf_spine(leaves=2, hosts_per_leaf=2, spines=2)
JOB = flows_job("two", ("a-h0", "a-h2"), ("a-h1", "a-h3"))


@asynccontextmanager
async def serving(state):
    async with asyncio.timeout(60), running(Settings(state, model_fabric=True)) as server:
        controller = server.controller
        await apply_topology(controller, FABRIC)
        await put_job(controller, JOB)
        await controller.rollout.status(60)
        yield controller, server.model


def uplinks_and_rates(controller):
    return sorted((flow.path[1], flow.rate_bps) for flow in controller.state.plan().flows)


def test_rates_are_lowered_before_paths_move_and_a_restart_carries_on(tmp_path):
    async def scenario():
        async with serving(tmp_path) as (controller, _):
            asked = asyncio.Event()

            async def agent(revision, timeout):
                asked.set()
                await asyncio.sleep(60)

            controller.agents.confirmed = agent
            await controller.drains.drain("a-s0", "new fans")
            await asked.wait()
            assert uplinks_and_rates(controller) == [("a-l0:3", 2e11), ("a-l0:4", 2e11)]
        async with serving(tmp_path) as (controller, model):
            (drain,) = await controller.drains.settled()
            assert (drain.reason, drain.stage) == ("new fans", DrainStage.DRAINED)
            assert uplinks_and_rates(controller) == [("a-l0:4", 2e11), ("a-l0:4", 2e11)]
            walks = [model.walk("a-h3:eth0", "a-h0:eth0", port) for port in range(50000, 50020)]
            assert {walk.path[2] for walk in walks} == {"a-s1:1"}

            await controller.drains.undrain("a-s0")
            assert await controller.drains.settled() == ()
            assert uplinks_and_rates(controller) == [("a-l0:3", 4e11), ("a-l0:4", 4e11)]

    asyncio.run(scenario())


def test_no_drain_takes_the_last_path(tmp_path):
    async def scenario():
        async with serving(tmp_path) as (controller, model):
            drains = controller.drains
            await drains.drain("a-l0:3")
            for target in ("a-s1", "a-l1:4", "a-l0", "a-h0:eth0"):
                with pytest.raises(ControllerError, match="last path") as refusal:
                    await drains.drain(target)
                assert refusal.value.reason is Reason.LAST_PATH
            for target in ("a-s9", "a-l0:9", "a-h0", ""):
                with pytest.raises(InputError):
                    await drains.drain(target)
            await drains.settled()

            for up in (False, True):
                model.set_link("a-l0:4", up=up)
                await controller.rollout.status(60)
                assert [drain.suspended for drain in drains.all] == [not up]
                walk = model.walk("a-h0:eth0", "a-h2:eth0", 50000)
                assert (walk.path[1], walk.arrived) == ("a-l0:4" if up else "a-l0:3", "a-h2:eth0")

    asyncio.run(scenario())


async def test_a_drain_goes_on_when_its_caller_hangs_up(tmp_path):
    async with serving(tmp_path) as (controller, _):
        drains = controller.drains
        for ask, stages in ((drains.drain, [DrainStage.DRAINED]), (drains.undrain, [])):
            call = asyncio.create_task(ask("a-s0"))
            controller.revisions.subscribe(lambda _, call=call: call.cancel())
            await asyncio.wait([call])
            assert call.cancelled()
            assert [drain.stage for drain in await drains.settled(20)] == stages
