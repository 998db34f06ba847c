"""One site process, as the planner knows it: what it has been given, and what it last reported."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

from aidc.troubles import SiteStatus
from aidc_controller.forwarding.intent import Intent
from aidc_controller.sites import rows
from aidc_controller.sites import site_pb2 as api
from aidc_controller.store import DamagedStoreError, archive
from aidc_controller.store.etcd.cluster import Location
from aidc_controller.store.etcd.election import Term
from aidc_controller.store.etcd.log import EtcdStore
from aidc_controller.threads import SerialThread

log = logging.getLogger(__name__)

_TOPOLOGY_KEYS = (rows.TOPOLOGY, rows.LAYOUT)


class Owner(NamedTuple):
    """The replica that holds a site's lease."""

    address: str
    since: int
    """etcd's revision, which tells one term from another."""


class SiteProcess:
    def __init__(self, name: str, intent: Location, term: Term) -> None:
        self.name = name
        self.switches: frozenset[str] = frozenset()
        """Those that the present topology gives it, with or without a driver."""
        self.owner: Owner | None = None
        """None while it is out of touch."""
        self.report = api.Report()
        self.heard_time: float | None = None
        """While it is out of touch: when its report was last known to be true."""
        self.late_until = 0.0
        self.rows: rows.Rows = {}
        self.serial = self.topology_serial = 0
        """Of the latest Intents that were published, and of the first that had their topology."""
        self.intents: dict[str, Intent | None] = {}
        """What the rows hold, for the switches that `adopt` has been given."""
        self._earlier: dict[str, Intent | None] = {}
        """What the switches had before the changes that it has not confirmed."""
        self._topology: rows.Rows = {}
        self._store, self._is_loaded = EtcdStore(intent), False
        self._store.term = term
        self._thread, self._turn = SerialThread("intent"), asyncio.Lock()

    @property
    def lacks_topology(self) -> bool:
        return any(self.rows.get(key) != self._topology.get(key) for key in _TOPOLOGY_KEYS)

    @property
    def has_others_switches(self) -> bool:
        """Whether its rows still hold a switch that the present topology does not give it."""
        names = (name for part in rows.INTENT_PARTS for name in rows.names_in(self.rows, part))
        return self.lacks_topology and not self.switches.issuperset(names)

    @property
    def has_confirmed(self) -> bool:
        """Whether it has installed the latest Intents, on every switch that takes rules."""
        switches = self.report.switches
        is_busy = any(s.is_behind and s.is_connected and not s.fault for s in switches)
        return self.report.serial >= self.serial and not is_busy

    @property
    def is_ready(self) -> bool:
        """Whether it can take part in an update."""
        return self.owner is not None and time.monotonic() >= self.late_until

    @property
    def status(self) -> SiteStatus:
        address, heard = (self.owner.address, None) if self.owner else ("", self.heard_time)
        return SiteStatus(self.name, bool(self.owner), address, len(self.switches), heard)

    def confirmed(self, switch: str) -> Intent | None:
        return self._earlier.get(switch, self.intents.get(switch))

    def hear(self, owner: Owner | None, report: api.Report) -> None:
        self.owner, self.report = owner, report
        if self.has_confirmed:
            self._earlier, self.late_until = {}, 0.0

    async def adopt(
        self, switches: frozenset[str], topology: rows.Rows, wanted: Mapping[str, Intent]
    ) -> None:
        """Take its share of a new topology, and find out what its rows hold for those switches."""

        def stored() -> dict[str, Intent | None]:
            new = wanted.keys() - self.intents.keys()
            found = {name: rows.intent_in(self.rows, name, wanted[name]) for name in new}
            return found | {name: self.intents[name] for name in wanted.keys() - new}

        async with self._turn:
            await self._load()
            self.intents = await self._thread.run(stored)
        self.switches, self._topology = switches, topology

    async def publish(self, intents: Mapping[str, Intent]) -> None:
        """Commit these Intents at once, and with them the topology if that is new."""
        # Like generations, serials start from the time of day, in case the rows are ever lost.
        serial, is_new = max(self.serial + 1, time.time_ns() // 1000), self.lacks_topology

        def writes() -> dict[str, bytes | None]:
            found: dict[str, bytes | None] = {**rows.serial_row(serial)}
            if is_new:
                found |= {key: self._topology.get(key) for key in _TOPOLOGY_KEYS}
                for part in rows.INTENT_PARTS:
                    gone = set(rows.names_in(self.rows, part)) - self.intents.keys()
                    found |= dict.fromkeys(part + name for name in gone)
            for name, intent in intents.items():
                found |= rows.intent_rows(name, intent, self.intents[name])
            return found

        async with self._turn:
            await self._commit(await self._thread.run(writes))
            self._earlier = {name: self.intents[name] for name in intents} | self._earlier
            self.intents |= intents
            self.serial, self.topology_serial = serial, serial if is_new else self.topology_serial

    async def put_rows(self, prefix: str, wanted: rows.Rows) -> None:
        """Make the rows that begin so equal to these. They are no part of any Intent."""
        async with self._turn:
            await self._load()
            held = {key: row for key, row in self.rows.items() if key.startswith(prefix)}
            if writes := archive.difference(held, wanted):
                await self._commit(writes)

    def close(self) -> None:
        self._thread.finish(self._store.close)

    async def _load(self) -> None:
        def load() -> tuple[rows.Rows, int]:
            try:
                return (found := self._store.load()), rows.serial_in(found)
            except (DamagedStoreError, rows.UnreadableIntentError, ValueError) as error:
                cause = error.damage if isinstance(error, DamagedStoreError) else error
                log.warning("the Intent of site %s will be written afresh: %s", self.name, cause)
                self._store.overwrite({})
                return {}, 0

        if not self._is_loaded:
            self.rows, self.serial = await self._thread.run(load)
            self.topology_serial, self._is_loaded = self.serial, True

    async def _commit(self, writes: Mapping[str, bytes | None]) -> None:
        await self._thread.run(self._store.commit, writes)
        self.rows = archive.applied(self.rows, writes)
