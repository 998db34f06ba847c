"""Logs what is wrong, takes a faulty link out of use, and brings it back once it is clean.

A quarantine is a drain that healing owns. So it is stored, it moves traffic without loss, and it
is refused where the link is a last path.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Set
from datetime import UTC, datetime
from typing import NoReturn

from aidc.errors import AidcError
from aidc.fields import Port
from aidc.operations import HEALING, DrainStage
from aidc.topology import Topology, node_of
from aidc_controller.events import EventLog
from aidc_controller.operations.drains import Drains
from aidc_controller.southbound.device import SwitchError
from aidc_controller.state.revision import Revisions, Update
from aidc_controller.telemetry.collector import Collector
from aidc_flowctl.accounting.damping import FLAP_INTERVALS, FLAPS, Record
from aidc_flowctl.accounting.figures import Figures
from aidc_flowctl.accounting.health import Finding, Health
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS, Points, Tally, counter_id

PROBE_BURSTS, PROBES_PER_BURST = 10, 20
"""Each way in each interval. Short bursts fit the shortest queue."""
RETRY_INTERVALS = 30


class Healer:
    def __init__(
        self, revisions: Revisions, drains: Drains, events: EventLog, collector: Collector
    ) -> None:
        self.ongoing: tuple[Finding, ...] = ()
        self._revisions, self._drains, self._events = revisions, drains, events
        self._collector = collector
        self._health: tuple[Topology, Health] | None = None
        self._records: dict[Port, Record] = defaultdict(Record)
        """This and the next two are keyed by each link's `a` end."""
        self._faulty: dict[Port, str] = {}
        self._retry_at: dict[Port, int] = {}
        self._was_on = self.is_on
        self._down: set[Port] = set()
        self._has_faulty = asyncio.Event()
        revisions.subscribe(self._follow_ports)

    @property
    def is_on(self) -> bool:
        return not self._revisions.state.operations.healing_off

    @property
    def quarantined(self) -> list[Port]:
        drains = self._revisions.state.operations.drains
        own = (drain for drain in drains if drain.owner == HEALING)
        return [drain.target for drain in own if drain.stage is not DrainStage.RETURNING]

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._quarantine_faulty())
            while True:
                probing = map(self._try_again, self.quarantined)
                await asyncio.gather(asyncio.sleep(INTERVAL_SECONDS), *probing)

    async def judge(self, figures: Figures, points: Points) -> None:
        """Log what is new in one interval's figures, and queue faulty links for quarantine."""
        topology = points.topology
        if self._health is None or self._health[0] is not topology:
            self._health = topology, Health(topology)
        verdict = await asyncio.to_thread(self._health[1].judge, figures, points.routes)
        self.ongoing = verdict.ongoing
        since = datetime.fromtimestamp(figures.start, UTC).strftime("since %H:%M:%S UTC")
        jobs = self._jobs(finding.subject for finding in verdict.findings)
        for kind, subject, message in verdict.findings:
            self._events.add(kind, subject, f"{message}, {since}", jobs[subject])
        for port, cause in verdict.faulty.items():
            self._mark_faulty(topology.link[port].a, cause)

    def _follow_ports(self, update: Update) -> None:
        state, events = update.after.state, self._events
        if not update.before.state.topology:
            self._down = set(state.down_ports)
        if not (topology := self._collector.topology):
            return

        def links_at(ports: Set[Port]) -> set[Port]:
            """A spare wavelength that is dark is down on purpose."""
            links = {topology.link[port].a for port in ports & topology.link.keys()}
            return links - state.operations.dark_ports

        down, self._down = links_at(state.down_ports), links_at(self._down)
        jobs = self._jobs(end for port in down - self._down for end in (port, topology.peer(port)))
        for port in sorted(down ^ self._down):
            peer = topology.peer(port)
            if port not in down:
                events.add("link_up", port, f"the link to {peer} is up")
                continue
            events.add("link_down", port, f"the link to {peer} is down", jobs[port] | jobs[peer])
            is_edge = port in topology.nic_index or peer in topology.nic_index
            if self._records[port].went_down(self._collector.interval) and not is_edge:
                self._mark_faulty(port, f"it went down {FLAPS} times in {FLAP_INTERVALS} intervals")
        self._down = down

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
        if not (ends := self._ends(link)) or link in self.quarantined:
            return
        if self._was_on != self.is_on:
            self._was_on, self._retry_at = self.is_on, {}
        if self._retry_at.get(link, 0) > interval:
            return
        jobs = set[str]().union(*self._jobs(ends).values())
        try:
            if not self.is_on:
                raise AidcError("healing is off")
            await self._drains.drain(link, cause[-400:], HEALING)
        except AidcError as error:
            self._retry_at[link] = interval + RETRY_INTERVALS
            events.add("quarantine_refused", link, f"{cause}, but it stays in use: {error}", jobs)
        else:
            clean = self._records[link].quarantine(interval)
            said = f"{cause}: the link to {ends[1]} is out of use until {clean} intervals are clean"
            events.add("quarantined", link, said, jobs)

    async def _try_again(self, link: Port) -> None:
        if not self.is_on or not (ends := self._ends(link)):
            return
        ways = [False] if link in self._down else await asyncio.gather(*map(self._probe, ends))
        is_clean = False if False in ways else None if None in ways else True
        if self._records[link].probed(self._collector.interval, is_clean):
            try:
                await self._drains.undrain(link, HEALING, allow_missing=True)
            except AidcError:
                return  # the next clean interval tries again
            self._events.add("restored", link, "its probes all arrive: it is in use again")

    async def _probe(self, port: Port) -> bool | None:
        """Whether every probe that leaves by the port arrives. None if that is not known."""
        points = self._collector.points
        assert points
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

    def _ends(self, link: Port) -> tuple[Port, ...]:
        """Both ends of a link between switches. Empty for a NIC's link, or one that is gone."""
        if not (topology := self._collector.topology) or link not in topology.link:
            return ()
        ends = link, topology.peer(link)
        return ends if all(end in topology.port_number for end in ends) else ()

    def _jobs(self, subjects: Iterable[str]) -> dict[str, set[str]]:
        """The jobs whose paths pass each port or switch."""
        found: dict[str, set[str]] = {subject: set() for subject in subjects}
        if found and self._collector.points:
            for route in self._collector.points.routes.values():
                for subject in found.keys() & {*route.path, *route.switches}:
                    found[subject].update(route.jobs)
        return found
