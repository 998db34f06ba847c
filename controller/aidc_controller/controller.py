"""The controller: what clients may ask for, and what it does when the fabric reports."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from aidc.errors import AidcError
from aidc.operations import Operations, Verification
from aidc.status import ControllerError, FabricStatus, Reason, Synced
from aidc.v1 import job_pb2
from aidc_controller.events import EventLog
from aidc_controller.forwarding.fences import NOBODY, Tenants
from aidc_controller.jobs.feed import JobFeed, JobView, view
from aidc_controller.jobs.leases import Leases
from aidc_controller.operations.drains import Drains
from aidc_controller.operations.verify import Verifier
from aidc_controller.optical.wavelengths import Wavelengths
from aidc_controller.planning.asking import QuestionQueue
from aidc_controller.planning.edits import Edit, Outcome
from aidc_controller.planning.writer import Request, Result, Writer
from aidc_controller.southbound.driver import Driver, Sample
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.state.stored import JobRecord, State
from aidc_controller.store import Store
from aidc_controller.telemetry.seat import Seat

log = logging.getLogger(__name__)

SAMPLE_SECONDS = 0.2
"""Sampled packets are gathered for this long, so that a starting job costs few replans."""
RETRY_SECONDS = 2.0
SETTLE_SECONDS = 2.0
"""How long `verify` lets an update that is under way finish."""
EXPIRY_SECONDS = 0.5


class Controller:
    """Topologies and jobs come and go as serialised messages: see `state`.

    A method that takes a `tenant` acts as if no other tenant had jobs.

    It is also the `SwitchEvents` of every driver.
    """

    def __init__(
        self, store: Store, *, observe_only: bool = False, isolated: Tenants = NOBODY
    ) -> None:
        self.observe_only = observe_only
        self.feed = JobFeed()
        self.leases = Leases()
        self.events = EventLog()
        self.on_topology: list[Callable[[State], None]] = []
        """Each is called when a topology has been loaded or applied."""
        self.on_revision: list[Callable[[], None]] = []
        """Each is called when `state` has changed."""
        self._writer = Writer(store, self._committed, isolated)
        self._reconciler = Reconciler(self._progressed, observe_only=observe_only)
        self._verifier = Verifier(self._reconciler, self._altered)
        self.drains = Drains(self._writer, self._installed)
        self.wavelengths = Wavelengths(self._writer, self.drains, self.events, self._installed)
        self.on_revision += self.drains.wake, self.wavelengths.wake
        self.seat = Seat(self._writer, self._reconciler, may_write=not observe_only)
        self.questions = QuestionQueue()
        self._samples: set[Sample] = set()
        self._has_samples, self._has_port_news = asyncio.Event(), asyncio.Event()
        self._is_rerouting = False
        self._rerouted_at = 0
        self._has_progress, self._published = asyncio.Event(), asyncio.Event()

    @property
    def state(self) -> State:
        return self._writer.state

    async def follow(self, stored: Mapping[str, bytes]) -> None:
        await self._writer.follow(stored)

    async def load(self) -> None:
        await self._writer.load()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._writer.run())
            tasks.create_task(self._reconciler.run())
            tasks.create_task(self.drains.run())
            tasks.create_task(self.wavelengths.run())
            tasks.create_task(self._verifier.run())
            tasks.create_task(self._follow_ports())
            tasks.create_task(self._follow_samples())
            tasks.create_task(self._follow_progress())
            tasks.create_task(self._follow_leases())

    async def close(self) -> None:
        await self._writer.close()
        await self.questions.close()
        await self.wavelengths.close()

    async def apply_topology(self, topology: bytes, etag: str, validate_only: bool) -> State:
        def edit(state: State) -> Edit:
            if topology == state.topology:
                return Edit()
            _check_etag(etag, state.topology_etag, "the topology")
            return Edit(topology=topology)

        result = await self._writer.submit(Request(edit, validate_only))
        return result.before if validate_only else result.after

    async def put_job(
        self,
        name: str,
        spec: bytes,
        *,
        may_create: bool,
        may_replace: bool,
        etag: str = "",
        validate_only: bool = False,
        tenant: str | None = None,
    ) -> JobView:
        attempt = job_pb2.Job.FromString(spec).attempt

        def edit(state: State) -> Edit:
            state.require_topology()
            known = state.jobs.get(name) if may_create else state.seen_by(tenant).job(name)
            if known and tenant not in (None, known.tenant):
                raise ControllerError(Reason.JOB_EXISTS, f"the name {name!r} is taken")
            if known and known.spec == spec:
                if not validate_only:
                    self.leases.restart(name)
                return Edit()
            if known:
                self.leases.check_attempt(name, attempt)
            if known and not may_replace and attempt == self.leases.attempt(name):
                message = f"a different job named {name!r} exists: update or delete that one"
                raise ControllerError(Reason.JOB_EXISTS, message)
            _check_etag(etag, known.etag if known else "", f"job {name!r}")
            return Edit(jobs={name: spec})

        result = await self._writer.submit(Request(edit, validate_only, job=name))
        record = result.after.jobs[name]
        behind = self._reconciler.behind()
        if validate_only and result.after is not result.before:
            behind = dict.fromkeys(record.switches, 0)
        return self._view(name, record, behind)

    async def delete_job(
        self,
        name: str,
        etag: str,
        allow_missing: bool,
        validate_only: bool,
        attempt: int | None = None,
        tenant: str | None = None,
    ) -> State:
        def edit(state: State) -> Edit:
            state = state.seen_by(tenant)
            if allow_missing and name not in state.jobs:
                return Edit()
            _check_etag(etag, state.job(name).etag, f"job {name!r}")
            if attempt is not None:
                if allow_missing and attempt < self.leases.attempt(name):
                    return Edit()
                self.leases.check_attempt(name, attempt)
            return Edit(jobs={name: None})

        result = await self._writer.submit(Request(edit, validate_only, job=name))
        return result.before if validate_only else result.after

    async def sync_jobs(
        self, tenant: str, live: Collection[str], grace: float, validate_only: bool
    ) -> Synced:
        def edit(state: State) -> Edit:
            return Edit(jobs=dict.fromkeys(self.leases.unlisted(tenant, live, put_before)))

        put_before = time.monotonic() - grace
        missing = (self.leases.missing if validate_only else self.leases.renew)(live, tenant)
        before, after, *_ = await self._writer.submit(Request(edit, validate_only))
        return Synced(tuple(sorted(before.jobs.keys() - after.jobs.keys())), tuple(missing))

    async def rebalance(self, validate_only: bool) -> Result:
        def edit(state: State) -> Edit:
            state.require_topology()
            return Edit(rebalance=True)

        return await self._writer.submit(Request(edit, validate_only))

    async def set_bypass(self, bypass: bool) -> State:
        return (await self._operate(lambda old: replace(old, bypass=bypass))).after

    async def set_healing(self, on: bool) -> None:
        before, after, _ = await self._operate(lambda old: replace(old, healing_off=not on))
        if after is not before:
            self.events.add("healing", "healing", f"turned {'on' if on else 'off'}")

    async def verify(self, *, repair: bool) -> Verification:
        self.state.require_topology()
        await self.fabric(0 if self.observe_only else SETTLE_SECONDS)
        return await self._verifier.verify(repair=repair)

    def job(self, name: str, tenant: str | None = None) -> JobView:
        return self._view(name, self.state.seen_by(tenant).job(name), self._reconciler.behind())

    async def fabric(self, wait_seconds: float = 0) -> FabricStatus:
        """The switches' status, once they have confirmed the present revision or time is up."""
        revision = self.state.revision
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_seconds):
                await self._installed()
        return FabricStatus(
            self.state.revision,
            self._is_installed(revision),
            self._reconciler.statuses(),
            tuple(sorted(self.state.down_ports - self.state.operations.dark_ports)),
        )

    def connected(self, driver: Driver) -> None:
        self._reconciler.connect(driver)
        self._has_port_news.set()

    def disconnected(self, driver: Driver) -> None:
        self._reconciler.disconnect(driver)
        self._has_port_news.set()

    def ports_changed(self, driver: Driver) -> None:
        self._has_port_news.set()

    def sampled(self, driver: Driver, sample: Sample) -> None:
        self._samples.add(sample)
        self._has_samples.set()

    async def _operate(self, change: Callable[[Operations], Operations]) -> Result:
        def edit(state: State) -> Edit:
            state.require_topology()
            return Edit(operations=change(state.operations))

        return await self._writer.submit(Request(edit), urgent=True)

    async def _installed(self) -> None:
        revision = self.state.revision
        while not self._is_installed(revision):
            await self._published.wait()

    def _is_installed(self, revision: int) -> bool:
        """Rules that a port's report is about to change do not count as installed."""
        if self._has_port_news.is_set() or self._is_rerouting:
            return False
        revision = max(revision, self._rerouted_at)
        late = (name for name, since in self._reconciler.behind().items() if since <= revision)
        return all(self._reconciler.is_dead(name, self.state.down_ports) for name in late)

    def _altered(self, switch: str, what: str) -> None:
        self.events.add("rules_altered", switch, f"its rules were altered ({what}): repairing them")

    def _view(self, name: str, record: JobRecord, behind: dict[str, int]) -> JobView:
        return view(name, record, behind, self._reconciler.status)

    def _committed(self, outcome: Outcome) -> None:
        log.info(
            "revision %d changes the rules of %d switches", outcome.revision, len(outcome.rules)
        )
        self.leases.follow(self.state.jobs)
        if outcome.wiring is not None:
            self._reconciler.rewire(outcome.wiring)
            self._has_port_news.set()
            for listener in self.on_topology:
                listener(self.state)
        self._reconciler.want(outcome.revision, outcome.rules)
        self._publish()
        for notify in self.on_revision:
            notify()

    def _progressed(self) -> None:
        self._has_progress.set()

    def _publish(self) -> None:
        behind = self._reconciler.behind()
        self.feed.publish({n: self._view(n, r, behind) for n, r in self.state.jobs.items()})
        self._published.set()
        self._published = asyncio.Event()

    async def _follow_progress(self) -> None:
        while await self._has_progress.wait():
            self._has_progress.clear()
            self._publish()

    async def _follow_ports(self) -> None:
        def edit(state: State) -> Edit:
            # A switch that is away keeps its last report: it may well be forwarding still.
            down = set(state.down_ports)
            for port, is_up in self._reconciler.port_reports():
                (down.discard if is_up else down.add)(port)
            down.update([*self._reconciler.ports_in_doubt(down)])
            return Edit() if down == state.down_ports else Edit(down_ports=frozenset(down))

        while await self._has_port_news.wait():
            self._has_port_news.clear()
            self._is_rerouting = True
            if result := await self._report(Request(edit), urgent=True):
                self._rerouted_at = result.after.revision
            else:
                self._has_port_news.set()
            self._is_rerouting = False
            self._progressed()

    async def _follow_samples(self) -> None:
        while await self._has_samples.wait():
            await asyncio.sleep(SAMPLE_SECONDS)
            self._has_samples.clear()
            await self._report(Request(self._take_samples))

    async def _follow_leases(self) -> None:
        def edit(state: State) -> Edit:
            return Edit(jobs=dict.fromkeys(self.leases.expired()))

        while True:
            await asyncio.sleep(EXPIRY_SECONDS)
            if self.leases.expired() and (result := await self._report(Request(edit))):
                for name in sorted(result.before.jobs.keys() - result.after.jobs.keys()):
                    self.events.add("job_expired", name, "it outlived its ttl, and is deleted")

    def _take_samples(self, state: State) -> Edit:
        samples, self._samples = frozenset(self._samples), set()
        return Edit(samples=samples) if state.jobs else Edit()

    async def _report(self, request: Request, *, urgent: bool = False) -> Result | None:
        """Submit a change of the controller's own, for which there is nobody to refuse."""
        try:
            return await self._writer.submit(request, urgent=urgent)
        except AidcError as error:
            log.error("cannot replan: %s", error)
            await asyncio.sleep(RETRY_SECONDS)
            return None


def _check_etag(given: str, current: str, what: str) -> None:
    if given and given != current:
        message = f"{what} has changed since etag {given!r:.40}: read it again"
        raise ControllerError(Reason.ETAG_MISMATCH, message)
