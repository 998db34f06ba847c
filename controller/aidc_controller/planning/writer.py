"""The one writer of the controller's state.

Invariants:
- Edits take effect one revision at a time: planned in the worker, made durable in the store,
  handed to the reconciler, published to readers, and only then answered. A failure at any step
  leaves the state as it was.
- A request is checked against the very state that its edit is applied to.
- Edits to different jobs that wait together share one plan and one commit. If that is refused,
  they are tried in halves, so a bad job fails nobody else.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from aidc.errors import AidcError, InputError
from aidc_controller.events import EventLog
from aidc_controller.planning.edits import Edit, NotLoadedError, Outcome
from aidc_controller.planning.engine import Engine
from aidc_controller.planning.fabric import SwitchSettings
from aidc_controller.planning.requests import JobRequest, Request, Result
from aidc_controller.planning.worker import Worker
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.state.pages import UnreadablePlanError
from aidc_controller.state.revision import Revisions
from aidc_controller.state.stored import State, check_readable, restore, writes
from aidc_controller.store import Store
from aidc_controller.threads import SerialThread

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
STUCK_SECONDS = 10.0
"""The writer counts as stuck once the planner or the store has been silent for this long."""
_KEPT = "kept/"
"""Begins the store's keys that are no part of the state."""


class _Waiting(NamedTuple):
    request: Request
    answer: asyncio.Future[Result]

    @property
    def shared_job(self) -> str | None:
        """The job that it edits, if it may share a plan with requests for other jobs."""
        request = self.request
        if isinstance(request, JobRequest) and not request.validate_only:
            return request.name
        return None


