"""The clock of alternate marking: it reads, closes a block and flips the colour.

    flip ──── L/2 ──── read ──── L/2 ──── read, close the idle colour, flip to it

Invariants:
- The controller flips, and only after it has read. So no switch needs a clock, and a controller
  that is slow or dead makes a period long, never wrong.
- A fabric without traffic rests on the first colour, and nothing is written to it.
- A switch is read only in a round in which it holds the present layout's rules.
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
from aidc.topology import node_of
from aidc_controller.controller import Controller
from aidc_controller.southbound.driver import SwitchError
from aidc_controller.southbound.instruments import Instruments, PortCounts
from aidc_controller.southbound.openflow import counting as rules
from aidc_controller.southbound.openflow.values import Rule
from aidc_controller.telemetry.layout import Layout, Surveyor
from aidc_flowctl.accounting.causes import Causes
from aidc_flowctl.accounting.counters import Report
from aidc_flowctl.accounting.delay import Delays
from aidc_flowctl.accounting.figures import Column, Figures, Kind
from aidc_flowctl.accounting.marking import PERIOD_SECONDS, Pair

PATIENCE_SECONDS = 0.45
SETTLE_SECONDS = 0.15
"""A switch's flow cache lags its rules, so a new counter may stay at zero while packets pass."""
SUSPECT_PERIODS = 60
"""A flow that loses a packet is counted at every hop for this long."""
CUT_PERIODS = 4
"""What a link loses this soon after it was down is put down to that."""

_NO_RULES = frozenset[Rule]()


