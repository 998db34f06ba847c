"""A planner and site processes on the test's own event loop, on a real etcd.

Each site reaches etcd through a relay of its own, which a test can cut.
"""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import replace

from aidc.status import ControllerError
from aidc_controller.modelled import ModelledNetwork
from aidc_controller.server import Settings, running
from aidc_controller.site_server import running_site
from aidc_controller.sites import keys
from aidc_controller.sites.division import Division
from aidc_controller.store.etcd.cluster import Cluster, Location
from tests.support.fabrics import sites
from tests.support.parts import apply_topology

THREE_SITES = sites("abc", [{}], spines=2, gateways=2)


async def soon(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not (result := condition()):
            await asyncio.sleep(0.01)
    return result


class Relay:
    def __init__(self, target):
        self._target, self._writers, self.is_cut = target, set(), False

    async def listen(self):
        self._server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        return self._server.sockets[0].getsockname()[1]

    def cut(self):
        self.is_cut = True
        for writer in self._writers:
            writer.transport.abort()

    def close(self):
        self.cut()
        self._server.close()

    async def _join(self, reader, writer):
        async def copy(source, sink):
            with suppress(OSError), closing(sink):
                while not self.is_cut and (data := await source.read(2**16)):
                    sink.write(data)

        far_reader, far_writer = await asyncio.open_connection(*self._target)
        self._writers |= {writer, far_writer}
        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        self._writers -= {writer, far_writer}


class Site:
    """One process of one site. Like `aidc serve`, it stands by again when it is replaced."""

    def __init__(self, fabric, name, settings, relay):
        self._fabric, self.name, self.settings, self.relay = fabric, name, settings, relay
        self.controller = self.address = self.openflow = self._task = None

    def start(self):
        self._task = asyncio.create_task(self._serve())

    async def stop(self):
        if task := self._task:
            self._task = None
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    @property
    def is_running(self):
        return self._task is not None

    async def _serve(self):
        def on_standby(address, openflow, _):
            self.address, self.openflow = address, openflow

        while True:
            try:
                async with running_site(self.settings, on_standby) as self.controller:
                    self._fabric.connect(self)
                    await asyncio.Future()
            except ControllerError:
                await asyncio.sleep(0.1)
            finally:
                self.controller = None


class Fabric:
    """Model switches that outlive every process. Each tells the owner of its own site."""

    def __init__(self, url, directory, topology, divide="", *, has_model=True):
        self.topology, self.directory = topology, directory
        self.location, division = Location.parse(url), Division.parse(divide)
        self.settings = Settings(directory, store=url, sites=division, accounting=False)
        self.owners = division.owners(topology)
        self.model, self.has_model = ModelledNetwork(self), has_model
        self.sites, self.stack, self.planner_stack = [], AsyncExitStack(), AsyncExitStack()
        self._connected, self._observed = {}, {}

    def __getitem__(self, name):
        return next(site for site in self.sites if site.name == name)

    async def add_site(self, name, **settings):
        port = await (relay := Relay(self.location.members[0])).listen()
        self.stack.callback(relay.close)
        own = Settings(self.directory / f"process{len(self.sites)}", site=name, **settings)
        store = f"etcd://127.0.0.1:{port}/{self.location.name}"
        self.sites.append(site := Site(self, name, replace(own, store=store), relay))
        self.stack.push_async_callback(site.stop)
        site.start()
        return site

    async def start_planner(self):
        self.server = await self.planner_stack.enter_async_context(running(self.settings))
        self.controller = self.server.controller

    async def cut_off(self, name):
        """Its lease ends at once, where in life that takes seconds."""
        self[name].relay.cut()
        await self.end_lease(name)
        await soon(lambda: name not in self.in_touch())

    async def end_lease(self, name):
        def revoke():
            with closing(Cluster(self.location, 30)) as cluster, suppress(ControllerError):
                if owner := cluster.read(keys.written_by(self.location, name).key("leader")):
                    cluster.post("lease/revoke", {"ID": owner.lease})

        await asyncio.to_thread(revoke)

    def in_touch(self):
        return {site.name for site in self.controller.sites.processes.statuses() if site.in_touch}

    async def settle(self):
        await soon(lambda: self.in_touch() >= set(self.owners.values()))
        assert await self.controller.rollout.installed(60)

    def tables(self):
        return {name: switch.tables for name, switch in self.model.switches.items()}

    # What the model's switches call.

    def connect(self, site):
        for device, owner in self._connected.items() if self.has_model else ():
            if owner == site.name:
                site.controller.switches.connected(device)
        if self.has_model:
            site.controller.switches.observed(self._observed)

    def connected(self, device):
        name = next(name for name, switch in self.model.switches.items() if switch is device)
        self._connected[device] = self.owners[name]
        self._tell("connected", device)

    def disconnected(self, device):
        self._tell("disconnected", device)
        self._connected.pop(device, None)

    def ports_changed(self, device):
        self._tell("ports_changed", device)

    def sampled(self, device, sample):
        self._tell("sampled", device, sample)

    def observed(self, states):
        self._observed = states
        for site in (site for site in self.sites if site.controller):
            site.controller.switches.observed(states)

    def _tell(self, event, device, *arguments):
        for site in self.sites:
            if site.controller and site.name == self._connected.get(device):
                getattr(site.controller.switches, event)(device, *arguments)


@asynccontextmanager
async def running_fabric(url, directory, topology=THREE_SITES, divide=""):
    fabric = Fabric(url, directory, topology, divide)
    async with fabric.stack, fabric.planner_stack:
        fabric.model.build(topology)
        for name in sorted(set(fabric.owners.values())):
            await fabric.add_site(name)
        await fabric.start_planner()
        await apply_topology(fabric.controller, topology)
        await fabric.settle()
        yield fabric
