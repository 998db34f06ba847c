"""What clients can do with jobs, and the upkeep of the jobs' leases and states."""

import asyncio
import time
from collections.abc import Collection, Mapping
from typing import NoReturn

from aidc.status import Synced
from aidc_controller.events import EventLog
from aidc_controller.hosts.hosts import Hosts
from aidc_controller.jobs.feed import JobFeed, JobView, view
from aidc_controller.jobs.leases import Leases
from aidc_controller.jobs.requests import DeleteExpired, DeleteJob, DeleteUnlisted, PutJob
from aidc_controller.planning.writer import Writer
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.state.revision import Update
from aidc_controller.state.stored import JobRecord
from aidc_controller.waiting import Notifier

EXPIRY_SECONDS = 0.5
"""How often leases are checked."""


class Jobs:
    def __init__(
        self,
        writer: Writer,
        reconciler: Reconciler,
        hosts: Hosts,
        progress: Notifier,
        events: EventLog,
    ) -> None:
        """`progress` is notified when a switch's state changes, which may change a job's."""
        self.feed, self.leases = JobFeed(), Leases()
        self._writer, self._reconciler, self._hosts = writer, reconciler, hosts
        self._progress, self._events = progress, events
        writer.revisions.subscribe(self._follow)

    async def put(self, request: PutJob) -> JobView:
        """Submit or update a job. It returns once the job is stored, before it is installed."""
        before, after, _ = await self._writer.submit(request)
        record, behind = after.jobs[request.name], self._reconciler.behind()
        if after is not before and request.validate_only:
            behind = dict.fromkeys(record.switches, 0)
        return self._view(request.name, record, behind)

    async def delete(self, request: DeleteJob) -> int:
        """Delete a job, and return the revision that is then current."""
        before, after, _ = await self._writer.submit(request)
        return (before if request.validate_only else after).revision

    async def sync(
        self, tenant: str, live: Collection[str], grace: float, *, validate_only: bool = False
    ) -> Synced:
        """Renew a tenant's live jobs, and delete its others that are over `grace` seconds old."""
        put_before = time.monotonic() - grace
        missing = (self.leases.missing if validate_only else self.leases.renew)(live, tenant)
        result = await self._writer.submit(
            DeleteUnlisted(self.leases, tenant, live, put_before, validate_only=validate_only)
        )
        return Synced(tuple(result.deleted_jobs), tuple(missing))

    def get(self, name: str, tenant: str | None = None) -> JobView:
        record = self._writer.state.seen_by(tenant).job(name)
        return self._view(name, record, self._reconciler.behind())

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._expire())
            while True:
                self._publish()
                await self._progress.wait()

    def _follow(self, update: Update) -> None:
        self.leases.follow(update.after.state.jobs)
        self._publish()

    def _publish(self) -> None:
        jobs, behind = self._writer.state.jobs.items(), self._reconciler.behind()
        self.feed.publish({n: self._view(n, job, behind) for n, job in jobs})

    def _view(self, name: str, record: JobRecord, behind: Mapping[str, int]) -> JobView:
        by_hosts = self._hosts.job_state(name, record)
        return view(name, record, behind, self._reconciler.status, by_hosts)

    async def _expire(self) -> NoReturn:
        request = DeleteExpired(self.leases)
        while True:
            await asyncio.sleep(EXPIRY_SECONDS)
            if self.leases.expired() and (result := await self._writer.attempt(request)):
                for name in result.deleted_jobs:
                    self._events.add("job_expired", name, "it outlived its ttl, and is deleted")
