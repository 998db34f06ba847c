"""The clock of alternate marking: it reads, closes a block and flips the colour.

    flip ──── L/2 ──── read ──── L/2 ──── read, close the idle colour, flip to it

Invariants:
- The controller flips, and only after it has read. So no switch needs a clock, and a controller
  that is slow or dead makes an interval long, never wrong.
- A fabric without traffic rests on the first colour, and nothing is written to it.
- A switch is read only in a round in which it holds the present counters.
- A switch has one request under way. One that outlasts PATIENCE_SECONDS holds up no other.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from aidc.fields import Port
from aidc.topology import Topology
from aidc_controller.controller import Controller
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.observer import (
    PATIENCE_SECONDS,
    ColourCounter,
    Observer,
    Observers,
    PortCounts,
    ignoring_failures,
)
from aidc_controller.telemetry.counter_plan import CounterPlanner
from aidc_flowctl.accounting.causes import Causes
from aidc_flowctl.accounting.counters import Report
from aidc_flowctl.accounting.delay import Delays
from aidc_flowctl.accounting.figures import Column, Figures, Kind
from aidc_flowctl.accounting.loss import LossCalculator
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS, Pair

SETTLE_SECONDS = 0.15
"""A switch's flow cache lags its rules, so a new counter may stay at zero while packets pass."""
SUSPECT_INTERVALS = 60
"""A flow that loses a packet is counted at every hop for this long."""
CUT_INTERVALS = 4
"""What a link loses this soon after it was down is put down to that."""


