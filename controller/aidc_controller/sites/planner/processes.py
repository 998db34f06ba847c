"""All the site processes: which has which switches, which are in touch, and their reports.

A site is in touch while one of its replicas holds its lease, and has reported in that term.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NoReturn

from aidc.errors import few
from aidc.status import ControllerError
from aidc.topology import Topology
from aidc.troubles import SiteStatus
from aidc_controller.access.settings import Security
from aidc_controller.forwarding.intent import Intent
from aidc_controller.sites import keys, rows
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites.division import Division, site_topologies
from aidc_controller.sites.planner.process import Owner, SiteProcess
from aidc_controller.sites.wire import unpack_report
from aidc_controller.store.etcd.cluster import Cluster, Item, Location, get
from aidc_controller.store.etcd.election import ATTEMPT_SECONDS, Term
from aidc_controller.store.etcd.watch import watching
from aidc_controller.threads import SerialThread
from aidc_controller.waiting import Notifier
from aidc_flowctl.accounting.health import Finding

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SiteSettings:
    """What a planner needs in order to work through site processes."""

    division: Division
    store: Location
    term: Callable[[], Term]
    """The planner's own, once it leads."""
    security: Security


class Processes:
    def __init__(self, settings: SiteSettings, progress: Notifier) -> None:
        self.settings = settings
        self.by_name: dict[str, SiteProcess] = {}
        self.topology: Topology | None = None
        """The one that has been divided."""
        self.owner_of: Mapping[str, str] = {}
        """The name of each node's process."""
        self.findings: tuple[Finding, ...] = ()
        """What is wrong with the division of that topology."""
        self._progress, self._has_read = progress, asyncio.Event()
        self._subscribers: list[Callable[[SiteProcess], None]] = []
        self._cluster = Cluster(settings.store, ATTEMPT_SECONDS)
        self._thread = SerialThread("reports")
        self._items: dict[tuple[str, str], Item] = {}
        """By site and key."""
        self._revision = 0

    def __iter__(self) -> Iterator[SiteProcess]:
        return iter(list(self.by_name.values()))

    def owning(self, node: str) -> SiteProcess | None:
        return self.by_name.get(self.owner_of.get(node, ""))

    def statuses(self) -> tuple[SiteStatus, ...]:
        shown = (each for each in self if each.switches or each.owner)
        return tuple(each.status for each in sorted(shown, key=lambda each: each.name))

    @property
    def has_link_state(self) -> bool:
        """Whether every site watches the links of its switches that run their own routing."""
        topology = self.topology
        routed = (s for s in topology.switches if not s.abilities.routes) if topology else ()
        sites = {self.owner_of[switch.name] for switch in routed}
        return all(self.by_name[site].report.has_link_state for site in sites)

    def subscribe(self, subscriber: Callable[[SiteProcess], None]) -> None:
        """It is called whenever a process has reported, lost touch or been given other switches."""
        self._subscribers.append(subscriber)

    async def divide(self, topology: Topology, intents: Mapping[str, Intent]) -> None:
        """Give each process its share of a new topology."""
        division = self.settings.division

        def shares() -> tuple[dict[str, str], dict[str, tuple[frozenset[str], rows.Rows]]]:
            sites = site_topologies(topology, owners := division.owners(topology)).items()
            return owners, {name: (s.switches, rows.topology_rows(s)) for name, s in sites}

        owners, found = await asyncio.to_thread(shares)
        await self._has_read.wait()
        for name in found:
            self._process(name)
        for process in self:
            switches, topology_rows = found.get(process.name, (frozenset(), {}))
            own = {name: intents[name] for name in switches & intents.keys()}
            await process.adopt(switches, topology_rows, own)
        self.topology, self.owner_of = topology, owners
        self.findings = tuple(_unknown_switches(division, topology))
        for process in self:
            self._tell(process)

    async def run(self) -> NoReturn:
        span = keys.all_sites(self.settings.store).span
        async with watching(self._cluster, *span) as changed:
            while True:
                try:
                    sites = await self._thread.run(self._read)
                except ControllerError as error:
                    log.warning("cannot read the sites' reports: %s", error)
                else:
                    for name, (owner, report) in sites.items():
                        self._hear(self._process(name), owner, report)
                    self._has_read.set()
                await changed()

    def close(self) -> None:
        for process in self:
            process.close()
        self._thread.finish(self._cluster.close)

    def _process(self, name: str) -> SiteProcess:
        if name not in self.by_name:
            intent = keys.intent_of(self.settings.store, name)
            self.by_name[name] = SiteProcess(name, intent, self.settings.term())
        return self.by_name[name]

    def _read(self) -> dict[str, tuple[Owner | None, api.Report | None]]:
        """The sites whose keys have changed. Only the values that are new are fetched."""
        store = self.settings.store
        span = keys.all_sites(store).span
        reads = get(*span, keys_only=True), get(*span, min_mod_revision=self._revision + 1)
        answer, old, new = self._cluster.transact(reads), self._items, {}
        for item in answer.items:
            key = keys.site_and_key(store, item.key)
            new[key] = item if item.revision > self._revision else old[key]
        self._items, self._revision = new, answer.revision
        changed = {key[0] for key in old.keys() | new.keys() if old.get(key) is not new.get(key)}
        return {site: self._state_of(site) for site in changed if site.isprintable()}

    def _state_of(self, site: str) -> tuple[Owner | None, api.Report | None]:
        leader, stored = (self._items.get((site, key)) for key in ("leader", keys.REPORT))
        if not stored or (report := unpack_report(stored.value)) is None:
            if stored:
                log.warning("the report of site %s cannot be read", site)
            return None, None
        if not leader or not leader.lease or leader.revision > stored.revision:
            return None, report
        return Owner(leader.value.decode(errors="replace"), leader.revision), report

    def _hear(self, process: SiteProcess, owner: Owner | None, report: api.Report | None) -> None:
        now, report = time.time(), report or process.report
        if process.owner:
            process.heard_time = now - keys.LEASE_SECONDS
        if 0 < report.time < now:
            process.heard_time = max(process.heard_time or 0, report.time)
        process.hear(owner, report)
        self._tell(process)

    def _tell(self, process: SiteProcess) -> None:
        for subscriber in self._subscribers:
            subscriber(process)
        self._progress.notify()


def _unknown_switches(division: Division, topology: Topology) -> Iterator[Finding]:
    if unknown := sorted(division.moved.keys() - {switch.name for switch in topology.switches}):
        said = f"--divide names switches that the topology does not have: {few(unknown)}"
        yield Finding("unknown_switch", unknown[0], said)
