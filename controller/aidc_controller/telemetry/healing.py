"""Logs what is wrong, takes a faulty link out of use, and brings it back once it is clean.

A quarantine is a drain that healing owns. So it is stored, it moves traffic without loss, and it
is refused where the link is a last path.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from datetime import UTC, datetime
from typing import NoReturn

from aidc.errors import AidcError
from aidc.fields import Port
from aidc.operations import HEALING, DrainStage
from aidc.topology import Topology, node_of
from aidc_controller.events import EventLog
from aidc_controller.operations.drains import Drains
from aidc_controller.southbound.device import SwitchError
from aidc_controller.state.revision import Revision, Revisions
from aidc_controller.telemetry.affected import jobs_at
from aidc_controller.telemetry.collector import Collector, can_colour
from aidc_controller.telemetry.link_events import LinkEvents
from aidc_flowctl.accounting.damping import FLAP_INTERVALS, FLAPS, Record
from aidc_flowctl.accounting.figures import Column, Figures, Kind
from aidc_flowctl.accounting.health import Finding, Health
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS, Pair, Route, Tally, counter_id

PROBE_BURSTS, PROBES_PER_BURST = 10, 20
"""Each way in each interval. Short bursts fit the shortest queue."""
RETRY_INTERVALS = 30
REROUTE_INTERVALS = 4
"""What a switch drops this soon after one of its links failed is put down to that."""


class Healer:
    def __init__(
        self,
        revisions: Revisions,
        drains: Drains,
        events: EventLog,
        collector: Collector,
        *,
        observe_only: bool,
    ) -> None:
        self.ongoing: tuple[Finding, ...] = ()
        self._revisions, self._drains, self._events = revisions, drains, events
        self._collector, self._observe_only = collector, observe_only
        self._health: tuple[Topology, Health] | None = None
        self._records: dict[Port, Record] = defaultdict(Record)
        """This and the next two are keyed by each link's `a` end."""
        self._faulty: dict[Port, str] = {}
        self._retry_at: dict[Port, int] = {}
        self._was_on = self.is_on
        self._link_events = LinkEvents(revisions, events)
        self._rerouting: dict[str, int] = {}
        """The switches that have lost a link, and the last interval in which that is recent."""
        self._has_faulty = asyncio.Event()

    @property
    def is_on(self) -> bool:
        return not self._revisions.state.operations.healing_off

    @property
    def _is_measuring(self) -> bool:
        """The model fabric, or a controller without accounting, puts no link in quarantine."""
        return bool(self._health or self._collector.topology)

    @property
    def quarantined(self) -> list[Port]:
        drains = self._revisions.state.operations.drains
        own = (drain for drain in drains if drain.owner == HEALING)
        return [drain.target for drain in own if drain.stage is not DrainStage.RETURNING]

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._quarantine_faulty())
            tasks.create_task(self._follow_links())
            while True:
                probing = map(self._try_again, self.quarantined)
                await asyncio.gather(asyncio.sleep(INTERVAL_SECONDS), *probing)

    async def judge(
        self, figures: Figures, topology: Topology, routes: Mapping[Pair, Route], down: Set[Port]
    ) -> None:
        """Log what is new in one interval's figures, and queue faulty links for quarantine.

        `down` are the ports that the switches report down, which the state may not have yet.
        """
        if self._health is None or self._health[0] is not topology:
            self._health = topology, Health(topology)
        interval, judge = self._collector.interval, self._health[1].judge
        self._rerouting = {s: last for s, last in self._rerouting.items() if last >= interval}
        rerouting = {*self._rerouting, *map(node_of, down - self._revisions.state.down_ports)}
        unannounced = (key[0] for key, _ in figures.tables[Kind.EDGES].having(Column.UNANNOUNCED))
        joining = self._collector.sampling.close_interval(unannounced)
        verdict = await asyncio.to_thread(judge, figures, routes, rerouting, joining)
        self.ongoing = verdict.ongoing
        since = datetime.fromtimestamp(figures.start, UTC).strftime("since %H:%M:%S UTC")
        jobs = await self._jobs([finding.subject for finding in verdict.findings])
        for kind, subject, message in verdict.findings:
            self._events.add(kind, subject, f"{message}, {since}", jobs[subject])
        for port, cause in verdict.faulty.items():
            self._mark_faulty(topology.link[port].a, cause)

    async def _follow_links(self) -> None:
        async for link in self._link_events.failures():
            interval = self._collector.interval
            for end in (link.a, link.b):
                self._rerouting[node_of(end)] = interval + REROUTE_INTERVALS
            if self._records[link.a].went_down(interval) and self._is_measuring:
                cause = f"it went down {FLAPS} times in {FLAP_INTERVALS} intervals"
                self._mark_faulty(link.a, cause)

    def _mark_faulty(self, link: Port, cause: str) -> None:
        self._faulty[link] = cause
        self._has_faulty.set()

    async def _quarantine_faulty(self) -> None:
        while await self._has_faulty.wait():
            self._has_faulty.clear()
            while self._faulty:
                await self._quarantine(*self._faulty.popitem())

    async def _quarantine(self, link: Port, cause: str) -> None:
        interval, events = self._collector.interval, self._events
        if not (ends := await self._ends(link)) or link in self.quarantined:
            return
        if self._was_on != self.is_on:
            self._was_on, self._retry_at = self.is_on, {}
        if self._retry_at.get(link, 0) > interval:
            return
        jobs = (await self._jobs([link]))[link]
        try:
            await self._require_steering(ends)
            await self._drains.drain(link, cause[-400:], HEALING)
        except AidcError as error:
            self._retry_at[link] = interval + RETRY_INTERVALS
            events.add("quarantine_refused", link, f"{cause}, but it stays in use: {error}", jobs)
        else:
            clean = self._records[link].quarantine(interval)
            said = f"{cause}: the link to {ends[1]} is out of use until {clean} intervals are clean"
            events.add("quarantined", link, said, jobs)

    async def _require_steering(self, ends: Iterable[Port]) -> None:
        nodes = (await self._revisions.current.read_topology()).node
        if not self.is_on:
            raise AidcError("healing is off")
        if self._observe_only:
            raise AidcError("the controller only observes")
        switches = filter(None, map(nodes.get, map(node_of, ends)))
        if not any(switch.effective_driver.writes for switch in switches):
            raise AidcError("the switches at its ends have no driver")

    async def _try_again(self, link: Port) -> None:
        if not self.is_on or not (ends := await self._ends(link)):
            return
        said = "its probes all arrive: it is in use again"
        ways: list[bool | None]
        if not self._revisions.state.down_ports.isdisjoint(ends):
            ways = [False]
        elif self._collector.is_on and can_colour(await self._revisions.current.read_topology()):
            ways = await asyncio.gather(*map(self._probe, ends))
        else:
            ways, said = [True], "it has stayed up, and cannot be probed: it is in use again"
        is_clean = False if False in ways else None if None in ways else True
        if self._records[link].probed(self._collector.interval, is_clean):
            try:
                await self._drains.undrain(link, HEALING, allow_missing=True)
            except AidcError:
                return  # the next clean interval tries again
            self._events.add("restored", link, said)

    async def _probe(self, port: Port) -> bool | None:
        """Whether every probe that leaves by the port arrives. None if that is not known."""
        points = self._collector.points
        if not points or port not in points.topology.link:
            return None
        peer, counters = points.topology.peer(port), self._collector.colour_counters()
        near, far = counters.get(node_of(port)), counters.get(node_of(peer))
        if not near or not far:
            return None

        async def arrived() -> tuple[int, int]:
            counts, probes = (
                await far.colour_counts(),
                counter_id(points.slot(peer, Tally.PROBES), 0),
            )
            return far.epoch, int(counts[counts[:, 0] == probes, 1].sum())

        try:
            async with asyncio.timeout(3 * INTERVAL_SECONDS):
                epoch, before = await arrived()
                for _ in range(PROBE_BURSTS):
                    await near.send_probes(port, PROBES_PER_BURST)
                    await asyncio.sleep(INTERVAL_SECONDS / 2 / PROBE_BURSTS)
                await asyncio.sleep(INTERVAL_SECONDS / 3)
                later_epoch, after = await arrived()
        except (SwitchError, TimeoutError):
            return None
        return after - before >= PROBE_BURSTS * PROBES_PER_BURST if epoch == later_epoch else None

    async def _ends(self, link: Port) -> tuple[Port, ...]:
        """Both ends of a link between switches. Empty for a NIC's link, or one that is gone."""
        topology = await self._revisions.current.read_topology()
        if link not in topology.link:
            return ()
        ends = link, topology.peer(link)
        return ends if all(end in topology.port_number for end in ends) else ()

    async def _jobs(self, subjects: list[str]) -> dict[str, set[str]]:
        """The jobs whose paths pass each port or switch."""

        def found(revision: Revision) -> dict[str, set[str]]:
            return {subject: jobs_at(revision, subject) for subject in subjects}

        return await asyncio.to_thread(found, self._revisions.current) if subjects else {}
