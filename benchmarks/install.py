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

from aidc.abilities import Abilities
from aidc.topology import Driver, node_of
from aidc_controller.forwarding.compiler import Compiler
from aidc_controller.forwarding.intent import IntentChange, Pin
from aidc_controller.southbound.openflow import codec
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_controller.southbound.openflow.listener import accepting_switches
from aidc_controller.southbound.openflow.pipeline import Table
from aidc_controller.southbound.openflow.switch import OpenFlowSwitch
from aidc_controller.southbound.reconciler import Reconciler
from tests.support.cases import leaf_spine
from tests.support.ovs import dummy_ovs
from tests.support.plain_encoding import plain_flow_mod

RULES = 100_000
ROUNDS = 3
TARGET = 5
FABRIC = leaf_spine(leaves=20, hosts_per_leaf=16, spines=4)


class Lowered(OpenFlowBackend):
    """Gives entries that were made before the clock started. `edits` measures their making."""

    def __init__(self, pins):
        super().__init__()
        compiler = Compiler(
            FABRIC, abilities={s.name: Abilities(failover=False) for s in FABRIC.switches}
        )
        self.intents = {s.name: compiler.fixed_part(s.name) for s in FABRIC.switches}
        self.changes = {name: IntentChange(pins=tuple(own)) for name, own in pins.items()}
        self.entries = {
            name: OpenFlowBackend().lower(change.applied_to(self.intents[name]))
            for name, change in self.changes.items()
        }

    def lower(self, intent):
        return self.entries[intent.switch.node.name] if intent.pins else super().lower(intent)


class PlainSwitch(OpenFlowSwitch):
    async def _modify_rules(self, rules, command):
        """Only pins are timed, so the pipeline's own rules are written the usual way."""
        if {rule.table for rule in rules} == {Table.FORWARD}:
            await self.session.confirm(lambda xid: (plain_flow_mod(r, command, xid) for r in rules))
        else:
            await super()._modify_rules(rules, command)


class Installer:
    """A reconciler with no planner above it."""

    def __init__(self, backend):
        self._progress = asyncio.Event()
        self.reconciler = Reconciler({Driver.OPENFLOW: backend}, self._progress.set)
        self.reconciler.replace(0, backend.intents)
        self.connected, self.disconnected = self.reconciler.connect, self.reconciler.disconnect

    def ports_changed(self, driver):
        pass

    async def settled(self):
        while self.reconciler.behind():
            self._progress.clear()
            await self._progress.wait()


def first_hop_pins():
    address, pins = FABRIC.address, {}
    for index, (src, dst) in enumerate(islice(permutations(FABRIC.nics, 2), RULES)):
        leaf = node_of(FABRIC.peer(src))
        uplink = FABRIC.ports[leaf][-1 - index % 4]
        pins.setdefault(leaf, []).append(Pin(address[src], address[dst], None, uplink))
    return pins


async def seconds_to_install(backend, driver, directory):
    installer = Installer(backend)
    running = asyncio.create_task(installer.reconciler.run())
    async with accepting_switches(f"unix:{directory}/openflow", installer, driver) as address:
        with dummy_ovs(directory) as ovs:
            ovs.build(FABRIC, address)
            await installer.settled()
            start = time.perf_counter()
            installer.reconciler.want(1, backend.changes)
            await installer.settled()
            seconds = time.perf_counter() - start
            totals = "".join(ovs.ofctl("dump-aggregate", s, "table=10") for s in backend.changes)
    running.cancel()
    assert sum(map(int, re.findall(r"flow_count=(\d+)", totals))) == RULES
    return seconds


def rate(backend, driver):
    with tempfile.TemporaryDirectory() as directory:
        return RULES / asyncio.run(seconds_to_install(backend, driver, Path(directory)))


def main():
    gc.set_threshold(500_000, 20, 20)  # as the aidc command does
    logging.disable(logging.WARNING)  # the slow run is reported as slow
    backend = Lowered(first_hop_pins())
    ours = statistics.median(rate(backend, OpenFlowSwitch) for _ in range(ROUNDS))
    plain = rate(backend, PlainSwitch)
    rules = (entry.value for own in backend.entries.values() for entry in own.values())
    every = (rule for rule in rules if rule.table == Table.FORWARD)
    same = sum(codec.flow_mod(r, OFPFC_ADD, 1) == plain_flow_mod(r, OFPFC_ADD, 1) for r in every)
    print(f"aidc          {ours:8,.0f} rules/s (median of {ROUNDS})")
    print(f"plain os-ken  {plain:8,.0f} rules/s")
    print(f"ratio         {ours / plain:8.1f} (target {TARGET})")
    print(f"identical     {same:8,} of {RULES:,} messages")
    raise SystemExit(same < RULES or ours / plain < TARGET)


if __name__ == "__main__":
    main()
