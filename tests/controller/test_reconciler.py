"""The reconciler against switches that record, stall and refuse."""

import asyncio

import pytest

from aidc.plan import Plan, Summary
from aidc.status import SwitchState
from aidc.topology import Driver, node_of
from aidc_controller.forwarding.compilation import compile_intents
from aidc_controller.forwarding.intent import IntentChange, Pin
from aidc_controller.southbound import reconciler as module
from aidc_controller.southbound.device import SwitchError
from aidc_te.routing import Routes
from tests.support.destination_backend import DestinationBackend, DestinationSwitch


class Switch(DestinationSwitch):
    def __init__(self, name, log):
        super().__init__(name)
        self.log, self.refusals = log, 0
        self.answering = asyncio.Event()
        self.answering.set()

    @property
    def pins(self):
        return {key: entry.value for key, entry in self.entries.items() if key.startswith("192.")}

    async def apply(self, put, delete):
        await self.answering.wait()
        if self.refusals:
            self.refusals -= 1
            raise SwitchError("the table is full")
        await super().apply(put, delete)
        self.log.append(("put" if put else "delete", self.id))


class Bench:
    def __init__(self, topology):
        self.log, self.progress, backend = [], asyncio.Event(), DestinationBackend()
        self.reconciler = module.Reconciler({Driver.OPENFLOW: backend}, self.progress.set)
        self.switches = {node.name: Switch(node.name, self.log) for node in topology.switches}
        self.intents = compile_intents(topology, Plan(Summary()))
        self.reconciler.replace(0, self.intents)
        for switch in self.switches.values():
            self.reconciler.connect(switch)

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                self.progress.clear()
                await self.progress.wait()

    async def settled(self):
        await self.until(lambda: not self.reconciler.behind())

    def pin(self, revision, *ports, host=1):
        """Give the switch of each port one pin, by that port, in place of those that it had."""
        pins = {node_of(port): (Pin(None, f"192.0.2.{host}", None, port),) for port in ports}
        self.reconciler.want(revision, {name: IntentChange(pins=pins[name]) for name in pins})


@pytest.fixture
async def bench(two_sites, monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", 0.01)
    bench = Bench(two_sites)
    task = asyncio.create_task(bench.reconciler.run())
    await bench.settled()
    bench.log.clear()
    yield bench
    task.cancel()


async def test_a_path_is_installed_from_its_end_and_old_rules_go_last(bench, two_sites):
    bench.pin(1, "b-l1:1")
    await bench.settled()
    bench.log.clear()
    hops = Routes(two_sites).ecmp_path("a-h0:eth0", "b-h0:eth0", 0)[1:]
    bench.pin(2, *hops)
    bench.reconciler.want(3, {"b-l1": IntentChange(pins=())})
    await bench.settled()
    assert bench.log == [*(("put", node_of(port)) for port in reversed(hops)), ("delete", "b-l1")]


async def test_a_rule_that_changes_is_replaced_and_never_absent(bench):
    bench.pin(1, "a-l0:1")
    await bench.settled()
    bench.pin(2, "a-l0:2")
    await bench.settled()
    assert bench.switches["a-l0"].pins == {"192.0.2.1/32": ("a-l0:2",)}
    assert ("delete", "a-l0") not in bench.log


async def test_a_reconnect_writes_only_what_is_wrong(bench):
    bench.pin(1, "a-l0:1", "a-l1:1")
    await bench.settled()
    entries = bench.switches["a-l1"].entries
    entries["192.0.2.9/32"] = entries["192.0.2.1/32"]._replace(key="192.0.2.9/32")
    bench.log.clear()
    for switch in bench.switches.values():
        bench.reconciler.disconnect(switch)
        bench.reconciler.connect(switch)
    await bench.settled()
    assert bench.log == [("delete", "a-l1")]


async def test_a_new_topology_holds_back_only_the_switches_whose_intent_it_changes(bench):
    leaf = bench.intents["a-l0"]
    bench.reconciler.replace(1, {**bench.intents, "a-l0": leaf._replace(routes=leaf.routes[1:])})
    assert bench.reconciler.behind() == {"a-l0": 1}
    await bench.settled()
    assert bench.log == [("delete", "a-l0")]


async def test_a_switch_that_stalls_does_not_keep_the_others_waiting(bench, monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.05)
    bench.switches["a-l0"].answering.clear()
    bench.pin(1, "a-l0:1", "a-s0:1")
    await bench.until(lambda: bench.reconciler.behind() == {"a-l0": 1})
    assert bench.reconciler.status("a-l0").state is SwitchState.DEGRADED
    bench.switches["a-l0"].answering.set()
    await bench.settled()
    assert bench.switches["a-l0"].pins == {"192.0.2.1/32": ("a-l0:1",)}


async def test_a_switch_that_stalls_while_it_is_read_says_so(bench, monkeypatch):
    monkeypatch.setattr(module, "READ_PATIENCE_SECONDS", 0.01)
    switch, answering = bench.switches["a-l0"], asyncio.Event()

    async def read():
        await answering.wait()
        return switch.entries

    switch.read = read
    bench.reconciler.connect(switch)
    bench.pin(1, "a-l0:1", "a-s0:1")
    await bench.until(lambda: bench.reconciler.status("a-l0").state is SwitchState.DEGRADED)
    assert bench.reconciler.status("a-l0").reason == "it is slow to list its rules"
    await bench.until(lambda: bench.reconciler.behind() == {"a-l0": 0})
    answering.set()
    await bench.settled()
    assert not bench.reconciler.status("a-l0").reason


async def test_a_refusal_is_shown_and_retried(bench):
    bench.switches["a-l0"].refusals = 2
    bench.pin(1, "a-l0:1")
    await bench.until(lambda: bench.reconciler.status("a-l0").reason == "the table is full")
    await bench.settled()
    assert bench.switches["a-l0"].pins == {"192.0.2.1/32": ("a-l0:1",)}
    assert not bench.reconciler.status("a-l0").reason


async def test_a_revision_is_confirmed_even_if_the_next_is_always_waiting(bench):
    switch, confirmed = bench.switches["a-l0"], []

    async def apply(put, delete):
        if put:
            confirmed.append(bench.reconciler.behind()["a-l0"] - 1)
            if len(confirmed) < 3:
                bench.pin(len(confirmed) + 1, "a-l0:1", host=len(confirmed) + 1)

    switch.apply = apply
    bench.pin(1, "a-l0:1")
    await bench.settled()
    assert confirmed == [0, 1, 2]
