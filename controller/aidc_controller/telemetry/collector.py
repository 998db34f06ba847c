"""Runs alternate marking: it reads the counters twice an interval, and then flips the colour.

A *round* is one reading of every switch. A *block* is the packets of one interval, of one colour.

    flip ── half an interval ── round ── half an interval ── round, close the idle block, flip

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
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Set
from functools import partial

from aidc.fields import Port
from aidc.topology import Driver, Topology, node_of
from aidc_controller.events import EventLog
from aidc_controller.southbound.device import SilentSiteError, SwitchError
from aidc_controller.southbound.observer import (
    PATIENCE_SECONDS,
    ColourCounter,
    Observer,
    Observers,
    ignoring_failures,
)
from aidc_controller.state.revision import Revisions
from aidc_controller.telemetry.counter_plan import CounterPlanner
from aidc_flowctl.accounting.causes import Causes
from aidc_flowctl.accounting.counters import Report
from aidc_flowctl.accounting.cuts import Cuts
from aidc_flowctl.accounting.delay import Delays
from aidc_flowctl.accounting.figures import Column, Figures, Kind
from aidc_flowctl.accounting.loss import LossCalculator
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS, Pair, Points
from aidc_flowctl.accounting.port_counts import PortCounts
from aidc_flowctl.accounting.sampling import Sampling

SETTLE_SECONDS = 0.15
"""A switch's flow cache lags its rules, so a new counter may stay at zero while packets pass."""
SUSPECT_INTERVALS = 60
"""A flow that loses a packet is counted at every hop for this long."""


def can_colour(topology: Topology) -> bool:
    """A colour is a VLAN tag, which only a switch that has aidc's rules would forward."""
    return all(switch.effective_driver is Driver.OPENFLOW for switch in topology.switches)


