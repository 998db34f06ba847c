"""One replica's way through one term: it stands by, wins, and leads until it loses the lease."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager

from aidc.errors import AidcError
from aidc.status import ControllerError, NotLeaderError, Reason
from aidc_controller.store import DamagedStoreError
from aidc_controller.store.etcd.cluster import Location
from aidc_controller.store.etcd.election import (
    POLL_SECONDS,
    RENEW_SECONDS,
    TERM_SECONDS,
    Election,
    Term,
)
from aidc_controller.store.etcd.log import EtcdStore
from aidc_controller.threads import SerialThread

log = logging.getLogger(__name__)

Follow = Callable[[Mapping[str, bytes]], Awaitable[None]]
"""Takes the store's contents while another replica leads, to prepare for a takeover."""

FOLLOW_SECONDS = 0.5
"""A standby takes up changes at most this often. A dead leader's lease lasts much longer."""


class Replica:
    def __init__(self, location: Location, lease_seconds: int = TERM_SECONDS) -> None:
        self.location, self.store = location, EtcdStore(location)
        self.refusal = NotLeaderError("this replica is starting")
        """What to tell clients until it leads."""
        self._election = Election(location, lease_seconds)
        self._has_won, self._taking_up = asyncio.Event(), asyncio.Lock()
        # A thread of its own, so that no amount of other work delays a renewal.
        self._thread = SerialThread("lease")

    def term(self) -> Term:
        """For the parts that run only once it leads."""
        assert self.store.term
        return self.store.term

    async def generation(self) -> int:
        """The term's generation, once it has begun."""
        await self._has_won.wait()
        if not self.store.term or not self.store.term.is_current:
            raise _deposed()
        return self.store.term.generation

    @asynccontextmanager
    async def leading(self, address: str, follow: Follow) -> AsyncIterator[None]:
        """Wait to be elected. When the term ends, the block is cancelled and raises NOT_LEADER."""
        # Even with nothing to follow, the planner's process takes seconds to start.
        await follow({})
        following = asyncio.create_task(self._follow(follow))
        try:
            term = self.store.term = await self._win(address)
        except BaseException:
            following.cancel()
            raise
        self._has_won.set()
        try:
            async with asyncio.timeout_at(term.expires_at) as limit:
                renewing = asyncio.create_task(self._renew(term, limit))
                try:
                    # Cancelling a call to the planner would discard all that it has prepared.
                    async with self._taking_up:
                        following.cancel()
                    yield
                finally:
                    following.cancel()
                    renewing.cancel()
        except TimeoutError:
            raise _deposed() from None
        except DamagedStoreError as error:
            # After a ControllerError a replica stands for election again, which cannot help here.
            raise AidcError(str(error)) from None
        finally:
            await self._thread.run(self._election.resign, term)

    def close(self) -> None:
        self._thread.finish(self._election.close)

    async def _win(self, address: str) -> Term:
        while True:
            try:
                result = await self._thread.run(self._election.campaign, address)
            except ControllerError as error:
                self._report(f"no replica is known to lead: {error}")
            else:
                if isinstance(result, Term):
                    self._report(f"this replica is taking over, in generation {result.generation}")
                    return result
                if result in ("", address):
                    self._report("the replicas are electing a leader")
                else:
                    self._report(f"this replica stands by for {result}", result)
            await asyncio.sleep(POLL_SECONDS)

    async def _follow(self, follow: Follow) -> None:
        async with self.store.watched() as changed:
            while True:
                await changed()
                if self.refusal.leader:
                    async with self._taking_up:
                        await self._catch_up(follow)
                    await asyncio.sleep(FOLLOW_SECONDS)

    async def _catch_up(self, follow: Follow) -> None:
        try:
            if stored := await asyncio.to_thread(self.store.peek):
                await follow(stored)
        except AidcError as error:
            log.info("cannot follow the leader, so a takeover may be slower: %s", error)

    async def _renew(self, term: Term, limit: asyncio.Timeout) -> None:
        while not limit.expired():
            limit.reschedule(term.expires_at if term.is_current else 0)
            await asyncio.sleep(RENEW_SECONDS)
            try:
                await self._thread.run(self._election.renew, term)
            except ControllerError as error:
                log.warning("cannot renew the lease: %s", error)

    def _report(self, news: str, leader: str = "") -> None:
        if news != self.refusal.message:
            log.info("%s", news)
            self.refusal = NotLeaderError(news, leader)


def _deposed() -> ControllerError:
    return ControllerError(Reason.NOT_LEADER, "this replica's term has ended")
