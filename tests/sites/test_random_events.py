"""The random events of one controller, while site processes are also killed and cut off."""

import os
from random import Random

import pytest

from tests.support.fabrics import FABRICS
from tests.support.random_events import Machine
from tests.support.sites import Fabric, soon

EVENTS = 40

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("one_process")]


class SitesMachine(Machine):
    def __init__(self, fabric, random):
        super().__init__(fabric.topology, random, fabric.directory)
        self.fabric, self.model, self.stack = fabric, fabric.model, fabric.stack
        self.stack.push_async_exit(fabric.planner_stack)
        self._is_altered = False

    def weights(self):
        return super().weights() | {self.flip_process: 3, self.flip_network: 3}

    async def start(self):
        if not self.fabric.sites:
            for name in sorted(set(self.fabric.owners.values())):
                await self.fabric.add_site(name)
        await self.fabric.start_planner()
        self.controller = self.fabric.controller

    async def restart(self):
        await self.fabric.planner_stack.aclose()
        await self.random.choice([self.flip_link, self.flip_switch, self.rest])()
        await self.start()

    async def flip_process(self):
        site = self.random.choice(self.fabric.sites)
        await site.stop() if site.is_running else site.start()

    async def flip_network(self):
        if (site := self.random.choice(self.fabric.sites)).relay.is_cut:
            site.relay.is_cut = False
        else:
            await self.fabric.cut_off(site.name)

    async def check(self):
        for site in self.fabric.sites:
            site.relay.is_cut = False
            if not site.is_running:
                site.start()
        # Unlike a switch of its own, a site tells the planner of a port only after a while.
        await soon(self._has_heard_all)
        if self._is_altered:
            await self.controller.operator.verify(repair=True)
            await soon(self._has_heard_all)
        self._is_altered = False
        await super().check()

    async def alter_by_hand(self):
        self._is_altered = True
        await super().alter_by_hand()

    def _has_heard_all(self):
        for site in self.fabric.sites:
            process = self.controller.sites.processes.by_name.get(site.name)
            if not (site.controller and process and process.owner and process.serial):
                return False
            heard = type(process.report)(time=process.report.time)
            heard.MergeFrom(site.controller.reporter.report())
            if heard != process.report:
                return False
        return True


@pytest.mark.parametrize(("name", "divide"), [("two sites", "a2=a-l1,a-s1"), ("mesh", "")])
async def test_tables_end_equal_to_the_plan(name, divide, url, tmp_path):
    random = Random(name + os.environ.get("AIDC_TEST_SEED", ""))
    await SitesMachine(Fabric(url, tmp_path, FABRICS[name], divide), random).play(EVENTS)
