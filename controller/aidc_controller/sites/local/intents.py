"""A site's Intent: followed in etcd, and kept on disk for a restart while the site is cut off.

A change is on disk before it is in force. So what is kept is never older than the switches' rules.
"""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import NoReturn

from aidc.errors import AidcError
from aidc.status import ControllerError
from aidc.topology import Topology
from aidc_controller.sites.rows import Published, UnreadableIntentError
from aidc_controller.store import UNREADABLE, DamagedStoreError, archive
from aidc_controller.store.etcd.cluster import Location
from aidc_controller.store.etcd.log import EtcdStore
from aidc_controller.store.sqlite import SqliteStore
from aidc_controller.threads import SerialThread
from aidc_controller.waiting import Notifier

log = logging.getLogger(__name__)

_ATTEMPT_SECONDS = 2.0
_GENERATION, _SOURCE = "kept/generation", "kept/source"


class Intents:
    def __init__(self, intent: Location, directory: Path) -> None:
        self.current = Published()
        self.changed = Notifier()
        self.kept_generation = 0
        """That in which this process last owned the site, as far as it knows."""
        self._directory, self._source = directory, intent.key("").encode()
        self._disk: SqliteStore | None = SqliteStore(directory, discard_damaged=True)
        self._store, self._turn = EtcdStore(intent, _ATTEMPT_SECONDS), asyncio.Lock()
        self._stored: Mapping[str, bytes] = {}
        """What etcd held at the last read."""
        self._etcd_thread = SerialThread("intent")
        self._disk_thread = SerialThread("kept")

    async def load(self) -> None:
        """Take up what is kept, unless it is damaged or is another store's."""
        await self._disk_thread.run(self._load)

    async def keep_generation(self, generation: int) -> None:
        await self._disk_thread.run(lambda: self._keep({_GENERATION: b"%d" % generation}))

    async def topologies(self) -> AsyncIterator[Topology]:
        """The site's topology once it has one, and then the latest after each change."""
        async for site in self.changed.values(lambda: self.current.site):
            if site:
                yield site.topology

    async def catch_up(self) -> None:
        """Take up all that etcd holds now. Raises an AidcError if it cannot."""
        async with self._turn:
            if (stored := await self._etcd_thread.run(self._store.peek)) is not None:
                self._stored = stored
            if self._stored is not self.current.rows:
                self.current = await self._disk_thread.run(self._decode_and_keep)
                self.changed.notify()

    async def run(self) -> NoReturn:
        complaint = ""
        async with self._store.watched() as changed:
            while True:
                try:
                    await self.catch_up()
                except AidcError as error:
                    cause = error.damage if isinstance(error, DamagedStoreError) else str(error)
                    if cause != complaint:
                        log.warning("cannot follow the site's Intent: %s", cause)
                    complaint = cause
                else:
                    complaint = ""
                await changed()

    async def close(self) -> None:
        self._etcd_thread.finish(self._store.close)
        await self._disk_thread.run(lambda: self._disk.close() if self._disk else None)
        self._disk_thread.shutdown()

    def _decode_and_keep(self) -> Published:
        old, rows = self.current, self._stored
        new = old.followed_by(rows)
        self._keep(archive.difference(old.rows, rows))
        return new

    def _load(self) -> None:
        assert self._disk
        rows = self._disk.load()
        kept = dict(rows)
        generation, source = rows.pop(_GENERATION, b"0"), rows.pop(_SOURCE, b"")
        try:
            if source == self._source and UNREADABLE not in kept.values():
                self.current, self.kept_generation = Published().followed_by(rows), int(generation)
                return
        except (UnreadableIntentError, ValueError) as error:
            log.warning("what %s keeps is discarded: %s", self._directory, error)
        self._keep({**dict.fromkeys(kept), _SOURCE: self._source})

    def _keep(self, writes: Mapping[str, bytes | None]) -> None:
        try:
            if self._disk and writes:
                self._disk.commit(writes)
        except ControllerError as error:
            log.error("the Intent is no longer kept for a restart: %s", error)
            if self._disk:
                self._disk.close()
            self._disk = None
            shutil.rmtree(self._directory, ignore_errors=True)
