"""All of telemetry, wired to a controller."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from aidc.errors import AidcError
from aidc.telemetry import Accounting
from aidc_controller.controller import Controller
from aidc_controller.southbound.observer import Observers
from aidc_controller.telemetry.archive import Archive
from aidc_controller.telemetry.collector import Collector
from aidc_controller.telemetry.discovery import Discovery
from aidc_controller.telemetry.healing import Healer
from aidc_controller.telemetry.metrics import Metrics
from aidc_flowctl.accounting.figures import Figures
from aidc_flowctl.accounting.history import History
from aidc_flowctl.accounting.loss import LossCalculator
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS

log = logging.getLogger(__name__)

KEEP_SECONDS = 5.0


class Telemetry:
    def __init__(self, controller: Controller, observers: Observers, *, is_on: bool = True) -> None:
        """The controller must have loaded its state."""
        self.controller = controller
        self._seat = controller.seat
        self.collector = Collector(controller, observers, is_on=is_on)
        self.healer = Healer(controller, self.collector)
        self.discovery = Discovery(observers, controller.events)
        self.collector.on_round.append(self.discovery.check)
        self.metrics = Metrics(controller.events, self.collector)
        self._archive = Archive(self._seat.take_kept(), controller.events)
        self.history = History(self._archive.figures)
        self._recorded = asyncio.Event()
        self.collector.on_figures.append(self._record)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in (self.collector.run, self.healer.run, self._keep):
                tasks.create_task(_persevere(part))

    def status(self) -> Accounting:
        loss, counting = self.collector.loss, self.collector.counting
        routes = loss.points.routes if loss else {}
        counted = len({p for pairs in loss.points.slots.values() for p in pairs}) if loss else 0
        switches = {switch.name for switch in loss.points.topology.switches} if loss else set()
        return Accounting(
            period=INTERVAL_SECONDS,
            counting=loss is not None and counting == switches,
            uncounted_switches=tuple(sorted(switches - counting)),
            counted_flows=counted,
            uncounted_flows=len(routes) - counted,
            healing=self.healer.is_on,
            quarantined=tuple(self.healer.quarantined),
        )

    async def next_figures(self) -> Figures:
        await self._recorded.wait()
        return self.history.entries[-1]

    async def catch_up(self) -> None:
        """Wait until history holds all that was sent before now, if anything is counting."""
        now = time.time()
        while self.collector.counting and (await self.next_figures()).end < now:
            pass

    async def store_latest(self) -> None:
        try:
            if self.controller.state.topology and (writes := self._archive.take_writes()):
                await self._seat.keep(writes)
        except AidcError as error:
            log.warning("cannot store the latest history: %s", error)

    async def _record(self, figures: Figures, loss: LossCalculator) -> None:
        self.metrics.add(figures, loss.points.topology, len(self.healer.quarantined))
        await asyncio.to_thread(self.history.add, figures)
        self._archive.add(figures)
        self._recorded.set()
        self._recorded = asyncio.Event()

    async def _keep(self) -> NoReturn:
        while True:
            await asyncio.sleep(KEEP_SECONDS)
            await self.store_latest()


async def _persevere(part: Callable[[], Awaitable[None]]) -> NoReturn:
    """A fault in measuring must not take down the controller that forwarding depends on."""
    while True:
        try:
            await part()
        except Exception:
            log.exception("accounting has failed, and starts again")
            await asyncio.sleep(KEEP_SECONDS)
