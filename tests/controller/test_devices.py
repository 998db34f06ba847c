"""What the reconciler relies on in every Device, held against the model and real Open vSwitch."""

import asyncio
from types import SimpleNamespace

import pytest

from aidc_controller.forwarding.compilation import compile_intents
from aidc_controller.southbound.backend import compare
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_controller.southbound.openflow.listener import accepting_switches
from aidc_controller.southbound.openflow.model import ModelSwitch
from aidc_controller.southbound.openflow.values import GROUP_IDS, Group, Output, Rule, ToGroup
from aidc_te.planning import plan
from aidc_te.traffic import expand
from tests.support.cases import flows_job, leaf_spine

FABRIC = leaf_spine(leaves=2, hosts_per_leaf=4, spines=3)
LEAF = FABRIC.node["a-l0"]


@pytest.fixture(params=["model", pytest.param("Open vSwitch", marks=pytest.mark.lab)])
def ovs_or_none(request):
    return None if request.param == "model" else request.getfixturevalue("ovs")


@pytest.fixture
async def device(ovs_or_none, tmp_path):
    if ovs_or_none is None:
        yield ModelSwitch(LEAF.datapath_id)
        return
    connected = asyncio.Queue()
    events = SimpleNamespace(connected=connected.put_nowait, disconnected=id, ports_changed=id)
    async with accepting_switches(f"unix:{tmp_path}/openflow", events) as address:
        await asyncio.to_thread(ovs_or_none.build, FABRIC, address)
        while (found := await connected.get()).id != LEAF.datapath_id:
            pass
        yield found


@pytest.fixture(scope="module")
def entries():
    """A leaf's entries with routes, pins, a watch, detours, a lossy port and nested groups."""
    job = flows_job("x", *((f"a-h{n}", f"a-h{n + 4}") for n in range(4)), queue_pairs=3)
    intent = compile_intents(FABRIC, plan(FABRIC, [expand(FABRIC, job)]))[LEAF.name]
    assert intent.watches
    assert any(len(pin.alternates) > 1 for pin in intent.pins)
    return OpenFlowBackend().lower(intent._replace(lossy_ports=(intent.pins[0].port,)))


async def holds(device, *entries):
    return not compare(await device.read(), {entry.key: entry for entry in entries})


async def test_it_has_the_id_that_its_backend_expects_and_begins_empty(device):
    assert device.id == OpenFlowBackend().device_id(LEAF)
    assert await device.read() == {}


@pytest.mark.parametrize("order", [1, -1])
async def test_it_reads_back_what_was_put_and_deleted_in_any_order(device, entries, order):
    listed = list(entries.values())[::order]
    for _ in range(2):
        await device.apply(listed, [])
        assert await holds(device, *listed)
    read = list((await device.read()).values())[::order]
    for _ in range(2):
        await device.apply([], read)
        assert await device.read() == {}


async def test_a_put_replaces_the_entry_with_its_key_and_no_other(device, entries):
    await device.apply(list(entries.values()), [])
    values = [entry.value for entry in entries.values()]
    rule = next(v for v in values if isinstance(v, Rule))._replace(actions=(Output(2),))
    group = next(v for v in values if isinstance(v, Group))._replace(ports=(5, 6))
    await device.apply([rule.entry(), group.entry()], [])
    difference = compare(await device.read(), entries)
    assert {entry.value for entry in difference.replaced} == {rule, group}
    assert not difference.delete


async def test_one_call_both_puts_and_deletes(device):
    old, new = (Rule(10, priority, (), (Output(1),)).entry() for priority in (1, 2))
    await device.apply([old], [])
    await device.apply([new], [old])
    assert await holds(device, new)


async def test_an_entry_that_it_refuses_raises_and_is_not_held(device):
    with pytest.raises(SwitchError):
        await device.apply([Rule(10, 1, (), (ToGroup(GROUP_IDS[0]),)).entry()], [])
    assert await device.read() == {}