class Collector:
    def __init__(
        self,
        revisions: Revisions,
        events: EventLog,
        observers: Observers,
        rules_used: Callable[[], Mapping[str, int]],
        sampling: Sampling,
        *,
        is_on: bool,
    ) -> None:
        """One that is not on, or cannot colour, only removes the counters that are left."""
        self.is_on, self.sampling = is_on, sampling
        self.delays: Delays | None = None
        self.causes, self.cuts = Causes(), Cuts()
        self.interval = 0
        """How many marking intervals have passed."""
        self.counting: set[str] = set()
        """The switches that answered in the last round."""
        self.port_counts: dict[Port, PortCounts] = {}
        self._down: dict[str, Set[Port]] = {}
        self.reports: Counter[str] = Counter()
        """How many of the switches' reports were taken, refused and late."""
        self._revisions, self._events = revisions, events
        self._observers, self._rules_used = observers, rules_used
        self._loss: LossCalculator | None = None
        self._planner: CounterPlanner | None = None
        self._planned_for: object = None
        self._named: Topology | None = None
        """The topology whose names the observers are asked in."""
        self._seen = revisions.current
        self._changed_at, self._colour = 0.0, 0
        self._suspects: dict[Pair, int] = {}
        self._quiet: set[Port] = set()
        """The ports at which nothing arrived between their last two readings."""
        self._requests: dict[str, asyncio.Task[bool]] = {}
        self._faults: dict[str, str] = {}

    @property
    def points(self) -> Points | None:
        """What is counted where. None until a switch that can count has connected."""
        return self._loss.points if self._loss else None

    @property
    def topology(self) -> Topology | None:
        """The topology whose links are being counted."""
        return self._loss.points.topology if self._loss else None

    @property
    def down_ports(self) -> set[Port]:
        """The ports that were down at their last reading, or shortly before."""
        return set[Port]().union(*self._down.values())

    def colour_counters(self) -> dict[str, ColourCounter]:
        """The switches that are in reach and can count, by name."""
        observers = self._observers.by_name(self.topology or self._named).items()
        return {name: each.colour_counter for name, each in observers if each.colour_counter}

    async def intervals(self) -> AsyncGenerator[tuple[Figures, Points], None]:
        """Count for ever, and yield the figures of each marking interval once they are complete."""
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
                if not (loss := self._loss):
                    continue
                # At rest both colours are still, and are closed in turn.
                closing = 1 - (self._colour if is_busy else closing)
                if is_busy:
                    self._colour = closing
                    await self._each(self.counting, partial(self._count, loss))
                yield await self._close(loss, closing, *block), loss.points
        finally:
            for request in self._requests.values():
                request.cancel()

    async def _follow_plan(self, until: float) -> None:
        """Wait, but give a new job its counters at once, as it is about to send."""
        while (left := until - time.monotonic()) > 0:
            try:
                async with asyncio.timeout(left):
                    self._seen = await self._revisions.after(self._seen)
            except TimeoutError:
                return
            await self._install()

    async def _install(self) -> set[str]:
        """Bring the switches' counters up to date, and return the switches that confirmed."""
        if not await self._may_colour():
            self._loss = self._planner = self._planned_for = self.delays = None
            self.counting = set()
            await ignoring_failures(c.stop_counting() for c in self.colour_counters().values())
            return set()
        before = self._loss
        await self._place_counters()
        if not (loss := self._loss):
            return set()
        switches = (switch.name for switch in loss.points.topology.switches)
        holding = await self._each(switches, partial(self._count, loss))
        if loss is not before:
            self._changed_at = time.monotonic()
        return holding

    async def _may_colour(self) -> bool:
        if self._revisions.state.topology and (self._planner or self.colour_counters()):
            self._named = await self._revisions.current.read_topology()
        return self.is_on and (self._named is None or can_colour(self._named))

    async def _round(self) -> bool:
        """Read every switch, and return whether any packet has passed since the last round."""
        holding = await self._install()
        if not (loss := self._loss):
            return False
        await asyncio.sleep(self._changed_at + SETTLE_SECONDS - time.monotonic())
        counters = loss.counters
        self.counting = await self._each(holding, partial(self._read, loss, counters.begin_round()))
        counters.end_round()
        await asyncio.to_thread(loss.note)
        return counters.has_moved

    async def _place_counters(self) -> None:
        revision, planner = self._revisions.current, self._planner
        if not revision.state.topology or not (planner or self.colour_counters()):
            return
        if not can_colour(topology := await revision.read_topology()):
            return
        if planner is None or planner.topology is not topology:
            planner = self._planner = CounterPlanner(topology)
            self.causes, self.cuts, self.port_counts, self._suspects = Causes(), Cuts(), {}, {}
            self._quiet, self._down = set(), {}
        suspects = set(self._suspects)
        inputs = revision.state.revision, suspects, self.interval if planner.lingering else None
        if inputs != self._planned_for:
            self._planned_for, used = inputs, self._rules_used()
            loss = await asyncio.to_thread(planner.plan, revision, used, suspects, self.interval)
            if self.topology is not topology:
                self.delays, self.counting = Delays(topology), set()
            self._loss = loss
            self.sampling.follow(topology, loss.points.routes.keys(), planner.jobs_of)

    async def _count(
        self, loss: LossCalculator, observer: Observer, counter: ColourCounter
    ) -> None:
        sampled = self.sampling.ports().get(observer.node.name, frozenset())
        await counter.count(loss.points, self._colour, sampled)

    async def _read(
        self, loss: LossCalculator, number: int, observer: Observer, counter: ColourCounter
    ) -> None:
        switch, counters = observer.node.name, loss.counters
        # Ports first: what is given to one in between must seem to wait, not to have been sent.
        ports, counts = await asyncio.gather(observer.port_counters(), counter.colour_counts())
        self._down[switch] = ports.down
        self._note_down(ports.down)
        is_taken = counters.take(Report(switch, number, counter.epoch, counts))
        self.reports["taken" if is_taken else "refused"] += 1
        if is_taken:
            names = loss.points.topology.ports[switch]
            given = dict(zip(names, counters.given(switch), strict=True))
            sent = (each.sent_packets or 0 for each in ports.counts.values())
            self.causes.estimate(ports.counts, map(given.__getitem__, ports.counts), sent)
            for port, now in ports.counts.items():
                before = self.port_counts.get(port)
                is_quiet = before and before.received_packets == now.received_packets
                (self._quiet.add if is_quiet else self._quiet.discard)(port)
            self.port_counts |= ports.counts

    async def _close(self, loss: LossCalculator, colour: int, start: float, end: float) -> Figures:
        tables = await asyncio.to_thread(loss.close, colour)
        self._note_down(self._revisions.state.down_ports)
        links, peer = tables[Kind.LINKS], loss.points.topology.peer
        # A switch that has stopped answering may have died, and its links with it.
        lossy = ((port, peer(port)) for (port,), _ in links.having(Column.LOST))
        quiet = {p for p, far in lossy if far in self._quiet or node_of(far) not in self.counting}
        self.causes.explain(links, start, end, self.cuts.settle(links, colour, quiet))
        if self.delays:
            self.delays.fill(tables[Kind.LINKS], time.time())
        for (src, dst, *_), _ in tables[Kind.FLOWS].having(Column.LOST):
            self._suspects[src, dst] = self.interval + SUSPECT_INTERVALS
        self._suspects = {k: last for k, last in self._suspects.items() if last >= self.interval}
        return Figures(start, end, tables)

    def _note_down(self, ports: Iterable[Port]) -> None:
        links = self._loss.points.topology.link if self._loss else {}
        self.cuts.note_down(end for p in ports if p in links for end in (links[p].a, links[p].b))

    async def _each(
        self, switches: Iterable[str], work: Callable[[Observer, ColourCounter], Awaitable[None]]
    ) -> set[str]:
        """Make a request of each switch, and return those that answered in time."""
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
        except SilentSiteError:
            return False  # That is one event, and not one for each switch.
        except SwitchError as error:
            if self._faults.get(switch) != str(error):
                self._faults[switch] = str(error)
                self._events.add("not_counting", switch, f"it cannot count: {error}")
            return False
        return True