class Writer:
    def __init__(
        self,
        store: Store,
        revisions: Revisions,
        reconciler: Reconciler,
        events: EventLog,
        settings: SwitchSettings,
    ) -> None:
        self.revisions, self._events = revisions, events
        self._recovery: tuple[str, tuple[str, ...], list[str]] | None = None
        """Why `load` had to plan again, the jobs whose paths were lost, and what it clamped."""
        self._store, self._reconciler, self.settings = store, reconciler, settings
        self.kept: dict[str, bytes] = {}
        """What had been given to `keep`, as `load` found it."""
        self._store_thread = SerialThread("store")
        self._worker = Worker("changes", events)
        self._committing_since: float | None = None
        self._waiting: deque[_Waiting] = deque()
        self._has_work = asyncio.Event()

    @property
    def state(self) -> State:
        return self.revisions.state

    @property
    def stuck(self) -> str:
        """Why no change can be made at present, or an empty string if the writer is well."""
        if self._worker.silent_seconds > STUCK_SECONDS:
            return "changes wait for the planner, whose process has stopped and will be replaced"
        if self._committing_since and time.monotonic() - self._committing_since > STUCK_SECONDS:
            return "changes wait for the store, which does not answer"
        return ""

    async def follow(self, stored: Mapping[str, bytes]) -> None:
        """Have the planner take up what another controller stored, so that `load` is quick."""
        await self._worker.call_engine(Engine.follow, _state_in(stored), self.settings)

    async def load(self) -> None:
        stored = await self._store_thread.run(self._store.load)
        self.kept = {k.removeprefix(_KEPT): v for k, v in stored.items() if k.startswith(_KEPT)}
        if not (state := _state_in(stored)).topology:
            log.info("the store is empty: starting with no topology and no jobs")
        try:
            outcome = await self._worker.call_engine(Engine.load, state, self.settings)
        except (UnreadablePlanError, InputError) as error:
            recovery = await self._worker.call_engine(Engine.recover, state, self.settings)
            await self._commit(state, recovery.state)
            state, self._recovery = recovery.state, (str(error), recovery.jobs, recovery.clamped)
            outcome = await self._worker.call_engine(Engine.load, state, self.settings)
        if outcome:
            self._put_in_force(state.with_jobs(outcome.records_after(state)), outcome)

    async def submit(self, request: Request) -> Result:
        """Queue a request for `_settle`, and wait until it has been committed or refused."""
        waiting = _Waiting(request, asyncio.Future())
        (self._waiting.appendleft if request.is_urgent else self._waiting.append)(waiting)
        self._has_work.set()
        return await waiting.answer

    async def attempt(self, request: Request) -> Result | None:
        """Submit a request of the controller's own. A failure is logged, and None is returned.

        That is after a pause, so the caller may try again at once.
        """
        try:
            return await self.submit(request)
        except AidcError as error:
            log.error("cannot replan: %s", error)
            await asyncio.sleep(RETRY_SECONDS)
            return None

    async def keep(self, values: Mapping[str, bytes | None]) -> None:
        """Store what no plan depends on, without a revision. None deletes its key."""
        keyed = {_KEPT + key: value for key, value in values.items()}
        await self._store_thread.run(self._store.commit, keyed)

    async def run(self) -> NoReturn:
        if self._recovery:  # Not in `load`: the stored events come first.
            cause, jobs, clamped = self._recovery
            for change in clamped:
                self._events.add("clamped", "store", change)
            self._events.add("replanned", "store", f"planned the stored jobs again: {cause}", jobs)
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            while self._waiting:
                await self._settle(self._next_batch())

    async def close(self) -> None:
        """Cancelling `run` does not stop a commit, and the store must not be closed under one."""
        await self._worker.stop()
        await asyncio.to_thread(self._store_thread.shutdown)

    def _next_batch(self) -> list[_Waiting]:
        batch = [self._waiting.popleft()]
        jobs = {batch[0].shared_job}
        while None not in jobs and self._waiting:
            if (job := self._waiting[0].shared_job) is None or job in jobs:
                break
            jobs.add(job)
            batch.append(self._waiting.popleft())
        return batch

    async def _settle(self, batch: list[_Waiting]) -> None:
        """Check each request against the state, apply the edits of those that pass, and answer."""
        edits: dict[asyncio.Future[Result], Edit] = {}
        for request, answer in batch:
            try:
                # A caller that has given up may have retried, or moved on.
                if not answer.done():
                    edits[answer] = request.edit(self.state)
            except AidcError as error:
                _answer(answer, error)
        if not (batch := [waiting for waiting in batch if waiting.answer in edits]):
            return
        edit = edits[batch[0].answer]
        if len(batch) > 1:
            edit = Edit(jobs={name: job for e in edits.values() for name, job in e.jobs.items()})
        try:
            result = await self._apply(edit, batch[0].request.validate_only)
        except AidcError as error:
            if half := len(batch) // 2:
                await self._settle(batch[:half])
                await self._settle(batch[half:])
            else:
                _answer(batch[0].answer, error)
        else:
            for answer in edits:
                _answer(answer, result)

    async def _apply(self, edit: Edit, validate_only: bool) -> Result:
        before = self.state
        if edit == Edit() or (outcome := await self._propose(edit)) is None:
            return Result(before, before)
        after = outcome.state_after(before, edit)
        if not validate_only:
            await self._commit(before, after)
            self._put_in_force(after, outcome)
        return Result(before, after, outcome.moved_flows)

    async def _commit(self, before: State, after: State) -> None:
        check_readable(changes := writes(before, after))
        self._committing_since = time.monotonic()
        try:
            await self._store_thread.run(self._store.commit, changes)
        finally:
            self._committing_since = None

    def _put_in_force(self, state: State, outcome: Outcome) -> None:
        """Hand a stored revision's Intents to the reconciler, and the revision to its readers."""
        switches = frozenset(outcome.intents or outcome.changes)
        log.info("revision %d changes the rules of %d switches", state.revision, len(switches))
        if outcome.intents is not None:
            self._reconciler.replace(outcome.revision, outcome.intents)
        self._reconciler.want(outcome.revision, outcome.changes)
        self.revisions.publish(state, switches)

    async def _propose(self, edit: Edit) -> Outcome | None:
        try:
            return await self._worker.call_engine(Engine.propose, self.state.revision, edit)
        except NotLoadedError:
            await self._worker.call_engine(Engine.follow, self.state, self.settings)
            return await self._worker.call_engine(Engine.propose, self.state.revision, edit)


def _state_in(stored: Mapping[str, bytes]) -> State:
    return restore({key: value for key, value in stored.items() if not key.startswith(_KEPT)})


def _answer(future: asyncio.Future[Result], answer: Result | AidcError) -> None:
    if future.done():
        return
    if isinstance(answer, AidcError):
        future.set_exception(answer)
    else:
        future.set_result(answer)
