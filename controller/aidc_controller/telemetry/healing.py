"""Telling what is wrong, taking a bad link out of use, and bringing it back once it is clean.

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
from aidc_controller.controller import Controller
from aidc_controller.southbound.device import SwitchError
from aidc_controller.telemetry.collector import Collector
from aidc_flowctl.accounting.damping import FLAP_INTERVALS, FLAPS, Record
from aidc_flowctl.accounting.figures import Figures
from aidc_flowctl.accounting.health import Finding, Health
from aidc_flowctl.accounting.loss import LossCalculator
from aidc_flowctl.accounting.marking import INTERVAL_SECONDS, Tally, counter_id

PROBE_BURSTS, PROBES_PER_BURST = 10, 20
"""Each way in each interval. Short bursts fit the shortest queue."""
RETRY_INTERVALS = 30


class Healer:
    def __init__(self, controller: Controller, collector: Collector) -> None:
        self.ongoing: tuple[Finding, ...] = ()
        self._controller, self._collector = controller, collector
        self._health: tuple[Topology, Health] | None = None
        self._records: dict[Port, Record] = defaultdict(Record)
        """Like the next two, by each link's `a` end."""
        self._accused: dict[Port, str] = {}
        self._spared_until: dict[Port, int] = {}
        self._was_on = self.is_on
        self._down = set(controller.state.down_ports)
        self._has_accused = asyncio.Event()
        collector.on_figures.append(self._judge)
        controller.revisions.subscribe(lambda _: self._follow_ports())

    @property
    def is_on(self) -> bool:
        return not self._controller.state.operations.healing_off

    @property
    def quarantined(self) -> list[Port]:
        drains = self._controller.state.operations.drains
        own = (drain for drain in drains if drain.owner == HEALING)
        return [drain.target for drain in own if drain.stage is not DrainStage.RETURNING]

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._act())
            while True:
                probing = map(self._try_again, self.quarantined)
                await asyncio.gather(asyncio.sleep(INTERVAL_SECONDS), *probing)

    async def _judge(self, figures: Figures, loss: LossCalculator) -> None:
        topology = loss.points.topology
        if self._health is None or self._health[0] is not topology:
            self._health = topology, Health(topology)
        verdict = await asyncio.to_thread(self._health[1].judge, figures, loss.points.routes)
        self.ongoing = verdict.ongoing
        since = datetime.fromtimestamp(figures.start, UTC).strftime("since %H:%M:%S UTC")
        jobs = self._jobs(finding.subject for finding in verdict.findings)
        for kind, subject, message in verdict.findings:
            self._controller.events.add(kind, subject, f"{message}, {since}", jobs[subject])
        for port, cause in verdict.faulty.items():
            self._accuse(topology.link[port].a, cause)

    def _follow_ports(self) -> None:
        if not (loss := self._collector.loss):
            return
        topology, events = loss.points.topology, self._controller.events
        state = self._controller.state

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
                self._accuse(port, f"it went down {FLAPS} times in {FLAP_INTERVALS} intervals")
        self._down = down

    def _accuse(self, link: Port, cause: str) -> None:
        self._accused[link] = cause
        self._has_accused.set()

    async def _act(self) -> None:
        while await self._has_accused.wait():
            self._has_accused.clear()
            while self._accused:
                await self._quarantine(*self._accused.popitem())

    async def _quarantine(self, link: Port, cause: str) -> None:
        interval, events = self._collector.interval, self._controller.events
        if not (ends := self._ends(link)) or link in self.quarantined:
            return
        if self._was_on != self.is_on:
            self._was_on, self._spared_until = self.is_on, {}
        if self._spared_until.get(link, 0) > interval:
            return
        jobs = set[str]().union(*self._jobs(ends).values())
        try:
            if not self.is_on:
                raise AidcError("healing is off")
            await self._controller.drains.drain(link, cause[-400:], HEALING)
        except AidcError as error:
            self._spared_until[link] = interval + RETRY_INTERVALS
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
                await self._controller.drains.undrain(link, HEALING, allow_missing=True)
            except AidcError:
                return  # the next clean interval tries again
            self._controller.events.add(
                "restored", link, "its probes all arrive: it is in use again"
            )

    async def _probe(self, port: Port) -> bool | None:
        """Whether every probe that leaves by the port arrives. None if that is not known."""
        assert self._collector.loss
        points = self._collector.loss.points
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
        """None are left if another topology has been applied, or if either is a NIC."""
        loss = self._collector.loss
        if loss is None or link not in (topology := loss.points.topology).link:
            return ()
        ends = link, topology.peer(link)
        return ends if all(end in topology.port_number for end in ends) else ()

    def _jobs(self, subjects: Iterable[str]) -> dict[str, set[str]]:
        """The jobs whose paths pass each port or switch."""
        found: dict[str, set[str]] = {subject: set() for subject in subjects}
        if found and self._collector.loss:
            for route in self._collector.loss.points.routes.values():
                for subject in found.keys() & {*route.path, *route.switches}:
                    found[subject].update(route.jobs)
        return found