class Collector:
    def __init__(self, controller: Controller, *, is_on: bool = True) -> None:
        """One that is not on only removes the rules that an earlier one left."""
        self.layout: Layout | None = None
        self.delays: Delays | None = None
        self.causes = Causes()
        self.period = 0
        self.counting: set[str] = set()
        """The switches that answered in the last round."""
        self.port_counts: dict[Port, PortCounts] = {}
        self.reports: Counter[str] = Counter()
        """How many were taken, refused and late."""
        self.on_round: list[Callable[[], Awaitable[None]]] = []
        self.on_figures: list[Callable[[Figures, Layout], Awaitable[None]]] = []
        self._seat = controller.seat
        self._controller = controller
        self._surveyor: Surveyor | None = None
        self._surveyed: object = None
        self._changed_at = 0.0
        self._suspects: dict[Pair, int] = {}
        self._cut: dict[Port, int] = {}
        self._requests: dict[str, asyncio.Task[bool]] = {}
        self._faults: dict[str, str] = {}
        self._is_on, self._colour = is_on, 0
        self._has_revision = asyncio.Event()
        controller.on_revision += self._note_cuts, self._has_revision.set

    async def run(self) -> NoReturn:
        began = ended = time.time()
        due, closing = time.monotonic(), 0
        try:
            while True:
                is_busy = bool(self._colour)
                for _ in range(2):
                    due = max(due + PERIOD_SECONDS / 2, time.monotonic() + PERIOD_SECONDS / 3)
                    await self._follow_plan(until=due)
                    read_at = time.time()
                    is_busy |= await self._round()
                self.period += 1
                block, began, ended = (began, ended), ended, time.time() if is_busy else read_at
                if not (layout := self.layout):
                    continue
                # At rest both colours are still, and are closed in turn.
                closing = 1 - (self._colour if is_busy else closing)
                if is_busy:
                    self._colour = closing
                    await self._each(self.counting, partial(self._hold, layout))
                await self._close(layout, closing, *block)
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
        """The switches that hold the rules of the present layout."""
        if not self._is_on:
            await ignoring_failures(s.hold(_NO_RULES) for s in self._seat.instruments().values())
            return set()
        before = self.layout
        await self._survey()
        if not (layout := self.layout):
            return set()
        holding = await self._each(layout.rules, partial(self._hold, layout))
        if layout is not before:
            self._changed_at = time.monotonic()
        return holding

    async def _round(self) -> bool:
        """Whether any packet has passed since the last."""
        holding = await self._install()
        if not (layout := self.layout):
            return False
        await asyncio.sleep(self._changed_at + SETTLE_SECONDS - time.monotonic())
        counters = layout.books.counters
        self.counting = await self._each(
            holding, partial(self._read, layout, counters.begin_round())
        )
        counters.end_round()
        await asyncio.to_thread(layout.books.note)
        for listener in self.on_round:
            await listener()
        return counters.has_moved

    async def _survey(self) -> None:
        state, surveyor = self._controller.state, self._surveyor
        if not state.topology or not (surveyor or self._seat.instruments()):
            return
        if surveyor is None or surveyor.etag != state.topology_etag:
            surveyor = self._surveyor = await asyncio.to_thread(Surveyor, state)
            self.causes, self.port_counts, self._suspects, self._cut = Causes(), {}, {}, {}
        inputs = state.revision, set(self._suspects), self.period if surveyor.lingering else None
        if inputs != self._surveyed:
            self._surveyed, used = inputs, self._seat.budget_used()
            layout = await asyncio.to_thread(surveyor.survey, state, used, inputs[1], self.period)
            if self.layout is None or self.layout.points.topology is not surveyor.topology:
                self.delays, self.counting = Delays(surveyor.topology), set()
            self.layout = layout

    async def _hold(self, layout: Layout, switch: str, instruments: Instruments) -> None:
        mark = rules.mark(layout.points.topology, switch, self._colour)
        await instruments.hold(layout.rules[switch], mark)

    async def _read(self, layout: Layout, number: int, switch: str, source: Instruments) -> None:
        counters, topology = layout.books.counters, layout.points.topology
        # Ports first: what is given to one in between must seem to wait, not to have been sent.
        ports, meters = await asyncio.gather(source.ports(), source.meters())
        is_taken = counters.take(Report(switch, number, source.epoch, meters))
        self.reports["taken" if is_taken else "refused"] += 1
        if is_taken:
            numbers = ((port, topology.port_number[port]) for port in topology.ports[switch])
            counts = {port: ports[number] for port, number in numbers if number in ports}
            given = dict(zip(topology.ports[switch], counters.given(switch), strict=True))
            sent = (each.sent_packets for each in counts.values())
            self.causes.estimate(counts, map(given.__getitem__, counts), sent)
            self.port_counts |= counts

    async def _close(self, layout: Layout, colour: int, start: float, end: float) -> None:
        tables = await asyncio.to_thread(layout.books.close, colour)
        self._note_cuts()
        self.causes.explain(tables[Kind.LINKS], start, end, self._cut)
        if self.delays:
            self.delays.fill(tables[Kind.LINKS], time.time())
        for (src, dst, *_), _ in tables[Kind.FLOWS].having(Column.LOST):
            self._suspects[src, dst] = self.period + SUSPECT_PERIODS
        self._suspects = {k: last for k, last in self._suspects.items() if last >= self.period}
        for listener in self.on_figures:
            await listener(Figures(start, end, tables), layout)

    def _note_cuts(self) -> None:
        links = self.layout.points.topology.link if self.layout else {}
        for port in self._controller.state.down_ports & links.keys():
            self._cut |= dict.fromkeys((links[port].a, links[port].b), self.period + CUT_PERIODS)
        self._cut = {port: last for port, last in self._cut.items() if last >= self.period}

    def instruments_at(self, port: Port) -> Instruments | None:
        if not self.layout or not (node := self.layout.points.topology.node.get(node_of(port))):
            return None
        return self._seat.instruments().get(node.datapath_id)

    async def _each(
        self, switches: Iterable[str], work: Callable[[str, Instruments], Awaitable[None]]
    ) -> set[str]:
        """The switches that did it in time."""
        assert self.layout
        nodes, connected = self.layout.points.topology.node, self._seat.instruments()
        self._requests = {name: task for name, task in self._requests.items() if not task.done()}
        started = {
            name: asyncio.create_task(self._attempt(name, partial(work, name, instruments)))
            for name in switches
            if name not in self._requests
            and (instruments := connected.get(nodes[name].datapath_id))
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


async def ignoring_failures(requests: Iterable[Awaitable[None]]) -> None:
    """For requests that a switch may fail or stall on, and no harm done."""

    async def attempt(request: Awaitable[None]) -> None:
        with suppress(SwitchError, TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await request

    await asyncio.gather(*map(attempt, requests))
