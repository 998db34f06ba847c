"""One connection to one gNMI server on loopback."""

import asyncio

import pytest

from aidc_controller.southbound.gnmi import messages_pb2 as gnmi
from aidc_controller.southbound.gnmi.connection import connect
from aidc_controller.southbound.gnmi.settings import GnmiSettings
from aidc_controller.southbound.gnmi.tree import path
from tests.support.cases import leaf_spine
from tests.support.gnmi_switches import OpenConfigSwitch, managed

FABRIC = leaf_spine(leaves=2, hosts_per_leaf=1, spines=2)
LLDP = path("/lldp", "openconfig")
REQUESTS = {
    "capabilities": lambda connection: connection.capabilities(),
    "get": lambda connection: connection.get([LLDP]),
    "subscribe": lambda connection: connection.subscribe_once(LLDP, gnmi.JSON),
}


@pytest.fixture
def node():
    switch = OpenConfigSwitch(FABRIC, "a-s0")
    yield managed(FABRIC, {switch.name: switch}).node[switch.name]
    switch.stop()


@pytest.mark.parametrize("name", REQUESTS)
async def test_a_request_ends_whenever_its_connection_is_closed(node, name):
    """A switch has one request under way, so one that never ended would be its last."""
    requests = []
    for turns in range(12):
        async with connect(node, GnmiSettings()) as connection:
            assert await REQUESTS[name](connection)
            requests.append(asyncio.create_task(REQUESTS[name](connection)))
            for _ in range(turns):
                await asyncio.sleep(0)
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    ended, waiting = await asyncio.wait({*requests, *tasks}, timeout=30)
    await asyncio.gather(*ended, return_exceptions=True)
    assert not waiting
