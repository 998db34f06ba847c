"""Random jobs, cuts, dead switches, drains, edits and restarts, and what must hold after them."""

import asyncio
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace

from aidc.plan import Plan
from aidc.status import ControllerError, Reason
from aidc.wire import from_message
from aidc_controller.planning.engine import Engine
from aidc_controller.server import Settings, running
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_controller.southbound.openflow.model import ModelFabric
from aidc_te.routing import Routes
from tests.support.fabrics import all_pairs, random_job
from tests.support.parts import apply_topology, delete_job, put_job
from tests.support.table_walking import Walker


class Machine:
    """The switches outlive the controller, and tell whichever one is running."""

    def __init__(self, topology, random, state):
        self.topology, self.random, self.settings = topology, random, Settings(state)
        self.model, self.stack = ModelFabric(self), AsyncExitStack()
        self.cut, self.dead, self.jobs = set(), set(), set()

    def weights(self):
        return {
            self.submit: 6,
            self.delete: 2,
            self.flip_link: 6,
            self.flip_switch: 3,
            self.flip_drain: 4,
            self.change_capacity: 1,
            self.alter_by_hand: 1,
            self.restart: 2,
        }

    async def play(self, count):
        weights, random = self.weights(), self.random
        events = [*weights, *random.choices(list(weights), list(weights.values()), k=count)]
        random.shuffle(events)
        async with asyncio.timeout(200), self.stack:
            await self.start()
            await apply_topology(self.controller, self.topology)
            self.model.build(self.topology)
            for event in events:
                await event()
                # Most events strike while the one before is still being installed.
                if random.random() < 0.25:
                    await self.check()
            await self.check()

    def __getattr__(self, event):
        return getattr(self.controller.reports, event)

    async def start(self):
        self.controller = (await self.stack.enter_async_context(running(self.settings))).controller
        for name, switch in self.model.switches.items():
            if name not in self.dead:
                self.controller.reports.connected(switch)

    async def submit(self):
        job = random_job(self.random, self.topology, self.random.choice("wxyz"))
        with refused_for(Reason.NO_ROUTE):
            await put_job(self.controller, job)
            self.jobs.add(job.name)

    async def delete(self):
        name = self.random.choice("wxyz")
        await delete_job(self.controller, name)
        self.jobs.discard(name)

    async def flip_link(self):
        ports = sorted(self.cut) if len(self.cut) > 2 else [k.a for k in self.topology.links]
        port = self.random.choice(ports)
        self.cut ^= {port}
        self.model.set_link(port, up=not {port, self.topology.peer(port)} & self.down())

    async def flip_switch(self):
        name = self.random.choice(sorted(self.dead or self.model.switches))
        self.dead ^= {name}
        self.model.set_switch(name, up=name not in self.dead)
        for port in self.cut:
            self.model.set_link(port, up=False)

    async def flip_drain(self):
        drains = self.controller.drains
        if drains.all and self.random.random() < 0.5:
            await drains.undrain(drains.all[0].target, allow_missing=True)
        else:
            with refused_for(Reason.LAST_PATH):
                await drains.drain(self.random.choice([*self.model.switches, *self.topology.link]))

    async def change_capacity(self):
        link, capacity = self.random.choice(self.topology.links), self.random.choice([1e11, 4e11])
        links = (replace(k, capacity=capacity) if k is link else k for k in self.topology.links)
        self.topology = replace(self.topology, links=tuple(links))
        await apply_topology(self.controller, self.topology)

    async def alter_by_hand(self):
        switch = self.model.switches[self.random.choice(sorted(self.model.switches))]
        await switch.apply([], [r.entry() for r in sorted(switch.tables.rules, key=repr)[::3]])
        await self.controller.operator.verify(repair=True)

    async def restart(self):
        await self.stack.aclose()
        await self.random.choice([self.flip_link, self.flip_switch, self.rest])()
        await self.start()

    async def rest(self):
        pass

    def down(self):
        return self.cut.union(*(self.topology.ports[name] for name in self.dead))

    async def check(self):
        confirmed = None
        # A drain or a rebalance may commit a further revision while one is installed.
        while confirmed != self.controller.state.revision:
            await self.controller.drains.settled()
            status = await self.controller.rollout.status(60)
            assert status.installed
            confirmed = status.revision
        state, topology = self.controller.state, self.topology
        assert state.jobs.keys() == self.jobs
        tables = {name: switch.tables for name, switch in self.model.switches.items()}
        for name, intent in Engine().load(state).intents.items():
            if name not in self.dead:
                wanted = {entry.value for entry in OpenFlowBackend().lower(intent).values()}
                assert tables[name].rules | tables[name].groups == wanted

        routes = Routes(topology.with_links_down(self.down()))
        joined = [pair for pair in all_pairs(topology) if routes.ecmp_path(*pair, key=0)]
        assert not Walker(topology, tables).check(joined, self.down())
        drained = {d.target for d in state.operations.drains if not d.suspended}
        for flow in from_message(state.plan(), Plan).flows:
            if (flow.src, flow.dst) in joined:
                walk = self.model.walk(flow.src, flow.dst, 50000)
                assert (walk.path, walk.diverted) == (flow.path, False)
                assert drained.isdisjoint(walk.path)


@contextmanager
def refused_for(reason):
    try:
        yield
    except ControllerError as error:
        if error.reason is not reason:
            raise
