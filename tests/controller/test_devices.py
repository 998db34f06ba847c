"""What the reconciler relies on in every Device, held against the model, Open vSwitch and BGP."""

import asyncio
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from aidc_controller.forwarding.compilation import compile_intents
from aidc_controller.southbound.backend import Entry, compare
from aidc_controller.southbound.bgp.backend import BgpBackend
from aidc_controller.southbound.bgp.session import Terms
from aidc_controller.southbound.bgp.settings import BgpSettings
from aidc_controller.southbound.bgp.switch import dial
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_controller.southbound.openflow.listener import accepting_switches
from aidc_controller.southbound.openflow.model import ModelSwitch
from aidc_controller.southbound.openflow.values import GROUP_IDS, Group, Output, Rule, ToGroup
from aidc_te.planning import plan
from aidc_te.traffic import expand
from tests.support.bgp_peers import ASN, Peer, on_bgp, until
from tests.support.cases import flows_job, leaf_spine

FABRIC = leaf_spine(leaves=2, hosts_per_leaf=4, spines=3)
LEAF = FABRIC.node["a-l0"]


class Cases(NamedTuple):
    """What the tests need to know of one kind of device."""

    backend: object
    entries: dict
    """A leaf's entries, of every sort that the backend makes."""
    altered: list
    """Other values for some of their keys."""
    alone: list
    """Two entries that need no others."""
    refused: Entry


def leaf_intent(fabric):
    job = flows_job("x", *((f"a-h{n}", f"a-h{n + 4}") for n in range(4)), queue_pairs=3)
    return compile_intents(fabric, plan(fabric, [expand(fabric, job)]))[LEAF.name]


@cache
def openflow_cases():
    """With routes, pins, a watch, detours, a lossy port and nested groups."""
    intent = leaf_intent(FABRIC)
    assert intent.watches
    assert any(len(pin.alternates) > 1 for pin in intent.pins)
    entries = OpenFlowBackend().lower(intent._replace(lossy_ports=(intent.pins[0].port,)))
    values = [entry.value for entry in entries.values()]
    rule = next(v for v in values if isinstance(v, Rule))._replace(actions=(Output(2),))
    group = next(v for v in values if isinstance(v, Group))._replace(ports=(5, 6))
    alone = [Rule(10, priority, (), (Output(1),)).entry() for priority in (1, 2)]
    refused = Rule(10, 1, (), (ToGroup(GROUP_IDS[0]),)).entry()
    return Cases(OpenFlowBackend(), entries, [rule.entry(), group.entry()], alone, refused)


@cache
def bgp_cases():
    entries = BgpBackend().lower(leaf_intent(on_bgp(FABRIC)))
    first, second, *_ = entries.values()
    altered = first._replace(value=first.value._replace(next_hop="172.16.9.9"))
    refused = first._replace(value=first.value._replace(is_anchored=False))
    return Cases(BgpBackend(), entries, [altered], [first, second], refused)


@pytest.fixture(params=["model", pytest.param("Open vSwitch", marks=pytest.mark.lab), "BGP"])
def kind(request):
    return request.param


@pytest.fixture
def cases(kind):
    return bgp_cases() if kind == "BGP" else openflow_cases()


@pytest.fixture
def ovs_or_none(kind, request):
    return request.getfixturevalue("ovs") if kind == "Open vSwitch" else None


@pytest.fixture
async def device(kind, ovs_or_none, tmp_path):
    if kind == "model":
        yield ModelSwitch(LEAF.datapath_id)
    elif kind == "BGP":
        async with Peer().listening() as peer:
            switch = await dial(LEAF.name, "127.0.0.1", peer.port, Terms(ASN, 9, 60), BgpSettings())
            assert await switch.established()
            yield switch
            # It reads back only what it has sent, so the peer must have come to hold the same.
            sent = {prefix: entry.value.next_hop for prefix, entry in (await switch.read()).items()}
            switch.caught_up()
            await until(lambda: peer.ends_of_rib)
            assert peer.routes == sent
            switch.hang_up()
    else:
        connected = asyncio.Queue()
        events = SimpleNamespace(connected=connected.put_nowait, disconnected=id, ports_changed=id)
        async with accepting_switches(f"unix:{tmp_path}/openflow", events) as address:
            await asyncio.to_thread(ovs_or_none.build, FABRIC, address)
            while (found := await connected.get()).id != LEAF.datapath_id:
                pass
            yield found


async def holds(device, *entries):
    return not compare(await device.read(), {entry.key: entry for entry in entries})


async def test_it_has_the_id_that_its_backend_expects_and_begins_empty(device, cases):
    assert device.id == cases.backend.device_id(LEAF)
    assert await device.read() == {}


@pytest.mark.parametrize("order", [1, -1])
async def test_it_reads_back_what_was_put_and_deleted_in_any_order(device, cases, order):
    listed = list(cases.entries.values())[::order]
    for _ in range(2):
        await device.apply(listed, [])
        assert await holds(device, *listed)
    read = list((await device.read()).values())[::order]
    for _ in range(2):
        await device.apply([], read)
        assert await device.read() == {}


async def test_a_put_replaces_the_entry_with_its_key_and_no_other(device, cases):
    await device.apply(list(cases.entries.values()), [])
    await device.apply(cases.altered, [])
    difference = compare(await device.read(), cases.entries)
    assert {e.value for e in difference.replaced} == {e.value for e in cases.altered}
    assert not difference.delete


async def test_one_call_both_puts_and_deletes(device, cases):
    old, new = cases.alone
    await device.apply([old], [])
    await device.apply([new], [old])
    assert await holds(device, new)


async def test_an_entry_that_it_refuses_raises_and_is_not_held(device, cases):
    with pytest.raises(SwitchError):
        await device.apply([cases.refused], [])
    assert await device.read() == {}
