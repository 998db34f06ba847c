"""Records when each job was last heard of, to find the jobs that a dead scheduler left behind.

Times are kept in memory only. A controller that starts or takes over gives every job its whole
`ttl` again, so an outage of the controller never ends a job.
"""

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from aidc.v1 import job_pb2
from aidc_controller.state.stored import JobRecord


@dataclass(slots=True)
class _Lease:
    etag: str
    tenant: str
    ttl: float
    put_at: float
    renewed_at: float


class Leases:
    def __init__(self) -> None:
        self._leases: dict[str, _Lease] = {}

    def follow(self, jobs: Mapping[str, JobRecord]) -> None:
        """Take the committed jobs. Those that are new or updated start their leases now."""
        known, now = self._leases, time.monotonic()
        self._leases = {}
        for name, record in jobs.items():
            if (lease := known.get(name)) is None or lease.etag != record.etag:
                job = job_pb2.Job.FromString(record.spec)
                ttl = job.ttl_seconds or math.inf
                lease = _Lease(record.etag, job.tenant, ttl, now, now)
            self._leases[name] = lease

    def restart(self, name: str) -> None:
        """Start a lease afresh, because its job has been submitted again unchanged."""
        self._leases[name].put_at = self._leases[name].renewed_at = time.monotonic()

    def missing(self, names: Collection[str], tenant: str | None = None) -> list[str]:
        """The names that have no lease, or whose lease has run out and cannot be renewed."""
        now, leases = time.monotonic(), self._leases.items()
        held = (
            name
            for name, lease in leases
            if now < lease.renewed_at + lease.ttl and tenant in (None, lease.tenant)
        )
        return sorted(set(names).difference(held))

    def renew(self, names: Collection[str], tenant: str | None = None) -> list[str]:
        """Renew the leases of these jobs, and return the names that are `missing`."""
        missing, now = self.missing(names, tenant), time.monotonic()
        for name in set(names).difference(missing):
            self._leases[name].renewed_at = now
        return missing

    def expired(self) -> list[str]:
        now = time.monotonic()
        return [name for name, lease in self._leases.items() if now >= lease.renewed_at + lease.ttl]

    def unlisted(self, tenant: str, live: Collection[str], put_before: float) -> list[str]:
        """A tenant's jobs that are not live, except those too new for the list to know them."""
        return sorted(
            name
            for name, lease in self._leases.items()
            if lease.tenant == tenant and name not in live and lease.put_at <= put_before
        )
