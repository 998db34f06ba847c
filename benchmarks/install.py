"""Install 100,000 planned rules on real Open vSwitch, with aidc's encoding and with os-ken's.

Both runs use the same reconciler and sessions, and end when every switch has answered its barrier.
Run from the repository's root: python -m benchmarks.install
"""

import asyncio
import gc
import logging
import re
import statistics
import tempfile
import time
from itertools import islice, permutations
from pathlib import Path

from os_ken.ofproto.ofproto_v1_3 import OFPFC_ADD

from aidc.topology import node_of
from aidc_controller.southbound.openflow import codec
from aidc_controller.southbound.openflow.listener import accepting_switches
from aidc_controller.southbound.openflow.pipeline import Pipeline
from aidc_controller.southbound.openflow.switch import OpenFlowSwitch
from aidc_controller.southbound.openflow.values import Change, Output
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.southbound.wiring import wiring
from aidc_te.pins import Pin
from tests.support.cases import leaf_spine
from tests.support.ovs import dummy_ovs
from tests.support.plain_encoding import plain_flow_mod

RULES = 100_000
ROUNDS = 3
TARGET = 5
FABRIC = leaf_spine(leaves=20, hosts_per_leaf=16, spines=4)


class PlainSwitch(OpenFlowSwitch):
    async def put_rules(self, rules):
        await self.session.confirm(lambda xid: (plain_flow_mod(r, OFPFC_ADD, xid) for r in rules))


class Installer:
    """A reconciler with no planner above it."""

    def __init__(self):
        self._progress = asyncio.Event()
        self.reconciler = Reconciler(self._progress.set)
        self.reconciler.rewire(wiring(FABRIC))
        self.connected, self.disconnected = self.reconciler.connect, self.reconciler.disconnect

    def ports_changed(self, driver):
        pass

    async def settled(self):
        while self.reconciler.behind():
            self._progress.clear()
            await self._progress.wait()


def first_hop_rules():
    pipeline, rules = Pipeline(FABRIC), {}
    for index, (src, dst) in enumerate(islice(permutations(FABRIC.nics, 2), RULES)):
        leaf = node_of(FABRIC.peer(src))
        uplink = FABRIC.ports[leaf][-1 - index % 4]
        rule = pipeline.planned(Pin(src, dst, None, uplink), (), Output(FABRIC.port_number[uplink]))
        rules.setdefault(leaf, []).append(rule)
    return rules


async def seconds_to_install(rules, driver, directory):
    installer = Installer()
    running = asyncio.create_task(installer.reconciler.run())
    async with accepting_switches(f"unix:{directory}/openflow", installer, driver) as address:
        with dummy_ovs(directory) as ovs:
            ovs.build(FABRIC, address)
            await installer.settled()
            start = time.perf_counter()
            installer.reconciler.want(1, {s: Change(put_rules=tuple(r)) for s, r in rules.items()})
            await installer.settled()
            seconds = time.perf_counter() - start
            totals = "".join(ovs.ofctl("dump-aggregate", switch) for switch in rules)
    running.cancel()
    assert sum(map(int, re.findall(r"flow_count=(\d+)", totals))) == RULES
    return seconds


def rate(rules, driver):
    with tempfile.TemporaryDirectory() as directory:
        return RULES / asyncio.run(seconds_to_install(rules, driver, Path(directory)))


def main():
    gc.set_threshold(500_000, 20, 20)  # as the aidc command does
    logging.disable(logging.WARNING)  # the slow run is reported as slow
    rules = first_hop_rules()
    ours = statistics.median(rate(rules, OpenFlowSwitch) for _ in range(ROUNDS))
    plain = rate(rules, PlainSwitch)
    every = (rule for some in rules.values() for rule in some)
    same = sum(codec.flow_mod(r, OFPFC_ADD, 1) == plain_flow_mod(r, OFPFC_ADD, 1) for r in every)
    print(f"aidc          {ours:8,.0f} rules/s (median of {ROUNDS})")
    print(f"plain os-ken  {plain:8,.0f} rules/s")
    print(f"ratio         {ours / plain:8.1f} (target {TARGET})")
    print(f"identical     {same:8,} of {RULES:,} messages")
    raise SystemExit(same < RULES or ours / plain < TARGET)


if __name__ == "__main__":
    main()