class Collector:
    def __init__(self, controller: Controller, observers: Observers, *, is_on: bool = True) -> None:
        """One that is not on only removes the rules that an earlier one left."""
        self.loss: LossCalculator | None = None
        self.delays: Delays | None = None
        self.causes = Causes()
        self.interval = 0
        self.counting: set[str] = set()
        """The switches that answered in the last round."""
        self.port_counts: dict[Port, PortCounts] = {}
        self.reports: Counter[str] = Counter()
        """How many were taken, refused and late."""
        self.on_round: list[Callable[[Topology], Awaitable[None]]] = []
        self.on_figures: list[Callable[[Figures, LossCalculator], Awaitable[None]]] = []
        self._seat = controller.seat
        self._controller, self._observers = controller, observers
        self._planner: CounterPlanner | None = None
        self._planned_for: object = None
        self._changed_at = 0.0
        self._suspects: dict[Pair, int] = {}
        self._cut: dict[Port, int] = {}
        self._requests: dict[str, asyncio.Task[bool]] = {}
        self._faults: dict[str, str] = {}
        self._is_on, self._colour = is_on, 0
        self._has_revision = asyncio.Event()
        controller.revisions.subscribe(lambda _: self._note_cuts())
        controller.revisions.subscribe(lambda _: self._has_revision.set())

    async def run(self) -> NoReturn:
        began = ended = time.time()
        due, closing = time.monotonic(), 0
        try:
            while True:
                is_busy = bool(self._colour)
                for _ in range(2):
                    due = max(due + INTERVAL_SECONDS / 2, time.monotonic() + INTERVAL_SECONDS / 3)
                    await self._follow_plan(until=due)
                    read_at = time.time()
                    is_busy |= await self._round()
                self.interval += 1
                block, began, ended = (began, ended), ended, time.time() if is_busy else read_at
                if not (loss := self.loss):
                    continue
                # At rest both colours are still, and are closed in turn.
                closing = 1 - (self._colour if is_busy else closing)
                if is_busy:
                    self._colour = closing
                    await self._each(self.counting, partial(self._count, loss))
                await self._close(loss, closing, *block)
        finally:
            for request in self._requests.values():
                request.cancel()

    async def _follow_plan(self, until: float) -> None:
        """Wait, but give a new job its counters at once, as it is about to send."""
        while (left := until - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._has_revision.wait()
            if self._has_revision.is_set():
                self._has_revision.clear()
                await self._install()

    async def _install(self) -> set[str]:
        """The switches that hold the present counters."""
        if not self._is_on:
            await ignoring_failures(c.stop_counting() for c in self.colour_counters().values())
            return set()
        before = self.loss
        await self._place_counters()
        if not (loss := self.loss):
            return set()
        switches = (switch.name for switch in loss.points.topology.switches)
        holding = await self._each(switches, partial(self._count, loss))
        if loss is not before:
            self._changed_at = time.monotonic()
        return holding

    async def _round(self) -> bool:
        """Whether any packet has passed since the last."""
        holding = await self._install()
        if not (loss := self.loss):
            return False
        await asyncio.sleep(self._changed_at + SETTLE_SECONDS - time.monotonic())
        counters = loss.counters
        self.counting = await self._each(holding, partial(self._read, loss, counters.begin_round()))
        counters.end_round()
        await asyncio.to_thread(loss.note)
        for listener in self.on_round:
            await listener(loss.points.topology)
        return counters.has_moved

    async def _place_counters(self) -> None:
        state, planner = self._controller.state, self._planner
        if not state.topology or not (planner or self._observers.by_name(None)):
            return
        if planner is None or planner.etag != state.topology_etag:
            planner = self._planner = await asyncio.to_thread(CounterPlanner, state)
            self.causes, self.port_counts, self._suspects, self._cut = Causes(), {}, {}, {}
        inputs = state.revision, set(self._suspects), self.interval if planner.lingering else None
        if inputs != self._planned_for:
            self._planned_for, used = inputs, self._seat.budget_used()
            loss = await asyncio.to_thread(planner.plan, state, used, inputs[1], self.interval)
            if self.loss is None or self.loss.points.topology is not planner.topology:
                self.delays, self.counting = Delays(planner.topology), set()
            self.loss = loss

    async def _count(self, loss: LossCalculator, _: Observer, counter: ColourCounter) -> None:
        await counter.count(loss.points, self._colour)

    async def _read(
        self, loss: LossCalculator, number: int, observer: Observer, counter: ColourCounter
    ) -> None:
        switch, counters = observer.node.name, loss.counters
        # Ports first: what is given to one in between must seem to wait, not to have been sent.
        ports, counts = await asyncio.gather(observer.port_counters(), counter.colour_counts())
        is_taken = counters.take(Report(switch, number, counter.epoch, counts))
        self.reports["taken" if is_taken else "refused"] += 1
        if is_taken:
            names = loss.points.topology.ports[switch]
            given = dict(zip(names, counters.given(switch), strict=True))
            sent = (each.sent_packets for each in ports.counts.values())
            self.causes.estimate(ports.counts, map(given.__getitem__, ports.counts), sent)
            self.port_counts |= ports.counts

    async def _close(self, loss: LossCalculator, colour: int, start: float, end: float) -> None:
        tables = await asyncio.to_thread(loss.close, colour)
        self._note_cuts()
        self.causes.explain(tables[Kind.LINKS], start, end, self._cut)
        if self.delays:
            self.delays.fill(tables[Kind.LINKS], time.time())
        for (src, dst, *_), _ in tables[Kind.FLOWS].having(Column.LOST):
            self._suspects[src, dst] = self.interval + SUSPECT_INTERVALS
        self._suspects = {k: last for k, last in self._suspects.items() if last >= self.interval}
        for listener in self.on_figures:
            await listener(Figures(start, end, tables), loss)

    def _note_cuts(self) -> None:
        links = self.loss.points.topology.link if self.loss else {}
        for port in self._controller.state.down_ports & links.keys():
            self._cut |= dict.fromkeys(
                (links[port].a, links[port].b), self.interval + CUT_INTERVALS
            )
        self._cut = {port: last for port, last in self._cut.items() if last >= self.interval}

    def colour_counters(self) -> dict[str, ColourCounter]:
        """Those of the switches that are in reach, by name."""
        observers = self._observers.by_name(self.topology).items()
        return {name: each.colour_counter for name, each in observers if each.colour_counter}

    @property
    def topology(self) -> Topology | None:
        """The one whose links are being counted."""
        return self.loss.points.topology if self.loss else None

    async def _each(
        self, switches: Iterable[str], work: Callable[[Observer, ColourCounter], Awaitable[None]]
    ) -> set[str]:
        """The switches that did it in time."""
        observers = self._observers.by_name(self.topology)
        self._requests = {name: task for name, task in self._requests.items() if not task.done()}
        started = {
            name: asyncio.create_task(self._attempt(name, partial(work, observer, counter)))
            for name in switches
            if name not in self._requests
            and (observer := observers.get(name))
            and (counter := observer.colour_counter)
        }
        self._requests |= started
        if started:
            _, late = await asyncio.wait(started.values(), timeout=PATIENCE_SECONDS)
            self.reports["late"] += len(late)
        return {name for name, task in started.items() if task.done() and task.result()}

    async def _attempt(self, switch: str, work: Callable[[], Awaitable[None]]) -> bool:
        try:
            await work()
        except SwitchError as error:
            if self._faults.get(switch) != str(error):
                self._faults[switch] = str(error)
                self._controller.events.add("not_counting", switch, f"it cannot count: {error}")
            return False
        return True
