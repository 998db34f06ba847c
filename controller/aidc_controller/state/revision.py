"""The current revision in the model's values, decoded once for all of the controller's readers.

A `State` holds serialised messages. A `Revision` decodes each of them when it is first asked for,
and passes on to the next revision whatever has not changed. So a topology or a job that is the
same in two revisions is the very same object, and readers may compare by identity.

Decoding a large topology or plan takes seconds. Read those in a thread, never on the event loop.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Generic, TypeVar

from aidc.fields import Port
from aidc.job import Job
from aidc.plan import PlannedFlow, Summary
from aidc.topology import Topology
from aidc.v1 import job_pb2, plan_pb2, topology_pb2
from aidc.wire import from_message
from aidc_controller.state.pages import Share, stored_share
from aidc_controller.state.stored import JobRecord, State, oldest_first, unpack, unpack_corrections
from aidc_controller.waiting import Notifier
from aidc_te.traffic.corrections import Corrections

T = TypeVar("T")


class _Lazy(Generic[T]):
    """A value that is computed at most once, by whichever thread asks first."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self.value: T | None = None
        self._compute, self._lock = compute, threading.Lock()

    def get(self) -> T:
        with self._lock:
            if self.value is None:
                self.value = self._compute()
            return self.value


class DecodedJob:
    """One stored job. Revisions share this object until the job or its plan changes."""

    def __init__(self, record: JobRecord, earlier: "DecodedJob | None") -> None:
        self.record = record
        self._job: _Lazy[Job] = _Lazy(partial(unpack, record.spec, job_pb2.Job, Job))
        if earlier and earlier.record.spec == record.spec:
            self._job = earlier._job
        self._known: Share = earlier._known if earlier else Share()
        """The share that was decoded last, whose pages need not be decoded again."""
        self._lock, self._is_decoded = threading.Lock(), False

    @property
    def job(self) -> Job:
        return self._job.get()

    @cached_property
    def hosts(self) -> frozenset[str]:
        return frozenset(self.job.named_hosts())

    @cached_property
    def is_storage(self) -> bool:
        """Told without decoding the job."""
        return job_pb2.Job.FromString(self.record.spec).HasField("storage")

    @cached_property
    def corrections(self) -> Corrections:
        return unpack_corrections(self.record.corrections)

    @property
    def share(self) -> Share:
        """The job's planned flows and unrouted NIC pairs."""
        with self._lock:
            if not self._is_decoded:
                self._known, self._is_decoded = stored_share(self.record.pages, self._known), True
            return self._known


class Revision:
    """One committed state. It never changes, so any thread may read it."""

    def __init__(self, state: State, earlier: "Revision | None" = None) -> None:
        self.state = state
        self._topology: _Lazy[Topology] = _Lazy(
            partial(unpack, state.topology, topology_pb2.Topology, Topology)
        )
        if earlier and earlier.state.topology == state.topology:
            self._topology = earlier._topology
        self.jobs: dict[str, DecodedJob] = {}
        for name, record in state.jobs.items():
            known = earlier.jobs.get(name) if earlier else None
            is_same = known and known.record is record
            self.jobs[name] = known if known and is_same else DecodedJob(record, known)

    @property
    def topology(self) -> Topology:
        """The topology as it was applied. It is refused with NO_TOPOLOGY before the first."""
        self.state.require_topology()
        return self._topology.get()

    async def read_topology(self) -> Topology:
        """The same, for the event loop: it is decoded in a thread if nobody has read it yet."""
        return self._topology.value or await asyncio.to_thread(lambda: self.topology)

    @property
    def flows(self) -> Iterator[PlannedFlow]:
        """The flows of all jobs, in the order of the plan."""
        for name in oldest_first(self.state.jobs):
            yield from self.jobs[name].share.flows

    @cached_property
    def summary(self) -> Summary:
        return from_message(plan_pb2.Plan.FromString(self.state.overview).summary, Summary)


@dataclass(frozen=True)
class Update:
    """What one commit changed. Loading the stored state is an update from the empty revision."""

    before: Revision
    after: Revision
    switches: Collection[str] = ()
    """The switches whose rules change."""

    @property
    def has_new_topology(self) -> bool:
        return self.before.state.topology_etag != self.after.state.topology_etag

    @property
    def has_new_operations(self) -> bool:
        return self.before.state.operations != self.after.state.operations

    @cached_property
    def jobs(self) -> frozenset[str]:
        """The jobs that were submitted, updated, replanned or deleted."""
        old, new = self.before.jobs, self.after.jobs
        return frozenset(n for n in old.keys() | new.keys() if old.get(n) is not new.get(n))

    @property
    def ports(self) -> frozenset[Port]:
        """The ports that went down or came up."""
        return self.before.state.down_ports ^ self.after.state.down_ports


class Revisions:
    """Holds the current revision, which only the writer replaces, and tells its subscribers."""

    def __init__(self) -> None:
        self.current = Revision(State())
        self._subscribers: list[Callable[[Update], None]] = []
        self._published = Notifier()

    @property
    def state(self) -> State:
        return self.current.state

    def subscribe(self, subscriber: Callable[[Update], None]) -> None:
        """It is called on the event loop with every update, before the edit's caller is answered.

        It must be quick and must not raise. Slow work belongs in a task that waits with `after`.
        """
        self._subscribers.append(subscriber)

    async def after(self, seen: Revision) -> Revision:
        """Wait until that revision is no longer the current one, and return the latest."""
        await self._published.until(lambda: self.current is not seen)
        return self.current

    async def topologies(self) -> AsyncIterator[Topology]:
        """The current topology once there is one, and then the latest after each change."""
        seen = Revision(State())
        while True:
            earlier, seen = seen, await self.after(seen)
            if Update(earlier, seen).has_new_topology:
                yield await seen.read_topology()

    def publish(self, state: State, switches: Collection[str] = ()) -> None:
        update = Update(self.current, Revision(state, self.current), switches)
        self.current = update.after
        for subscriber in self._subscribers:
            subscriber(update)
        self._published.notify()
