"""Reads the switches' own port counters each interval, in a fabric that cannot colour packets.

The nearer in time the two ends of a link are read, the sooner a loss is proven. So a busy switch
whose counters are fresh is read a second time, just after all the others have answered.

A switch has one request under way. One that outlasts PATIENCE_SECONDS holds up no other, and its
answer is used when it comes.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Mapping

from aidc.fields import Port
from aidc.topology import Topology
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.observer import PATIENCE_SECONDS, Observer, Observers
from aidc_controller.state.revision import Revisions
from aidc_controller.telemetry.collector import Collector, can_colour
from aidc_flowctl.accounting.figures import Figures
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS
from aidc_flowctl.accounting.port_accounts import PortAccounts
from aidc_flowctl.accounting.port_counts import PortCounts, PortReading


class PortCollector:
    def __init__(self, revisions: Revisions, observers: Observers, colours: Collector) -> None:
        """It works only while `colours` does not, and is on or off with it."""
        self.topology: Topology | None = None
        """The topology whose ports are being watched."""
        self.counting: set[str] = set()
        """The switches that gave counters in the last interval."""
        self.port_counts: dict[Port, PortCounts] = {}
        self.down_ports: set[Port] = set()
        """The ports that were down at some time in the last interval."""
        self.reports: Counter[str] = Counter()
        self._revisions, self._observers, self._colours = revisions, observers, colours
        self._requests: dict[str, asyncio.Task[None]] = {}
        self._answers: list[tuple[Topology, str, PortReading]] = []

    async def intervals(self) -> AsyncGenerator[tuple[Figures, Topology], None]:
        """Read for ever, and yield the figures of each interval."""
        accounts, start, due, transit = None, time.time(), time.monotonic(), 0.0
        try:
            while True:
                due = max(due + INTERVAL_SECONDS, time.monotonic() + INTERVAL_SECONDS / 3)
                await asyncio.sleep(due - time.monotonic())
                await self._follow_topology()
                if not (topology := self.topology) or not self._colours.is_on:
                    start = time.time()
                    continue
                if accounts is None or accounts.topology is not topology:
                    accounts = await asyncio.to_thread(PortAccounts, topology)
                    transit = max(map(accounts.transit_seconds, topology.link), default=0)
                await self._read_interval(accounts, min(transit, PATIENCE_SECONDS))
                tables, end = await asyncio.to_thread(accounts.close, time.monotonic()), time.time()
                yield Figures(start, end, tables), topology
                start = end
        finally:
            for request in self._requests.values():
                request.cancel()

    async def _follow_topology(self) -> None:
        topology = None
        if self._revisions.state.topology and not self._colours.topology:
            topology = await self._revisions.current.read_topology()
            observers = self._observers.by_name(topology).values()
            will_colour = can_colour(topology) and any(each.colour_counter for each in observers)
            if will_colour or not (observers or self._observers.faults()):
                topology = None
        if topology is not self.topology:
            self.topology, self.counting, self.port_counts = topology, set(), {}

    async def _read_interval(self, accounts: PortAccounts, transit: float) -> None:
        observers = self._observers.by_name(accounts.topology)
        readings, busy = await self._read(accounts, observers)
        if busy:
            await asyncio.sleep(transit)
            readings += (await self._read(accounts, {name: observers[name] for name in busy}))[0]
        self.counting = {switch for switch, reading in readings if reading.counts}
        self.down_ports = {port for _, reading in readings for port in reading.down}
        for _, reading in readings:
            self.port_counts |= reading.counts

    async def _read(
        self, accounts: PortAccounts, observers: Mapping[str, Observer]
    ) -> tuple[list[tuple[str, PortReading]], set[str]]:
        """The readings that have come, and those of the switches that are worth reading again."""
        self._requests = {name: task for name, task in self._requests.items() if not task.done()}
        started = {
            name: asyncio.create_task(self._ask(accounts.topology, name, observer))
            for name, observer in observers.items()
            if name not in self._requests
        }
        self._requests |= started
        if started:
            _, late = await asyncio.wait(started.values(), timeout=PATIENCE_SECONDS)
            self.reports["late"] += len(late)
        answers, self._answers = self._answers, []
        readings = [(name, each) for asked, name, each in answers if asked is accounts.topology]

        def busy() -> set[str]:
            return {
                name
                for name, reading in readings
                if accounts.take(name, reading)
                and reading.latest - reading.earliest < PATIENCE_SECONDS
            }

        return readings, await asyncio.to_thread(busy) & observers.keys()

    async def _ask(self, topology: Topology, switch: str, observer: Observer) -> None:
        try:
            reading = await observer.port_counters()
        except SwitchError:
            self.reports["refused"] += 1
        else:
            self.reports["taken"] += 1
            # A new topology may have come meanwhile, and the observer then uses its names.
            if reading.counts.keys() | reading.down <= topology.link.keys():
                self._answers.append((topology, switch, reading))
