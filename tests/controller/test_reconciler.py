"""The reconciler against switches that record, stall and refuse."""

import asyncio

import pytest

from aidc.status import SwitchState
from aidc.topology import node_of
from aidc_controller.southbound import reconciler as module
from aidc_controller.southbound.driver import SwitchError
from aidc_controller.southbound.openflow.model import ModelSwitch
from aidc_controller.southbound.openflow.values import Change, Output, Rule, Tables
from aidc_controller.southbound.wiring import wiring
from aidc_te.routing import Routes


class Switch(ModelSwitch):
    def __init__(self, node, log):
        super().__init__(node.datapath_id)
        self.name, self.log, self.refusals = node.name, log, 0
        self.answering = asyncio.Event()
        self.answering.set()

    async def put_rules(self, rules):
        await self.answering.wait()
        if self.refusals:
            self.refusals -= 1
            raise SwitchError("the table is full")
        await super().put_rules(rules)
        self.log.append(("put", self.name))

    async def delete_rules(self, rules):
        await super().delete_rules(rules)
        self.log.append(("delete", self.name))


class Bench:
    def __init__(self, topology):
        self.log, self.progress = [], asyncio.Event()
        self.reconciler = module.Reconciler(self.progress.set)
        self.switches = {node.name: Switch(node, self.log) for node in topology.switches}
        self.reconciler.rewire(wiring(topology))
        for switch in self.switches.values():
            self.reconciler.connect(switch)

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                self.progress.clear()
                await self.progress.wait()

    async def settled(self):
        await self.until(lambda: not self.reconciler.behind())

    def put(self, revision, *names):
        self.reconciler.want(revision, dict.fromkeys(names, Change(put_rules=(rule(revision),))))


def rule(priority, port=1):
    return Rule(10, priority, (), (Output(port),))


@pytest.fixture
async def bench(two_sites, monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", 0.01)
    bench = Bench(two_sites)
    task = asyncio.create_task(bench.reconciler.run())
    await bench.settled()
    yield bench
    task.cancel()


async def test_a_path_is_installed_from_its_end_and_old_rules_go_last(bench, two_sites):
    bench.put(1, "a-s1", "b-l1")
    await bench.settled()
    bench.log.clear()
    src, dst = "a-h0:eth0", "b-h0:eth0"
    hops = Routes(two_sites).ecmp_path(src, dst, 0)[1:]
    changes = {node_of(p): Change(put_rules=(rule(2, two_sites.port_number[p]),)) for p in hops}
    bench.reconciler.want(2, changes)
    bench.reconciler.want(3, {"b-l1": Change(delete_rules=(rule(1),))})
    await bench.settled()
    assert bench.log == [*(("put", node_of(port)) for port in reversed(hops)), ("delete", "b-l1")]


async def test_a_rule_that_changes_is_replaced_and_never_absent(bench):
    bench.put(1, "a-l0")
    await bench.settled()
    bench.reconciler.want(2, {"a-l0": Change(put_rules=(rule(1, 2),), delete_rules=(rule(1),))})
    await bench.settled()
    assert bench.switches["a-l0"].tables == Tables({rule(1, 2)})
    assert ("delete", "a-l0") not in bench.log


async def test_a_reconnect_writes_only_what_is_wrong(bench):
    bench.put(1, "a-l0", "a-l1")
    await bench.settled()
    await ModelSwitch.put_rules(bench.switches["a-l1"], [rule(9)])
    bench.log.clear()
    for switch in bench.switches.values():
        bench.reconciler.disconnect(switch)
        bench.reconciler.connect(switch)
    await bench.settled()
    assert bench.log == [("delete", "a-l1")]


async def test_a_switch_that_stalls_does_not_keep_the_others_waiting(bench, monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.05)
    bench.switches["a-l0"].answering.clear()
    bench.put(1, "a-l0", "a-s0")
    await bench.until(lambda: bench.reconciler.behind() == {"a-l0": 1})
    assert bench.reconciler.status("a-l0").state is SwitchState.DEGRADED
    bench.switches["a-l0"].answering.set()
    await bench.settled()
    assert bench.switches["a-l0"].tables == Tables({rule(1)})


async def test_a_switch_that_stalls_while_it_is_read_says_so(bench, monkeypatch):
    monkeypatch.setattr(module, "READ_PATIENCE_SECONDS", 0.01)
    switch, answering = bench.switches["a-l0"], asyncio.Event()

    async def read():
        await answering.wait()
        return switch.tables

    switch.read = read
    bench.reconciler.connect(switch)
    bench.put(1, "a-l0", "a-s0")
    await bench.until(lambda: bench.reconciler.status("a-l0").state is SwitchState.DEGRADED)
    assert bench.reconciler.status("a-l0").reason == "it is slow to list its rules"
    await bench.until(lambda: bench.reconciler.behind() == {"a-l0": 0})
    answering.set()
    await bench.settled()
    assert not bench.reconciler.status("a-l0").reason


async def test_a_refusal_is_shown_and_retried(bench):
    bench.switches["a-l0"].refusals = 2
    bench.put(1, "a-l0")
    await bench.until(lambda: bench.reconciler.status("a-l0").reason == "the table is full")
    await bench.settled()
    assert bench.switches["a-l0"].tables == Tables({rule(1)})
    assert not bench.reconciler.status("a-l0").reason


async def test_a_revision_is_confirmed_even_if_the_next_is_always_waiting(bench):
    switch, confirmed = bench.switches["a-l0"], []

    async def put_rules(rules):
        confirmed.append(bench.reconciler.behind()["a-l0"] - 1)
        if len(confirmed) < 3:
            bench.put(len(confirmed) + 1, "a-l0")

    switch.put_rules = put_rules
    bench.put(1, "a-l0")
    await bench.settled()
    assert confirmed == [0, 1, 2]
