"""Builds the parts of telemetry, and passes each marking interval's figures from one to the next.

collector ──figures──► healer, metrics, history, archive

There are two collectors. One colours packets, where every switch is driven by OpenFlow. In any
other fabric, the second reads the ports' own counters.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import NoReturn

from aidc.errors import AidcError, InputError
from aidc.telemetry import Accounting
from aidc.topology import Topology
from aidc.troubles import SiteStatus
from aidc.v1.telemetry_pb2 import ReportStampsRequest
from aidc_controller.events import EventLog
from aidc_controller.operations.drains import Drains
from aidc_controller.planning.sightings import Sightings
from aidc_controller.planning.writer import Writer
from aidc_controller.southbound.observer import Observers
from aidc_controller.telemetry.archive import Archive
from aidc_controller.telemetry.collector import Collector
from aidc_controller.telemetry.discovery import Discovery
from aidc_controller.telemetry.healing import Healer
from aidc_controller.telemetry.metrics import Metrics
from aidc_controller.telemetry.port_collector import PortCollector
from aidc_controller.waiting import Notifier
from aidc_flowctl.accounting.cuts import HOLD_INTERVALS
from aidc_flowctl.accounting.delay import Journey
from aidc_flowctl.accounting.figures import Figures, Kind
from aidc_flowctl.accounting.health import Finding
from aidc_flowctl.accounting.history import History
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS, Pair, Route
from aidc_flowctl.accounting.sampling import Sampling
from aidc_flowctl.accounting.stamps import MAX_STAMPS, Stamp

log = logging.getLogger(__name__)

KEEP_SECONDS = 5.0


class Telemetry:
    def __init__(
        self,
        writer: Writer,
        drains: Drains,
        events: EventLog,
        observers: Observers,
        rules_used: Callable[[], Mapping[str, int]],
        sampling: Sampling,
        sightings: Sightings,
        *,
        is_on: bool = True,
        observe_only: bool = False,
        sites: Callable[[], Sequence[SiteStatus]] = tuple,
    ) -> None:
        """`rules_used` says how much of its `max_rules` each switch needs for forwarding."""
        self.collector = Collector(
            writer.revisions, events, observers, rules_used, sampling, is_on=is_on
        )
        self._sightings = sightings
        self._ports = PortCollector(writer.revisions, observers, self.collector)
        self.healer = Healer(
            writer.revisions, drains, events, self.collector, observe_only=observe_only
        )
        self.discovery = Discovery(observers, events)
        self.metrics = Metrics(events, lambda: self.source, lambda: self.healer.quarantined, sites)
        self.history, self._observers = History(), observers
        self._writer, self._archive, self._recorded = writer, Archive(events), Notifier()

    @property
    def source(self) -> Collector | PortCollector:
        """The collector that is at work."""
        return self._ports if self._ports.topology else self.collector

    def findings(self) -> tuple[Finding, ...]:
        """What is wrong now, as far as watching the switches tells."""
        faults = sorted(self._observers.faults().items())
        unseen = (Finding("not_observed", switch, fault) for switch, fault in faults)
        return *self.healer.ongoing, *self.discovery.miscabled.values(), *unseen

    async def restore(self) -> None:
        """Take up the history and the events of earlier controllers, once the writer has loaded."""
        is_new = not self._writer.state.topology
        self.history.entries = self._archive.restore(self._writer.kept, is_new=is_new)
        await self._store()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            recording = self._record_colours, self._record_ports
            for part in (*recording, self.healer.run, self._check_cabling, self._keep):
                tasks.create_task(_restarting(part))

    def status(self) -> Accounting:
        points, counting, topology = (
            self.collector.points,
            self.source.counting,
            self.source.topology,
        )
        switches = {switch.name for switch in topology.switches} if topology else set()
        counted = len({pair for pairs in points.slots.values() for pair in pairs}) if points else 0
        return Accounting(
            period=INTERVAL_SECONDS,
            counting=topology is not None and counting == switches,
            uncounted_switches=tuple(sorted(switches - counting)),
            counted_flows=counted,
            uncounted_flows=len(points.routes) - counted if points else 0,
            healing=self.healer.is_on,
            quarantined=tuple(self.healer.quarantined),
        )

    def hear_stamps(self, request: ReportStampsRequest) -> None:
        """Take an agent's timestamps and queue drops. Raises InputError."""
        collector, now = self.collector, time.time()
        if not (topology := collector.topology) or not collector.delays:
            return
        ports = {
            topology.port_number[port]: port
            for port in topology.ports.get(request.switch, ())
            if port in topology.port_number
        }
        if not ports:
            raise InputError.at("switch", cause=f"there is no switch {request.switch!r:.260}")
        if len(request.stamps) > MAX_STAMPS or not math.isfinite(request.time):
            raise InputError.at(cause=f"a report has a time, and at most {MAX_STAMPS:,} stamps")
        for each in request.stamps:
            if each.port in ports and len(each.addresses) == 8 and each.time_ns > 0:
                stamp = Stamp(each.addresses, each.digest, each.port, each.leaving, each.time_ns)
                collector.delays.hear(ports[each.port], stamp, now)
        for number in ports.keys() & request.queue_drops.keys():
            # A clock that is far ahead must not make all later reports look stale.
            collector.causes.count(
                ports[number], request.queue_drops[number], min(request.time, now)
            )

    def journeys(self, topology: Topology, start: float, end: float) -> list[Journey]:
        """The packets that were timed between those times, on links that are still there."""
        delays = self.collector.delays
        journeys = (j for j in (delays.journeys if delays else ()) if start <= j.heard_at <= end)
        return [j for j in journeys if all(port in topology.link for port, _ in j.times)]

    async def next_figures(self) -> Figures:
        await self._recorded.wait()
        return self.history.entries[-1]

    async def catch_up(self) -> None:
        """Wait until history holds all that was sent before now, if anything is counting."""
        now, collector = time.time(), self.collector
        while self.source.counting and (await self.next_figures()).end < now:
            pass
        for _ in range(HOLD_INTERVALS):
            if collector.counting and collector.cuts.is_holding:
                await self.next_figures()

    async def store_latest(self) -> None:
        """Store what is left, as the controller stops."""
        await self._store(is_final=True)

    async def _store(self, *, is_final: bool = False) -> None:
        if not self._writer.state.topology:
            return
        try:
            if writes := self._archive.take_writes(is_final=is_final):
                await self._writer.keep(writes)
        except AidcError as error:
            log.warning("cannot store the latest history: %s", error)

    async def _record_colours(self) -> None:
        async with aclosing(self.collector.intervals()) as intervals:
            async for figures, points in intervals:
                await self._record(figures, points.topology, points.routes)
                await self._sightings.counted(figures.tables[Kind.FLOWS])

    async def _record_ports(self) -> None:
        async with aclosing(self._ports.intervals()) as intervals:
            async for figures, topology in intervals:
                await self._record(figures, topology, {})

    async def _record(
        self, figures: Figures, topology: Topology, routes: Mapping[Pair, Route]
    ) -> None:
        await self.healer.judge(figures, topology, routes, self.source.down_ports)
        self.metrics.add(figures, topology)
        await asyncio.to_thread(self.history.add, figures)
        self._archive.add(figures)
        self._recorded.notify()

    async def _check_cabling(self) -> NoReturn:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS / 2)
            if topology := self.source.topology:
                await self.discovery.check(topology)

    async def _keep(self) -> NoReturn:
        while True:
            await asyncio.sleep(KEEP_SECONDS)
            await self._store()


async def _restarting(part: Callable[[], Awaitable[None]]) -> NoReturn:
    """A fault in measuring must not take down the controller that forwarding depends on."""
    while True:
        try:
            await part()
        except Exception:
            log.exception("accounting has failed, and starts again")
            await asyncio.sleep(KEEP_SECONDS)
