"""The one writer of the controller's state.

Invariants:
- Edits take effect one revision at a time: planned in the worker, then made durable, then shown
  to readers and switches, then answered. A failure at any step leaves the state as it was.
- A request is checked against the very state that its edit is applied to.
- Edits to different jobs that wait together share one plan and one commit. If that is refused,
  they are tried in halves, so a bad job fails nobody else.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from aidc.errors import AidcError
from aidc_controller.forwarding.fences import Tenants
from aidc_controller.planning.edits import Edit, NotLoadedError, Outcome
from aidc_controller.planning.engine import Engine
from aidc_controller.planning.worker import Worker
from aidc_controller.state.stored import State, restore, writes
from aidc_controller.store import Store

_KEPT = "kept/"
"""Begins the store's keys that are no part of the state."""


class Result(NamedTuple):
    before: State
    after: State
    moved_flows: int = 0


@dataclass(frozen=True)
class Request:
    edit: Callable[[State], Edit]
    """Raises if the request does not hold for this state."""
    validate_only: bool = False
    job: str | None = None
    """Set if it edits this job and nothing else."""
    result: asyncio.Future[Result] = field(default_factory=asyncio.Future)


class Writer:
    def __init__(
        self, store: Store, on_commit: Callable[[Outcome], None], isolated: Tenants
    ) -> None:
        self.state = State()
        self._store, self._on_commit, self._isolated = store, on_commit, isolated
        self.kept: dict[str, bytes] = {}
        """What had been given to `keep`, as `load` found it."""
        self._store_thread = ThreadPoolExecutor(1, "store")
        self._worker = Worker()
        self._waiting: deque[Request] = deque()
        self._has_work = asyncio.Event()

    async def follow(self, stored: Mapping[str, bytes]) -> None:
        """Have the planner take up what another controller stored, so that `load` is quick."""
        await self._worker.call_engine(Engine.follow, _state_in(stored), self._isolated)

    async def load(self) -> None:
        stored = await asyncio.wrap_future(self._store_thread.submit(self._store.load))
        self.kept = {k.removeprefix(_KEPT): v for k, v in stored.items() if k.startswith(_KEPT)}
        self.state = _state_in(stored)
        if outcome := await self._worker.call_engine(Engine.load, self.state, self._isolated):
            self.state = self.state.with_jobs(outcome.jobs)
            self._on_commit(outcome)

    async def submit(self, request: Request, *, urgent: bool = False) -> Result:
        (self._waiting.appendleft if urgent else self._waiting.append)(request)
        self._has_work.set()
        return await request.result

    async def keep(self, values: Mapping[str, bytes | None]) -> None:
        """Store what no plan depends on, without a revision. None deletes its key."""
        keyed = {_KEPT + key: value for key, value in values.items()}
        await asyncio.wrap_future(self._store_thread.submit(self._store.commit, keyed))

    async def run(self) -> NoReturn:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            while self._waiting:
                await self._settle(self._next_batch())

    async def close(self) -> None:
        """Cancelling `run` does not stop a commit, and the store must not be closed under one."""
        await self._worker.stop()
        await asyncio.to_thread(self._store_thread.shutdown)

    def _next_batch(self) -> list[Request]:
        batch = [self._waiting.popleft()]
        while self._waiting and _can_share(batch[0]) and _can_share(self._waiting[0]):
            if any(request.job == self._waiting[0].job for request in batch):
                break
            batch.append(self._waiting.popleft())
        return batch

    async def _settle(self, batch: list[Request]) -> None:
        edits: list[tuple[Request, Edit]] = []
        for request in batch:
            try:
                # A caller that has given up may have retried, or moved on.
                if not request.result.done():
                    edits.append((request, request.edit(self.state)))
            except AidcError as error:
                _answer(request, error)
        if not edits:
            return
        first, edit = edits[0]
        if edits[1:]:
            edit = Edit(jobs={name: job for _, e in edits for name, job in e.jobs.items()})
        try:
            result = await self._apply(edit, first.validate_only)
        except AidcError as error:
            if not edits[1:]:
                _answer(first, error)
                return
            half = len(edits) // 2
            await self._settle([request for request, _ in edits[:half]])
            await self._settle([request for request, _ in edits[half:]])
        else:
            for request, _ in edits:
                _answer(request, result)

    async def _apply(self, edit: Edit, validate_only: bool) -> Result:
        before = self.state
        if edit == Edit() or (outcome := await self._propose(edit)) is None:
            return Result(before, before)
        after = outcome.state_after(before, edit)
        if not validate_only:
            commit = self._store_thread.submit(self._store.commit, writes(before, after))
            await asyncio.wrap_future(commit)
            self.state = after
            self._on_commit(outcome)
        return Result(before, after, outcome.moved_flows)

    async def _propose(self, edit: Edit) -> Outcome | None:
        try:
            return await self._worker.call_engine(Engine.propose, self.state.revision, edit)
        except NotLoadedError:
            await self._worker.call_engine(Engine.follow, self.state, self._isolated)
            return await self._worker.call_engine(Engine.propose, self.state.revision, edit)


def _state_in(stored: Mapping[str, bytes]) -> State:
    return restore({key: value for key, value in stored.items() if not key.startswith(_KEPT)})


def _can_share(request: Request) -> bool:
    return request.job is not None and not request.validate_only


def _answer(request: Request, answer: Result | AidcError) -> None:
    if request.result.done():
        return
    if isinstance(answer, AidcError):
        request.result.set_exception(answer)
    else:
        request.result.set_result(answer)
