"""Which replica owns a site: the one that holds its lease or, while none can, the last that did.

Invariants:
- Only the holder of the lease writes the site's report: etcd checks its term's fence.
- An owner that cannot reach etcd carries on, in its old generation. If another replica can, that
  one gets a higher generation, and the switches then refuse the old owner, which gives up.
- An owner writes to a switch only shortly after asking etcd, whether that answered or not. So one
  that was frozen finds out that it has been replaced before it writes.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from aidc.status import ControllerError, NotLeaderError, Reason
from aidc_controller.sites import keys
from aidc_controller.store.etcd.cluster import Location
from aidc_controller.store.etcd.election import (
    ATTEMPT_SECONDS,
    POLL_SECONDS,
    RENEW_SECONDS,
    Election,
    Term,
)
from aidc_controller.threads import SerialThread
from aidc_controller.waiting import Notifier

log = logging.getLogger(__name__)

RESUME_AFTER_FAILURES = 2
HEAD_START_SECONDS = 2.0
"""When etcd answers again, a standby lets the owner get its lease back first."""
SHORTEST_TERM_SECONDS = 10.0
"""A switch that knows a higher generation cannot end a term sooner than this."""


class Ownership:
    def __init__(
        self, site: str, own_keys: Location, keep: Callable[[int], Awaitable[None]]
    ) -> None:
        """`keep` saves the generation in which it owns the site, or 0, for after a restart."""
        self.refusal = NotLeaderError(f"this process of site {site} is starting")
        """What to tell clients until it owns the site."""
        self.term: Term | None = None
        """None while it is cut off."""
        self.changed = Notifier()
        self._site, self._keep = site, keep
        self._election = Election(own_keys, keys.LEASE_SECONDS)
        self._cut_off_seconds = keys.LEASE_SECONDS + len(own_keys.members) * ATTEMPT_SECONDS
        self._address, self._generation = "", 0
        self._began = self._writable_until = 0.0
        self._is_outranked = False
        # A thread of its own, so that no amount of other work delays a renewal.
        self._thread = SerialThread("lease")

    async def generation(self) -> int:
        """Wait until it may write to the switches."""
        await self.changed.until(lambda: time.monotonic() < self._writable_until)
        return self._generation

    def outranked(self) -> None:
        """Told when a switch has refused this generation."""
        if not self.term or time.monotonic() > self._began + SHORTEST_TERM_SECONDS:
            self._is_outranked, self._writable_until = True, 0.0

    async def take(self, address: str, kept: int) -> None:
        """Stand by until this process owns the site. `kept` is what `keep` was last given."""
        self._address, failures = address, 0
        while True:
            try:
                if failures and not kept:
                    await self._thread.run(self._election.reach)
                    await asyncio.sleep(HEAD_START_SECONDS)
                result, failures = await self._thread.run(self._election.campaign, address), 0
            except ControllerError as error:
                if (failures := failures + 1) >= RESUME_AFTER_FAILURES and kept:
                    log.warning("site %s is cut off, and resumes its kept Intent", self._site)
                    self._generation = kept
                    return None
                self._report(f"no process is known to own site {self._site}: {error}")
                await asyncio.sleep(POLL_SECONDS)
                continue
            if isinstance(result, Term):
                return await self._begin(result)
            if result not in ("", address):
                self._report(f"this process stands by for {result} in site {self._site}", result)
                if kept:
                    await self._keep(kept := 0)
            await asyncio.sleep(POLL_SECONDS)

    async def run(self) -> NoReturn:
        """Keep the lease, or get it back. Raises NOT_LEADER once another has owned the site."""
        is_cut_off = False
        while not self._is_outranked:
            asked_at = time.monotonic()
            try:
                if not await self._confirm():
                    break
            except ControllerError as error:
                if not is_cut_off:
                    log.warning("site %s carries on without etcd: %s", self._site, error)
                is_cut_off, self._writable_until = True, asked_at + self._cut_off_seconds
            else:
                is_cut_off = False
                if self.term:
                    self._writable_until = asked_at + keys.LEASE_SECONDS
            self.changed.notify()
            await asyncio.sleep(RENEW_SECONDS if self.term else POLL_SECONDS)
        self._writable_until = 0.0
        await self._keep(0)
        raise ControllerError(Reason.NOT_LEADER, f"another process has taken site {self._site}")

    async def resign(self) -> None:
        """Let a standby take over at once. If etcd is out of reach, it may yet resume."""
        if self.term is not None and await self._thread.run(self._election.resign, self.term):
            await self._keep(0)

    def close(self) -> None:
        self._thread.finish(self._election.close)

    async def _confirm(self) -> bool:
        """Ask etcd once. False if another process has owned the site since this one."""
        if (term := self.term) and term.is_current:
            await self._thread.run(self._election.renew, term)
            if term.is_current:
                return True
        self.term = None
        result = await self._thread.run(self._election.campaign, self._address)
        if isinstance(result, Term):
            if result.previous != self._generation:
                self.term = result
                return False
            await self._begin(result)
        return isinstance(result, Term) or result in ("", self._address)

    async def _begin(self, term: Term) -> None:
        log.info("this process owns site %s, in generation %d", self._site, term.generation)
        self.term = term
        self._generation, self._began = term.generation, time.monotonic()
        await self._keep(term.generation)

    def _report(self, news: str, owner: str = "") -> None:
        if news != self.refusal.message:
            log.info("%s", news)
            self.refusal = NotLeaderError(news, owner)
